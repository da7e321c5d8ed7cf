"""An embedded workspace's files and rows, copied to shared stores under the same names and numbers."""

import re
import shutil
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, zip_longest
from typing import Any

import sqlalchemy as sa

from dpa_core.errors import DpaError
from dpa_core.store.database import Database
from dpa_core.store.files import STORED_FOLDERS, FileStore, StoredFile
from dpa_core.store.schema import metadata
from dpa_core.store.schema.editions import editions
from dpa_core.store.schema.events import batches, tombstones

_ROWS_AT_ONCE = 5000
_FILES_AT_ONCE = 8
_WAITING = re.compile("inbox/(?!done/|refused/)")


def holds_data(database: Database) -> bool:
    """All else follows from events and editions, but for users who were forgotten beforehand."""
    with database.read() as connection:
        return any(
            connection.execute(table.select().limit(1)).first() for table in (batches, editions, tombstones)
        )


def check_room(source: Database, target: Database) -> bool:
    """Whether the rows have yet to be copied. A target that holds any others is refused."""
    if not holds_data(target):
        return True
    with source.read() as old, target.read() as new:
        for table in metadata.sorted_tables:
            if any(ours != theirs for ours, theirs in zip_longest(_rows(old, table), _rows(new, table))):
                raise DpaError(
                    f"{target.name} holds other data than {source.name}. Name an empty database in "
                    "stores.database, and an empty place in stores.files. Nothing was moved."
                )
    return False


def copy_files(source: FileStore, target: FileStore) -> int:
    """Returns how many. An event file never changes, so a repeat passes over those that are there whole."""
    if source == target:
        return 0
    files = [file for folder in STORED_FOLDERS for file in source.walk(folder)]
    copied = {(file.name, file.size) for file in target.walk("events")}

    def copy(file: StoredFile) -> None:
        if (file.name, file.size) not in copied:
            with source.open(file.name) as old, target.create(file.name) as new:
                shutil.copyfileobj(old, new)

    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        list(pool.map(copy, [file for file in files if not _WAITING.match(file.name)]))
    for file in _in_turn(file for file in files if _WAITING.match(file.name)):
        copy(file)
    return len(files)


def _in_turn(waiting: Iterable[StoredFile]) -> Iterator[StoredFile]:
    """A kind's files are loaded by time and then by name, and a bucket's times are whole seconds."""
    by_time = sorted(waiting, key=lambda file: (_kind(file), file.written_at, file.name))
    for _, files in groupby(by_time, _kind):
        previous = ""
        for file in files:
            if file.name < previous:
                time.sleep(1)
            yield file
            previous = file.name


def _kind(waiting: StoredFile) -> str:
    return waiting.name.split("/")[1]


def copy_rows(source: Database, target: Database) -> int:
    """All or none. Returns how many."""
    copied = 0
    with source.read() as old, target.write() as new:
        if new.execute(batches.select().limit(1)).first() or new.execute(editions.select().limit(1)).first():
            raise DpaError(f"Data was loaded into {target.name} meanwhile. Stop what did, and empty it.")
        for table in reversed(metadata.sorted_tables):
            new.execute(table.delete())  # what runs with nothing to train have left
        used: dict[str, int] = dict(old.exec_driver_sql("SELECT name, seq FROM sqlite_sequence").all())
        for table in metadata.sorted_tables:
            for rows in old.execute(table.select()).mappings().partitions(_ROWS_AT_ONCE):
                new.execute(table.insert(), [dict(row) for row in rows])
                copied += len(rows)
            if (number := table.autoincrement_column) is not None:
                # Also past the numbers of deleted rows, which index files may still name.
                highest = max(used.get(table.name, 0), new.scalar(sa.select(sa.func.max(number))) or 0)
                sequence = sa.func.pg_get_serial_sequence(table.name, number.name)
                new.execute(sa.select(sa.func.setval(sequence, highest + 1, False)))
    return copied


def _rows(connection: sa.Connection, table: sa.Table) -> Iterator[sa.Row[Any]]:
    """In an order that no collation changes."""
    by_bytes = "C" if connection.dialect.name == "postgresql" else "BINARY"
    order = [key.collate(by_bytes) if isinstance(key.type, sa.String) else key for key in table.primary_key]
    yield from connection.execute(table.select().order_by(*order).execution_options(yield_per=_ROWS_AT_ONCE))
