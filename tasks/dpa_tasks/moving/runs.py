"""An experiment's runs, copied to another MLflow."""

from collections.abc import Mapping
from functools import partial
from tempfile import TemporaryDirectory

from mlflow.entities import Metric, Param, Run, RunTag

from dpa_tasks.registry.tracking import DATA_DOCS, Tracking, pages, registered_name

MOVED_FROM = "moved_from"
"""The tag of a copied run or version, with its old id or number."""


def copy_runs(old: Tracking, new: Tracking, subject: str) -> dict[str, str]:
    """Returns each run's new id. A repeat goes on where an interrupted copy stopped."""
    found = old.client.get_experiment_by_name(registered_name(subject))
    if found is None or found.lifecycle_stage != "active":
        return {}
    experiment = new.experiment(subject)
    there: list[Run] = list(pages(partial(new.client.search_runs, [experiment])))
    copies = {run.data.tags.get(MOVED_FROM): run for run in there}
    ids = {}
    runs: list[Run] = list(pages(partial(old.client.search_runs, [found.experiment_id])))
    for run in runs:
        info = run.info
        copy = copies.get(info.run_id) or new.client.create_run(
            experiment, info.start_time, {MOVED_FROM: info.run_id}, info.run_name
        )
        ids[info.run_id] = copy.info.run_id
        if copy.info.status == "RUNNING":
            _fill(
                old, new, run, copy.info.run_id, _tags(run, new.run_url(subject, copy.info.run_id, DATA_DOCS))
            )
    return ids


def _fill(old: Tracking, new: Tracking, run: Run, copy: str, tags: Mapping[str, str]) -> None:
    info = run.info
    metrics = [
        Metric(name, point.value, point.timestamp, point.step)
        for name in run.data.metrics
        for point in old.client.get_metric_history(info.run_id, name)
    ]
    params = [Param(*each) for each in run.data.params.items()]
    new.client.log_batch(copy, metrics, params, [RunTag(*each) for each in tags.items()])
    if old.client.list_artifacts(info.run_id):
        with TemporaryDirectory() as scratch:
            new.client.log_artifacts(copy, old.client.download_artifacts(info.run_id, "", scratch))
    new.client.set_terminated(copy, "KILLED" if info.status == "RUNNING" else info.status, info.end_time)


def _tags(run: Run, data_docs_url: str) -> dict[str, str]:
    """Its note starts with a link into the old MLflow."""
    tags = dict(run.data.tags)
    link, line_break, rest = tags.get("mlflow.note.content", "").partition("\n")
    if link.startswith("[Data Docs]("):
        tags["mlflow.note.content"] = f"[Data Docs]({data_docs_url}){line_break}{rest}"
    return tags
