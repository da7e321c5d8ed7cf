"""Removing the files that no longer count, or never did."""

import json

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.store.events import EventStore
from dpa_core.store.files import FileStore
from dpa_core.store.schema.events import event_files

_NOTES = "events/unlisted.json"
"""When a sweep first found each file unlisted. A file's own time only says when it was written."""


def sweep(store: EventStore, older_than: int) -> int:
    """Removes the files under events/ that a sweep found unlisted `older_than` ago. Returns how many.

    The age is for readers, which take no lock: it must be longer than any of them runs.
    """
    with store.writing(alone=True):
        return remove_unlisted(store, older_than)


def remove_unlisted(store: EventStore, older_than: int = 0) -> int:
    """The caller must be the only writer."""
    files = store.files
    stored = {file.name for file in files.walk("events")}
    store.database.confirm_locks()
    with store.database.read() as connection:
        rows = connection.execute(sa.select(event_files.c.name, event_files.c.id_index))
        unlisted = stored - {_NOTES, *(name for row in rows for name in row)}
    now, noted = clock.now(), _read_notes(files) if older_than else {}
    waiting = {name: since for name in unlisted if (since := noted.get(name, now)) > now - older_than}
    files.delete(*unlisted - waiting.keys())
    if not waiting:
        files.delete(_NOTES)
    elif waiting != noted:
        with files.create(_NOTES) as file:
            file.write(json.dumps(waiting).encode())
    files.drop_empty_folders("events")
    return len(unlisted) - len(waiting)


def _read_notes(files: FileStore) -> dict[str, int]:
    try:
        return dict(json.loads(files.read(_NOTES)))
    except (FileNotFoundError, ValueError):  # cut off by a kill, so the files wait once more
        return {}
