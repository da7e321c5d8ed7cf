"""Which MLflow store a workspace uses, and links into its UI."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dpa_core.errors import DpaError, Unavailable
from dpa_core.store.moved import has_moved
from dpa_core.workspace import MODELS, REFITS, Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel
    from mlflow.store.entities import PagedList

T = TypeVar("T")

CHAMPION = "champion"
MLFLOW_FILE = "mlflow.db"
DATA_DOCS = "validation/data_docs.html"
_DEFAULT_URL = "http://127.0.0.1:5000"
_DESCRIPTIONS = {
    "click": "pCTR: the chance that a user clicks a product's ad.",
    "conversion": "pCONV: the chance that a click converts, with the top products and their target CPAs.",
    "lookalike": "How like a product's buyers a user is, with the trending products and their thresholds.",
    **{name: refit.description for name, refit in REFITS.items()},
}


def registered_name(model: str) -> str:
    return f"dpa-{model}"


@contextmanager
def reaching_mlflow() -> Iterator[None]:
    """Turns MLflow's failures into a message, without any password that its address holds."""
    try:
        yield
    except Exception as error:
        from mlflow.exceptions import MlflowException
        from requests import RequestException

        if not isinstance(error, MlflowException | RequestException):  # artifacts fail with the second
            raise
        detail = _without_logins(str(error))[:300]
        raise Unavailable(f"MLflow failed: {detail}. Nothing is lost: try again when it is back.") from None


def _without_logins(text: str) -> str:
    """A password that was not percent-encoded may hold a slash."""
    return re.sub(r"://\S*@", "://", text)


def pages(search: "Callable[..., PagedList[T]]") -> Iterator[T]:
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page


def has_store(workspace: Workspace) -> bool:
    """Or ought to have one, so that connecting says what is missing."""
    home, is_shared = workspace.home, workspace.settings.stores.database is not None
    is_elsewhere = bool(os.environ.get("MLFLOW_TRACKING_URI")) or is_shared or has_moved(home, MLFLOW_FILE)
    return is_elsewhere or (home / MLFLOW_FILE).exists()


@reaching_mlflow()
def refuse_simulating_over_champions(workspace: Workspace) -> None:
    if has_store(workspace) and any(map(Tracking.connect(workspace).champion, MODELS)):
        raise DpaError(
            "The MLflow registry already has dpa's champions, and a simulation would replace them. "
            "Unset MLFLOW_TRACKING_URI, or give it another folder with --home or DPA_HOME."
        )


def initialise_store(workspace: Workspace, embedded: bool = False) -> str:
    """Returns the store's URI. Processes that create a SQLite store at once ruin it, hence the lock."""
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # its own 7 take four minutes to give up
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # it would print the address's login
    uri = (not embedded and os.environ.get("MLFLOW_TRACKING_URI")) or _embedded_uri(workspace)
    if uri.startswith("sqlite:"):
        with workspace.database.lock("mlflow"):
            MlflowClient(uri, uri).search_registered_models(max_results=1)
    return uri


def names_embedded(workspace: Workspace, uri: str) -> bool:
    return Path(uri.removeprefix("sqlite:///")) == workspace.home / MLFLOW_FILE


def _embedded_uri(workspace: Workspace) -> str:
    if workspace.settings.stores.database:  # each machine would have its own, and undo the others' versions
        raise DpaError("With stores.database, all machines need one MLflow. Name it in MLFLOW_TRACKING_URI.")
    if has_moved(workspace.home, MLFLOW_FILE):
        raise DpaError(
            "`dpa move` has moved this workspace's MLflow. Name the new one in MLFLOW_TRACKING_URI."
        )
    return f"sqlite:///{workspace.home / MLFLOW_FILE}"


def _identity(registered: "RegisteredModel") -> str:
    return str(registered.creation_timestamp)


@dataclass(frozen=True)
class Tracking:
    workspace: Workspace
    uri: str = field(repr=False)
    client: "MlflowClient"

    @classmethod
    @reaching_mlflow()
    def connect(cls, workspace: Workspace, embedded: bool = False) -> "Tracking":
        from mlflow import MlflowClient

        uri = initialise_store(workspace, embedded)
        return cls(workspace, uri, MlflowClient(uri, uri))

    def experiment(self, model: str) -> str:
        name = registered_name(model)
        if found := self.client.get_experiment_by_name(name):
            return str(found.experiment_id)
        # Left alone, a store with no server puts artifacts under the working directory.
        location = (
            None if self.uri.startswith("http") else (self.workspace.home / "mlartifacts" / name).as_uri()
        )
        return str(
            self.client.create_experiment(
                name, location, {"mlflow.experimentKind": "custom_model_development"}
            )
        )

    def champion(self, model: str) -> int | None:
        return self.aliased(model, CHAMPION)

    def aliased(self, model: str, alias: str) -> int | None:
        if registered := self._registered(model):
            version = self.client.get_registered_model(registered.name).aliases.get(alias)
            return int(version) if version else None
        return None

    def registry_id(self, model: str) -> str:
        """Tells this registered model from one of the same name elsewhere. Makes it if need be."""
        registered = self._registered(model) or self.client.create_registered_model(
            registered_name(model), description=_DESCRIPTIONS[model]
        )
        return _identity(registered)

    def _registered(self, model: str) -> "RegisteredModel | None":
        return next(iter(self.client.search_registered_models(f"name = '{registered_name(model)}'")), None)

    def check_registry(self, model: str) -> None:
        """A machine with a wrong address must not undo the shared versions, or serve others."""
        name, versions = registered_name(model), self.workspace.versions(model)
        if self.workspace.settings.stores.database and versions.newest():
            registered = self._registered(model)
            if not (registered and versions.is_bound_to(_identity(registered))):
                raise Unavailable(
                    f"This MLflow is not the one that has the workspace's versions of {name}. Correct "
                    f"MLFLOW_TRACKING_URI. If that one is lost, run `dpa release {model} --new-registry`."
                )

    def versions(self, model: str) -> "list[ModelVersion]":
        return list(pages(partial(self.client.search_model_versions, f"name = '{registered_name(model)}'")))

    def has_version(self, model: str, version: int) -> bool:
        from mlflow.exceptions import MlflowException

        try:
            self.client.get_model_version(registered_name(model), str(version))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False
        return True

    def mark_killed(self, runs: Iterable[str | None]) -> None:
        """Runs whose process died would show as running for ever. They may be in another store by now."""
        from mlflow.exceptions import MlflowException

        for run in filter(None, runs):
            with suppress(MlflowException):
                self.client.set_terminated(run, "KILLED")

    def run_url(self, model: str, run: str, artifact: str | None = None) -> str:
        """It goes to logs, XCom and MLflow's own tags, so any login is taken out."""
        server = self.uri if self.uri.startswith("http") else _DEFAULT_URL
        base = _without_logins(self.workspace.settings.mlflow_url or server)
        page = f"experiments/{self.experiment(model)}/runs/{run}" + (
            f"/artifacts/{artifact}" if artifact else ""
        )
        return f"{base.rstrip('/')}/#/{page}?workflowType=machine_learning"  # or it opens with GenAI's menus
