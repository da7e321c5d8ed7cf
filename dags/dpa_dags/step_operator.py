"""How a step runs in Airflow: its credentials, its refusals, its waiting and its links."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import BaseOperator, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.execution_time.xcom import XCom
from airflow.sdk.types import TaskInstanceKey

from dpa_core.errors import DpaError, Unavailable
from dpa_dags.connections import read_connections
from dpa_dags.environment import having


@dataclass(frozen=True)
class _Waiting:
    patience_seconds: float
    """In the worker. Most locks are held for less time than it takes to defer a task and start it again."""
    pause: timedelta
    """In the triggerer. A worker takes 5 s to leave, and Airflow can fail a task that is back sooner."""


_EAGER = _Waiting(10, timedelta(seconds=10))
_IN_BACKFILL = _Waiting(2, timedelta(seconds=20))


class _PushedLink(BaseOperatorLink):
    """A button on a task's page. It shows once the step has pushed a URL under the link's `xcom_key`."""

    def get_link(self, operator: BaseOperator, *, ti_key: TaskInstanceKey) -> str:
        return str(XCom.get_value(ti_key=ti_key, key=self.xcom_key) or "")


class MlflowRunLink(_PushedLink):
    name = "MLflow run"
    xcom_key = "mlflow_url"


class DataDocsLink(_PushedLink):
    name = "Data Docs"
    xcom_key = "data_docs_url"


class Step(PythonOperator):
    """A refusal fails the task at once, since no retry can mend it. Any other error is retried.

    While another process has a lock that it needs, it waits in the triggerer, and holds no worker.
    """

    def __init__(self, *, links: Sequence[BaseOperatorLink] = (), **arguments: Any) -> None:
        super().__init__(show_return_value_in_logs=False, **arguments)
        self.operator_extra_links = links

    def execute(self, context: Context, event: object = None) -> Any:
        """Starts afresh after each deferral, whose `event` says only that the pause is over."""
        try:
            with having(read_connections()):
                return self._execute_or_defer(context)
        except Unavailable:
            raise
        except DpaError as refusal:
            self.log.error("%s", refusal)
            raise AirflowFailException(str(refusal)) from None

    def _execute_or_defer(self, context: Context) -> Any:
        from dpa_tasks.pipeline import Busy

        waiting = _IN_BACKFILL if is_backfill(context) else _EAGER
        deadline = time.monotonic() + waiting.patience_seconds
        while True:
            try:
                return super().execute(context)
            except Busy as busy:
                if time.monotonic() > deadline:
                    self.log.info("Waiting for another process, which has the lock %s", busy)
                    self.defer(trigger=TimeDeltaTrigger(waiting.pause), method_name="execute")
                time.sleep(0.2)


def step(function: Callable[..., object], *arguments: object, **options: Any) -> Step:
    options.setdefault("task_id", function.__name__)
    return Step(python_callable=function, op_args=arguments, doc_md=function.__doc__, **options)


def is_backfill(context: Context) -> bool:
    return context["dag_run"].run_type == "backfill"
