"""The conversion model's DAG."""

from airflow.sdk import CronDataIntervalTimetable

from dpa_dags.model_dag import model_dag

dag = model_dag(
    "conversion",
    schedule=CronDataIntervalTimetable("0 */6 * * *", timezone="UTC"),
    description="Predicts conversions (pCONV), which set the bids of Conversion-Prospecting.",
    details="""
    Learns from clicks and their conversions, and promotes `dpa-conversion` in MLflow. Its snapshot holds
    the products with the most conversions, and their target CPAs.
    """,
)
