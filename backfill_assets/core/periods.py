"""The periods that figures are reported for."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple

from backfill_assets.core.contracts import Calendar
from backfill_assets.core.days import DAY, UNPARTITIONED, month_end

GRAINS = ("day", "week", "month", "quarter", "year")


class Period(NamedTuple):
    first: date
    last: date
    name: str

    @property
    def is_all_time(self) -> bool:
        return self.first == ALL_TIME.first


ALL_TIME = Period(UNPARTITIONED, UNPARTITIONED, "all")
"""The one period of a metric on an unpartitioned table."""


def period_of(day: date, grain: str, calendars: Mapping[str, Calendar]) -> Period:
    if day == UNPARTITIONED:
        return ALL_TIME
    if grain == "day":
        return Period(day, day, day.isoformat())
    if grain == "week":
        monday = day - day.weekday() * DAY
        return Period(monday, monday + 6 * DAY, day.strftime("%G-W%V"))
    if grain == "quarter":
        first = date(day.year, (day.month - 1) // 3 * 3 + 1, 1)
        return Period(first, month_end(first.replace(month=first.month + 2)), f"{day.year}-Q{first.month // 3 + 1}")
    if grain == "year":
        return Period(date(day.year, 1, 1), date(day.year, 12, 31), str(day.year))
    month = Period(day.replace(day=1), month_end(day), day.isoformat()[:7])
    if grain not in calendars:
        return month
    calendar = calendars[grain]
    starts = [*calendar.periods.values(), min(calendar.end, date.max - DAY) + DAY]
    n = bisect_right(starts, day)
    if 0 < n < len(starts):
        return Period(starts[n - 1], starts[n] - DAY, list(calendar.periods)[n - 1])
    first = max(month.first, starts[-1]) if n else month.first
    last = month.last if n else min(month.last, starts[0] - DAY)
    # Figures are stored by their period's name, so no two periods may share one.
    is_taken = month.name in calendar.periods or month.first < starts[0] < first
    return Period(first, last, f"{first}..{last}" if is_taken else month.name)


def periods_of(days: Iterable[date], grain: str, calendars: Mapping[str, Calendar]) -> dict[date, Period]:
    return {day: period_of(day, grain, calendars) for day in days}


def around(
    days: Iterable[date], among: Iterable[date], grain: str, calendars: Mapping[str, Calendar]
) -> dict[date, Period]:
    """The days of `among` that share a period with one of `days`."""
    touched = set(periods_of(days, grain, calendars).values())
    first = min((period.first for period in touched), default=date.max)
    last = max((period.last for period in touched), default=date.min)
    near = periods_of((day for day in among if first <= day <= last), grain, calendars)
    return {day: period for day, period in near.items() if period in touched}
