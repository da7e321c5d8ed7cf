"""The embedded MLflow's runs, versions and aliases, copied to the one that `MLFLOW_TRACKING_URI` names."""

import logging
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from dpa_core.errors import DpaError
from dpa_core.workspace import MODELS, Workspace, load_snapshot
from dpa_tasks.moving.runs import MOVED_FROM, copy_runs
from dpa_tasks.pipeline.alias import reconcile
from dpa_tasks.registry.models import add_version, download_snapshot
from dpa_tasks.registry.tracking import Tracking, reaching_mlflow, registered_name

logger = logging.getLogger(__name__)


@reaching_mlflow()
def copy_registry(workspace: Workspace) -> str | None:
    """Points the ledger at the copies. None if the server has this very store. Hold the registry locks."""
    old, new = Tracking.connect(workspace, embedded=True), Tracking.connect(workspace)
    if not new.uri.startswith("http"):  # its artifacts would go to mlartifacts/, which is then set aside
        raise DpaError("MLFLOW_TRACKING_URI must name a server, as http://HOST:PORT. Nothing was moved.")
    models = [model for model in MODELS if workspace.versions(model).is_bound_to(old.registry_id(model))]
    if any(old.registry_id(model) == new.registry_id(model) for model in models):
        return None
    for model in models:
        _check_room(old, new, model)
    runs: dict[str, str] = {}
    experiments = old.client.search_experiments(filter_string=f"name LIKE '{registered_name('%')}'")
    for experiment in experiments:
        logger.info("Copying the runs of %s", experiment.name)
        runs |= copy_runs(old, new, experiment.name.removeprefix(registered_name("")))
    workspace.runs.relink(runs)
    versions = sum(_copy_versions(old, new, model, runs) for model in models)
    return f"MLflow: {len(runs):,} runs and {versions:,} versions."


def _check_room(old: Tracking, new: Tracking, model: str) -> None:
    """Only an interrupted move's copies may be there. Another workspace's have the tag too."""
    own = {(str(version.version), version.tags.get("snapshot")) for version in old.versions(model)}
    if any((each.tags.get(MOVED_FROM), each.tags.get("snapshot")) not in own for each in new.versions(model)):
        raise DpaError(
            f"The new MLflow has versions of {registered_name(model)} already, and one registry serves "
            "one workspace. Name another server, or rename that model there. Nothing was moved."
        )


def _copy_versions(old: Tracking, new: Tracking, model: str, runs: Mapping[str, str]) -> int:
    """MLflow numbers them from 1, so those that follow a deleted version get other numbers."""
    reconcile(old, model)
    name, identity = registered_name(model), new.registry_id(model)
    numbers = {int(version.tags[MOVED_FROM]): int(version.version) for version in new.versions(model)}
    for version in sorted(old.versions(model), key=lambda version: int(version.version)):
        if (number := int(version.version)) not in numbers:
            with TemporaryDirectory() as scratch:
                download_snapshot(old, model, number, Path(scratch, "snapshot"))
                snapshot, tags = load_snapshot(Path(scratch, "snapshot")), {MOVED_FROM: str(number)}
                run = runs.get(version.run_id or "")
                numbers[number] = add_version(new, model, run, snapshot, version.tags | tags)
        if version.description:
            new.client.update_model_version(name, str(numbers[number]), version.description)
    for alias, target in old.client.get_registered_model(name).aliases.items():
        new.client.set_registered_model_alias(name, alias, str(numbers[int(target)]))
    old.workspace.versions(model).rebind(identity, numbers)
    return len(numbers)
