"""The DAG that keeps the stores from growing for ever."""

from airflow.sdk import CronTriggerTimetable

from dpa_dags import steps
from dpa_dags.defaults import LONG_TIMEOUT, dpa_dag
from dpa_dags.step_operator import step

with dpa_dag(
    "maintenance",
    schedule=CronTriggerTimetable("20 3 * * *", timezone="UTC"),
    description="Compacts events, and removes old versions, checkpoints and logs.",
    details="""
    Follows `[retention]` in `dpa.toml`. It never removes a champion, what a rollback needs, or an event that
    is not learned yet. Each task's log says what it removed.
    """,
) as dag:
    step(steps.maintain, execution_timeout=LONG_TIMEOUT)
    step(steps.clean_airflow)
