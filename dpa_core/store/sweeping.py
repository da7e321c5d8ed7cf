"""Removing the files that no longer count, or never did."""

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.store.events import EventStore
from dpa_core.store.schema.events import event_files


def sweep(store: EventStore, older_than: int) -> int:
    """Removes what has lain unlisted under events/ for `older_than` microseconds. Returns how many files.

    The age is for readers, which take no lock: it must be longer than any of them runs.
    """
    with store.writing(alone=True):
        return remove_unlisted(store, clock.now() - older_than)


def remove_unlisted(store: EventStore, until: int | None = None) -> int:
    """The caller must be the only writer."""
    with store.database.read() as connection:
        rows = connection.execute(sa.select(event_files.c.name, event_files.c.id_index))
        listed = {store.files.path(name) for row in rows for name in row if name}
    removed = 0
    kinds = store.files.path("events").glob("*")  # each may be a link to another disk
    for path in sorted((path for kind in kinds for path in (kind, *kind.rglob("*"))), reverse=True):
        if path.is_dir():
            if not any(path.iterdir()) and not path.is_symlink():
                path.rmdir()
        elif path not in listed and (until is None or path.lstat().st_mtime_ns // 1000 <= until):
            path.unlink()
            removed += 1
    return removed
