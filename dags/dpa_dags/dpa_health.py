"""The DAG that tells of stale champions."""

from airflow.sdk import CronTriggerTimetable

from dpa_dags import steps
from dpa_dags.defaults import dpa_dag
from dpa_dags.step_operator import step

with dpa_dag(
    "health",
    schedule=CronTriggerTimetable("40 * * * *", timezone="UTC"),
    description="Fails, and so notifies, while a champion is stale.",
    details="""
    A champion is stale when its data is more than 4 windows old by the clock. The log says why, and what to
    do. If you train on an old log, pause this DAG: nothing depends on it.
    """,
) as dag:
    step(steps.check_champions)
