"""How an executor finds the workspace's stores. It brings its own credentials: none travels with a task."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode

from dpa_core.errors import DpaError
from dpa_core.settings import Settings
from dpa_core.store.sqlite import DATABASE_FILE
from dpa_core.workspace import Workspace


@dataclass(frozen=True)
class Address:
    home: Path | None
    """None with shared stores, where an executor needs only a folder of its own for copies."""
    settings: str
    """As JSON: those that decide what is read."""
    batch: int

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        settings, stores = (
            workspace.settings.model_dump(mode="json", include={"advertisers"}),
            workspace.settings.stores,
        )
        if stores.database:
            url = _without_passwords(stores.database.get_secret_value())
            settings["stores"] = {"database": url, "files": stores.files}
        home = None if stores.database else workspace.home
        return cls(home, json.dumps(settings), workspace.events.newest_batch())

    def open(self, scratch: Path) -> Workspace:
        if self.home and not (self.home / DATABASE_FILE).exists():
            raise DpaError(f"An executor cannot see {self.home}. On several machines, set [stores].")
        workspace = _open(self.home or scratch, self.settings)
        if workspace.events.newest_batch() < self.batch:
            raise DpaError(
                f"An executor opened {workspace.database.name}, which lacks the driver's events. Give "
                "both the same DPA_STORES__ variables."
            )
        return workspace


@lru_cache(maxsize=1)
def _open(home: Path, settings: str) -> Workspace:
    """Spark keeps its Python workers from task to task."""
    home.mkdir(exist_ok=True)
    return Workspace(home, Settings(**json.loads(settings)))


def _without_passwords(url: str) -> str:
    from psycopg.conninfo import conninfo_to_dict

    given = conninfo_to_dict(url)
    public = {
        name: value for name, value in given.items() if not name.endswith(("password", "secret", "_key"))
    }
    return f"postgresql://?{urlencode(public, quote_via=quote)}"
