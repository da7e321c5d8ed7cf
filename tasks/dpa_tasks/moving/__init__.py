"""`dpa move`: from the embedded stores to those that the settings name.

Each part is copied, then noted as moved, and then set aside, so a repeat finishes what a kill interrupted.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from dpa_core.errors import DpaError
from dpa_core.serving.state.moving import move_state
from dpa_core.store.copying import check_room, copy_files, copy_rows, holds_data
from dpa_core.store.database import Busy, Database
from dpa_core.store.files import STORED_FOLDERS
from dpa_core.store.local_files import LocalFiles
from dpa_core.store.moved import has_moved, is_embedded, note_move, set_aside
from dpa_core.store.opening import open_shared
from dpa_core.store.settings import StoreSettings
from dpa_core.store.sqlite import DATABASE_FILE
from dpa_core.workspace import MODELS, Workspace
from dpa_tasks.registry.tracking import MLFLOW_FILE, names_embedded

_REGISTRY_LOCKS = ("up", "maintenance", "reporting", "reports", *(f"registry-{model}" for model in MODELS))
_DATA_LOCKS = (
    *("catalog-files", "compaction", "descriptions", "events", "feeds", "inbox", "inbox-editions"),
    *(f"train-{model}" for model in MODELS),
)
"""Of those who move or delete files, or are long at work. Any other writer is kept out by `write`."""


def move(workspace: Workspace) -> Iterator[str]:
    """Gives a line for each part that it has moved."""
    home, stores = workspace.home, workspace.settings.stores
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    if stores.database and not uri:
        raise DpaError("With stores.database, all machines need one MLflow. Name it in MLFLOW_TRACKING_URI.")
    if not (uri or stores.redis):
        raise DpaError(
            "There is nowhere to move to. Fill in [stores] in dpa.toml, or set MLFLOW_TRACKING_URI."
        )

    if is_embedded(home, DATABASE_FILE):
        yield from _leave_embedded(workspace, uri)
    if has_moved(home, MLFLOW_FILE):
        set_aside(home, [MLFLOW_FILE, "mlartifacts"])
    if has_moved(home, DATABASE_FILE):
        set_aside(home, [DATABASE_FILE, *(() if workspace.files == LocalFiles(home) else STORED_FOLDERS)])
    if stores.redis and move_state(workspace):
        yield "Redis: the ad server's spend, counts and history."


def _leave_embedded(workspace: Workspace, uri: str | None) -> Iterator[str]:
    from dpa_tasks.moving.registry import copy_registry

    home, url = workspace.home, workspace.settings.stores.database
    embedded = Workspace(home, workspace.settings.model_copy(update={"stores": StoreSettings()}))
    source, target = embedded.database, url and open_shared(url, workspace.files)
    with _undisturbed(source, _REGISTRY_LOCKS):
        has_rows = bool(target and holds_data(source) and check_room(source, target))
        has_registry = uri and is_embedded(home, MLFLOW_FILE) and not names_embedded(workspace, uri)
        if has_registry and (copied := copy_registry(embedded)):
            note_move(home, MLFLOW_FILE)
            yield copied
        if target:
            # A commit is either before this write, and copied, or after the note, and refused.
            with _undisturbed(source, _DATA_LOCKS), source.write():
                files = copy_files(embedded.files, workspace.files)
                rows = copy_rows(source, target) if has_rows else 0
                note_move(home, DATABASE_FILE)
            yield f"{workspace.files.locate()}: {files:,} files."
            yield f"{target.name}: {rows:,} rows."


@contextmanager
def _undisturbed(database: Database, locks: Iterable[str]) -> Iterator[None]:
    with ExitStack() as held:
        try:
            for name in locks:
                held.enter_context(database.lock(name, wait=False))
        except Busy as busy:
            raise DpaError(
                f"Another process is using the workspace (it has the lock {busy}). Stop `dpa up`, or pause "
                "the DAGs and stop the ad server, and run `dpa move` again."
            ) from None
        yield
