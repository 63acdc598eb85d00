"""Fetching one window of a source into a file."""

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from backfill_assets.core.days import DAY
from backfill_assets.errors import BackfillError
from backfill_assets.landing.pulls.database import Database
from backfill_assets.landing.pulls.rows import TooLarge, write_csv
from backfill_assets.landing.pulls.watch import Deadline, NoAnswer, TookTooLong, Watch
from backfill_assets.landing.pulls.window import (
    LONGEST_WAIT,
    Pacer,
    PullWindow,
    is_transient,
    retry_after,
    timeout_setting,
)
from backfill_assets.project.loader import Project
from backfill_assets.project.secrets import without_secrets

T = TypeVar("T")


class PullFailed(BackfillError):
    """Its message holds no secret."""

    def __init__(self, message: str, *, is_costly: bool) -> None:
        super().__init__(message)
        self.is_costly = is_costly
        """It used up its retries, or ran into a limit."""


class Remote:
    """The system behind a pulled source."""

    def __init__(self, project: Project, name: str) -> None:
        self._project, self._source = project, project.settings.sources[name]
        assert self._source.pull
        self._pull = self._source.pull
        self._zone = self._source.timezone or project.settings.timezone
        self._limits = project.settings.limits
        self._pacer, self._watch = Pacer(self._pull, self._limits), Watch()
        self._database = Database(self._pull, self._zone, self._limits, self._watch)
        self._file, _, self._name = (self._pull.function or "").rpartition(":")

    def fetch(self, first: date, last: date, file: Path) -> str:
        """Write these days' rows as CSV. Returns a digest of them that ignores their order."""
        window = PullWindow(first, last + DAY, self._midnight(first), self._midnight(last + DAY), self._pacer)
        header = [name for name, column in self._source.columns.items() if not column.from_path]
        deadline = self._deadline()

        def write(rows_of: Callable[[PullWindow], Any]) -> str:
            return self._watch.run(lambda: write_csv(rows_of(window), file, header, self._limits), deadline)

        with self._explained():
            if self._pull.query:  # A query that breaks off is one failed request, and starts its file again.
                return window.call(write, self._database.select)
            with redirect_stdout(sys.stderr):  # Standard output may be a command's JSON.
                return write(lambda window: self._function(window))  # Loading its file may hang too.

    def ask(self, request: Callable[[], T], *, is_short: bool = False) -> T:
        """Make one request of any other kind, under the limits and retries of a window."""
        deadline, limits = self._deadline(), self._limits
        silence = NoAnswer(f"it did not answer in time. The limit in seconds is {limits.describe('pull_read_seconds')}")

        def attempt() -> T:
            soon = Deadline.after(limits.pull_read_seconds, silence)
            return self._watch.run(request, soon if is_short and soon.at < deadline.at else deadline)

        with self._explained():
            return self._pacer.call(attempt)

    def _deadline(self) -> Deadline:
        too_long = TookTooLong(
            f"it was stopped unfinished. The limit in seconds is {self._limits.describe('pull_seconds')}"
        )
        return Deadline.after(self._limits.pull_seconds, too_long)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TookTooLong:
            raise
        except (Exception, SystemExit) as error:
            is_costly = is_transient(error) or isinstance(error, TooLarge)
            raise PullFailed(self._explain(error), is_costly=is_costly) from None

    def close(self) -> None:
        self._watch.close()
        self._pacer.session.close()

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), ZoneInfo(self._project.settings.timezone)).astimezone(ZoneInfo(self._zone))

    @cached_property
    def _function(self) -> Callable[[PullWindow], Any]:
        function: Callable[[PullWindow], Any] | None = runpy.run_path(str(self._project.root / self._file)).get(
            self._name
        )
        if not callable(function):
            raise BackfillError(f"{self._file} has no function named {self._name}")
        return function

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, BackfillError):
            return without_secrets(str(error))
        cause = getattr(error, "orig", None) or error
        # An error may quote the value that it met.
        message = "" if self._source.is_personal else without_secrets(str(cause)).split("\nLINE ")[0]
        text = f"{type(cause).__name__}: {' '.join(message.split())[:400]}".rstrip(":. ")
        if setting := timeout_setting(error):
            text += f". Unless the function sets its own, the limit in seconds is {self._limits.describe(setting)}"
        if (seconds := retry_after(error)) > LONGEST_WAIT:
            text += f" (the server asks to be left alone for {seconds / 60:,.0f} minutes)"
        own = str(self._project.root / self._file)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == own]
        return f"{self._file}:{lines[-1]}: {text}" if lines else text
