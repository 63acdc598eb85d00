"""The `sources` block: where each source's deliveries come from."""

import re
from collections.abc import Collection
from datetime import date
from typing import Self

from pydantic import Field, model_validator

from backfill_assets.core.days import DAY, UNPARTITIONED, span
from backfill_assets.core.reading import Reading
from backfill_assets.core.values import Amount, Names
from backfill_assets.project.pulls import Pull


class Source(Reading):
    path: str | None = None
    """A folder, a file or a pattern, relative to the project."""
    pull: Pull | None = None
    """Fetch the rows from a database, a function or an Iceberg table, instead of `path`."""
    description: str | None = None
    """Shown in Dagster."""
    column_descriptions: dict[str, str] = {}
    """What each column means. Shown in Dagster."""
    not_null: Names = ()
    """Columns that must have a value in staging."""
    row_tolerance: Amount | None = None
    """How far a settled day's row count may move without approval."""
    files_per_day: int | None = Field(default=None, ge=1)
    """A new day waits until this many files carry its date in their path."""

    @property
    def reading(self) -> Reading:
        return Reading.model_construct(**{name: getattr(self, name) for name in Reading.model_fields})

    @property
    def is_pulled_whole(self) -> bool:
        """Whether each pull is the whole table, so that there are no windows."""
        is_iceberg = bool(self.pull and self.pull.iceberg)
        return self.snapshots or (not self.dated_by and (self.kind == "extracts" or is_iceberg))

    def first_pulled(self, start: date) -> date:
        """The earliest day whose rows are pulled."""
        assert self.pull
        # A version from before `start` can outrank a later one, so a table of changes is read from its beginning.
        reads_all = self.pull.iceberg and (not self.replaces or self.before_start == "opening")
        return min(self.pull.since or (date.min if reads_all else start), start)

    def days_to_pull(self, days: Collection[date], start: date) -> set[date]:
        """What must have been pulled for these days to be complete. The day before `start` stands for all earlier."""
        if self.is_pulled_whole:
            return {UNPARTITIONED} if days else set()
        needed = set(span(start, max(days, default=date.min)) if self.kind == "dimension" else days)
        return needed | {start - DAY} if start in needed and self.first_pulled(start) < start else needed

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.path) == bool(self.pull):
            raise ValueError("give either `path` or `pull`")
        if re.search(r"[\0\ud800-\udfff]", self.path or ""):
            raise ValueError("`path` has a character that no file name has. Correct it")
        if self.pull:
            self._check_pull(self.pull)
        return self

    def _check_pull(self, pull: Pull) -> None:
        for_files = self.model_fields_set & {"covers", "files_per_day", *(["scope"] if self.replaces else [])}
        for_files |= self.format.model_fields_set & {"delimiter", "encoding", "decimal", "sheet", "merged", "header"}
        if for_files:
            raise ValueError(f"`{min(for_files)}` describes files, and this source is pulled. Remove it")
        if self.partial_updates:
            raise ValueError("a pull fetches whole rows, so `partial_updates` has no meaning for it. Remove it")
        opens_early = not self.is_pulled_whole and (self.kind == "dimension" or self.before_start == "opening")
        if pull.iceberg and self.dated_by and not self.snapshots and self.columns[self.dated_by].from_path:
            raise ValueError(f"{self.dated_by} gives the day, so it must be a column of the table. Remove `from_path`")
        if opens_early and not (pull.since or pull.iceberg):
            raise ValueError("rows from before `start` count in this source. Set `pull.since` to their earliest day")
