"""The stored reports."""

import sqlalchemy as sa

from dpa_core.store.schema.base import metadata

reports = sa.Table(
    "reports",
    metadata,
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("title", sa.String, nullable=False),
    sa.Column("last_day", sa.String, nullable=False),
    sa.Column("files", sa.JSON, nullable=False),
    sa.Column("made_at", sa.BigInteger, nullable=False),
    sa.Column("mlflow_run", sa.String),
)
