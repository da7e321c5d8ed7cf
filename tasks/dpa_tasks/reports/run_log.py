"""A report's MLflow run, in the experiment dpa-reports, and its removal when the report has expired."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mlflow.entities import Metric, Run
from mlflow.exceptions import MlflowException

from dpa_core.reporting.archive import Archive
from dpa_core.reporting.figures import Figure
from dpa_core.reporting.report import Report
from dpa_core.workspace import Workspace
from dpa_tasks.maintenance.purging import is_embedded, purge
from dpa_tasks.registry.run_log import log_settings
from dpa_tasks.registry.tracking import Tracking, reaching_mlflow

_EXPERIMENT = "reports"
_LONGEST_NAME = 100


@reaching_mlflow()
def log_report(workspace: Workspace, report: Report, key: str) -> str:
    """Takes the key of the report in the archive, and returns a link to its page. A repeat adds no run."""
    tracking, archive = Tracking.connect(workspace), Archive(workspace)
    client = tracking.client
    with workspace.database.lock("reports"):
        filed = archive.find(key)
        assert filed, "a report is kept for a day at least"
        run = _find_run(tracking, filed.mlflow_run)
        if run is None or run.info.lifecycle_stage != "active":
            name = f"report on {filed.title[:_LONGEST_NAME]}"
            run = client.create_run(tracking.experiment(_EXPERIMENT), run_name=name)
            archive.update(replace(filed, mlflow_run=run.info.run_id))
        if run.info.status != "FINISHED":
            log_settings(tracking, run.info.run_id, {}, _tags(report) | {"report": key})
            metrics = [Metric(name, value, filed.made_at // 1000, 0) for name, value in _metrics(report)]
            client.log_batch(run.info.run_id, metrics)
            for file in filed.files:
                client.log_text(run.info.run_id, archive.read(filed, file).decode(), file)
            client.set_terminated(run.info.run_id)
    return tracking.run_url(_EXPERIMENT, run.info.run_id, filed.files[0])


@reaching_mlflow()
def remove_reports(workspace: Workspace) -> int:
    """The expired ones, each with its run. Returns how many."""
    archive = Archive(workspace)
    with workspace.database.lock("reports"):
        expired, tracking = archive.expired(), Tracking.connect(workspace)
        for filed in expired:
            if run := _find_run(tracking, filed.mlflow_run):
                if is_embedded(tracking):
                    purge(tracking, _EXPERIMENT, [], [run.info.run_id])
                elif run.info.lifecycle_stage == "active":
                    tracking.client.delete_run(run.info.run_id)
            archive.remove(filed)
    return len(expired)


def _find_run(tracking: Tracking, run: str | None) -> Run | None:
    """It may have been deleted, or be in a store that is no longer used."""
    try:
        return tracking.client.get_run(run) if run else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _tags(report: Report) -> dict[str, str]:
    experiment = report.experiment
    tags = {
        "first_day": report.days[0].day.date if report.days else None,
        "last_day": report.days[-1].day.date if report.days else None,
        "experiment_id": experiment.id if experiment else None,
        "control": experiment.control if experiment else None,
        "warnings": ", ".join(flag.kind for flag in report.flags if flag.warning),
    }
    return {name: value[:1000] for name, value in tags.items() if value}


def _metrics(report: Report) -> Iterator[tuple[str, float]]:
    """An undefined figure is left out."""
    figures: dict[str, Figure] = {
        "conversion_happiness": report.conversion_happiness.share,
        "trending_happiness": report.trending_happiness.share,
    }
    for name, value in vars(report.performance).items():
        figures[name] = value if isinstance(value, Figure) else Figure(value)
    for place, each in enumerate(report.experiment.comparisons if report.experiment else (), 1):
        bucket = re.sub(r"[^\w-]", "_", each.test)[:_LONGEST_NAME]
        bucket += "" if bucket == each.test else f".{place}"  # or two names could become one
        lifts = vars(each.lifts).items()
        figures |= {f"{bucket}/{name}_lift": lift for name, lift in lifts if isinstance(lift, Figure)}
    for name, figure in figures.items():
        bounds = {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
        yield from ((key, value) for key, value in bounds.items() if value is not None)
