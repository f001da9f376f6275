"""A cursor says which of its newest blocks are still to be read again."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("cursors", sa.Column("overlap", sa.JSON(), nullable=True))
    op.create_table(
        "writers",
        sa.Column("chain_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
    )
