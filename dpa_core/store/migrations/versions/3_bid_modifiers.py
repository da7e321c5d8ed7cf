"""Bid modifiers."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "bid_changes",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("advertiser_id", sa.String(), nullable=False),
        sa.Column("campaign_id", sa.String(), nullable=False),
        sa.Column("dpa_type", sa.String(), nullable=False),
        sa.Column("previous", sa.Double(), nullable=True),
        sa.Column("modifier", sa.Double(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("estimate", sa.Double(), nullable=False),
        sa.Column("pace", sa.Double(), nullable=False),
        sa.Column("target_cpa_micros", sa.BigInteger(), nullable=False),
        sa.Column("cpa_micros", sa.BigInteger(), nullable=True),
        sa.Column("spend_micros", sa.BigInteger(), nullable=False),
        sa.Column("clicks", sa.BigInteger(), nullable=False),
        sa.Column("conversions", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("bid_changes", schema=None) as batch_op:
        batch_op.create_index("bid_changes_by_time", ["time"], unique=False)
        batch_op.create_index(
            "bid_changes_in_force", ["current", "advertiser_id", "campaign_id"], unique=False
        )

