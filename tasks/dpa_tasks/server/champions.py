"""The local copy of the champions, and of buckets' models.

The keeper writes it from the registry, and workers read nothing else.
"""

import logging
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from dpa_core.errors import DpaError, Unavailable
from dpa_core.models.snapshot import Published, Snapshot
from dpa_core.serving.experiment_settings import CHAMPION
from dpa_core.serving.state.folder import Folder
from dpa_core.store.local_files import LocalFiles
from dpa_core.workspace import MODELS, Workspace, load_snapshot

if TYPE_CHECKING:
    from dpa_tasks.registry.tracking import Tracking

log = logging.getLogger(__name__)

_LISTING = "champions.json"
_RETRY_SECONDS = 600
"""A version that was refused is not downloaded again for this long. Its files may be restored by then."""


class Role(NamedTuple):
    model: str
    alias: str = CHAMPION

    @property
    def key(self) -> str:
        """In the listing."""
        return self.model if self.alias == CHAMPION else f"{self.model}@{self.alias}"

    @property
    def title(self) -> str:
        return f"dpa-{self.key}"


def roles(workspace: Workspace) -> list[Role]:
    """All that the ad server serves."""
    return [*map(Role, MODELS), *map(Role._make, workspace.settings.experiment.aliases)]


@dataclass(frozen=True)
class Copy:
    version: int
    source: str
    """Tells the version from one of the same number in another registry."""
    folder: str


_COPIES = TypeAdapter(dict[str, Copy])


class LocalChampions:
    def __init__(self, home: Path) -> None:
        self._folder = Folder(home)
        self._files = LocalFiles(self._folder.path / "champions")
        self._sound: set[Copy] = set()
        self._refusals: dict[Role, tuple[int, float, str]] = {}
        """The version, when to try it again, and what was wrong."""
        self._tracking: Tracking | None = None

    def listed(self) -> dict[str, Copy]:
        try:
            return _COPIES.validate_json(self._files.path(_LISTING).read_bytes())
        except (FileNotFoundError, ValidationError):
            return {}

    def load(self, model: str, copy: Copy) -> Published:
        """Reads and tries it, so that a damaged copy is refused here and not in a request."""
        try:
            snapshot = load_snapshot(self._files.path(copy.folder))
            if isinstance(snapshot, Snapshot) and not _is_whole(snapshot, model):
                raise ValueError(f"it is not a {model} model that gives finite scores")
        except Exception as error:
            raise DpaError(f"Version {copy.version} of dpa-{model} is refused: {error}.") from error
        return snapshot

    def add(
        self, model: str, version: int, source: str, write: Callable[[Path], None], alias: str = CHAMPION
    ) -> None:
        """Lists what `write` leaves in a new folder, if it loads."""
        copy = Copy(version, source, f"{model}-{version}-{uuid4().hex[:8]}")
        try:
            write(self._files.path(copy.folder))
            self.load(model, copy)
            self._list(self.listed() | {Role(model, alias).key: copy})
            self._sound.add(copy)
        finally:
            self._remove_unlisted()

    def keep_only(self, wanted: Iterable[Role]) -> None:
        """Or an old experiment's model might one day serve under an alias that has since moved."""
        with self._folder.lock("champions"):
            listed, keys = self.listed(), {role.key for role in wanted}
            if listed.keys() - keys:
                self._list({key: copy for key, copy in listed.items() if key in keys})
                self._remove_unlisted()

    def update(self, workspace: Workspace) -> None:
        """Copies each alias's new version. One that fails leaves its last, and does not stop the others."""
        from dpa_tasks.registry.tracking import Tracking, has_store, reaching_mlflow

        versions: dict[Role, int | None] = dict.fromkeys(roles(workspace))
        if has_store(workspace):
            with reaching_mlflow():
                tracking = self._tracking = self._tracking or Tracking.connect(workspace)
                versions = {role: tracking.aliased(*role) for role in versions}
        refusals = []
        for role, version in versions.items():
            try:
                if version is not None:
                    self._update(tracking, role, version)
                elif role.alias != CHAMPION:
                    refusals.append(f"dpa-{role.model} has no alias {role.alias}, which a bucket asks for.")
            except (DpaError, OSError) as error:
                refusals.append(f"dpa-{role.model} keeps its last {role.alias}. {error}")
        if refusals:
            raise DpaError(" ".join(refusals))

    def _update(self, tracking: "Tracking", role: Role, version: int) -> None:
        from dpa_tasks.registry.tracking import reaching_mlflow

        if (held := self.listed().get(role.key)) in self._sound and held and held.version == version:
            return
        refused, retry_at, reason = self._refusals.get(role, (0, 0, ""))
        if refused == version and time.monotonic() < retry_at:
            raise DpaError(reason)
        try:
            with reaching_mlflow():
                self._download(tracking, role, version)
        except Unavailable:
            raise
        except DpaError as error:
            self._refusals[role] = version, time.monotonic() + _RETRY_SECONDS, str(error)
            raise

    def _download(self, tracking: "Tracking", role: Role, version: int) -> None:
        from dpa_tasks.registry.models import download_snapshot, version_source

        tracking.check_registry(role.model)
        model, source = role.model, version_source(tracking, role.model, version)
        with self._folder.lock("champions"):
            held = self.listed().get(role.key)
            if held and (held.version, held.source) == (version, source) and self._is_sound(model, held):
                return
            self.add(model, version, source, partial(download_snapshot, tracking, model, version), role.alias)
            log.info("Version %d of dpa-%s is %s.", version, model, role.alias)

    def _is_sound(self, model: str, copy: Copy) -> bool:
        """A copy from before this process may have been cut short by a crash."""
        if copy not in self._sound:
            try:
                self.load(model, copy)
            except DpaError:
                return False
            self._sound.add(copy)
        return True

    def _list(self, copies: dict[str, Copy]) -> None:
        with self._files.create(f".{_LISTING}") as file:
            file.write(_COPIES.dump_json(copies))
        self._files.path(f".{_LISTING}").replace(self._files.path(_LISTING))

    def _remove_unlisted(self) -> None:
        listed = {copy.folder for copy in self.listed().values()}
        self._sound = {copy for copy in self._sound if copy.folder in listed}
        for folder in self._files.path("").glob("*/"):
            if folder.name not in listed:
                shutil.rmtree(folder)


def _is_whole(snapshot: Snapshot, model: str) -> bool:
    rows = snapshot.products.select(pl.col(pl.String))
    rows = pl.concat([rows, rows.clear(1)])  # a product that it has not seen, too
    return snapshot.model == model and bool(np.isfinite(snapshot.score(rows)).all())
