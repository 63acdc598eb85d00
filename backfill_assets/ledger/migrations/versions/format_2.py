"""Format 2. Its records have fields that format 1's readers would drop, so they must refuse it."""

revision = "2"
down_revision = "1"


def upgrade() -> None:
    """Every table keeps its columns."""
