"""The lookalike model's DAG."""

from airflow.sdk import CronDataIntervalTimetable

from dpa_dags.model_dag import model_dag

dag = model_dag(
    "lookalike",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    description="Finds people like a product's buyers, for Trending-Prospecting.",
    details="""
    Learns from advertisers' pixels against sampled users, and promotes `dpa-lookalike` in MLflow. Its
    snapshot holds popular products, and the threshold that admits each advertiser's audience share.
    """,
)
