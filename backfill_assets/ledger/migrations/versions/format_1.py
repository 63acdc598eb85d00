"""Format 1, the baseline. A new ledger is created from `schema.py` and stamped with the newest format."""

revision = "1"
down_revision = None


def upgrade() -> None:
    """No format came before this one."""
