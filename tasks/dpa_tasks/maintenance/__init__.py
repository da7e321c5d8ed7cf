"""Retention and compaction. Safe to kill, to repeat, and to run beside training."""

from dpa_core import clock
from dpa_core.catalog.descriptions import Descriptions
from dpa_core.catalog.history import sweep_files
from dpa_core.errors import DpaError
from dpa_core.reporting.archive import Archive
from dpa_core.retention.checkpoints import drop_checkpoints
from dpa_core.retention.events import find_cuts
from dpa_core.retention.files import delete_old_files
from dpa_core.retention.ledger import drop_abandoned_steps, drop_runs
from dpa_core.retention.reports import delete_pages, unlist_reports
from dpa_core.store.compaction import compact
from dpa_core.store.sweeping import sweep
from dpa_core.workspace import MODELS, Workspace
from dpa_tasks.maintenance.report import MaintenanceReport
from dpa_tasks.registry.tracking import Tracking, has_store, reaching_mlflow

__all__ = ["MaintenanceReport", "maintain"]

_LONGEST_READ = 6 * clock.HOUR
"""A replaced file stays this long, for any run that is still reading it."""


def maintain(workspace: Workspace) -> MaintenanceReport:
    """Versions go first, since they are what keeps checkpoints, steps and events.

    If MLflow fails, all else is still done, as the disk may be full. Then its error is raised.
    """
    report, settings = MaintenanceReport(), workspace.settings.retention
    failures: list[DpaError] = []
    with workspace.database.lock("maintenance"):
        # Were dpa.db lost, every file would look unlisted.
        if workspace.events.newest_batch() or workspace.editions.newest():
            for model in MODELS:
                try:
                    _tidy_registry(workspace, model, report)
                except DpaError as error:
                    failures.append(error)
            _tidy_events(workspace, report)
            for model in MODELS:
                _tidy_chain(workspace, model, report)
            _tidy_catalogs(workspace, report)
        try:
            _tidy_reports(workspace, report)
        except DpaError as error:
            failures.append(error)
        report.rejects_files = delete_old_files(workspace.files, "rejects", settings.rejects_days)
        report.data_docs_pages += delete_old_files(workspace.files, "data_docs/catalog", settings.run_days)
        report.inbox_files = delete_old_files(workspace.files, "inbox/done", settings.inbox_days)
    if failures:
        raise type(failures[0])(f"{failures[0]}\nThe rest of the maintenance was done. {report}")
    return report


@reaching_mlflow()
def _tidy_registry(workspace: Workspace, model: str, report: MaintenanceReport) -> None:
    if not (has_store(workspace) and workspace.versions(model).newest()):
        return
    from dpa_tasks.maintenance.registry import remove_runs, remove_versions

    with workspace.database.lock(f"registry-{model}"):
        tracking = Tracking.connect(workspace)
        report.versions += remove_versions(tracking, model)
        report.data_docs_pages += delete_pages(workspace, model, unlist_reports(workspace, model))
        report.mlflow_runs += remove_runs(tracking, model)
    if (move := workspace.versions(model).last_move()) and move.pinned:
        report.notes.append(f"Every {model} version is kept until `dpa release {model}`.")


def _tidy_reports(workspace: Workspace, report: MaintenanceReport) -> None:
    if Archive(workspace).expired():
        from dpa_tasks.reports.run_log import remove_reports

        report.reports = remove_reports(workspace)


def _tidy_events(workspace: Workspace, report: MaintenanceReport) -> None:
    store, days = workspace.events, workspace.settings.retention.event_days
    for cut in find_cuts(workspace, days) if days else ():
        report.events += store.delete_before(cut.kind, cut.time, cut.batch)
        if cut.needed_by:
            report.notes.append(
                f"Events ({cut.kind}) from {clock.iso(cut.time)} are kept for {cut.needed_by}."
            )
    report.compacted_files = compact(store)
    report.unlisted_files = sweep(store, _LONGEST_READ)


def _tidy_catalogs(workspace: Workspace, report: MaintenanceReport) -> None:
    """Descriptions go first, as they are derived from the files."""
    catalogs, settled = workspace.catalogs, clock.now() - _LONGEST_READ
    report.catalog_files = Descriptions(catalogs).tidy(settled)
    report.catalog_files += sweep_files(catalogs, workspace.settings.retention.catalog_versions, settled)


def _tidy_chain(workspace: Workspace, model: str, report: MaintenanceReport) -> None:
    with workspace.database.lock(f"train-{model}"):
        report.abandoned_steps += drop_abandoned_steps(workspace, model)
        report.ledger_runs += drop_runs(workspace, model)
        report.checkpoints += drop_checkpoints(workspace, model)
