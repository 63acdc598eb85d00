"""Dagster's SQLite event log, with the same files and less work for each event. `dagster.yaml` names this class."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Self

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME

from backfill_assets.defs.private.bulk import store


class SqliteEventLog(SqliteEventLogStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def store_event_batch(self, events: Sequence[dg.EventLogEntry]) -> None:
        store(self, events)

    def has_table(self, table_name: str) -> bool:
        return sa.inspect(_engine(self.conn_string_for_shard("index"))).has_table(table_name)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sa.Connection]:
        engine = _engine(self.conn_string_for_shard(shard))
        with self._db_lock:
            if shard not in self._initialized_dbs:
                if not sa.inspect(engine).has_table("alembic_version"):  # Made last, and slow to ask Alembic about.
                    (self._initdb if shard == INDEX_SHARD_NAME else self._start_run_shard)(engine)
                self._initialized_dbs.add(shard)
            with engine.begin() as connection:
                yield connection

    def _start_run_shard(self, engine: sa.Engine) -> None:
        """Give a run's file the index's tables and revision. Alembic would take ten times as long."""
        with _engine(self.conn_string_for_shard(INDEX_SHARD_NAME)).connect() as index:
            listed = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY type DESC"
            statements = index.exec_driver_sql(listed).scalars().all()
            revisions = [tuple(row) for row in index.exec_driver_sql("SELECT * FROM alembic_version")]
        with suppress(sa.exc.OperationalError), engine.connect() as connection:  # Locked: another does the same.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            if not sa.inspect(connection).has_table("alembic_version"):  # Another process may have come first.
                for statement in statements:
                    connection.exec_driver_sql(statement)
                connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", revisions)


@lru_cache(maxsize=32)
def _engine(url: str) -> sa.Engine:
    """An engine keeps its compiled statements. It must not keep connections: the UI's live log waits for a close."""
    engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args={"timeout": 60})
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute("pragma synchronous = normal"))
    return engine
