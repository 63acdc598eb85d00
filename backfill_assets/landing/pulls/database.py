"""Running a pull's query, and reading its values without loss."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import sqlalchemy as sa

from backfill_assets.errors import BackfillError, suggest
from backfill_assets.landing.pulls.watch import Deadline, NoAnswer, Watch
from backfill_assets.landing.pulls.window import PullWindow
from backfill_assets.project.limits import Limits
from backfill_assets.project.pulls import Pull

_BOUNDS = ("start", "end", "start_at", "end_at")
_CAST_BOUND = re.compile(rf"(?<![:\w\\])(:(?:{'|'.join(_BOUNDS)}))::")
_DAYS_AND_TIME = re.compile(r"(?:([+-]?\d+) days?)? ?(?:([+-]?)(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_LOWER_STATEMENT_TIMEOUT = sa.text(
    "SELECT set_config(name, least(nullif(setting::bigint, 0), :milliseconds)::text, true) "
    "FROM pg_settings WHERE name = 'statement_timeout'"
)
_ROWS_AT_ONCE = 10_000
_GRACE_SECONDS = 2
"""The watch is the first to give up, and names the limit. The driver and the server follow, and free what they hold."""


class Database:
    def __init__(self, pull: Pull, zone: str, limits: Limits, watch: Watch) -> None:
        self._pull, self._zone, self._limits, self._watch = pull, zone, limits, watch

    def select(self, window: PullWindow) -> Iterator[dict[str, Any]]:
        query, engine = _statement(str(self._pull.query)), self._engine
        bounds = {name: getattr(window, name) for name in _BOUNDS}
        with self._waiting("pull_connect_seconds"):
            connection = engine.connect()
        with connection:
            with self._waiting("pull_read_seconds"):
                if connection.dialect.name == "postgresql":
                    self._prepare_postgres(connection)
                result = connection.execute(query, bounds, execution_options={"yield_per": _ROWS_AT_ONCE})
            names = list(result.keys())
            if twice := sorted({name for name in names if names.count(name) > 1}):
                raise BackfillError(f"the query returns more than one column named {twice[0]}")
            while True:
                with self._waiting("pull_read_seconds"):
                    rows = result.fetchmany(_ROWS_AT_ONCE)
                if not rows:
                    return
                yield from (dict(zip(names, row, strict=True)) for row in rows)

    def _waiting(self, setting: str) -> AbstractContextManager[None]:
        error = NoAnswer(
            f"the database did not answer in time. The limit in seconds is {self._limits.describe(setting)}"
        )
        return self._watch.step(Deadline.after(getattr(self._limits, setting), error))

    @cached_property
    def _engine(self) -> sa.Engine:
        if not (text := os.environ.get(str(self._pull.url_env))):
            raise BackfillError(f"{self._pull.url_env} is not set to a database's URL")
        url = sa.make_url(text.strip())
        if url.drivername in {"postgres", "postgresql"}:
            url = url.set(drivername="postgresql+psycopg" if find_spec("psycopg") else "postgresql+psycopg2")
        if url.drivername not in {"postgresql+psycopg", "postgresql+psycopg2"}:
            return sa.create_engine(url, poolclass=sa.NullPool)
        timeout = {"connect_timeout": str(self._limits.pull_connect_seconds + _GRACE_SECONDS)}
        # JSON stays text: parsed, its decimals would become floats.
        return sa.create_engine(url.set(query={**timeout, **url.query}), poolclass=sa.NullPool, json_deserializer=_text)

    def _prepare_postgres(self, connection: sa.Connection) -> None:
        connection.execute(sa.text("SET TRANSACTION READ ONLY"))
        connection.execute(sa.select(sa.func.set_config("TimeZone", self._zone, True)))
        seconds = min(self._limits.pull_read_seconds, self._limits.pull_seconds) + _GRACE_SECONDS
        connection.execute(_LOWER_STATEMENT_TIMEOUT, {"milliseconds": 1000 * seconds})
        _keep_months(connection.dialect.driver, connection.connection.driver_connection)


def _statement(query: str) -> sa.TextClause:
    statement = sa.text(_CAST_BOUND.sub(r"\1 ::", query))  # SQLAlchemy sees no parameter in `:start::date`.
    for name in statement.compile().params:
        if name not in _BOUNDS:
            raise BackfillError(
                f"the query uses :{name}, which is no bound of the window. "
                f"{suggest(f':{name}', (f':{bound}' for bound in _BOUNDS))} A colon that is only text is written \\:"
            )
    return statement


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode()


def _interval(text: str) -> timedelta | str:
    """A `timedelta` where one can hold it. Months have no fixed length, so they stay as PostgreSQL writes them."""
    if not (parts := _DAYS_AND_TIME.fullmatch(text)):
        return text
    days, sign, hours, minutes, seconds = parts.groups("0")
    clock = timedelta(hours=int(hours), minutes=int(minutes), microseconds=int(Decimal(seconds) * 1_000_000))
    return timedelta(int(days)) + (-clock if sign == "-" else clock)


def _keep_months(driver: str, connection: Any) -> None:
    """Left alone, both drivers count a month as 30 days."""
    if driver == "psycopg2":
        from psycopg2 import extensions

        interval = extensions.new_type(
            extensions.INTERVAL.values, "interval", lambda text, _: text and _interval(_text(text))
        )
        extensions.register_type(interval, connection)
        extensions.register_type(
            extensions.new_array_type(extensions.INTERVALARRAY.values, "interval[]", interval), connection
        )
    elif driver == "psycopg":

        class IntervalLoader(import_module("psycopg.adapt").Loader):  # type: ignore[misc]
            def load(self, data: bytes) -> timedelta | str:
                return _interval(bytes(data).decode())

        connection.adapters.register_loader("interval", IntervalLoader)
