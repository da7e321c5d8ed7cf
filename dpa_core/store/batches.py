"""Adding events: files are written first, and one transaction lists them as a batch."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import TracebackType
from typing import Self

import polars as pl
import sqlalchemy as sa

from dpa_core import clock
from dpa_core.store.database import Database
from dpa_core.store.event_file import Draft, write_draft
from dpa_core.store.files import FileStore
from dpa_core.store.id_index import extend_indexes
from dpa_core.store.listing import Extent, WrittenFile, list_file, new_file_name
from dpa_core.store.schema.events import batch_contents, batch_overlaps, batches, event_parts


@dataclass(frozen=True)
class Origin:
    """Where a batch came from, in enough detail to know the same data again."""

    kind: str
    source: str
    """The file's name."""
    fingerprint: str
    """Of the events as stored, whatever their order and format."""
    source_digest: str | None
    """Of the file's bytes, unzipped. None for rows that came from memory."""
    mapping_digest: str
    advertiser_id: str | None
    """The advertiser that the whole file was loaded for, if any."""


class BatchWriter:
    """Nothing is visible before `commit`, and leaving the block without it removes the files."""

    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self._files = files
        self._written: list[WrittenFile] = []
        self._overlapped: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, _error: BaseException | None, _trace: TracebackType | None) -> None:
        for file in self._written:
            self._files.delete(file.name)

    def add(self, kind: str, events: pl.DataFrame) -> None:
        """Writes events in their stored form as one file."""
        if not events.is_empty():
            with TemporaryDirectory(prefix="dpa-batch-") as scratch:
                self.take(write_draft(Path(scratch), kind, events))

    def take(self, draft: Draft) -> None:
        """Moves its file into the store."""
        name = new_file_name(draft.kind, draft.groups[0].first_time)
        self._files.take(name, draft.path)
        self._written.append(WrittenFile(name, draft.kind, draft.columns, draft.groups))

    def overlaps(self, earlier_batches: Iterable[int]) -> None:
        """Notes that rows were left out because these batches hold their ids."""
        self._overlapped.update(earlier_batches)

    def commit(self, origin: Origin, completes: int | None = None) -> int | None:
        """Returns the batch's number, or None if it has no events.

        `completes` is the earlier load of the same file, if there is one.
        """
        if not (self._written or self._overlapped):
            return None
        with self._database.write() as connection:
            number = _list_batch(connection, origin, completes, self._written) if self._written else None
            for earlier in sorted(self._overlapped - {completes}):
                overlap = {"source": origin.source, "batch": completes or number, "earlier_batch": earlier}
                connection.execute(batch_overlaps.insert(), overlap)
            # From here an interruption may leave unlisted files, but never a listing without its files.
            listed, self._written = self._written, []
        for kind in sorted({file.kind for file in listed if "event_id" in file.columns}):
            extend_indexes(self._database, self._files, kind)
        return number


def _list_batch(
    connection: sa.Connection, origin: Origin, completes: int | None, written: list[WrittenFile]
) -> int:
    insert = batches.insert().values(loaded_at=clock.now(), completes=completes, **asdict(origin))
    batch: int = connection.execute(insert.returning(batches.c.number)).scalar_one()
    for file in written:
        part = {"file": list_file(connection, file, batch, batch), "batch": batch, "kind": file.kind}
        connection.execute(event_parts.insert(), [part | _bounds([group]) for group in file.groups])
    for kind in {file.kind for file in written}:
        files = [file for file in written if file.kind == kind]
        columns = json.dumps(sorted({name for file in files for name in file.columns}))
        bounds = _bounds([group for file in files for group in file.groups])
        connection.execute(
            batch_contents.insert().values(batch=batch, kind=kind, column_names=columns, **bounds)
        )
    return batch


def _bounds(groups: list[Extent]) -> dict[str, int]:
    return {
        "rows": sum(group.rows for group in groups),
        "first_time": min(group.first_time for group in groups),
        "last_time": max(group.last_time for group in groups),
    }
