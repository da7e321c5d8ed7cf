"""The workspace's SQL database: the one commit point for batches and training steps."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from dpa_core.errors import DpaError
from dpa_core.store.schema import FORMAT_VERSION, alembic_version, metadata

_BUSY_SECONDS = 120


class Database:
    def __init__(self, home: Path) -> None:
        self._locks = home / "locks"
        self._kept = threading.local()
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(home / "dpa.db")),
            connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
            poolclass=sa.NullPool,  # Airflow forks, and a SQLite connection must not cross a fork
        )
        sa.event.listen(self._engine, "connect", _enforce_foreign_keys)
        with self.lock("schema"):
            self._bring_up_to_date(home)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A consistent view of the database."""
        with self._transaction() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that excludes other writers from its first read, so it can compare and swap."""
        with self._transaction() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def connected(self) -> Iterator[None]:
        """This thread's transactions share one connection, since making one costs more than most of them."""
        with self._engine.connect() as connection:
            self._kept.connection = connection
            try:
                yield
            finally:
                self._kept.connection = None

    def lock(self, name: str) -> FileLock:
        """A lock across processes that dies with its holder."""
        self._locks.mkdir(exist_ok=True)
        return FileLock(self._locks / f"{name}.lock")

    @contextmanager
    def shared_lock(self, name: str, alone: bool = False) -> Iterator[None]:
        """Like `lock`, but any number may hold it together, unless one holds it `alone`."""
        with (self._locks / f"{name}.shared").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        kept: sa.Connection | None = getattr(self._kept, "connection", None)
        if kept is None or kept.in_transaction():
            with self._engine.begin() as connection:
                yield connection
        else:
            with kept.begin():
                yield kept

    def _bring_up_to_date(self, home: Path) -> None:
        if not sa.inspect(self._engine).has_table(alembic_version.name):
            self._create()
        with self.read() as connection:
            version = connection.execute(sa.select(alembic_version.c.version_num)).scalar_one()
        if not version.isdecimal() or int(version) > FORMAT_VERSION:
            raise DpaError(
                f"{home} is in format {version}, and this dpa reads up to {FORMAT_VERSION}. Upgrade dpa, or "
                "restore a backup from before the newer one ran. Nothing was changed."
            )
        if int(version) < FORMAT_VERSION:
            self._migrate()

    def _create(self) -> None:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.write() as connection:
            metadata.create_all(connection)
            alembic_version.create(connection)
            connection.execute(alembic_version.insert().values(version_num=str(FORMAT_VERSION)))

    def _migrate(self) -> None:
        """In one transaction, so a failure or a kill leaves the older format whole."""
        from dpa_core.store import migrations

        with self._engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")  # altering a table drops and copies it
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            migrations.upgrade(connection)


def _enforce_foreign_keys(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
