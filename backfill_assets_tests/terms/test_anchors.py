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


def test_with_the_segment_columns_in_another_order(books):
    books.model("mart.total", "SELECT 'a' AS a, day < '2025-01-20' AS b, sum(rev) AS rev FROM mart.r GROUP BY ALL")
    total = {"model": "mart.total", "by": ["a", "b"], "tolerance": 50}
    books.publish(history=GUARD, models={"mart.total": {"build": "unpartitioned"}}, metrics={"revenue": total})
    books.deliver({10: 140})
    books.run()
    books.configure(metrics={"revenue": {"by": ["b", "a"]}})
    books.deliver({10: 180})

    assert "true a goes from 1,900.00 to 1,980.00" in str(books.run(code=3)["findings"])
