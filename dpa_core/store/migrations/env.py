"""Alembic runs this for each of its commands."""

from typing import Literal

import sqlalchemy as sa
from alembic import context

from dpa_core.store.schema import metadata


def _plain_type(what: str, item: object, _context: object) -> str | Literal[False]:
    """A migration must outlive our own column types, so it names those that they are stored as."""
    return f"sa.{item.impl!r}" if what == "type" and isinstance(item, sa.TypeDecorator) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,  # SQLite alters a table by copying it
    render_item=_plain_type,
)
context.run_migrations()
