"""The DAG that steers Broad Audience."""

from airflow.sdk import CronTriggerTimetable

from dpa_dags import steps
from dpa_dags.defaults import dpa_dag
from dpa_dags.step_operator import step

with dpa_dag(
    "bids",
    schedule=CronTriggerTimetable("30 * * * *", timezone="UTC"),
    description="Sets the bid modifiers of broad campaigns, from their measured CPAs.",
    details="""
    A new campaign gets its first modifiers, and the others move one bounded step every 6 hours. The log has
    each change and its reason, as `dpa bids --since` does. To freeze the bids, pause this DAG.
    """,
) as dag:
    step(steps.adjust_bids)
