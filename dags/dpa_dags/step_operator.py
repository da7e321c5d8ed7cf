"""How a step runs in Airflow: its refusals and its links."""

from collections.abc import Sequence
from typing import Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import BaseOperator, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.execution_time.xcom import XCom
from airflow.sdk.types import TaskInstanceKey

from dpa_core.errors import DpaError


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
    """A refusal fails the task at once, since no retry can mend it. Any other error is retried."""

    def __init__(self, *, links: Sequence[BaseOperatorLink] = (), **arguments: Any) -> None:
        super().__init__(show_return_value_in_logs=False, **arguments)
        self.operator_extra_links = links

    def execute(self, context: Context) -> Any:
        try:
            return super().execute(context)
        except DpaError as refusal:
            reason = str(refusal)
        self.log.error("%s", reason)
        raise AirflowFailException(reason)
