"""What all tables share."""

import sqlalchemy as sa

metadata = sa.MetaData()

# Alembic's own table, which is read and first filled without the cost of importing Alembic.
alembic_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)
