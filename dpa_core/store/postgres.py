"""The database on PostgreSQL, in the schema `dpa`.

A lock is an advisory lock on a connection of its own, so it goes when that connection does, even if its
holder lives on. Two rules keep such a holder from committing. A writer, once it has its turn, checks that it
still has its locks. And whoever takes a lock waits for the writer whose turn it is.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from dpa_core.errors import DpaError, Unavailable
from dpa_core.store.database import BUSY_SECONDS, Busy, Database, create_tables

SCHEMA = "dpa"

_CLIENT = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "application_name": "dpa",
}
_SESSION = f"""
SET search_path = {SCHEMA};
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
SET idle_session_timeout = 0; SET statement_timeout = 0; SET lock_timeout = 0;
"""
"""A machine that vanishes gives up its locks in a minute, and one that only waits keeps them."""

_IDENTITY = sa.Table("identity", sa.MetaData(), sa.Column("id", sa.Text, primary_key=True))

_HELD = sa.text("""
SELECT pid, classid::bigint << 32 | objid::bigint FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 1 AND granted
""")


def _key(name: str) -> int:
    return int.from_bytes(sha256(f"dpa {name}".encode()).digest()[:8]) >> 1


_TAKE_TURN = f"""
SET LOCAL lock_timeout = '{BUSY_SECONDS}s';
SET LOCAL idle_in_transaction_session_timeout = '{BUSY_SECONDS}s';
SELECT pg_advisory_xact_lock({_key("the writer's turn")})
"""


@dataclass(frozen=True)
class _Hold:
    name: str
    pid: int
    token: int
    """A random key that the same connection has locked, since a restarted server uses pids again."""


class Postgres(Database):
    def __init__(self, url: str) -> None:
        given = _parse(url)
        self.name = f"PostgreSQL's database {given.get('dbname', '')} on {given.get('host', 'this machine')}"
        self._engine = _engine(make_conninfo(**_CLIENT | given))
        self._holds: set[_Hold] = set()
        self._bring_up_to_date()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._reaching(), self._engine.begin() as connection:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._reaching(), self._engine.begin() as connection:
            connection.exec_driver_sql(_TAKE_TURN)
            self._check_holds(connection)
            yield connection

    def connected(self) -> AbstractContextManager[None]:
        return nullcontext()  # the pool keeps them

    @contextmanager
    def lock(self, name: str, wait: bool = True, shared: bool = False) -> Iterator[None]:
        with self._reaching():
            connection = self._engine.connect()
        hold = None
        try:
            with self._reaching():
                hold = _take(connection, name, wait, shared)
            self._holds.add(hold)
            yield
        finally:
            self._holds.discard(hold)
            _release(connection)

    def identity(self) -> str:
        """Made with the tables, so a restored backup keeps it."""
        with self.read() as connection:
            return str(connection.execute(_IDENTITY.select()).scalar_one())

    def _check_holds(self, connection: sa.Connection) -> None:
        holds = list(self._holds)
        granted = set(connection.execute(_HELD)) if holds else set()
        for hold in holds:
            if hold in self._holds and not {(hold.pid, hold.token), (hold.pid, _key(hold.name))} <= granted:
                raise Unavailable(
                    f"This process lost the lock {hold.name} with its connection to {self.name}, so it "
                    "committed nothing more. Run it again."
                )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            reason = " ".join(str(error.orig).split())[:300]
            if isinstance(error.orig, psycopg.errors.InsufficientPrivilege):
                raise DpaError(f"{self.name} refused: {reason}. Let dpa's user own the schema dpa.") from None
            if isinstance(error.orig, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
                raise DpaError(f"{self.name} cannot store a value: {reason}. Nothing was changed.") from None
            if is_standby := isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction):
                self._engine.dispose()  # after a failover, new connections may find the primary
            if is_standby or isinstance(error, sa.exc.OperationalError) or error.connection_invalidated:
                raise Unavailable(
                    f"{self.name} failed: {reason}. Check stores.database and the server, and try again."
                ) from None
            raise

    def _create(self) -> None:
        with self.write() as connection:
            if not sa.inspect(connection).has_schema(SCHEMA):
                connection.execute(sa.schema.CreateSchema(SCHEMA))
            create_tables(connection)
            _IDENTITY.create(connection)
            connection.execute(_IDENTITY.insert().values(id=secrets.token_hex(16)))

    def _migrate(self) -> None:
        from dpa_core.store import migrations

        with self.write() as connection:
            migrations.upgrade(connection)


def _take(connection: sa.Connection, name: str, wait: bool, shared: bool) -> _Hold:
    take = getattr(sa.func, f"pg_{'' if wait else 'try_'}advisory_lock{'_shared' if shared else ''}")
    token, number = secrets.randbits(63), partial(sa.literal, type_=sa.BigInteger)
    if connection.scalar(sa.select(take(number(_key(name))))) is False:
        raise Busy(name)
    pid = connection.scalar(sa.select(sa.func.pg_backend_pid(), sa.func.pg_advisory_lock(number(token))))
    connection.exec_driver_sql(_TAKE_TURN)
    connection.commit()
    return _Hold(name, int(pid or 0), token)


def _release(connection: sa.Connection) -> None:
    """A connection that fails here has lost its locks already, or loses them when it is closed."""
    try:
        connection.rollback()
        connection.execute(sa.select(sa.func.pg_advisory_unlock_all()))
    except sa.exc.DBAPIError:
        connection.invalidate()
    with suppress(sa.exc.DBAPIError):
        connection.close()


def _parse(url: str) -> dict[str, str]:
    """libpq's own complaint would quote the password, and so would a host that holds the end of one."""
    with suppress(psycopg.Error):
        given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        if not any("@" in given.get(part, "") for part in ("host", "port", "dbname")):
            return given
    raise DpaError(
        "stores.database is not like postgresql://USER@HOST:PORT/NAME. Give the password in PGPASSWORD, "
        "or percent-encode it."
    )


@cache
def _engine(address: str) -> sa.Engine:
    """One pool for a process. A forked child starts with an empty one."""

    def connect() -> psycopg.Connection:
        connection = psycopg.connect(address, prepare_threshold=None)
        connection.execute(_SESSION)
        connection.commit()
        return connection

    engine = sa.create_engine(
        "postgresql+psycopg://",
        creator=connect,
        isolation_level="READ COMMITTED",
        pool_size=3,
        max_overflow=-1,
        pool_pre_ping=True,
        hide_parameters=True,
    )
    os.register_at_fork(after_in_child=partial(engine.dispose, close=False))
    return engine
