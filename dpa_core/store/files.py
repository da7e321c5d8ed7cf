"""The files that a workspace stores, in a folder or a bucket.

A file has a name like `events/clicks/2026-01-05/a.parquet`, and as a rule never changes. An absent one is a
`FileNotFoundError`. A store that cannot tell, being down or closed to us, raises `Unavailable`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import polars as pl
import pyarrow.parquet as pq

STORED_FOLDERS = (
    "catalogs",
    "checkpoints",
    "data_docs",
    "descriptions",
    "events",
    "inbox",
    "rejects",
    "reports",
)
"""Every stored file is below one of these."""

SPARE = ".rewritten"
"""The file that a killed `rewrite` may leave in the folder."""


@dataclass(frozen=True, slots=True)
class StoredFile:
    name: str
    size: int
    written_at: int
    placed_at: int
    """When it came to have this name. A file that is moved on a disk keeps the time it was written."""


@dataclass(frozen=True, slots=True)
class Rows:
    """Consecutive row groups of a Parquet file."""

    name: str
    first: int = 0
    count: int | None = None
    """None for the whole file."""


class FileStore(ABC):
    """A file counts only once the database lists it."""

    @abstractmethod
    def locate(self, name: str = "") -> str:
        """Its path or URL, to show to people."""

    @abstractmethod
    def find(self, name: str) -> StoredFile | None: ...

    @abstractmethod
    def walk(self, folder: str) -> list[StoredFile]:
        """All the files anywhere below it, by name."""

    @abstractmethod
    def missing(self, names: Collection[str]) -> list[str]:
        """Those that are not stored, in their order. For many files of one top folder."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def read_rows(self, wanted: Sequence[Rows], schema: pl.Schema) -> pl.DataFrame:
        """In the order asked for, reading no other rows or columns. A column that a file lacks is null."""

    @abstractmethod
    def footers(self, names: Sequence[str]) -> list[pq.FileMetaData]:
        """Of Parquet files."""

    @abstractmethod
    def borrow(self, name: str) -> AbstractContextManager[Path]:
        """The file on this machine, for the length of the block. A name that ends in `/` gives a folder."""

    @abstractmethod
    def cached(self, names: Sequence[str], recheck: bool = False) -> list[Path]:
        """The files on this machine, to scan or map. Copies stay, so this is not for users' events.

        `recheck` is for the files of a folder where a name may be used again.
        """

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """The file is stored when the block ends, so a transaction may list it. A failure leaves none."""

    @abstractmethod
    def rewrite(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Like `create`, but a failure or a kill leaves the earlier file whole. One writer at a time."""

    @abstractmethod
    def take(self, name: str, local: Path) -> None:
        """Like `create`, for a finished file, which is moved here."""

    @abstractmethod
    def move(self, file: StoredFile, name: str) -> bool:
        """False, and it stays, if the file is no longer the one that was found."""

    @abstractmethod
    def delete(self, *names: str) -> None:
        """Those that are there."""

    @abstractmethod
    def delete_folder(self, folder: str) -> None:
        """With all that is in it."""

    @abstractmethod
    def make_folders(self, *folders: str) -> None:
        """Only to show people where to put things: a file needs none."""

    @abstractmethod
    def drop_empty_folders(self, folder: str) -> None:
        """Those below it."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileStore) and self.locate() == other.locate()

    def __hash__(self) -> int:
        return hash(self.locate())

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def has_folder(self, folder: str | None) -> bool:
        """Whether it holds a file."""
        return bool(folder and self.walk(folder))

    def is_unchanged(self, file: StoredFile) -> bool:
        now = self.find(file.name)
        return now is not None and (now.size, now.written_at) == (file.size, file.written_at)
