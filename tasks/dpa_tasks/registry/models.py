"""Snapshots into the registry, and out of it."""

import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib.metadata import version as installed_version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.models import ModelSignature
from mlflow.pyfunc import PyFuncModel
from mlflow.types.schema import AnyType, ColSpec, Schema

from dpa_core.errors import DpaError
from dpa_core.models.snapshot import PRODUCT, Published, Snapshot
from dpa_core.workspace import load_snapshot
from dpa_tasks.registry.tracking import Tracking, reaching_mlflow, registered_name


def register(
    tracking: Tracking, model: str, run: str, snapshot: Published, key: str, lineage: Mapping[str, str]
) -> int:
    """Returns the version that holds this snapshot, making it unless an interrupted try has."""
    client, name = tracking.client, registered_name(model)
    recorded = tracking.workspace.versions(model).newest()
    for made in client.search_model_versions(f"name = '{name}' and tags.snapshot = '{key}'"):
        if int(made.version) > (recorded.number if recorded else 0):
            return int(made.version)
    return add_version(tracking, model, run, snapshot, {**lineage, "snapshot": key})


def add_version(
    tracking: Tracking, model: str, run: str | None, snapshot: Published, tags: dict[str, str]
) -> int:
    client, name = tracking.client, registered_name(model)
    columns = dict.fromkeys([*(PRODUCT if isinstance(snapshot, Snapshot) else ()), *snapshot.columns])
    inputs = Schema([ColSpec(AnyType(), column, required=False) for column in columns])
    with TemporaryDirectory() as folder, _fluent(tracking), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # the gate tries the model on real rows
        snapshot.save(Path(folder, "snapshot"))
        mlflow.set_experiment(experiment_id=tracking.experiment(model))
        with mlflow.start_run(run) if run else nullcontext():
            logged = mlflow.pyfunc.log_model(
                name=name,
                python_model=str(Path(__file__).with_name("pyfunc_entry.py")),
                artifacts={"snapshot": str(Path(folder, "snapshot"))},
                signature=ModelSignature(inputs, Schema([ColSpec("double", "score")])),
                pip_requirements=[f"dpa-platform=={installed_version('dpa-platform')}"],
            )
        return int(
            client.create_model_version(name, logged.model_uri, run, tags, model_id=logged.model_id).version
        )


def load_version(tracking: Tracking, model: str, version: int) -> PyFuncModel:
    with _fluent(tracking):
        loaded: PyFuncModel = mlflow.pyfunc.load_model(
            f"models:/{registered_name(model)}/{version}", suppress_warnings=True
        )
    return loaded


@reaching_mlflow()
def load_champion(tracking: Tracking, model: str) -> Published:
    version = tracking.champion(model)
    if version is None:
        raise DpaError(f"The {model} model has no champion yet. Load events, then `dpa run {model}`.")
    with TemporaryDirectory() as scratch:
        download_snapshot(tracking, model, version, Path(scratch, "snapshot"))
        return load_snapshot(Path(scratch, "snapshot"))


def download_snapshot(tracking: Tracking, model: str, version: int, folder: Path) -> None:
    with TemporaryDirectory() as scratch, _fluent(tracking):
        uri = f"models:/{registered_name(model)}/{version}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(
            Path(mlflow.artifacts.download_artifacts(uri, dst_path=scratch), "artifacts", "snapshot"), folder
        )


def version_source(tracking: Tracking, model: str, version: int) -> str:
    return str(tracking.client.get_model_version(registered_name(model), str(version)).source)


@contextmanager
def _fluent(tracking: Tracking) -> Iterator[None]:
    """Points MLflow's module-level functions at the store, and leaves no trace in the environment."""
    before = dict(os.environ)
    mlflow.set_tracking_uri(tracking.uri)
    mlflow.set_registry_uri(tracking.uri)
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    try:
        yield
    finally:
        mlflow.set_tracking_uri(None)  # type: ignore[arg-type]
        mlflow.set_registry_uri(None)  # type: ignore[arg-type]
        for name in {name for name in (*os.environ, *before) if name.startswith("MLFLOW_")}:
            os.environ.pop(name, None)
            if name in before:
                os.environ[name] = before[name]
