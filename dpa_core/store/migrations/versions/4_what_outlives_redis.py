"""What outlives Redis."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "serving_facts",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "serving_spend",
        sa.Column("day", sa.BigInteger(), nullable=False),
        sa.Column("advertiser_id", sa.String(), nullable=False),
        sa.Column("campaign_id", sa.String(), nullable=False),
        sa.Column("experiment_id", sa.String(), nullable=False),
        sa.Column("split", sa.BigInteger(), nullable=False),
        sa.Column("bucket", sa.String(), nullable=False),
        sa.Column("impressions", sa.BigInteger(), nullable=False),
        sa.Column("clicks", sa.BigInteger(), nullable=False),
        sa.Column("billed_micros", sa.BigInteger(), nullable=False),
        sa.Column("waived_micros", sa.BigInteger(), nullable=False),
        sa.Column("exchange_micros", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("day", "advertiser_id", "campaign_id", "experiment_id", "split", "bucket"),
    )
