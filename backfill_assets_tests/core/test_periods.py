from datetime import date

import pytest

from backfill_assets.core.contracts import Calendar
from backfill_assets.core.days import span
from backfill_assets.core.periods import periods_of


@pytest.mark.parametrize(
    ("periods", "end", "names"),
    [
        ({"P1": "2025-01-01"}, "2025-01-28", ["P1", "2025-01", "2025-02"]),
        ({"2025-01": "2025-01-01"}, "2025-01-28", ["2025-01", "2025-01-29..2025-01-31", "2025-02"]),
        ({"2025-01": "2025-02-01"}, "2025-02-28", ["2025-01-01..2025-01-31", "2025-01"]),
        ({"sale": "2025-01-10"}, "2025-01-20", ["2025-01", "sale", "2025-01-21..2025-01-31", "2025-02"]),
    ],
)
def test_days_outside_a_calendar_do_not_take_the_name_of_another_period(periods, end, names):
    calendars = {"fiscal": Calendar(periods=periods, end=end)}

    cut = periods_of(span(date(2025, 1, 1), date(2025, 2, 28)), "fiscal", calendars)

    assert [period.name for period in sorted(set(cut.values()))] == names
