"""What each task calls. A function's docstring is its task's documentation in Airflow.

The pipeline is imported when a task runs, never when a DAG is parsed.
"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowSkipException

from dpa_core.errors import DpaError
from dpa_dags.step_operator import DataDocsLink, MlflowRunLink

if TYPE_CHECKING:
    from dpa_core.workspace import Workspace
    from dpa_tasks.pipeline import Report


def load_inbox() -> None:
    """Loads the files in the workspace's `inbox/`. A refused file fails this task, and training goes on."""
    from dpa_tasks import inbox

    if refused := inbox.load_inbox(_workspace()).refused:
        raise DpaError("\n".join(refused))


def validate(model: str) -> int:
    """Checks every untrained window up to the end of this run's interval, and freezes the plan."""
    from dpa_tasks import pipeline

    context = get_current_context()
    end = context.get("data_interval_end") or datetime.now(UTC)  # a manual run may have no interval
    until = datetime.fromtimestamp(end.timestamp(), UTC)  # Airflow's pendulum times fail at some arithmetic
    return pipeline.validate(_workspace(), model, until, airflow_run=context["run_id"])


def train(ledger_run: int) -> int:
    """Learns the planned windows in order, each event exactly once."""
    from dpa_tasks import pipeline

    return pipeline.train(_workspace(), ledger_run)


def evaluate_and_log(ledger_run: int) -> int:
    """Logs metrics, plots and the snapshot to MLflow, and registers a model version."""
    _report(ledger_run)
    return ledger_run


def check_held_windows(ledger_run: int) -> None:
    """Fails when validation held a window. Its events are left out, and the other windows still train."""
    if held := _report(ledger_run).held:
        raise DpaError("\n".join(held))


def promote(model: str) -> None:
    """Moves the `champion` alias if the newest version passes the gate. Skipped when there is none newer."""
    from dpa_tasks import pipeline

    promotion = pipeline.promote(_workspace(), model)
    if not promotion.moved:
        raise AirflowSkipException(promotion.message)  # a task that succeeds always updates its assets
    context = get_current_context()
    (champion,) = context["outlets"]
    context["outlet_events"][champion].extra = {"version": promotion.version}


def _report(ledger_run: int) -> "Report":
    """Evaluates the run, or reads back what its evaluation found, and gives this task its links."""
    from dpa_tasks import pipeline

    report = pipeline.evaluate(_workspace(), ledger_run)
    task_instance = get_current_context()["ti"]
    task_instance.xcom_push(MlflowRunLink.xcom_key, report.mlflow_url)
    task_instance.xcom_push(DataDocsLink.xcom_key, report.data_docs_url)
    return report


def _workspace() -> "Workspace":
    from dpa_core.workspace import Workspace

    return Workspace.open()
