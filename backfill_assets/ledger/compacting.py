"""Removing what a database still holds of rows that were changed or deleted."""

import time

import sqlalchemy as sa

from backfill_assets.errors import BackfillError


def compact(engine: sa.Engine, patience: float = 60) -> None:
    """SQLite is rewritten, and its log emptied. PostgreSQL only frees the space: its files are its operator's."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM")
        deadline = time.monotonic() + patience
        while (
            engine.dialect.name == "sqlite" and connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        ):
            if time.monotonic() > deadline:
                raise BackfillError("Another process keeps reading a SQLite file, so its log cannot be emptied.")
            time.sleep(0.1)
