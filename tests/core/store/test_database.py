"""What either database promises, and then what PostgreSQL must see to itself."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from dpa_core.errors import DpaError, Unavailable
from dpa_core.store.database import Busy
from dpa_core.store.schema import alembic_version, serving
from dpa_core.store.schema.base import total
from dpa_core.store.schema.events import horizons
from dpa_core.store.settings import StoreSettings
from dpa_core.store.sqlite import Sqlite
from tests.servers.postgres import PASSWORD
from tests.servers.programs import extra, free_port


def postgres(url):
    extra("postgres", "psycopg")
    from dpa_core.store.postgres import Postgres

    return Postgres(url)


@pytest.fixture(params=["sqlite", "postgres"])
def connect(request, tmp_path):
    """Each call is another client of one database."""
    if request.param == "sqlite":
        return lambda: Sqlite(tmp_path)
    url = request.getfixturevalue("postgres_url")
    return lambda: postgres(url)


def count(connection):
    return connection.scalar(sa.select(total(horizons.c.time))) or 0


def increment(database):
    with database.write() as connection:
        before = count(connection)
        connection.execute(horizons.delete())
        connection.execute(horizons.insert().values(kind="count", time=before + 1))


def counted(database):
    with database.read() as connection:
        return count(connection)


def is_free(database, **options):
    try:
        with database.lock("name", wait=False, **options):
            return True
    except Busy:
        return False


def test_clients_that_start_together_make_one_database_and_lose_no_write(connect):
    def work(_):
        database = connect()
        for _ in range(10):
            increment(database)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert repr(counted(connect())) == "40"


def test_a_reader_keeps_its_view_and_a_failed_write_leaves_nothing(connect):
    database = connect()
    with database.read() as connection:
        assert count(connection) == 0
        increment(database)
        assert count(connection) == 0
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        connection.execute(horizons.delete())
        raise ZeroDivisionError
    assert counted(database) == 1


def test_a_lock_excludes_others_unless_all_share_it(connect):
    one, other = connect(), connect()
    with one.lock("name"):
        assert [is_free(one), is_free(other), is_free(other, shared=True)] == [False, False, False]
        with other.lock("another name", wait=False):
            increment(one)
    with one.lock("name", shared=True):
        assert [is_free(other), is_free(other, shared=True)] == [False, True]
        increment(one)
    with pytest.raises(ZeroDivisionError), one.lock("name"):
        raise ZeroDivisionError
    assert is_free(other)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_holder_that_dies_frees_its_lock_and_spoils_nothing_of_its_parent(connect):
    database = connect()
    increment(database)
    if not (child := os.fork()):
        try:
            with database.lock("name"):
                increment(database)
                os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    with database.lock("name"):
        increment(database)
    assert counted(database) == 3


def test_a_newer_format_is_refused(connect):
    with connect().write() as connection:
        connection.execute(alembic_version.update().values(version_num="999"))
    with pytest.raises(DpaError, match=r"is in format 999, .* Upgrade dpa"):
        connect()


def test_an_older_format_is_migrated(connect):
    with connect().write() as connection:
        for table in (serving.serving_facts, serving.serving_spend):
            table.drop(connection)
        connection.execute(alembic_version.update().values(version_num="3"))
    with connect().read() as connection:
        assert connection.execute(serving.serving_spend.select()).all() == []
        assert connection.scalar(alembic_version.select()) != "3"


def test_an_empty_address_names_no_server():
    assert StoreSettings(database="", redis="") == StoreSettings()


def test_a_server_that_only_reads_is_left_for_the_next_try(postgres_server, postgres_url):
    database, name = postgres(postgres_url), postgres_url.rpartition("/")[2]
    postgres_server.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    postgres_server.disconnect(postgres_url)
    with pytest.raises(Unavailable, match="read-only"):
        increment(database)
    postgres_server.execute(f"ALTER DATABASE {name} RESET ALL")
    increment(database)


@pytest.mark.parametrize("shared", [False, True])
def test_a_holder_that_has_lost_its_lock_cannot_commit(postgres_server, postgres_url, shared):
    stale, successor = postgres(postgres_url), postgres(postgres_url)
    with stale.lock("name", shared=shared):
        postgres_server.disconnect(postgres_url)
        with successor.lock("name", wait=False, shared=shared):
            with pytest.raises(Unavailable, match="lost the lock name"):
                increment(stale)
            increment(successor)
        with pytest.raises(Unavailable, match="lost the lock name"):
            increment(stale)  # though it is free again
    increment(stale)
    assert counted(stale) == 2


def test_the_next_holder_starts_after_a_write_that_began_under_the_lost_lock(postgres_server, postgres_url):
    stale, successor, seen = postgres(postgres_url), postgres(postgres_url), []

    def take_over():
        with successor.lock("name"):
            seen.append(counted(successor))

    with stale.lock("name"):
        with stale.read() as connection:
            holder = connection.scalar(sa.text("SELECT max(pid) FROM pg_locks WHERE locktype = 'advisory'"))
        with stale.write() as connection:
            connection.execute(horizons.insert().values(kind="count", time=1))
            postgres_server.execute(f"SELECT pg_terminate_backend({holder}, 10000)")
            (thread := threading.Thread(target=take_over)).start()
            thread.join(0.5)
        thread.join()
    assert seen == [1]


def test_other_programs_may_have_tables_in_the_same_database(postgres_url):
    with extra("postgres", "psycopg").connect(postgres_url) as other:
        other.execute("CREATE TABLE alembic_version AS SELECT 'f3a9' AS version_num; CREATE TABLE runs ()")
    increment(postgres(postgres_url))
    assert counted(postgres(postgres_url)) == 1


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("dpa:{secret}x@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("dpa:{secret}@127.0.0.1:{port}/absent", "does not exist"),
        ("dpa:{secret}@127.0.0.1:{closed}/postgres", "Check stores.database"),
        ("dpa:a@{secret}@127.0.0.1:{port}/postgres", "percent-encode"),
        ("dpa:a/{secret}@127.0.0.1:{port}/postgres", "percent-encode"),
        ("dpa:{secret}%zz@127.0.0.1:{port}/postgres", "percent-encode"),
    ],
)
def test_a_wrong_address_is_explained_without_its_password(postgres_server, address, message):
    address = address.format(secret=PASSWORD, port=postgres_server.port, closed=free_port())
    with pytest.raises(DpaError, match=message) as refusal:
        postgres(f"postgresql://{address}")
    assert PASSWORD not in str(refusal.value)
    assert refusal.value.__cause__ is None
