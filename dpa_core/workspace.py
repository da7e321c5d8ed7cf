"""A workspace: one folder with `dpa.toml` and the stores."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.described import DescribedEvents
from dpa_core.errors import DpaError
from dpa_core.models.click import Click
from dpa_core.models.conversion import Conversion
from dpa_core.models.lookalike import Lookalike
from dpa_core.models.recipe import Recipe
from dpa_core.models.recommendations.model import Recommendations
from dpa_core.models.refit import AnyRefit, Period, Refit
from dpa_core.models.snapshot import Published, Snapshot, read_header
from dpa_core.models.translation.model import Translation
from dpa_core.settings import Settings, load_settings
from dpa_core.settings_template import settings_template
from dpa_core.store.database import Database
from dpa_core.store.decisions import Decisions
from dpa_core.store.editions import Editions
from dpa_core.store.events import EventStore
from dpa_core.store.ledger import Ledger
from dpa_core.store.opening import open_database, open_files
from dpa_core.store.runs import Runs
from dpa_core.store.versions import Versions

SETTINGS_FILE = "dpa.toml"
RECIPES: dict[str, type[Recipe[Any]]] = {recipe.name: recipe for recipe in (Click, Conversion, Lookalike)}
REFITS: dict[str, type[Refit[Any, Any]]] = {refit.name: refit for refit in (Recommendations, Translation)}

MODELS: dict[str, type[Recipe[Any]] | type[AnyRefit]] = {**RECIPES, **REFITS}


def load_snapshot(folder: Path) -> Published:
    model = read_header(folder)
    return (REFITS[model].snapshot_type if model in REFITS else Snapshot).load(folder)


def find_home(home: Path | None = None) -> Path:
    """The folder given, else `DPA_HOME`, else the working directory."""
    return (home or Path(os.environ.get("DPA_HOME") or ".")).expanduser().resolve()


class Workspace:
    def __init__(self, home: Path, settings: Settings) -> None:
        self.home = home
        self.settings = settings
        self.files = open_files(home, settings.stores)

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
        if not (home / SETTINGS_FILE).exists():
            (home / SETTINGS_FILE).write_text(settings_template(), encoding="utf-8")
        return cls.open(home)

    @cached_property
    def database(self) -> Database:
        return open_database(self.home, self.settings.stores, self.files)

    @cached_property
    def events(self) -> EventStore:
        return EventStore(self.database, self.files)

    @property
    def editions(self) -> Editions:
        return Editions(self.database)

    @property
    def catalogs(self) -> Catalogs:
        return Catalogs(self.editions, self.files)

    def described_events(self, as_of: int | None = None) -> DescribedEvents:
        """Events with the catalogs' ids, sets, groups and categories, now or as of that catalog version."""
        version = self.editions.newest() if as_of is None else as_of
        return DescribedEvents(self.catalogs, version, self.settings.advertisers)

    @property
    def runs(self) -> Runs:
        return Runs(self.database)

    def ledger(self, model: str) -> Ledger:
        return Ledger(self.database, model)

    def decisions(self, model: str) -> Decisions:
        return Decisions(self.database, model)

    def versions(self, model: str) -> Versions:
        return Versions(self.database, model)

    def model(self, name: str) -> Recipe[Any] | AnyRefit:
        """As it is now, for code that treats chains and refits alike."""
        return self.refit(name) if name in REFITS else self.recipe(name)

    def refit(
        self,
        model: str,
        batch: int | None = None,
        frozen: dict[str, Any] | None = None,
        catalog_version: int | None = None,
    ) -> AnyRefit:
        """With an empty period. As it is now, or with the marks and the settings that a run froze."""
        settings = getattr(self.settings.models, model)
        version = self.editions.newest() if catalog_version is None else catalog_version
        return REFITS[model](
            settings if frozen is None else type(settings).model_validate(frozen),
            self.described_events(version),
            self.events.newest_batch() if batch is None else batch,
            self.catalogs,
            version,
            Period(),
            self.home / "cache" / model,
        )

    def recipe(
        self,
        model: str,
        batch: int | None = None,
        frozen: dict[str, Any] | None = None,
        catalog_version: int | None = None,
    ) -> Recipe[Any]:
        """The model as it is now, or with the marks and the settings that a run froze."""
        settings = getattr(self.settings.models, model)
        if frozen is not None:
            settings = type(settings).model_validate(frozen)
        revision = self.events.revision()
        batch = self.events.newest_batch() if batch is None else batch
        return RECIPES[model](settings, self.described_events(catalog_version), batch, revision)
