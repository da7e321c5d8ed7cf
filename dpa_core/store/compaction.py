"""Many small files merged into few. Reads give the same events, with the same batches, before and after."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from dpa_core.clock import DAY
from dpa_core.store.events import EventStore
from dpa_core.store.id_index import extend_indexes
from dpa_core.store.listing import list_file, unlist_files
from dpa_core.store.rewriting import ListedFile, events_of, listed_files, write_file
from dpa_core.store.schema.events import event_files, event_parts

MAX_FILE_ROWS = 2_000_000
"""Bounds the memory that a file's id index takes to build, and the rewriting that one late batch causes."""
MAX_MERGED_FILES = 5_000

_PART = event_parts.c


def compact(store: EventStore) -> int:
    """Merges the files of a kind that end on one day, and drops retracted rows from them.

    Returns the number of files replaced. They stay for running readers, until a sweep.
    """
    with store.database.lock("compaction"):
        due = [
            files
            for files in _packs(listed_files(store))
            if len(files) > 1 or files[0].events < files[0].rows
        ]
        return sum(_merge(store, [file.id for file in files]) for files in due)


def _packs(files: Iterable[ListedFile]) -> Iterator[list[ListedFile]]:
    """Retention takes a file once its last event is old, so that event's day decides."""
    days = defaultdict(list)
    for file in files:
        days[file.kind, file.last_time // DAY].append(file)
    for day in days.values():
        pack: list[ListedFile] = []
        events = 0
        for file in day:
            if pack and (events + file.events > MAX_FILE_ROWS or len(pack) == MAX_MERGED_FILES):
                yield pack
                pack, events = [], 0
            pack.append(file)
            events += file.events
        yield pack


def _merge(store: EventStore, file_ids: list[int]) -> int:
    with store.writing():
        old = listed_files(store, event_files.c.id.in_(file_ids))  # some may have gone since the plan
        new = write_file(store.files, old[0].kind, events_of(store, old)) if old else None
        if new is None:
            return 0
        moving = _PART.file.in_(file_ids)
        batches = sa.select(sa.func.min(_PART.batch), sa.func.max(_PART.batch)).where(moving)
        with store.database.lock(f"index-{new.kind}"), store.database.write() as connection:
            file_id = list_file(connection, new, *connection.execute(batches).one())
            connection.execute(event_parts.update().where(moving).values(file=file_id))
            unlist_files(connection, [file.id for file in old])
        extend_indexes(store.database, store.files, new.kind)
    return len(old)
