"""Format 3 adds the journal of commands. Dagster already has the earlier ones, so it starts empty."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "commands",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("command", sa.Text, nullable=False, unique=True),
        sa.Column("has_ended", sa.Boolean, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
