import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa

from dpa_core.errors import DpaError
from dpa_core.store import database, migrations
from dpa_core.store.schema import FORMAT_VERSION
from dpa_core.workspace import Workspace

NEXT = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{FORMAT_VERSION + 1}", "{FORMAT_VERSION}"

def upgrade():
    with op.batch_alter_table("batches", recreate="always") as batches:
        batches.add_column(sa.Column("note", sa.Text))
"""


def layout(connection):
    """Each table and index as its clauses, in any order, and the format."""
    statements = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    clauses = {
        name: {line.strip(" \t,") for line in sql.replace('"', "").splitlines()} for name, sql in statements
    }
    del clauses["alembic_version"]
    return clauses, connection.exec_driver_sql("SELECT * FROM alembic_version").all()


def test_the_migrations_give_the_tables_of_a_new_workspace(workspace):
    with sa.create_engine("sqlite://").begin() as migrated, workspace.database.read() as new:
        migrations.upgrade(migrated)
        assert layout(migrated) == layout(new), "see Changing the database, in CONTRIBUTING.md"


@pytest.fixture
def next_release(workspace, add, tmp_path, monkeypatch):
    """The migration that a later dpa brings to a workspace with one batch."""
    add(workspace.events, [1, 2])
    folder = shutil.copytree(migrations.FOLDER, tmp_path / "100% migrations")
    monkeypatch.setattr(migrations, "FOLDER", folder)
    monkeypatch.setattr(database, "FORMAT_VERSION", FORMAT_VERSION + 1)
    return folder / "versions" / "next.py"


def test_an_older_workspace_is_migrated_when_it_is_opened(workspace, next_release):
    next_release.write_text(NEXT)
    opened = Workspace.open(workspace.home)
    assert [batch.events for batch in opened.events.batches()] == [2]
    with opened.database.read() as connection:
        assert connection.exec_driver_sql("SELECT number, note FROM batches").all() == [(1, None)]
        assert layout(connection)[1] == [(str(FORMAT_VERSION + 1),)]


def test_a_migration_that_fails_leaves_the_older_format_whole(workspace, next_release):
    next_release.write_text(NEXT + "    1 / 0\n")
    with workspace.database.read() as connection:
        before = layout(connection)
    with pytest.raises(ZeroDivisionError):
        Workspace.open(workspace.home).events.newest_batch()
    with workspace.database.read() as connection:
        assert layout(connection) == before


@pytest.mark.parametrize("version", [str(FORMAT_VERSION + 1), "3f2a9c"])
def test_a_newer_workspace_is_refused_and_left_untouched(workspace, version):
    workspace.events.newest_batch()
    path = workspace.home / "dpa.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [version])
    before = path.read_bytes()
    with pytest.raises(DpaError, match=rf"is in format {version}, .* Upgrade dpa"):
        Workspace.open(workspace.home).events.newest_batch()
    assert path.read_bytes() == before


def test_opening_a_workspace_that_is_up_to_date_does_not_import_alembic(workspace):
    workspace.events.newest_batch()
    script = "import sys; from dpa_core.workspace import Workspace; Workspace.open().events.newest_batch()"
    check = f"{script}; sys.exit('alembic' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", check], env={"DPA_HOME": str(workspace.home)}).returncode == 0
    )
