"""`serving/`, which the processes of one ad server share, and only the workspace's owner can read."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from filelock import FileLock

_BUSY_SECONDS = 30


def serving_folder(home: Path) -> Path:
    return home / "serving"


class Folder:
    def __init__(self, home: Path) -> None:
        self.path = serving_folder(home)
        self.path.mkdir(mode=0o700, exist_ok=True)

    def lock(self, name: str) -> FileLock:
        return FileLock(self.path / f"{name}.lock")

    def read_secret(self, name: str) -> str | None:
        path = self.path / name
        return (path.exists() and path.read_text().strip()) or None

    def write_secret(self, name: str, secret: str) -> None:
        with NamedTemporaryFile("w", dir=self.path, delete=False) as unfinished:
            unfinished.write(f"{secret}\n")
        (self.path / unfinished.name).replace(self.path / name)


class _Opened:
    """Closes with its thread or its owner. A connection alone would wait for the cycle collector."""

    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self.connection.close).atexit = False
        self.connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")


class SqliteFile:
    """Used through sqlite3 alone, as requests wait for it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread = threading.local()

    @property
    def connection(self) -> sqlite3.Connection:
        """This thread's."""
        if not hasattr(self._thread, "opened"):
            self._thread.opened = _Opened(self.path)
        connection: sqlite3.Connection = self._thread.opened.connection
        return connection

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Excludes other writers from its first read, and is on disk when the block ends."""
        with self.connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def clear_log(self) -> bool:
        """Deleted rows stay readable in the write-ahead log until this succeeds."""
        busy, *_ = self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not busy
