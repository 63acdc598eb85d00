"""Which days of an input a model reads to build one day."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from backfill_assets.core.days import month_end
from backfill_assets.core.values import Section

Extent = Annotated[int, Field(ge=0)] | Literal["week", "month", "all"]


class Window(Section):
    back: Extent = 0
    """Days before the day, or back to the start of its `week` or `month`, or `all` history."""
    ahead: Extent = 0
    """Days after the day, or on to the end of its `week` or `month`, or `all` later days."""

    @property
    def is_wide(self) -> bool:
        return bool(self.back or self.ahead)

    def reads(self, day: date, first: date, last: date) -> tuple[date, date]:
        """The input days that `day` is built from, kept within `first` and `last`."""
        return _earlier(day, self.back, first), _later(day, self.ahead, last)

    def reaches(self, day: date, first: date, last: date) -> tuple[date, date]:
        """The output days that are built from the input's `day`."""
        return _earlier(day, self.ahead, first), _later(day, self.back, last)


def _earlier(day: date, extent: Extent, first: date) -> date:
    if extent == "all":
        return first
    steps = day.weekday() if extent == "week" else day.day - 1 if extent == "month" else extent
    return date.fromordinal(max(day.toordinal() - steps, first.toordinal()))


def _later(day: date, extent: Extent, last: date) -> date:
    if extent == "all":
        return last
    steps = 6 - day.weekday() if extent == "week" else (month_end(day) - day).days if extent == "month" else extent
    return date.fromordinal(min(day.toordinal() + steps, last.toordinal()))
