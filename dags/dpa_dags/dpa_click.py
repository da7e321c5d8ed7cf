"""The click model's DAG."""

from airflow.sdk import CronDataIntervalTimetable

from dpa_dags.model_dag import model_dag

dag = model_dag(
    "click",
    schedule=CronDataIntervalTimetable("*/15 * * * *", timezone="UTC"),
    description="Predicts clicks (pCTR), which rank every ad.",
    details="""
    Learns from impressions and their clicks, and promotes `dpa-click` in MLflow. A window waits for its
    slow clicks, so it trains one run after it ends.
    """,
)
