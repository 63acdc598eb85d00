"""What a check measured on each day is stored with its finding, in little space."""

from datetime import date

from backfill_assets.core.days import UNPARTITIONED, span
from backfill_assets.core.findings import Finding, daily, finding


def stored(days, numbers):
    text = finding("nulls", "pass", "mart.orders", days, "", daily=daily(days, {"n": numbers})).model_dump_json(
        include={"check", "status", "message", "days", "daily"}
    )
    return text, Finding.model_validate_json(text)


def test_ten_years_take_a_step_for_each_change():
    days = span(date(2015, 1, 1), date(2024, 12, 31))
    numbers = dict.fromkeys(days, 0) | {days[100]: 7, days[101]: 0.25}

    text, found = stored(days, numbers)

    assert len(text) < 250
    assert {day: found.measured_on(day)["n"] for day in days} == numbers


def test_a_day_with_no_number_does_not_take_its_neighbours():
    days = span(date(2025, 1, 1), date(2025, 1, 5))
    _, found = stored(days[:4], {days[1]: 3, days[3]: float("nan"), days[4]: 9})
    assert [found.measured_on(day) for day in days] == [{}, {"n": 3}, {}, {}, {}]


def test_an_unpartitioned_table_has_the_day_all():
    text, found = stored([UNPARTITIONED], {UNPARTITIONED: 2})
    assert '"daily":{"n":[["all",2]]}' in text
    assert found.measured_on(UNPARTITIONED) == {"n": 2}


def test_a_finding_that_was_stored_without_them_is_written_as_it_was():
    text = '{"check":"row_count","status":"pass","message":"Passed."}'
    assert Finding.model_validate_json(text).model_dump_json(exclude_defaults=True) == text
