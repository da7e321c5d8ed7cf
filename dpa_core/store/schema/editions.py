"""The versions of catalogs, location feeds, campaigns and publishers' pages."""

import sqlalchemy as sa

from dpa_core.store.schema.base import NUMBER, metadata

editions = sa.Table(
    "editions",
    metadata,
    sa.Column("number", NUMBER, primary_key=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("owner", sa.String, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("source", sa.String, nullable=False),
    sa.Column("content", sa.JSON(none_as_null=True)),  # null where an undo has left nothing
    sa.Column("changes", sa.JSON, nullable=False),
    sa.Column("undoes", NUMBER),
    sa.Index("editions_by_owner", "kind", "owner", "number"),
    sqlite_autoincrement=True,
)
