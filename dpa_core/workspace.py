"""A workspace: one folder with `dpa.toml` and the stores."""

import os
from functools import cached_property
from pathlib import Path
from typing import Self

from dpa_core.errors import DpaError
from dpa_core.settings import Settings, load_settings
from dpa_core.store.database import Database
from dpa_core.store.events import EventStore
from dpa_core.store.files import FileStore

SETTINGS_FILE = "dpa.toml"


def find_home(home: Path | None = None) -> Path:
    """The folder given, else `DPA_HOME`, else the working directory."""
    return (home or Path(os.environ.get("DPA_HOME") or ".")).expanduser().resolve()


class Workspace:
    def __init__(self, home: Path, settings: Settings) -> None:
        self.home = home
        self.settings = settings
        self.files = FileStore(home)

    @classmethod
    def open(cls, home: Path | None = None) -> Self:
        home = find_home(home)
        if not (home / SETTINGS_FILE).is_file():
            raise DpaError(
                f"{home} has no {SETTINGS_FILE}. Run `dpa init` there, or name a workspace with "
                "--home or DPA_HOME."
            )
        return cls(home, load_settings(home / SETTINGS_FILE))

    @classmethod
    def create(cls, home: Path | None = None) -> Self:
        """Makes what is missing and keeps what is there."""
        home = find_home(home)
        home.mkdir(parents=True, exist_ok=True)
        (home / SETTINGS_FILE).touch()
        return cls.open(home)

    @cached_property
    def database(self) -> Database:
        return Database(self.home)

    @cached_property
    def events(self) -> EventStore:
        return EventStore(self.database, self.files)
