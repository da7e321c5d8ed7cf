"""What every reader starts from and gives back, and the limits on input."""

import codecs
import gzip
import hashlib
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Protocol, cast

import numpy as np
import polars as pl
import pyarrow as pa

from dpa_core.errors import DpaError

MAX_LINE_BYTES = 1 << 20
MAX_CELL_CHARACTERS = 100_000
MAX_COLUMNS = 1_000
MAX_NESTING = 8
MAX_EXPANSION = 200
"""Logs compress 5 to 50 times, and bombs about 1,000."""
FREE_EXPANSION_BYTES = 64 << 20
MAX_WORKBOOK_BYTES = 512 << 20

CHUNK_ROWS = 500_000
CHUNK_CELLS = 10_000_000
CHUNK_BYTES = 128 << 20

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh9": "compressed with bzip2",
}
_OUR_FORMATS = "Use CSV, TSV, JSON or Parquet, plain or gzipped, or .xlsx."
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*[{\[\]])')


@dataclass(frozen=True)
class UnparsedRow:
    number: int
    reason: str
    text: str


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows under the file's own column names."""

    rows: pl.DataFrame
    numbers: pl.Series
    """Each row's number, as a spreadsheet or an editor shows it."""
    unparsed: Sequence[UnparsedRow]
    progress: float
    """The share of the file read so far."""


class Table(Protocol):
    @property
    def header(self) -> Sequence[str] | None:
        """None where each row names its own columns."""

    def chunks(self) -> Iterator[Chunk]:
        """Reads from the start, each time it is called."""


@dataclass(frozen=True)
class Source:
    """A file that has been found whole, as far as can be told without parsing it."""

    path: Path
    gzipped: bool
    parquet: bool
    digest: Callable[[], str]
    """Of its bytes, unzipped. It may have to read them."""
    lines: int
    quotes: int
    size: int = 0
    """In bytes, unzipped."""
    json: bool = False
    workbook: bool = False

    def open(self) -> IO[bytes]:
        return _open(self.path, self.gzipped)

    def open_native(self) -> pa.NativeFile:
        """The file as stored, for Arrow, which takes a name that is not UTF-8 only as bytes."""
        return pa.OSFile(os.fsencode(self.path))

    def open_text(self) -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding="utf-8-sig", newline="")


def inspect_source(path: Path) -> Source:
    """Refuses a damaged file, a bomb, text that is not UTF-8 and overlong lines, before any parsing."""
    try:
        if path.exists() and not path.is_file():
            raise DpaError(f"{path} is a folder or a pipe. Name the files themselves.")
        with path.open("rb") as file:
            gzipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            return _read_through(path, gzipped, file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DpaError(f"{path} is a cut-off or damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise DpaError(f"{path} cannot be read: {error.strerror}.") from error


def check_width(name: object, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DpaError(f"{name} has more than {MAX_COLUMNS:,} columns, the limit. Export fewer.")


def check_expansion(name: object, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_bytes):
        raise DpaError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, the limit: it looks like a "
            "compression bomb. If you trust it, load its rows uncompressed."
        )


def _open(path: Path, gzipped: bool) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if gzipped else path.open("rb")


def _read_through(path: Path, gzipped: bool, stored: IO[bytes]) -> Source:
    file = gzip.open(stored) if gzipped else stored  # noqa: SIM115
    block = file.read(MAX_LINE_BYTES)
    for signature, description in _OTHER_FORMATS.items():
        if block.startswith(signature):
            raise DpaError(f"{path} is {description}. {_OUR_FORMATS}")
    parquet, workbook = block.startswith(b"PAR1"), block.startswith(b"PK\x03\x04")
    if parquet and not gzipped:  # its reader does all the checking
        return Source(path, gzipped, parquet, partial(_digest, path), 0, 0, path.stat().st_size)
    json = bool(_JSON.match(block))  # often one line; its reader limits each object instead
    digest, text, size = hashlib.sha256(), _TextCheck(path, long_lines=json), 0
    while block:
        size += len(block)
        check_expansion(path, stored.tell(), size)
        digest.update(block)
        if not (parquet or workbook):
            text.check(block)
        block = file.read(MAX_LINE_BYTES)
    text.check(b"")
    source = Source(path, gzipped, parquet, digest.hexdigest, text.line, text.quotes, size, json, workbook)
    if workbook:
        _check_workbook(source)
    return source


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_workbook(source: Source) -> None:
    """By the sizes that its parts declare, beyond which `zipfile` never reads."""
    try:
        with source.open() as file, zipfile.ZipFile(file) as archive:
            parts = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise DpaError(f"{source.path} is a cut-off or damaged zip file ({error}). Copy it again.") from error
    if not any(part.filename.startswith("xl/") for part in parts):
        raise DpaError(f"{source.path} is a zip archive, and no Excel workbook. {_OUR_FORMATS}")
    unpacked = sum(part.file_size for part in parts)
    check_expansion(source.path, source.path.stat().st_size, unpacked)
    if unpacked > MAX_WORKBOOK_BYTES:
        raise DpaError(
            f"{source.path} unpacks to more than {MAX_WORKBOOK_BYTES >> 20} MiB, the limit for a workbook. "
            "Save it as CSV."
        )


class _TextCheck:
    def __init__(self, path: Path, long_lines: bool) -> None:
        self._path = path
        self._long_lines = long_lines
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._line_bytes = 0
        self.line = 1
        self.quotes = 0

    def check(self, block: bytes) -> None:
        """Takes blocks no longer than the longest line allowed, and then an empty one."""
        try:
            self._decoder.decode(block, final=not block)
            wrong = block.find(b"\0", 0, 4) if self.line == 1 else -1  # UTF-16 can be valid UTF-8
        except UnicodeDecodeError as error:
            wrong = error.start
        if wrong >= 0:
            line = self.line + block.count(b"\n", 0, wrong)
            raise DpaError(f'{self._path} is not UTF-8 text (line {line}). Save it as UTF-8 ("CSV UTF-8").')
        newline = b"\n" if b"\n" in block else b"\r"
        first_end = block.find(newline)
        self._line_bytes += len(block) if first_end < 0 else first_end
        if self._line_bytes > MAX_LINE_BYTES and not self._long_lines:
            raise DpaError(
                f"{self._path}: line {self.line} is longer than {MAX_LINE_BYTES >> 20} MiB, the limit. "
                "Put one row on each line."
            )
        if first_end >= 0:
            self._line_bytes = len(block) - block.rfind(newline) - 1
        self.line += _count(block, newline)
        self.quotes += _count(block, b'"')


def _count(block: bytes, byte: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))
