"""The models that the experiment's buckets ask for, against the registry."""

from collections.abc import Iterator

from dpa_core.workspace import Workspace
from dpa_tasks.doctor.findings import Finding
from dpa_tasks.registry.tracking import Tracking, has_store, reaching_mlflow, registered_name


def check_aliases(workspace: Workspace) -> Iterator[Finding]:
    experiment = workspace.settings.experiment
    for model, alias in experiment.aliases:
        name, version, champion = registered_name(model), None, None
        if has_store(workspace):
            with reaching_mlflow():
                tracking = Tracking.connect(workspace)
                version, champion = tracking.aliased(model, alias), tracking.champion(model)
        subject = f"Experiment {experiment.id} serves {name}@{alias}"
        if version is None:
            remedy = f"Give a version of {name} that alias in MLflow, or correct [experiment]."
            yield Finding("versions", "problem", f"{subject}, and there is no such alias.", remedy)
        elif version == champion:
            message = f"{subject}, which is the champion, version {version}, so it makes no difference."
            yield Finding("versions", "warning", message, "Move the alias, unless this is an A/A test.")
        else:
            yield Finding("versions", "ok", f"{subject}, which is version {version}.")
