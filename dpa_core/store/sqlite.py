"""The embedded database: `dpa.db`, with locks on files beside it."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dpa_core.errors import Unavailable
from dpa_core.store.database import BUSY_SECONDS, Busy, Database, create_tables
from dpa_core.store.moved import has_moved

DATABASE_FILE = "dpa.db"


class Sqlite(Database):
    def __init__(self, home: Path) -> None:
        self.name = str(home / DATABASE_FILE)
        self._home, self._locks = home, home / "locks"
        self._kept = threading.local()
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=self.name),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            poolclass=sa.NullPool,  # Airflow forks, and a SQLite connection must not cross a fork
        )
        sa.event.listen(self._engine, "connect", _enforce_foreign_keys)
        with self.lock("opening"):  # a reader would keep a new file from changing its journal mode
            self._bring_up_to_date()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._transaction() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._transaction() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            if has_moved(self._home, DATABASE_FILE):
                raise Unavailable(f"`dpa move` has moved {self.name} meanwhile. Start this process again.")
            yield connection

    @contextmanager
    def connected(self) -> Iterator[None]:
        with self._engine.connect() as connection:
            self._kept.connection = connection
            try:
                yield
            finally:
                self._kept.connection = None

    @contextmanager
    def lock(self, name: str, wait: bool = True, shared: bool = False) -> Iterator[None]:
        """Only the holder's death loses it."""
        self._locks.mkdir(exist_ok=True)
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        with (self._locks / f"{name}.lock").open("a") as file:
            try:
                fcntl.flock(file, mode if wait else mode | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(name) from None
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing would leave it with any forked child

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        kept: sa.Connection | None = getattr(self._kept, "connection", None)
        if kept is None or kept.in_transaction():
            with self._engine.begin() as connection:
                yield connection
        else:
            with kept.begin():
                yield kept

    def _create(self) -> None:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.write() as connection:
            create_tables(connection)

    def _migrate(self) -> None:
        from dpa_core.store import migrations

        with self._engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")  # altering a table drops and copies it
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            migrations.upgrade(connection)


def _enforce_foreign_keys(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
