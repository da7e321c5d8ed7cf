"""Files in an S3 bucket.

A file is written on this machine first and uploaded when it is finished, and S3 shows an object whole or not
at all. So no failure or kill leaves part of one.
"""

import errno
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import groupby
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import BinaryIO, TypeVar

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from dpa_core.clock import SECOND
from dpa_core.store.file_cache import FileCache
from dpa_core.store.files import FileStore, Rows, StoredFile
from dpa_core.store.remote_parquet import read_parts
from dpa_core.store.s3_client import client, reaching, upload

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_REQUESTS_AT_ONCE = 16
_BLOCK_BYTES = 16 * 2**20
_MAX_COPY_BYTES = 5 * 10**9
"""S3 copies no larger object in one request."""


class S3Files(FileStore):
    def __init__(self, url: str, cache: Path) -> None:
        self._root = "/".join(filter(None, url.removeprefix("s3://").split("/")))
        self._cache = FileCache(cache)

    def locate(self, name: str = "") -> str:
        return f"s3://{self._key(name)}"

    def find(self, name: str) -> StoredFile | None:
        with self._asking(name) as s3:
            found = s3.get_file_info(self._key(name))
        if found.is_file:
            return self._described(found)
        self._check_bucket(name)
        return None

    def walk(self, folder: str) -> list[StoredFile]:
        with self._asking(folder) as s3:
            try:  # not `allow_not_found`, which allows an absent bucket too
                found = s3.get_file_info(fs.FileSelector(self._key(folder), recursive=True))
            except FileNotFoundError:
                return []
        return sorted((self._described(each) for each in found if each.is_file), key=lambda file: file.name)

    def missing(self, names: Collection[str]) -> list[str]:
        stored = self._listing(names)
        return [name for name in names if name not in stored]

    def open(self, name: str) -> BinaryIO:
        with self.borrow(name) as path:
            return path.open("rb")

    def read_rows(self, wanted: Sequence[Rows], schema: pl.Schema) -> pl.DataFrame:
        types = pl.DataFrame(schema=schema).to_arrow().schema

        def read(parts: list[Rows]) -> pa.Table:
            with self._reading(parts[0].name) as source:
                return read_parts(source, parts, types)

        files = [list(parts) for _, parts in groupby(wanted, lambda rows: rows.name)]
        return pl.DataFrame(pa.concat_tables(_at_once(read, files)))

    def footers(self, names: Sequence[str]) -> list[pq.FileMetaData]:
        def read(name: str) -> pq.FileMetaData:
            with self._reading(name) as source:
                return pq.read_metadata(source)

        return _at_once(read, names)

    @contextmanager
    def borrow(self, name: str) -> Iterator[Path]:
        with TemporaryDirectory(prefix="dpa-s3-") as scratch:
            path = Path(scratch, PurePosixPath(name).name)
            if name.endswith("/"):
                if not (names := [file.name for file in self.walk(name)]):
                    raise self._absent(name)
                _at_once(lambda each: self._download(each, path / each.removeprefix(name)), names)
            else:
                self._download(name, path)
            yield path

    def cached(self, names: Sequence[str], recheck: bool = False) -> list[Path]:
        listing = self._listing(names) if recheck else {}
        versions = {name: f".{file.written_at}-{file.size}" for name, file in listing.items()}
        paths = {name: path for name in names if (path := self._cache.find(name, versions.get(name, "")))}
        if new := [name for name in names if name not in paths]:
            self._cache.drop_unused()
            added = _at_once(lambda name: self._cache.add(name, versions.get(name, ""), self._download), new)
            paths.update(zip(new, added, strict=True))
        return [paths[name] for name in names]

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        with TemporaryDirectory(prefix="dpa-s3-") as scratch:
            with (path := Path(scratch, "upload")).open("wb") as file:
                yield file
            self.take(name, path)

    def rewrite(self, name: str) -> AbstractContextManager[BinaryIO]:
        return self.create(name)

    def take(self, name: str, local: Path) -> None:
        with reaching(self.locate(name)):
            _at_once(lambda key: upload(local, key), [self._key(name)])
        local.unlink()

    def move(self, file: StoredFile, name: str) -> bool:
        if file.size <= _MAX_COPY_BYTES:
            with self._asking(name) as s3:
                s3.copy_file(self._key(file.name), self._key(name))
        else:
            with self.borrow(file.name) as path:
                self.take(name, path)
        unchanged = self.is_unchanged(file)  # after the copy, which may take minutes
        self.delete(file.name if unchanged else name)
        return unchanged

    def delete(self, *names: str) -> None:
        def delete(name: str) -> None:
            self._cache.drop(name)
            with self._asking(name) as s3, suppress(FileNotFoundError):
                s3.delete_file(self._key(name))

        _at_once(delete, names)

    def delete_folder(self, folder: str) -> None:
        with self._asking(folder) as s3, suppress(FileNotFoundError):
            s3.delete_dir(self._key(folder))

    def make_folders(self, *folders: str) -> None:
        for folder in folders:
            with self._asking(folder) as s3:
                s3.create_dir(self._key(folder), recursive=False)

    def drop_empty_folders(self, folder: str) -> None:
        """They stay, as empty objects: Arrow can only remove one with all that has come into it since."""

    def _key(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def _described(self, found: fs.FileInfo) -> StoredFile:
        time = found.mtime_ns // 10**9 * SECOND  # only a listing may tell fractions
        return StoredFile(found.path.removeprefix(f"{self._root}/"), found.size, time, time)

    def _listing(self, names: Collection[str]) -> dict[str, StoredFile]:
        folders = {name.partition("/")[0] for name in names}
        return {file.name: file for folder in folders for file in self.walk(folder)}

    def _absent(self, name: str) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.locate(name))

    def _check_bucket(self, name: str) -> None:
        """Of all the answers for an absent file, only a listing's tells if the bucket is absent too."""
        self.walk(name)

    def _download(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._reading(name) as source, path.open("wb") as file:
            for start in range(0, source.size(), _BLOCK_BYTES):
                file.write(source.read_at(_BLOCK_BYTES, start))

    @contextmanager
    def _reading(self, name: str) -> Iterator[pa.NativeFile]:
        try:
            with self._asking(name) as s3, s3.open_input_file(self._key(name)) as source:
                yield source
        except FileNotFoundError:
            self._check_bucket(name)
            raise self._absent(name) from None

    @contextmanager
    def _asking(self, name: str) -> Iterator[fs.S3FileSystem]:
        with reaching(self.locate(name)):
            yield client()


def _at_once(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """The results in order. A failure cancels what has not begun."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "dpa-s3") as pool:
        return list(pool.map(work, items))
