"""Changing one table in PostgreSQL in place, so that its grants and the views on it survive."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import psycopg2
from psycopg2 import errors
from psycopg2.extensions import cursor as Cursor
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from backfill_assets import sql

_NOT_A_KEY = (errors.UniqueViolation, errors.NotNullViolation, errors.ProgramLimitExceeded)


@dataclass(frozen=True)
class PostgresTable:
    """Methods that change columns or keys need `lock_out_readers` first. `load` blocks no reader."""

    cursor: Cursor
    name: str

    def columns(self) -> dict[str, str]:
        """Names and types. Empty if the table does not exist."""
        self.cursor.execute(
            """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
            [self._quoted],
        )
        return dict(self.cursor.fetchall())

    def key(self) -> tuple[str, ...]:
        self.cursor.execute(
            """SELECT attname FROM pg_index, unnest(indkey) WITH ORDINALITY AS part(number, place), pg_attribute
               WHERE indrelid = to_regclass(%s) AND indisprimary AND attrelid = indrelid AND attnum = number
               ORDER BY place""",
            [self._quoted],
        )
        return tuple(name for (name,) in self.cursor.fetchall())

    def create(self, columns: Mapping[str, str], *, by_day: bool) -> None:
        _create_schema(self.cursor, self.name.partition(".")[0])
        listed = ", ".join(f"{sql.name(name)} {kind}" for name, kind in columns.items())
        self.cursor.execute(f"CREATE TABLE {self._quoted} ({listed})")
        if by_day:
            self.cursor.execute(f"CREATE INDEX ON {self._quoted} (day)")

    def add_columns(self, columns: Mapping[str, str]) -> None:
        self._alter(*(f"ADD {sql.name(name)} {kind}" for name, kind in columns.items()))

    def empty(self) -> None:
        self.cursor.execute(f"DELETE FROM {self._quoted}")

    def retype(self, columns: Mapping[str, str]) -> None:
        self.empty()
        self._alter(*(f"ALTER {sql.name(name)} TYPE {kind} USING NULL" for name, kind in columns.items()))

    def drop_column(self, name: str) -> None:
        """One that a view reads stays, and holds nulls."""
        with attempt(self.cursor, errors.DependentObjectsStillExist):
            self._alter(f"DROP {sql.name(name)}")

    def drop(self) -> bool:
        """One that a view reads stays. Returns whether it is gone."""
        with attempt(self.cursor, errors.DependentObjectsStillExist):
            self.cursor.execute(f"DROP TABLE {self._quoted}")
            return True
        return False

    def add_key(self, key: Sequence[str]) -> None:
        """Rows from before the key was declared may break it, as after a rollback. The table then has none."""
        if key:
            with attempt(self.cursor, *_NOT_A_KEY):
                self._alter(f"ADD PRIMARY KEY ({sql.names(key)})")

    def drop_key(self) -> None:
        key = self.key()
        self.cursor.execute(
            "SELECT conname FROM pg_constraint WHERE conrelid = to_regclass(%s) AND contype = 'p'", [self._quoted]
        )
        for (constraint,) in self.cursor.fetchall():
            self._alter(f"DROP CONSTRAINT {sql.name(constraint)}")
            self._alter(*(f"ALTER {sql.name(name)} DROP NOT NULL" for name in key))

    def load(self, file: Path, columns: Sequence[str], days: Sequence[date] | None) -> bool:
        """Replace some days, or all rows, with those in a CSV file. False, with nothing done, if they break the key."""
        where = "" if days is None else f"WHERE day = ANY('{{{','.join(map(str, days))}}}'::date[])"
        with attempt(self.cursor, *(_NOT_A_KEY if self.key() else ())), file.open("rb") as rows:
            # TRUNCATE would be faster, but it blocks readers and shows older snapshots an empty table.
            self.cursor.execute(f"DELETE FROM {self._quoted} {where}")
            self.cursor.copy_expert(
                f"COPY {self._quoted} ({sql.names(columns)}) FROM STDIN (FORMAT csv)", rows, 1 << 20
            )
            return True
        return False

    def _alter(self, *changes: str) -> None:
        self.cursor.execute(f"ALTER TABLE {self._quoted} {', '.join(changes)}")

    @property
    def _quoted(self) -> str:
        return sql.table(self.name)


def _create_schema(cursor: Cursor, name: str) -> None:
    """IF NOT EXISTS would ask for the right to create one, even where an administrator has made it."""
    cursor.execute("SELECT FROM pg_namespace WHERE nspname = %s", [name])
    if not cursor.rowcount:
        cursor.execute(f"CREATE SCHEMA {sql.name(name)}")


def lock_out_readers(cursor: Cursor, tables: Sequence[str], seconds: int = 10) -> None:
    """Take tables until the commit. New readers queue behind a request, so it gives way quickly and tries again."""
    is_busy = retry_if_exception_type((errors.LockNotAvailable, errors.DeadlockDetected))
    tries = Retrying(retry=is_busy, wait=wait_fixed(0.3), stop=stop_after_delay(seconds), reraise=True)
    for attempt_number in tries if tables else ():
        with attempt_number, attempt(cursor):
            names = ", ".join(map(sql.table, tables))
            cursor.execute(f"SET LOCAL lock_timeout = 100; LOCK {names}; SET LOCAL lock_timeout = 0")


@contextmanager
def attempt(cursor: Cursor, *expected: type[psycopg2.Error]) -> Iterator[None]:
    """Undo a block that fails, and keep the transaction. Errors that are `expected` end here."""
    cursor.execute("SAVEPOINT attempt")
    try:
        yield
    except psycopg2.Error as error:
        if cursor.connection.closed:
            raise
        cursor.execute("ROLLBACK TO attempt")
        if not isinstance(error, expected):
            raise
    cursor.execute("RELEASE attempt")
