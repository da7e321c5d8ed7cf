"""What ad servers that share a Redis must not lose with it. Both tables are empty without one."""

import sqlalchemy as sa

from dpa_core.store.schema.base import metadata

serving_facts = sa.Table(
    "serving_facts",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("value", sa.String, nullable=False),
)

serving_spend = sa.Table(
    "serving_spend",
    metadata,
    sa.Column("day", sa.BigInteger, primary_key=True),
    sa.Column("advertiser_id", sa.String, primary_key=True),
    sa.Column("campaign_id", sa.String, primary_key=True),
    sa.Column("experiment_id", sa.String, primary_key=True),
    sa.Column("split", sa.BigInteger, primary_key=True),
    sa.Column("bucket", sa.String, primary_key=True),
    sa.Column("impressions", sa.BigInteger, nullable=False),
    sa.Column("clicks", sa.BigInteger, nullable=False),
    sa.Column("billed_micros", sa.BigInteger, nullable=False),
    sa.Column("waived_micros", sa.BigInteger, nullable=False),
    sa.Column("exchange_micros", sa.BigInteger, nullable=False),
)
