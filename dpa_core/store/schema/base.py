"""What all tables share."""

import sqlalchemy as sa

metadata = sa.MetaData()

NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")
"""64 bits on both, and SQLite numbers rows only in a column that is called INTEGER."""

# Alembic's own table, which is read and first filled without the cost of importing Alembic.
alembic_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


def total(column: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    """PostgreSQL's own sum is a decimal."""
    return sa.cast(sa.func.sum(column), NUMBER)
