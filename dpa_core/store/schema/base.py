"""What all tables share."""

import sqlalchemy as sa

metadata = sa.MetaData()

store_format = sa.Table("store_format", metadata, sa.Column("version", sa.Integer, nullable=False))
