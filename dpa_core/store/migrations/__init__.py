"""Alembic's migrations of `dpa.db`. A revision's id is the format number that it brings the database to."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

FOLDER = Path(__file__).parent


def configuration(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    return config


def upgrade(connection: sa.Connection) -> None:
    """To the newest format, inside the connection's transaction."""
    command.upgrade(configuration(connection), "head")
