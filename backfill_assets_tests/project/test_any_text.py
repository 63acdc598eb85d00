"""Whatever a person types as a period or an expectation gives a value, or an error of ours."""

from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backfill_assets.checks import expectations
from backfill_assets.core.contracts import Calendar
from backfill_assets.core.periods import GRAINS, period_of
from backfill_assets.errors import UsageError
from backfill_assets.project.limits import Limits
from backfill_assets.project.ranges import parse_period, parse_range

CALENDARS = {"fiscal": Calendar(periods={"P1": date(2025, 1, 5), "rest": date(2025, 2, 2)}, end=date.max)}
YEARS = st.sampled_from(["0000", "0001", "0225", "2025", "9999", "\u0662\u0660\u0662\u0665"])
PARTS = st.sampled_from(["", "-01", "-12", "-13", "-01-01", "-12-31", "-02-30", "1231", "-Q4", "-W01", "-W52", "W527"])
NAMES = st.builds("{}{}".format, YEARS, PARTS) | st.sampled_from(["P1", "rest"]) | st.text(max_size=10)
PERIODS = NAMES | st.lists(NAMES, max_size=3).map("..".join)
NUMBERS = st.from_regex(r"\d{1,3}(,\d{3})?(\.\d{1,40})?%?", fullmatch=True) | st.sampled_from(["9" * 5000, "1e9", ""])
EXPECTATIONS = st.text() | st.builds(
    "{} {} {}{}{}".format,
    st.sampled_from(["revenue", "mart.orders", "other", ""]),
    st.sampled_from(["up", "down", "rows", "unchanged", "sideways"]),
    NUMBERS,
    st.sampled_from(["", "-", " to ", ".."]),
    NUMBERS,
)
quickly = settings(max_examples=300, derandomize=True, deadline=None)


@quickly
@given(PERIODS, st.none() | PERIODS)
def test_any_range(start, end):
    with suppress(UsageError):
        period = parse_period(start, CALENDARS)
        assert date.min < period.first <= period.last
    with suppress(UsageError):
        days = parse_range(start, end, CALENDARS, (date(2025, 1, 10), date(2025, 3, 10)), Limits(days=400))
        assert 0 < len(days) == (max(days) - min(days)).days + 1 <= 400


@quickly
@given(st.dates(date(1000, 2, 1), date(9998, 12, 31)), st.sampled_from(GRAINS))
def test_a_periods_name_reads_back_as_that_period(day, grain):
    period = period_of(day, grain, {})
    assert period.first <= day <= period.last and parse_period(period.name, {}) == period


@quickly
@given(EXPECTATIONS)
def test_any_expectation(text):
    with suppress(UsageError):
        expected = expectations.parse(text)
        assert expected.low <= expected.high and expected.subject in text.replace(",", "")


@pytest.mark.parametrize("figure", ["1,5%", "0,125%", "1-2,50", "1.234,500", "1,2345"])
def test_a_decimal_comma_is_not_dropped_from_an_expectation(figure):
    with pytest.raises(UsageError, match="Write a fraction with a point"):
        expectations.parse(f"revenue up {figure}")


def test_thousands_are_read_in_an_expectation():
    expected = expectations.parse("revenue up 1,00,000-10,000,000.5")
    assert (expected.low, expected.high) == (100_000, 10_000_000.5)
