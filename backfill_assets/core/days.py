"""Sets of business days, and how to write them down."""

from collections.abc import Container, Iterable
from datetime import date, timedelta
from typing import Literal

DAY = timedelta(days=1)
UNPARTITIONED = date.min
"""The one partition of a table that has no days. It is a date so that it sorts first, and is stored, as days are."""

End = date | Literal["today"] | None
"""The project's `end`."""


def is_unpartitioned(partitions: Container[date]) -> bool:
    return UNPARTITIONED in partitions


def dated(partitions: Iterable[date]) -> frozenset[date]:
    """The partitions that are days."""
    return frozenset(partitions) - {UNPARTITIONED}


def with_unpartitioned(days: Iterable[date]) -> frozenset[date]:
    """These days, and the partition of any table that has none: such a table is built from all days."""
    return frozenset([*days, UNPARTITIONED])


def span(first: date, last: date) -> list[date]:
    """Every day from `first` to `last`, both included."""
    return [date.fromordinal(n) for n in range(first.toordinal(), last.toordinal() + 1)]


def runs(days: Iterable[date]) -> list[tuple[date, date]]:
    """The unbroken runs among `days`, each as its first and last day."""
    day_runs: list[tuple[date, date]] = []
    for day in sorted(set(days)):
        if day_runs and day - day_runs[-1][1] == DAY:
            day_runs[-1] = (day_runs[-1][0], day)
        else:
            day_runs.append((day, day))
    return day_runs


def union(spans: Iterable[tuple[date, date]]) -> set[date]:
    """The days in any of the spans. Overlaps cost nothing, so windows over all history stay cheap."""
    days: set[date] = set()
    done = 0
    for first, last in sorted(spans):
        days.update(map(date.fromordinal, range(max(first.toordinal(), done + 1), last.toordinal() + 1)))
        done = max(done, last.toordinal())
    return days


def last_day_of(end: End, today: date) -> date:
    return today if end == "today" else min(end or date.max, today - DAY)


def month_end(day: date) -> date:
    return day.replace(day=31) if day.month == 12 else day.replace(month=day.month + 1, day=1) - DAY


def label(day: date, unpartitioned: str = "the whole table") -> str:
    return unpartitioned if day == UNPARTITIONED else day.isoformat()


def describe(days: Iterable[date], most: int = 4) -> str:
    """`2025-01-01..2025-01-05, 2025-02-01`, cut short after `most` runs."""
    day_runs = runs(days)
    text = ", ".join(label(first) if first == last else f"{first}..{last}" for first, last in day_runs[:most])
    rest = sum((last - first).days + 1 for first, last in day_runs[most:])
    return f"{text} and {count(rest, 'more day')}" if rest else text or "no days"


def count(n: int, noun: str) -> str:
    """`1 day`, `1,200 rows`, `2 batches`."""
    return f"{n:,} {noun}{'' if n == 1 else 'es' if noun.endswith('ch') else 's'}"
