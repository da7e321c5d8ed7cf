"""Installed libraries, and the registry against the ledger."""

from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import Requirement

from dpa_core.errors import Unavailable
from dpa_core.workspace import MODELS, Workspace
from dpa_tasks.doctor.findings import Finding
from dpa_tasks.registry.tracking import Tracking, has_store, reaching_mlflow, registered_name

_DISTRIBUTION = "dpa-platform"


def check_libraries(_workspace: Workspace) -> Iterator[Finding]:
    required = [Requirement(line) for line in metadata.requires(_DISTRIBUTION) or ()]
    faults = [
        Finding("versions", "problem", f"dpa needs {each}, and {fault}.", f"Run `pip install '{each}'`.")
        for each in required
        if (each.marker is None or each.marker.evaluate({"extra": ""})) and (fault := _unmet(each))
    ]
    fine = f"dpa {metadata.version(_DISTRIBUTION)} has the libraries that it needs."
    yield from faults or [Finding("versions", "ok", fine)]


def check_registry(workspace: Workspace) -> Iterator[Finding]:
    if not has_store(workspace):
        if any(workspace.versions(model).newest() for model in MODELS):
            remedy = "Set MLFLOW_TRACKING_URI as it is for the DAGs, or restore mlflow.db from a backup."
            yield Finding(
                "versions", "problem", "Versions were registered, but there is no MLflow store.", remedy
            )
        return
    try:
        with reaching_mlflow():
            tracking = Tracking.connect(workspace)
            for model in MODELS:
                champion = tracking.champion(model)
                yield from _check_agreement(tracking, model, champion)
                if champion:
                    yield _check_loading(tracking, model, champion)
    except Unavailable as error:
        remedy = (
            "Check MLFLOW_TRACKING_URI and the server. Training goes on, and the next run catches MLflow up."
        )
        yield Finding("versions", "problem", str(error), remedy)


def _unmet(requirement: Requirement) -> str | None:
    try:
        installed = metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return "it is not installed"
    return (
        None if requirement.specifier.contains(installed, prereleases=True) else f"{installed} is installed"
    )


def _check_agreement(tracking: Tracking, model: str, champion: int | None) -> Iterator[Finding]:
    name, versions = registered_name(model), tracking.workspace.versions(model)
    newest, move = versions.newest(), versions.last_move()
    tracking.check_registry(model)
    if newest and not tracking.has_version(model, newest.number):
        yield Finding(
            "versions",
            "problem",
            f"The ledger has version {newest.number} of {name}, and MLflow does not.",
            f"Check MLFLOW_TRACKING_URI. If it is right, `dpa run {model}` registers the next version.",
        )
    elif champion and versions.get(champion) is None:
        yield Finding(
            "versions",
            "warning",
            f"The champion of {name} is version {champion}, which this workspace does not list.",
            f"Check MLFLOW_TRACKING_URI. To let this workspace's versions take over: `dpa release {model}`.",
        )
    elif move and not move.done:
        message = f"A move of {name}'s champion to version {move.target} is not finished."
        yield Finding("versions", "warning", message, f"`dpa run {model}` finishes it.")
    elif move and move.target != champion:
        yield Finding(
            "versions",
            "warning",
            f"The champion of {name} was moved by hand, from version {move.target} to {champion or 'none'}.",
            f"The next run pins it there. To let the gate move it again: `dpa release {model}`.",
        )


def _check_loading(tracking: Tracking, model: str, champion: int) -> Finding:
    from dpa_tasks.registry.models import load_version

    subject = f"The {model} champion, version {champion},"
    try:
        with reaching_mlflow():
            load_version(tracking, model, champion)
    except Exception as error:  # damaged files surface as any library's exception
        remedy = f"Restore MLflow's artifacts from a backup, or serve the one before: `dpa rollback {model}`."
        return Finding("versions", "problem", f"{subject} does not load: {error}", remedy)
    return Finding("versions", "ok", f"{subject} loads.")
