"""From a report to its files, in the workspace and in MLflow. Each step is safe to repeat."""

import json
from dataclasses import asdict

from dpa_core.clock import DAY
from dpa_core.reporting.archive import Archive, Filed
from dpa_core.reporting.reading import Reading
from dpa_core.reporting.report import Report, build_report
from dpa_core.store.events import Selection
from dpa_core.workspace import Workspace
from dpa_tasks.ingest import store_served_events
from dpa_tasks.reports import plots, wording
from dpa_tasks.reports.run_log import log_report
from dpa_tasks.reports.tables import csv_files
from dpa_tasks.reports.templates import render

PAGE = "report.html"


def publish_daily(workspace: Workspace, until: int) -> tuple[Report, str]:
    """On the `reports.days` days up to then, or up to the end of an older log. Gives its MLflow link too."""
    # A backfill's runs take turns, or memory would run out.
    with workspace.database.lock("reporting", wait=False):
        store_served_events(workspace)
        store = workspace.events
        if traffic := Reading(store, Selection(store.newest_batch())).traffic:
            end = min(until, (traffic[1] // DAY + 1) * DAY)
            report = build_report(workspace, (-(-end // DAY) - workspace.settings.reports.days) * DAY, end)
        else:
            report = build_report(workspace)
        return report, log_report(workspace, report, keep(workspace, report, report_files(report)).key)


def report_json(report: Report) -> str:
    return json.dumps(asdict(report), indent=2, allow_nan=False) + "\n"


def report_files(report: Report) -> dict[str, str]:
    page = render("report", report=report, plots=plots, words=wording)
    return {PAGE: page, "report.json": report_json(report), **csv_files(report)}


def keep(workspace: Workspace, report: Report, files: dict[str, str]) -> Filed:
    experiment = f", {report.experiment.id}" if report.experiment and report.experiment.id else ""
    last_day = report.days[-1].day.date if report.days else ""
    with workspace.database.lock("reports"):
        return Archive(workspace).add(wording.title(report) + experiment, last_day, files)
