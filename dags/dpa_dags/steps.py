"""What each task calls. A function's docstring is its task's documentation in Airflow.

The pipeline is imported when a task runs, never when a DAG is parsed.
"""

import logging
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import conf, get_current_context
from airflow.sdk.exceptions import AirflowSkipException

from dpa_core.errors import DpaError
from dpa_dags.parameters import read_lines, record_decisions
from dpa_dags.step_operator import DataDocsLink, MlflowRunLink, is_backfill

if TYPE_CHECKING:
    from dpa_core.workspace import Workspace
    from dpa_tasks.feeds.deliveries import DeliveryReport

logger = logging.getLogger(__name__)


def load_inbox(events_only: bool = False) -> None:
    """Loads the files in the workspace's `inbox/`. A refused file fails this task, and the run goes on."""
    from dpa_core.feeds.kinds import KINDS
    from dpa_core.feeds.settings import ALL_KINDS
    from dpa_tasks import inbox

    workspace, kinds = _workspace(), KINDS if events_only else ALL_KINDS
    for lock in {inbox.lock_of(kind) for kind in kinds}:
        _give_way(workspace, lock)  # `load_inbox` would wait for it in this worker
    _report(inbox.load_inbox(workspace, kinds))


def fetch_feeds() -> None:
    """Fetches and loads the feed URLs that are due. One that fails fails this task, after all the others."""
    from dpa_tasks.feeds import scheduled

    context, workspace = get_current_context(), _workspace()
    _give_way(workspace, "feeds")
    names, confirm = (read_lines(context["params"][name]) for name in ("fetch", "confirm"))
    if confirm and context["dag_run"].clear_number:  # by now, the feed may hold what nobody has looked at
        logger.warning("A cleared run confirms nothing. To confirm a feed, trigger a new run.")
        confirm = []
    _report(scheduled.fetch_feeds(workspace, names, confirm))


def announce(subject: str) -> None:
    """Updates the asset if it has changed since its last update, by any means. Skipped if it has not."""
    from dpa_core.store.feeds import Feeds

    context, workspace = get_current_context(), _workspace()
    mark = (
        {"version": workspace.editions.newest()}
        if subject == "catalogs"
        else {"batch": workspace.events.newest_batch(), "revision": workspace.events.revision()}
    )
    attempt = f"{context['run_id']} {context['dag_run'].clear_number}"
    if not Feeds(workspace.database).announce(subject, mark, attempt):
        raise AirflowSkipException("Nothing has changed")  # a task that succeeds always updates its assets
    (asset,) = context["outlets"]
    context["outlet_events"][asset].extra = {**mark}


def validate(model: str) -> int:
    """Checks every untrained window up to the end of this run's interval, and freezes the plan.

    It plans a rebuild or a refit if the data has changed. In a backfill, it skips if there is nothing to do.
    """
    from dpa_tasks import pipeline

    context, workspace = get_current_context(), _workspace()
    if is_backfill(context):
        _give_way(workspace, f"train-{model}")  # a plan made during training would have to be made again
    record_decisions(workspace, model, context)
    # A manual run may have no interval.
    start, end = context.get("data_interval_start"), context.get("data_interval_end")
    ledger_run = pipeline.validate(
        workspace,
        model,
        end if end else datetime.now(UTC),
        airflow_run=context["run_id"],
        review_from=start if start else None,
        partial_history=context["params"].get("partial_history", False),
    )
    # Other runs go on, to publish what a failed run left, or what a change of settings calls for.
    if is_backfill(context) and not ((plan := workspace.runs.get(ledger_run).plan) and plan.steps):
        raise AirflowSkipException("Nothing to do")
    return ledger_run


def train(ledger_run: int) -> int:
    """Learns the planned windows in order, each event exactly once, or refits on the planned period."""
    from dpa_tasks import pipeline

    workspace = _workspace()
    run = workspace.runs.get(pipeline.train(workspace, ledger_run, wait=False))
    head = run.outcome.head if run.outcome else None
    if is_backfill(get_current_context()) and not (
        head and workspace.ledger(run.model).made_by(head) == run.id
    ):
        raise AirflowSkipException("Nothing to do: another run has trained these windows")
    return run.id


def evaluate_and_log(ledger_run: int) -> dict[str, Any]:
    """Logs metrics, plots and the snapshot to MLflow, and registers a model version."""
    from dpa_tasks import pipeline

    report = asdict(pipeline.evaluate(_workspace(), ledger_run, wait=False))
    _show_links(report)
    return report


def check_held_windows(report: dict[str, Any]) -> None:
    """Fails when validation held a window. Its events are left out, and the other windows still train."""
    _show_links(report)
    if report["held"]:
        raise DpaError("\n".join(report["held"]))


def check_parts(report: dict[str, Any]) -> None:
    """Fails when a part of the fit failed. The rest is published, with the champion's rows for that part."""
    _show_links(report)
    if report["failed"]:
        raise DpaError("\n".join(report["failed"]))


def promote(model: str) -> None:
    """Moves the `champion` alias if the newest version passes the gate. Skipped when there is none newer."""
    from dpa_tasks import pipeline

    promotion = pipeline.promote(_workspace(), model, wait=False)
    if not promotion.moved:
        raise AirflowSkipException(promotion.message)  # a task that succeeds always updates its assets
    context = get_current_context()
    (champion,) = context["outlets"]
    context["outlet_events"][champion].extra = {"version": promotion.version}


def adjust_bids() -> None:
    """Moves the bid modifiers that are due. It goes by the clock, so a backfill moves nothing more."""
    from dpa_core import clock
    from dpa_core.broad_audience import adjusting

    for change in adjusting.adjust_bids(_workspace(), clock.now()):
        logger.info("%s, %s, %s: %.4g (%s)", *change.key, change.modifier, change.reason)


def report() -> None:
    """Does what `dpa report` does, for the days that end with this run's interval."""
    from dpa_core import clock
    from dpa_tasks.reports import publishing, wording

    context = get_current_context()
    end = context.get("data_interval_end")  # a manual run may have no interval
    made, url = publishing.publish_daily(_workspace(), clock.to_micros(end) if end else clock.now())
    context["ti"].xcom_push(MlflowRunLink.xcom_key, url)
    logger.info("%s", "\n".join(wording.summary(made)))


def check_champions() -> None:
    """Fails while a champion is stale, and says why."""
    from dpa_tasks.doctor import stale_champions

    if stale := stale_champions(_workspace()):
        raise DpaError("\n".join(stale))


def maintain() -> None:
    """Does what `dpa maintain` does: compaction, and retention in the workspace and in MLflow."""
    from dpa_tasks import maintenance

    logger.info("%s", maintenance.maintain(_workspace()))


def clean_airflow() -> None:
    """Removes the old task logs of dpa's DAGs and, in the Airflow that `dpa up` runs, old rows."""
    from dpa_tasks.services import airflow_retention

    logs = Path(conf.get_mandatory_value("logging", "base_log_folder"))
    logger.info(airflow_retention.clean_airflow(logs, _workspace().settings.retention.airflow_days))


def _give_way(workspace: "Workspace", lock: str) -> None:
    """Raises `Busy`, which defers the task, while another process has the lock."""
    with workspace.database.lock(lock, wait=False):
        pass


def _report(deliveries: "DeliveryReport") -> None:
    for message in (*deliveries.loaded, *deliveries.unchanged):
        logger.info("%s", message)
    if deliveries.refused:
        raise DpaError("\n".join(deliveries.refused))


def _show_links(report: dict[str, Any]) -> None:
    for key in (MlflowRunLink.xcom_key, DataDocsLink.xcom_key):
        get_current_context()["ti"].xcom_push(key, report[key])


def _workspace() -> "Workspace":
    from dpa_core.workspace import Workspace

    return Workspace.open()
