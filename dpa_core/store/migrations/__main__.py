"""Drafts the next migration, from what the tables in schema/ have that the migrations lack."""

import sys

import sqlalchemy as sa
from alembic import command

from dpa_core.store.migrations import configuration, upgrade
from dpa_core.store.schema import FORMAT_VERSION

if __name__ == "__main__":
    with sa.create_engine("sqlite://").begin() as connection:
        upgrade(connection)
        message = " ".join(sys.argv[1:])
        command.revision(configuration(connection), message, autogenerate=True, rev_id=str(FORMAT_VERSION))
