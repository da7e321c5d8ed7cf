"""Broad Audience's log, whose current rows are the bid modifiers in force."""

import sqlalchemy as sa

from dpa_core.store.schema.base import NUMBER, metadata

bid_changes = sa.Table(
    "bid_changes",
    metadata,
    sa.Column("number", NUMBER, primary_key=True),
    sa.Column("current", sa.Boolean, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("advertiser_id", sa.String, nullable=False),
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("dpa_type", sa.String, nullable=False),
    sa.Column("previous", sa.Double),
    sa.Column("modifier", sa.Double, nullable=False),
    sa.Column("reason", sa.String, nullable=False),
    sa.Column("estimate", sa.Double, nullable=False),
    sa.Column("pace", sa.Double, nullable=False),
    sa.Column("target_cpa_micros", sa.BigInteger, nullable=False),
    sa.Column("cpa_micros", sa.BigInteger),
    sa.Column("spend_micros", sa.BigInteger, nullable=False),
    sa.Column("clicks", sa.BigInteger, nullable=False),
    sa.Column("conversions", sa.BigInteger, nullable=False),
    sa.Index("bid_changes_in_force", "current", "advertiser_id", "campaign_id"),
    sa.Index("bid_changes_by_time", "time"),
    sqlite_autoincrement=True,
)
