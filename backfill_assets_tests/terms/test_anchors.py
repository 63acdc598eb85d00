"""Small corrections add up, whatever else is edited between them."""

import pytest

from backfill_assets_tests.sandbox import findings
from backfill_assets_tests.terms.conftest import GUARD

pytestmark = pytest.mark.thorough


def test_on_days_from_before_a_column_that_the_metric_reads(books):
    books.publish(history=GUARD)
    books.model("mart.r", "SELECT day, 'web' AS channel, sum(amount) AS rev FROM staging.o GROUP BY day")
    books.configure(metrics={"revenue": {"by": ["channel"]}})
    books.run_and_approve("--from", "2025-02-01")
    books.deliver({10: 102})
    assert not findings(books.run())
    books.deliver({10: 104})

    assert "goes from 100.00 to 104.00" in str(books.run(code=3)["findings"])
