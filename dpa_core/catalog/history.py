"""Undoing updates, and removing the files of those that are too old to go back to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.revising import FOLDER
from dpa_core.catalog.staging import SCHEMAS
from dpa_core.catalog.updating import updating
from dpa_core.errors import DpaError
from dpa_core.store.editions import Edition, Kind, standing

_LOCK = "catalog-files"


def undo(catalogs: Catalogs, kind: Kind, owner: str) -> Edition:
    """Withdraws the owner's newest update that still stands."""
    if kind != "catalog" and kind != "locations":
        return catalogs.editions.undo(kind, owner)
    with updating(catalogs, kind, [owner]), catalogs.editions.database.lock(_LOCK):
        for earlier in standing(catalogs.editions.history(kind, owner))[-2:-1]:
            if catalogs.files.missing(_names(earlier)):
                raise DpaError(
                    f"{owner}'s {kind} cannot go back to version {earlier.number}, as maintenance removed "
                    "its files. Load an older feed again; to keep more, raise retention.catalog_versions."
                )
        return catalogs.editions.undo(kind, owner)


def sweep_files(catalogs: Catalogs, versions: int, settled_before: int) -> int:
    """Keeps the files of each owner's newest `versions` updates, and returns how many others it removed.

    What was live or written since `settled_before` stays too, for readers and updates that are still running.
    """
    with catalogs.editions.database.lock(_LOCK):
        histories = defaultdict(list)
        for kind in SCHEMAS:
            for edition in catalogs.editions.history(kind):
                histories[kind, edition.owner].append(edition)
        if not histories:
            return 0  # were the database lost, every file would look unlisted
        kept = (each for history in histories.values() for each in _kept(history, versions, settled_before))
        needed = {name for edition in kept for name in _names(edition)}
        old = {file.name for file in catalogs.files.walk(FOLDER) if file.written_at < settled_before}
        doomed = [name for name in old - needed if name.endswith(".parquet")]
        catalogs.editions.database.confirm_locks()
        catalogs.files.delete(*doomed)
        return len(doomed)


def _kept(history: Sequence[Edition], versions: int, settled_before: int) -> Iterator[Edition]:
    yield from standing(history)[-versions:]
    for edition, successor in pairwise(history):
        if successor.created_at >= settled_before:
            yield edition


def _names(edition: Edition) -> list[str]:
    return [name for part in ("base", "patch") for name in (edition.content or {}).get(part, ())]
