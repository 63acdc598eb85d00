"""Opening the ledger: transactions, locks, and the stored format."""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from backfill_assets.errors import BackfillError
from backfill_assets.ledger import locks, postgres, schema

Transaction = sa.Connection
FILE = "ledger.sqlite"
MOVED = "moved-to-team"
"""Beside an embedded ledger, this file says that it was copied to PostgreSQL and must change no more."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Ledger:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        """The ledger at `url`, or else the SQLite one in `folder`."""
        self._locks, self._moved = folder / "locks", folder / MOVED
        if url:
            self.engine = postgres.engine(url, postgres.SCHEMA)
        else:
            self.engine = sa.create_engine(
                "sqlite://", creator=lambda: _sqlite(folder), poolclass=sa.QueuePool, json_deserializer=from_json
            )
            sa.event.listen(self.engine, "handle_error", _explain_damage)
        self.is_embedded = self.engine.dialect.name == "sqlite"
        self._advisory = locks.AdvisoryLocks(self.engine)
        self._check_allowed()
        if self._format() != schema.FORMAT:
            self._migrate(folder)

    def read(self, query: sa.Executable) -> Sequence[Any]:
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction. Writers take turns, so what it reads stays true until it commits."""
        with self.engine.begin() as transaction:
            if self.is_embedded:
                transaction.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(0)))
            yield transaction
            self._check_allowed()

    def lock(self, name: str, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[bool]:
        """Hold a lock that every process on this ledger sees. Yields whether it was free, if told not to wait."""
        if self.is_embedded:
            return locks.file_lock(self._locks / name, shared=shared, wait=wait)
        return self._advisory.hold(name, shared=shared, wait=wait)

    def discard_lock(self, name: str) -> None:
        """Remove the file of a lock whose work is done for good."""
        (self._locks / name).unlink(missing_ok=True)

    def is_locked(self, name: str) -> bool:
        with self.lock(name, shared=True, wait=False) as free:
            return not free

    def head(self) -> tuple[int, int]:
        """The live release's number (0 before the first), and the count of binding decisions."""
        row = self.read(sa.select(schema.head))[0]
        return row.release, row.rules

    def salt(self) -> str:
        """This project's secret for hashing personal values."""
        return str(self.read(sa.select(schema.head))[0].salt)

    def identity(self) -> str:
        """Tells this ledger, and its copies, from every other. It is no secret."""
        return hashlib.sha256(f"identity of {self.salt()}".encode()).hexdigest()[:16]

    def close(self) -> None:
        self.engine.dispose()

    def _check_allowed(self) -> None:
        """Raise if this is no longer the ledger to write to, or no longer this process's turn."""
        self._advisory.check()
        if self.is_embedded and self._moved.exists():
            raise BackfillError(
                "This project's state has moved to PostgreSQL. Set `team.ledger_url_env` in backfill.yaml, or delete "
                f"{self._moved} to go back to the state at the time of the move."
            )

    def _format(self) -> str | None:
        with self.engine.connect() as connection:
            if not self.engine.dialect.has_table(connection, "ledger_format"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM ledger_format").scalar()

    def _migrate(self, folder: Path) -> None:
        with self.lock("format"):
            stored_format = self._format()
            if stored_format is None and self.is_embedded and any(folder.glob("store/originals/*/*")):
                # An empty ledger would take every stored file for litter.
                raise BackfillError(
                    f"{folder / FILE} is missing or empty, but the store beside it has deliveries. Restore it from a "
                    f"backup, or move {folder} away to start again from the files that are in the landing folders."
                )
            if stored_format is None:
                self._create()
            elif stored_format != schema.FORMAT:
                self._upgrade(stored_format)

    def _create(self) -> None:
        if self.is_embedded:
            self.read(sa.text("PRAGMA journal_mode = WAL"))
        with self.write() as transaction:
            # IF NOT EXISTS would ask for the right to create one, even where an administrator has made it.
            if not self.is_embedded and not sa.inspect(transaction).has_schema(postgres.SCHEMA):
                transaction.exec_driver_sql(f"CREATE SCHEMA {postgres.SCHEMA}")
            schema.metadata.create_all(transaction)
            transaction.execute(schema.head.insert().values(id=1, release=0, rules=0, salt=secrets.token_hex(16)))
            # Alembic's stamp, written directly: importing Alembic would add half a second to every first run.
            transaction.exec_driver_sql("CREATE TABLE ledger_format (version_num VARCHAR(32) PRIMARY KEY)")
            transaction.exec_driver_sql(f"INSERT INTO ledger_format VALUES ('{schema.FORMAT}')")

    def _upgrade(self, stored_format: str) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", "backfill_assets.ledger:migrations")
        if stored_format not in {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}:
            raise BackfillError(
                f"This project's state is in format {stored_format}, and this version of backfill-assets reads up to "
                f"format {schema.FORMAT}. Upgrade backfill-assets; nothing was changed."
            )
        with self.write() as transaction:
            config.attributes["connection"] = transaction
            command.upgrade(config, "head")


def _explain_damage(context: sa.engine.ExceptionContext) -> None:
    error = context.original_exception
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        raise BackfillError(f".backfill/{FILE} is damaged ({error}). Restore it from a backup.")


def _sqlite(folder: Path) -> sqlite3.Connection:
    # No implicit transactions: `Ledger.write` begins its own.
    connection = sqlite3.connect(folder / FILE, timeout=300, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA synchronous = FULL")
    return connection
