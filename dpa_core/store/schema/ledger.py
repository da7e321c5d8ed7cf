"""The ledger: runs, the steps that they made, and the versions that were published."""

import sqlalchemy as sa

from dpa_core.store.schema.base import NUMBER, metadata

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("plan", sa.JSON(none_as_null=True)),  # null once trained
    sa.Column("validation", sa.JSON, nullable=False),
    sa.Column("outcome", sa.JSON(none_as_null=True)),  # null until trained
    sa.Column("mlflow_run", sa.String),
    sqlite_autoincrement=True,
)

steps = sa.Table(
    "steps",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("generation", NUMBER, nullable=False),
    sa.Column("abandoned_by", NUMBER),  # the generation that replaced it; null in the live lineage
    sa.Column("run_id", sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("logged_by", sa.ForeignKey("runs.id")),
    sa.Column("end", sa.BigInteger, nullable=False),
    sa.Column("batch", NUMBER, nullable=False),
    sa.Column("empty", sa.Boolean, nullable=False),
    sa.Column("result", sa.JSON, nullable=False),
    sa.Column("head", sa.JSON(none_as_null=True)),  # set where training can resume
    sa.Index("steps_by_end", "model", "end"),
    sa.Index("steps_in_order", "model", "id"),
    sa.Index("steps_to_log", "model", "logged_by", "empty"),
    sqlite_autoincrement=True,
)

verdicts = sa.Table(
    "verdicts",
    metadata,
    sa.Column("step_id", sa.ForeignKey("steps.id"), primary_key=True),
    sa.Column("window", sa.BigInteger, primary_key=True, index=True),
    sa.Column("verdict", sa.JSON, nullable=False),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.String, primary_key=True),
    sa.Column("number", NUMBER, primary_key=True),
    sa.Column("run_id", sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("key", sa.String, nullable=False),
    sa.Column("head", sa.JSON, nullable=False),
    sa.Column("gate", sa.String),
    sa.Column("reason", sa.String),
)

alias_moves = sa.Table(
    "alias_moves",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("model", sa.String, nullable=False, index=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("source", NUMBER),
    sa.Column("target", NUMBER),  # null where a person has removed the alias
    sa.Column("by", sa.String, nullable=False),
    sa.Column("pinned", sa.Boolean, nullable=False),
    sa.Column("done", sa.Boolean, nullable=False),
    sqlite_autoincrement=True,
)

registries = sa.Table(
    "registries",
    metadata,
    sa.Column("model", sa.String, primary_key=True),
    sa.Column("identity", sa.String, nullable=False),  # of the registered model that `versions` describes
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", NUMBER, primary_key=True),
    sa.Column("model", sa.String, nullable=False, index=True),
    sa.Column("window", sa.BigInteger, nullable=False),
    sa.Column("action", sa.String, nullable=False),
    sa.Column("spares_until", sa.BigInteger, nullable=False),
    sa.Column("by", sa.String, nullable=False),
    sa.Column("reason", sa.String, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sqlite_autoincrement=True,
)
