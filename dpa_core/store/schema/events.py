"""Batches and their files."""

import sqlalchemy as sa

from dpa_core.store.schema.base import metadata


class _Key(sa.TypeDecorator[int]):
    """An unsigned 64-bit number, shifted into SQL's signed range."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: int | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else value - 2**63

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else value + 2**63


batches = sa.Table(
    "batches",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("loaded_at", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False, index=True),
    sa.Column("source_digest", sa.Text, index=True),
    sa.Column("mapping_digest", sa.Text, nullable=False),
    sa.Column("advertiser_id", sa.Text),
    sqlite_autoincrement=True,
)

event_files = sa.Table(
    "event_files",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("batch", sa.ForeignKey(batches.c.number), nullable=False),
    # Not always the batch's kind: impressions imply clicks, and clicks imply conversions.
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("column_names", sa.Text, nullable=False),  # a JSON list
    sa.Column("has_ids", sa.Boolean, nullable=False),
    sa.Column("id_index", sa.Text),  # the index file that covers this one, once there is one
    sa.Index("event_files_by_time", "kind", "last_time"),
    sa.Index("event_files_by_batch", "kind", "batch"),
    sa.Index("event_files_by_id_index", "kind", "has_ids", "id_index"),
)

event_row_groups = sa.Table(
    "event_row_groups",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("file", sa.ForeignKey(event_files.c.id), nullable=False, index=True),
    sa.Column("first_row", sa.Integer, nullable=False),
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("first_key", _Key, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("last_key", _Key, nullable=False),
)
