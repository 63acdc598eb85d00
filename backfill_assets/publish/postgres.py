"""Publishing to PostgreSQL: typed tables with keys, in which one transaction replaces the days that changed.

The database itself notes what it shows, in that same transaction, so any machine can bring it up to date.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import cast

import psycopg2
from psycopg2 import errors
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor

from backfill_assets import sql
from backfill_assets.core.logic import Logic
from backfill_assets.core.releases import Snapshot
from backfill_assets.core.values import digest
from backfill_assets.core.versions import Versions
from backfill_assets.errors import BackfillError, UnavailableError
from backfill_assets.ledger import postgres
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.project.loader import Project
from backfill_assets.publish import ops
from backfill_assets.publish.postgres_tables import PostgresTable, attempt, lock_out_readers
from backfill_assets.publish.postgres_types import PostgresColumn, column
from backfill_assets.publish.stamps import stamp
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.files import Store, sha256
from backfill_assets.store.temporary import temporary_folder

Stamps = dict[str, str]
"""For each day of a table, or for `_ALL` of one that has no days, a value that changes when the rows do."""

_ALL = "all"
_SHOWN = "backfill_target.shown"
_LOCK = "SELECT pg_advisory_lock(hashtext('backfill'), hashtext('publish'))"
_LONGEST_NAME = 63


@dataclass(frozen=True)
class _Load:
    """One table as it should be, and the rows that it lacks."""

    name: str
    columns: dict[str, str]
    key: tuple[str, ...]
    stamps: Stamps
    file: Path | None
    """None if it lacks nothing."""
    days: list[date] | None = None
    """The days that the file replaces, unless it is all rows."""


class PostgresTarget:
    def __init__(self, project: Project, ledger: Ledger, engine: QueryEngine, url_env: str, prefix: str = "") -> None:
        """`prefix` goes before each schema's name."""
        self.project, self.ledger, self.engine = project, ledger, engine
        self.url_env, self.prefix = url_env, prefix
        self.name = f"PostgreSQL ({url_env}{f', schemas {prefix}*' if prefix else ''})"
        self._session: Connection | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The lock and the writes share a session, so a publisher that loses its lock cannot commit."""
        with self._connect() as session:
            with self._transaction(session) as cursor:
                cursor.execute(_LOCK)
            self._session = session
            try:
                yield
            finally:
                self._session = None

    def shows(self) -> str | None:
        with self._connect() as session, self._transaction(session) as cursor:
            mark, tables = self._shown(cursor)
            cursor.execute(
                "SELECT FROM unnest(%s::text[]) name WHERE to_regclass(name) IS NULL", [list(map(sql.table, tables))]
            )
            mark, _, choice = mark.partition(" ")
            return mark if choice == self._choice() and not cursor.rowcount else None

    def show(self, snapshot: Snapshot, release: StoredRelease, mark: str) -> None:
        with self._connect() as session, temporary_folder("publish") as folder:
            with self._transaction(session) as cursor:
                shown = self._shown(cursor)[1]
                before = {name: columns for name in shown if (columns := PostgresTable(cursor, name).columns())}
            shown = {name: shown[name] for name in before}
            with self.engine.connect() as db:
                export = _Export(self.project, self.engine.store, db, folder, self.prefix, shown, before)
                loads = [*export.tables(snapshot), *export.ops(self.ledger, release, snapshot)]
            # A new column is empty until the release commits. Adding it apart keeps readers out for only an instant.
            for load in (load for load in loads if load.name in before):
                if added := {name: kind for name, kind in load.columns.items() if name not in before[load.name]}:
                    with self._transaction(session) as cursor:
                        lock_out_readers(cursor, [load.name])
                        PostgresTable(cursor, load.name).add_columns(added)
            gone = sorted(before.keys() - {load.name for load in loads})
            made: dict[str, Stamps] = {name: {} for name in gone} | {load.name: load.stamps for load in loads}
            with self._transaction(session) as cursor:
                _replace(cursor, loads, before)
                for name in gone:
                    PostgresTable(cursor, name).empty()
                self._note(cursor, mark, made)
            # The release is live. If readers are in the way of the rest, a later one does it.
            with self._transaction(session) as cursor, suppress(errors.LockNotAvailable, errors.DeadlockDetected):
                if dropped := _tidy(cursor, loads, before, gone):
                    self._note(cursor, mark, {name: stamps for name, stamps in made.items() if name not in dropped})

    def _shown(self, cursor: Cursor) -> tuple[str, dict[str, Stamps]]:
        """The mark, and the tables that this target has made."""
        if not PostgresTable(cursor, _SHOWN).columns():
            return "", {}
        cursor.execute(f"SELECT ledger, mark, tables FROM {_SHOWN} WHERE prefix = %s", [self.prefix])
        ledger, mark, tables = cursor.fetchone() or (None, "", {})
        if ledger not in {None, self.ledger.identity()}:
            raise BackfillError(f"another ledger publishes to this database. Point {self.url_env} at one of its own.")
        return mark, tables

    def _note(self, cursor: Cursor, mark: str, tables: Mapping[str, Stamps]) -> None:
        history = f"{self.prefix}ops.metric_history"
        if not PostgresTable(cursor, history).columns():
            cursor.execute(f"CREATE VIEW {history} AS {ops.METRIC_HISTORY.replace(' ops.', f' {self.prefix}ops.')}")
        if not (notes := PostgresTable(cursor, _SHOWN)).columns():
            notes.create(
                {"prefix": "text PRIMARY KEY", "ledger": "text", "mark": "text", "tables": "json"}, by_day=False
            )
        cursor.execute(f"DELETE FROM {_SHOWN} WHERE prefix = %s", [self.prefix])
        row = [self.prefix, self.ledger.identity(), f"{mark} {self._choice()}", json.dumps(tables)]
        cursor.execute(f"INSERT INTO {_SHOWN} VALUES (%s, %s, %s, %s)", row)

    def _choice(self) -> str:
        return digest(self.project.settings.team.publish_tables)

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        if self._session:
            yield self._session
            return
        engine = postgres.engine(postgres.url_from(self.url_env))
        try:
            with closing(engine.raw_connection()) as pooled:
                pooled.detach()  # Closing it must end the session, and so its lock.
                yield cast(Connection, pooled.dbapi_connection)
        except psycopg2.Error as error:  # A raw connection's errors are the driver's own.
            raise _explained(error) from None

    @contextmanager
    def _transaction(self, session: Connection) -> Iterator[Cursor]:
        """A failure needs no rollback: it ends the session."""
        with session.cursor() as cursor:
            yield cursor
        session.commit()


@dataclass(frozen=True)
class _Export:
    """Works out what a database lacks, and writes it as CSV, before any transaction is open there."""

    project: Project
    store: Store
    db: sql.Connection
    folder: Path
    prefix: str
    shown: Mapping[str, Stamps]
    before: Mapping[str, Mapping[str, str]]

    def tables(self, snapshot: Snapshot) -> Iterator[_Load]:
        """A former name stays a table, and so keeps its grants and the views on it."""
        publishes = self.project.settings.team.publishes
        for name, days in snapshot.named.items():
            table = snapshot.former_names.get(name, name)
            if days and (publishes(name) or publishes(table)):
                yield self._table(name, snapshot.recipe.newest(table), days)

    def ops(self, ledger: Ledger, release: StoredRelease, snapshot: Snapshot) -> Iterator[_Load]:
        ops.create(ledger, self.db, release, snapshot.recipe, as_live=True)
        for table in ops.COLUMNS:
            name, query = f"{self.prefix}ops.{table}", f"FROM ops.{table}"
            columns = self._columns(name, query)
            file = self._write(name, columns, query)
            stamps = {_ALL: sha256(file)}
            is_current = stamps == self._has(name, columns)
            yield _Load(name, _types(columns), (), stamps, None if is_current else file)

    def _table(self, table: str, logic: Logic, days: Versions) -> _Load:
        name, store = self.prefix + table, self.store
        columns = self._columns(name, views.select(store, days, (), trace=True))
        key = self.project.table(logic).key
        key = key if set(key) <= columns.keys() else ()
        stamps = {str(day): stamp(days[day]) for day in sorted(days)}
        if not logic.has_separate_days:
            stamps = {_ALL: digest(stamps)}
        has = self._has(name, columns)
        if stamps == has:
            return _Load(name, _types(columns), key, stamps, None)
        changed = None
        if has and _ALL not in {*has, *stamps}:
            changed = [date.fromisoformat(day) for day in {*has, *stamps} if has.get(day) != stamps.get(day)]
            if logic.kind == "raw" and min(changed) <= min(days):
                changed = None  # Its first day may have opening rows, whose `day` is earlier.
        file = self._write(name, columns, views.select(store, days, changed, trace=True))
        return _Load(name, _types(columns), key, stamps, file, changed)

    def _has(self, name: str, columns: Mapping[str, PostgresColumn]) -> Stamps:
        """What the table holds that can stay: nothing, if a column's type changes."""
        return {} if _retyped(self.before.get(name, {}), _types(columns)) else self.shown.get(name, {})

    def _columns(self, table: str, query: str) -> dict[str, PostgresColumn]:
        result = self.db.sql(query)
        for name in (*table.split(".", 1), *result.columns):
            if len(name.encode()) > _LONGEST_NAME:
                raise BackfillError(
                    f"the name {name} in {table} is longer than the {_LONGEST_NAME} bytes that PostgreSQL keeps. "
                    "Shorten it, or leave the table out of `team.publish_tables`."
                )
        return {name: column(name, kind) for name, kind in zip(result.columns, result.types, strict=True)}

    def _write(self, name: str, columns: Mapping[str, PostgresColumn], query: str) -> Path:
        file = self.folder / digest(name)
        texts = ", ".join(f"{column.text} AS c{n}" for n, column in enumerate(columns.values()))
        # Every value is quoted, so only a null is empty and no text can end the data early.
        options = "FORMAT csv, HEADER false, FORCE_QUOTE *"
        self.db.execute(f"COPY (SELECT {texts} FROM ({query})) TO {sql.literal(file)} ({options})")
        return file


def _replace(cursor: Cursor, loads: list[_Load], before: Mapping[str, Mapping[str, str]]) -> None:
    """Give each table its rows. Only a change of type, or rows that break a key, keep readers out meanwhile."""
    retyped = {load.name: types for load in loads if (types := _retyped(before.get(load.name, {}), load.columns))}
    lock_out_readers(cursor, list(retyped))
    for load in loads:
        table = PostgresTable(cursor, load.name)
        if load.name not in before:
            if table.columns():
                raise BackfillError(
                    f"it has a {load.name} that this project did not make, and nothing is overwritten. "
                    "Rename that, or leave the table out of `team.publish_tables`."
                )
            table.create(load.columns, by_day=_ALL not in load.stamps)
        elif load.name in retyped:
            table.retype(retyped[load.name])
        while load.file and not table.load(load.file, list(load.columns), load.days):
            lock_out_readers(cursor, [load.name])
            table.drop_key()
        if load.name not in before:
            table.add_key(load.key)
            cursor.execute(f"ANALYZE {sql.table(load.name)}")


def _tidy(cursor: Cursor, loads: list[_Load], before: Mapping[str, Mapping[str, str]], gone: list[str]) -> list[str]:
    """Drop the columns and tables that the release lacks, and renew keys. Returns the tables that were dropped."""
    changed = [load for load in loads if load.file and load.name in before]
    rekeyed = [load for load in changed if PostgresTable(cursor, load.name).key() != load.key]
    spare = [(load.name, name) for load in changed for name in before[load.name] if name not in load.columns]
    lock_out_readers(cursor, [*(load.name for load in rekeyed), *(name for name, _ in spare), *gone], seconds=1)
    for load in rekeyed:
        with attempt(cursor, errors.DependentObjectsStillExist):
            PostgresTable(cursor, load.name).drop_key()
            PostgresTable(cursor, load.name).add_key(load.key)
    for name, unused in spare:
        PostgresTable(cursor, name).drop_column(unused)
    return [name for name in gone if PostgresTable(cursor, name).drop()]


def _types(columns: Mapping[str, PostgresColumn]) -> dict[str, str]:
    return {name: column.type for name, column in columns.items()}


def _retyped(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    return {name: kind for name, kind in after.items() if before.get(name, kind) != kind}


def _explained(error: psycopg2.Error) -> BackfillError:
    said = error.diag
    cause = ": ".join(filter(None, [said.message_primary, said.message_detail, said.context])) or str(error)
    cause = " ".join(cause.split()).rstrip(".")
    if isinstance(error, errors.LockNotAvailable):
        return UnavailableError("this release changes a table's columns or key, and a reader's transaction holds it.")
    if isinstance(error, errors.FeatureNotSupported) and "view" in cause:
        return BackfillError(f"{cause}. Drop that view, run `backfill team sync`, and create it again.")
    is_outage = isinstance(error, psycopg2.OperationalError | psycopg2.InterfaceError)
    return UnavailableError(f"{cause}.") if is_outage else BackfillError(f"{cause}.")
