"""Periods and ranges of days, as people write them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

from backfill_assets.core.contracts import Calendar
from backfill_assets.core.days import UNPARTITIONED, span
from backfill_assets.core.periods import Period, period_of
from backfill_assets.errors import UsageError
from backfill_assets.project.limits import Limits

_USUAL = Limits()


def parse_period(text: str, calendars: Mapping[str, Calendar], limits: Limits = _USUAL) -> Period:
    """A period as a person writes it: its name at any grain, or `FIRST..LAST`, which has all of both."""
    period = _parse(text, calendars)
    _check_length(period.first, period.last, limits)
    return period


def _check_length(first: date, last: date, limits: Limits) -> None:
    if (length := (last - first).days + 1) > limits.days:
        raise UsageError(
            f"{first}..{last} has {length:,} days, more than the limit of {limits.describe('days')}. "
            "Correct the dates, or raise the limit in backfill.yaml."
        )
    if first == UNPARTITIONED:
        raise UsageError(f"No project has the day {first}. Choose a later one.")


def _parse(text: str, calendars: Mapping[str, Calendar]) -> Period:
    if period := _named(text, calendars):
        return period
    start, _, end = text.partition("..")
    if (opens := _named(start, calendars)) and (closes := _named(end, calendars)) and opens.first <= closes.last:
        return Period(opens.first, closes.last, text)
    raise UsageError(
        f"{text!r} is not a date or a period. Write 2025-03-14, 2025-W11, 2025-03, 2025-Q1, 2025, "
        "2025-03-01..2025-03-14, or the name of a period in one of your calendars."
    )


def _named(text: str, calendars: Mapping[str, Calendar]) -> Period | None:
    for grain, calendar in calendars.items():
        if text in calendar.periods:
            return period_of(calendar.periods[text], grain, calendars)
    with suppress(ValueError, OverflowError):
        if quarter := re.fullmatch(r"(\d{4})-Q([1-4])", text):
            return period_of(date(int(quarter[1]), int(quarter[2]) * 3, 1), "quarter", {})
        if re.fullmatch(r"\d{4}-?W\d\d", text):
            return period_of(date.fromisoformat(text), "week", {})
        if re.fullmatch(r"\d{4}(W\d{3}|\d{4})", text):
            return period_of(date.fromisoformat(text), "day", {})
        if grain := {4: "year", 7: "month", 10: "day"}.get(len(text), ""):
            return period_of(date.fromisoformat(f"{text}-01-01"[:10]), grain, {})
    return None


def parse_range(
    start: str | None,
    end: str | None,
    calendars: Mapping[str, Calendar],
    within: tuple[date, date],
    limits: Limits = _USUAL,
) -> frozenset[date]:
    """The days from the beginning of one period to the end of another, or those of one period alone.

    A period that is only partly `within` the project's days, such as this month, stands for that part.
    """
    if start is None:
        return frozenset()
    opens, closes = _parse(start, calendars), _parse(end or start, calendars)
    if not end and opens.name == str(opens.first):  # A day alone could as well mean "from then on".
        raise UsageError(f"A range needs START and END. For one day, give it twice: {start} {start}")
    if opens.first > closes.last:
        raise UsageError(f"The range is reversed: START ({start}) is after END ({end}). Swap them: {end} {start}")
    first = within[0] if opens.first < within[0] <= opens.last else opens.first
    last = within[1] if closes.first <= within[1] < closes.last else closes.last
    first, last = (first, last) if first <= last else (opens.first, closes.last)
    _check_length(first, last, limits)
    return frozenset(span(first, last))
