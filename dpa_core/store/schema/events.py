"""Batches, their files, and what has been taken out of them."""

import sqlalchemy as sa

from dpa_core.store.schema.base import NUMBER, metadata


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
    sa.Column("number", NUMBER, primary_key=True),
    sa.Column("loaded_at", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False, index=True),
    sa.Column("source_digest", sa.Text, index=True),
    sa.Column("mapping_digest", sa.Text, nullable=False),
    sa.Column("advertiser_id", sa.Text),
    # The earlier load of the same file, if this one only adds what a retraction took away.
    sa.Column("completes", NUMBER),
    sqlite_autoincrement=True,
)

# As loaded, for each kind: impressions imply clicks, and clicks imply conversions.
batch_contents = sa.Table(
    "batch_contents",
    metadata,
    sa.Column("batch", sa.ForeignKey(batches.c.number), primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("column_names", sa.Text, nullable=False),  # a JSON list
    # An entry in one of PostgreSQL's indexes holds 2,704 bytes at most.
    sa.Index("batch_contents_by_columns", "kind", "column_names", "batch").ddl_if(dialect="sqlite"),
)

# Files that had rows left out because an earlier batch held their ids. There are no foreign keys here or
# on `completes`, as a dry run's scratch store names batches of the real one.
batch_overlaps = sa.Table(
    "batch_overlaps",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("batch", NUMBER, index=True),  # null if no row was new
    sa.Column("earlier_batch", NUMBER, nullable=False, index=True),
)

event_files = sa.Table(
    "event_files",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    # Where these differ, the file has a `_batch` column, and may hold rows of a retracted batch.
    sa.Column("first_batch", NUMBER, nullable=False),
    sa.Column("last_batch", NUMBER, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("rows", NUMBER, nullable=False),
    sa.Column("column_names", sa.Text, nullable=False),  # a JSON list
    sa.Column("has_ids", sa.Boolean, nullable=False),
    sa.Column("id_index", sa.Text),  # the index file that covers this one, once there is one
    sa.Index("event_files_by_time", "kind", "last_time"),
    sa.Index("event_files_by_batch", "kind", "last_batch"),
    sa.Index("event_files_by_id_index", "kind", "has_ids", "id_index"),
    sqlite_autoincrement=True,
)

event_row_groups = sa.Table(
    "event_row_groups",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("file", sa.ForeignKey(event_files.c.id), nullable=False, index=True),
    sa.Column("first_row", NUMBER, nullable=False),
    sa.Column("rows", NUMBER, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("first_key", _Key, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("last_key", _Key, nullable=False),
    sqlite_autoincrement=True,  # index files name these ids
)

# The rows that count, in stretches of one batch. Compaction changes only the file that holds them.
event_parts = sa.Table(
    "event_parts",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("file", sa.ForeignKey(event_files.c.id), nullable=False, index=True),
    sa.Column("batch", sa.ForeignKey(batches.c.number), nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("rows", NUMBER, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Index("event_parts_by_time", "kind", "last_time"),
    sa.Index("event_parts_by_batch", "kind", "batch"),
)

event_revisions = sa.Table(
    "event_revisions",
    metadata,
    sa.Column("number", NUMBER, primary_key=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("cause", sa.Text, nullable=False),
    sqlite_autoincrement=True,
)

retractions = sa.Table(
    "retractions",
    metadata,
    sa.Column("batch", sa.ForeignKey(batches.c.number), primary_key=True),
    sa.Column("revision", sa.ForeignKey(event_revisions.c.number), nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("by", sa.Text, nullable=False),
)

horizons = sa.Table(
    "horizons",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
)

tombstone_salt = sa.Table("tombstone_salt", metadata, sa.Column("salt", _Key, nullable=False))

# Salted hashes of the values that mark a row as a forgotten user's.
tombstones = sa.Table(
    "tombstones",
    metadata,
    sa.Column("column_name", sa.Text, primary_key=True),
    sa.Column("hash", _Key, primary_key=True),
)
