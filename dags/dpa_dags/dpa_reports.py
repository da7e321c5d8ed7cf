"""The DAG that reports on delivery, spend, CPA and the experiment's buckets."""

from airflow.sdk import CronDataIntervalTimetable

from dpa_dags import steps
from dpa_dags.defaults import LONG_TIMEOUT, dpa_dag
from dpa_dags.step_operator import MlflowRunLink, step

with dpa_dag(
    "reports",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    description="Reports lifts, happiness and CPAs, for the Ad reports page and MLflow.",
    details="""
    A run reports on the `reports.days` days that end with its interval, with every conversion known by now.
    A run with no date includes today. Open **Ad reports** in the menu to read it, beside the models' health.
    It is safe to trigger, clear or backfill runs: a report that has not changed is kept once.
    """,
) as dag:
    step(steps.report, links=[MlflowRunLink()], execution_timeout=LONG_TIMEOUT)
