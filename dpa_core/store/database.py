"""The workspace's SQL database: the one commit point for batches and training steps."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

import sqlalchemy as sa

from dpa_core.errors import DpaError
from dpa_core.store.schema import FORMAT_VERSION, alembic_version, metadata

BUSY_SECONDS = 120
"""How long a writer waits for the one before it."""


class Busy(Exception):
    """Another holder has the lock, and the caller asked not to wait. Nothing was done."""


class Database(ABC):
    name: str
    """For messages, so it holds no password."""

    @abstractmethod
    def read(self) -> AbstractContextManager[sa.Connection]:
        """A consistent view of the database."""

    @abstractmethod
    def write(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that excludes other writers from its first read, so it can compare and swap.

        It is refused if any lock that was taken through this object has been lost.
        """

    @abstractmethod
    def connected(self) -> AbstractContextManager[None]:
        """Around many small transactions of one thread, which then need not each connect."""

    @abstractmethod
    def lock(self, name: str, wait: bool = True, shared: bool = False) -> AbstractContextManager[None]:
        """A lock across processes that dies with its holder. Never take one inside `write`.

        Any number may hold it `shared`, unless one holds it otherwise.
        """

    def confirm_locks(self) -> None:
        """Refused like a `write`. Call it between listing files and deleting those that no row names.

        A holder that has lost its lock would otherwise delete what the next holder is writing.
        """
        with self.write():
            pass

    @abstractmethod
    def _create(self) -> None:
        """Makes the tables of a new workspace."""

    @abstractmethod
    def _migrate(self) -> None:
        """In one transaction, so a failure or a kill leaves the older format whole."""

    def _bring_up_to_date(self) -> None:
        if self._format() != FORMAT_VERSION:
            with self.lock("schema"):
                if (version := self._format()) is None:
                    self._create()
                elif version < FORMAT_VERSION:
                    self._migrate()

    def _format(self) -> int | None:
        with self.read() as connection:
            if not sa.inspect(connection).has_table(alembic_version.name):
                return None
            version = connection.execute(sa.select(alembic_version.c.version_num)).scalar_one()
        if not version.isdecimal() or int(version) > FORMAT_VERSION:
            raise DpaError(
                f"{self.name} is in format {version}, and this dpa reads up to {FORMAT_VERSION}. Upgrade "
                "dpa, or restore a backup from before the newer one ran. Nothing was changed."
            )
        return int(version)


def create_tables(connection: sa.Connection) -> None:
    metadata.create_all(connection)
    alembic_version.create(connection)
    connection.execute(alembic_version.insert().values(version_num=str(FORMAT_VERSION)))
