"""Removing from MLflow what the ledger no longer lists, in dpa's own experiments and models."""

from collections.abc import Sequence
from functools import partial

from mlflow.entities import LoggedModel, Run, ViewType

from dpa_core.errors import DpaError
from dpa_core.retention.reports import linked_mlflow_runs
from dpa_core.retention.versions import listed_versions, unlist_versions
from dpa_tasks.maintenance.purging import is_embedded, purge
from dpa_tasks.registry.run_log import SERIES_MONTH
from dpa_tasks.registry.tracking import Tracking, pages, registered_name

_RUNS_PER_QUERY = 100


def remove_versions(tracking: Tracking, model: str) -> int:
    """Returns how many. Hold the model's registry lock."""
    workspace, client, name = tracking.workspace, tracking.client, registered_name(model)
    if (newest := workspace.versions(model).newest()) is None:
        return 0
    registered = {int(version.version): version for version in tracking.versions(model)}
    if newest.number not in registered or registered[newest.number].tags.get("snapshot") != newest.key:
        raise DpaError(
            f"MLflow does not have version {newest.number} of {name} as this workspace registered it, so "
            "nothing of that model was removed there. Check MLFLOW_TRACKING_URI, then `dpa doctor`."
        )
    borrowed = _borrowed_runs(tracking, name, [version.run_id for version in registered.values()])
    spared = {number for number, version in registered.items() if version.run_id in borrowed}
    spared |= {int(number) for number in client.get_registered_model(name).aliases.values()}
    unlist_versions(workspace, model, tracking.champion(model), spared)

    kept = spared | {version.number for version in listed_versions(workspace, model)}
    removed = 0
    for number, version in registered.items():
        expired = number < newest.number and number not in kept and "snapshot" in version.tags
        # Deleting a version silently drops its alias, and a person may have set one just now.
        if expired and not client.get_model_version(name, str(number)).aliases:
            client.delete_model_version(name, str(number))
            removed += 1
    return removed


def remove_runs(tracking: Tracking, model: str) -> int:
    """Runs and logged models that nothing points to. Returns how many runs. Hold the registry lock."""
    workspace, client, name = tracking.workspace, tracking.client, registered_name(model)
    if (found := client.get_experiment_by_name(name)) is None:
        return 0
    experiment = [found.experiment_id]
    view = ViewType.ALL if is_embedded(tracking) else ViewType.ACTIVE_ONLY
    runs: list[Run] = list(pages(partial(client.search_runs, experiment, run_view_type=view)))
    own = [run.info.run_id for run in runs if (run.info.run_name or "").startswith(f"{model} until ")]
    months = sorted(
        (run.data.tags[SERIES_MONTH], run.info.run_id) for run in runs if SERIES_MONTH in run.data.tags
    )
    published = {version.run_id for version in tracking.versions(model)}
    unpublished = set(own) - published - _borrowed_runs(tracking, name, own)

    logged: list[LoggedModel] = list(pages(partial(client.search_logged_models, experiment)))
    models = [each.model_id for each in logged if each.name == name and each.source_run_id in unpublished]
    doomed = [
        *(unpublished - linked_mlflow_runs(workspace, model)),
        *(run for _, run in months[: -workspace.settings.retention.series_months]),
    ]
    if is_embedded(tracking):
        purge(tracking, model, models, doomed)
    else:
        for model_id in models:
            client.delete_logged_model(model_id)
        for run_id in doomed:
            client.delete_run(run_id)
    return len(doomed)


def _borrowed_runs(tracking: Tracking, name: str, runs: Sequence[str | None]) -> set[str | None]:
    """Those whose model someone has also registered under another name."""
    ids = [f"'{run}'" for run in runs if run and run.isalnum()]
    parts = (", ".join(ids[start : start + _RUNS_PER_QUERY]) for start in range(0, len(ids), _RUNS_PER_QUERY))
    return {
        version.run_id
        for some in parts
        for version in pages(partial(tracking.client.search_model_versions, f"run_id IN ({some})"))
        if version.name != name
    }
