"""The one shape of DAG that trains a model."""

from collections.abc import Callable
from datetime import timedelta
from inspect import cleandoc
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, TriggerRule

from dpa_dags import steps
from dpa_dags.step_operator import DataDocsLink, MlflowRunLink, Step

_TASK_DEFAULTS = {
    "owner": "dpa",
    "retries": 2,
    "retry_delay": timedelta(minutes=1),
    "execution_timeout": timedelta(hours=1),
}
_TRAINING_TIMEOUT = timedelta(hours=6)  # a first run may have months of history to learn

_HOW_IT_RUNS = """
A run trains every window up to the end of its interval that is not trained yet. dpa's ledger keeps the
order, so it is safe to trigger, clear or backfill runs.

| Red task | Meaning |
| --- | --- |
| `load_inbox` | A file was refused. The log says why. Training went on without it. |
| `check_held_windows` | A window failed validation and was left out. Open **Data Docs** on that task. |
| `promote` | The gate refused the new version. The old champion still serves. |
"""


def model_dag(model: str, *, schedule: CronDataIntervalTimetable, description: str, details: str) -> DAG:
    champion = Asset(f"dpa_{model}_champion", uri=f"dpa://champions/{model}", group="model")
    links = (MlflowRunLink(), DataDocsLink())
    with DAG(
        f"dpa_{model}",
        description=description,
        doc_md=f"{cleandoc(details)}\n{_HOW_IT_RUNS}",
        schedule=schedule,
        catchup=False,  # one run catches up on everything. There is no start date, so any backfill is valid.
        max_active_runs=1,
        default_args=_TASK_DEFAULTS,
        tags={"dpa", model},
        auto_register=False,
    ) as dag:
        load_inbox = _step(steps.load_inbox)
        validate = _step(steps.validate, model, trigger_rule=TriggerRule.ALL_DONE)
        train = _step(steps.train, validate.output, execution_timeout=_TRAINING_TIMEOUT)
        evaluate = _step(steps.evaluate_and_log, train.output, links=links)
        promote = _step(steps.promote, model, outlets=[champion])
        check_held_windows = _step(steps.check_held_windows, evaluate.output, links=links)
        check_inbox = EmptyOperator(
            task_id="check_inbox",
            doc_md="Fails the run when `load_inbox` failed. Airflow judges a run by its last tasks alone.",
        )

        load_inbox >> validate >> train >> evaluate >> [promote, check_held_windows]
        load_inbox >> check_inbox
    return dag


def _step(function: Callable[..., object], *arguments: object, **options: Any) -> Step:
    return Step(
        task_id=function.__name__,
        python_callable=function,
        op_args=arguments,
        doc_md=function.__doc__,
        **options,
    )
