"""Format 2. Its records have fields that format 1's readers would drop, so they must refuse it."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _doubt_versions()
    _doubt_readings()
    op.create_table("obstacles", *(sa.Column(name, sa.Text, nullable=False) for name in ("source", "message")))
    _add_drifts()
    op.add_column("readings", sa.Column("is_encoding_guessed", sa.Boolean, nullable=False, server_default=sa.false()))


def _doubt_readings() -> None:
    """Format 1 misread some change feeds and JSON files."""
    op.create_table(
        "misreadings", sa.Column("logic", sa.Text, primary_key=True), sa.Column("state", sa.Text, nullable=False)
    )
    op.execute("INSERT INTO misreadings SELECT DISTINCT logic, 'unchecked' FROM readings")


def _doubt_versions() -> None:
    """Format 1's fingerprints collide, so its versions are no longer a cache, and the published ones are checked."""
    op.create_table(
        "suspects", sa.Column("version", sa.Text, primary_key=True), sa.Column("state", sa.Text, nullable=False)
    )
    op.execute("INSERT INTO suspects SELECT DISTINCT value, 'unchecked' FROM placements WHERE name NOT LIKE 'raw.%'")
    op.execute("UPDATE versions SET inputs = ''")


def _add_drifts() -> None:
    op.create_table(
        "drifts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("since", sa.Integer, primary_key=True),
        sa.Column("until", sa.Integer, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_index("ix_drifts_until", "drifts", ["until"])
