"""Files in a folder, on this machine's disk or on one that all machines mount."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import groupby
from pathlib import Path
from stat import S_ISLNK, S_ISREG
from typing import BinaryIO

import polars as pl
import pyarrow.parquet as pq

from dpa_core.store.files import SPARE, FileStore, Rows, StoredFile


class LocalFiles(FileStore):
    def __init__(self, root: Path) -> None:
        self._root = root

    def path(self, name: str) -> Path:
        return self._root / name

    def locate(self, name: str = "") -> str:
        return str(self.path(name))

    def find(self, name: str) -> StoredFile | None:
        try:
            own = (path := self.path(name)).lstat()
            status = path.stat() if S_ISLNK(own.st_mode) and path.exists() else own
        except (FileNotFoundError, NotADirectoryError):
            return None
        file = StoredFile(name, status.st_size, status.st_mtime_ns // 1000, own.st_ctime_ns // 1000)
        return file if S_ISREG(status.st_mode) else None

    def walk(self, folder: str) -> list[StoredFile]:
        names = sorted(path.relative_to(self._root).as_posix() for path in self._below(folder))
        return [file for name in names if (file := self.find(name))]

    def missing(self, names: Collection[str]) -> list[str]:
        return [name for name in names if not self.path(name).is_file()]

    def open(self, name: str) -> BinaryIO:
        return self.path(name).open("rb")

    def read_rows(self, wanted: Sequence[Rows], schema: pl.Schema) -> pl.DataFrame:
        scans = []
        for whole, alike in groupby(wanted, lambda rows: rows.count is None):
            if whole:  # a scan has a fixed cost, so these share one
                scans.append(self._scan([rows.name for rows in alike], schema))
            else:
                scans += [self._scan([rows.name], schema).slice(rows.first, rows.count) for rows in alike]
        return pl.concat(pl.collect_all(scans))

    def footers(self, names: Sequence[str]) -> list[pq.FileMetaData]:
        return [pq.read_metadata(self.locate(name)) for name in names]

    def borrow(self, name: str) -> AbstractContextManager[Path]:
        return nullcontext(self.path(name))

    def cached(self, names: Sequence[str], recheck: bool = False) -> list[Path]:
        return [self.path(name) for name in names]

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        with self._adding(name) as path, path.open("wb") as file:
            yield file

    @contextmanager
    def rewrite(self, name: str) -> Iterator[BinaryIO]:
        spare = Path(name).with_name(SPARE).as_posix()
        with self.create(spare) as file:
            yield file
        self.path(spare).replace(self.path(name))

    def take(self, name: str, local: Path) -> None:
        """It gets the access that a new file has."""
        with self._adding(name) as path:
            path.touch()
            made, moved = path.stat(), local.stat()
            if (made.st_dev, made.st_gid) == (moved.st_dev, moved.st_gid):
                shutil.copystat(path, local)  # with the access list that the folder hands down
                shutil.move(local, path, shutil.copyfile)
            else:
                shutil.copyfile(local, path)
                local.unlink()

    def move(self, file: StoredFile, name: str) -> bool:
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        if unchanged := self.is_unchanged(file):
            shutil.move(self.path(file.name), self.path(name))
        return unchanged

    def delete(self, *names: str) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path(folder))

    def make_folders(self, *folders: str) -> None:
        for folder in folders:
            self.path(folder).mkdir(parents=True, exist_ok=True)

    def drop_empty_folders(self, folder: str) -> None:
        for path in sorted(self._below(folder), reverse=True):
            if path.is_dir() and not path.is_symlink() and not any(path.iterdir()):
                path.rmdir()

    def _below(self, folder: str) -> Iterator[Path]:
        for child in self.path(folder).glob("*"):  # each may be a link to another disk
            yield child
            if child.is_dir():
                yield from child.rglob("*")

    def _scan(self, names: list[str], schema: pl.Schema) -> pl.LazyFrame:
        return pl.scan_parquet(
            [self.locate(name) for name in names],
            schema=schema,
            missing_columns="insert",
            extra_columns="ignore",
            glob=False,
            hive_partitioning=False,
        )

    @contextmanager
    def _adding(self, name: str) -> Iterator[Path]:
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
            _sync(path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
