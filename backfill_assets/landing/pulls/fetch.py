"""Fetching one window of a source into a file."""

import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from datetime import date, datetime, time
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from backfill_assets.days import DAY
from backfill_assets.errors import BackfillError
from backfill_assets.landing.pulls.rows import write_csv
from backfill_assets.landing.pulls.secrets import scrub
from backfill_assets.landing.pulls.window import LONGEST_WAIT, Pacer, Window, is_passing, retry_after
from backfill_assets.project.loader import Project


class PullFailed(BackfillError):
    """Its message holds no secret."""

    def __init__(self, message: str, *, is_outage: bool) -> None:
        super().__init__(message)
        self.is_outage = is_outage


class Remote:
    """The system behind a pulled source."""

    def __init__(self, project: Project, name: str) -> None:
        self._project, self._source = project, project.settings.sources[name]
        assert self._source.pull
        self._pull = self._source.pull
        self._zone = self._source.timezone or project.settings.timezone
        self._pacer = Pacer(self._pull)
        self._file, _, self._name = (self._pull.function or "").rpartition(":")

    def fetch(self, first: date, last: date, file: Path) -> str:
        """Write these days' rows as CSV. Returns a digest of them that ignores their order."""
        window = Window(first, last + DAY, self._midnight(first), self._midnight(last + DAY), self._pacer)
        header = [name for name, column in self._source.columns.items() if not column.from_path]
        try:
            if self._pull.query:  # A query that breaks off is one failed request, and starts its file again.
                return window.call(lambda: write_csv(self._select(window), file, header))
            with redirect_stdout(sys.stderr):  # Standard output may be a command's JSON.
                return write_csv(self._function(window), file, header)
        except (Exception, SystemExit) as error:
            raise PullFailed(self._explain(error), is_outage=is_passing(error)) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pacer.session.close()

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), ZoneInfo(self._project.settings.timezone)).astimezone(ZoneInfo(self._zone))

    @cached_property
    def _function(self) -> Callable[[Window], Any]:
        found: Callable[[Window], Any] | None = runpy.run_path(str(self._project.root / self._file)).get(self._name)
        if not callable(found):
            raise BackfillError(f"{self._file} has no function named {self._name}")
        return found

    @cached_property
    def _engine(self) -> sa.Engine:
        if not (text := os.environ.get(str(self._pull.url_env))):
            raise BackfillError(f"{self._pull.url_env} is not set to a database's URL")
        url = sa.make_url(text.strip())
        if url.drivername in {"postgres", "postgresql"}:
            url = url.set(drivername="postgresql+psycopg" if find_spec("psycopg") else "postgresql+psycopg2")
        # JSON stays text: parsed, its decimals would become floats.
        exact = {"json_deserializer": lambda text: text} if url.drivername.endswith("psycopg2") else {}
        return sa.create_engine(url, poolclass=sa.NullPool, **exact)

    def _select(self, window: Window) -> Iterator[dict[str, Any]]:
        bounds = {name: getattr(window, name) for name in ("start", "end", "start_at", "end_at")}
        with self._engine.connect() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sa.text("SET TRANSACTION READ ONLY"))
                connection.execute(sa.select(sa.func.set_config("TimeZone", self._zone, True)))
            result = connection.execute(sa.text(str(self._pull.query)), bounds, execution_options={"yield_per": 10_000})
            names = list(result.keys())
            if twice := sorted({name for name in names if names.count(name) > 1}):
                raise BackfillError(f"the query returns more than one column named {twice[0]}")
            yield from (dict(zip(names, row, strict=True)) for row in result)

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, BackfillError):
            return scrub(str(error))
        cause = getattr(error, "orig", None) or error
        # An error may quote the value that it met.
        said = "" if self._source.is_personal else scrub(str(cause)).split("\nLINE ")[0]
        text = f"{type(cause).__name__}: {' '.join(said.split())[:400]}".rstrip(":. ")
        if (seconds := retry_after(error)) > LONGEST_WAIT:
            text += f" (the server asks to be left alone for {seconds / 60:,.0f} minutes)"
        own = str(self._project.root / self._file)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == own]
        return f"{self._file}:{lines[-1]}: {text}" if lines else text
