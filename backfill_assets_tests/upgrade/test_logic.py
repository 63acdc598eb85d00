"""Logic that format 1 published, and that would not be accepted as new: see `write.py`."""

import pytest

from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.thorough


def test_a_window_that_was_marked_as_proved_too_early_is_tried_again(inherit):
    shop = inherit("short_window")
    shop.deliver(*((f"{region}{day}", day, 100, region) for day in range(46, 96) for region in ("eu", "us")))
    shop.next_day(85)

    assert findings(shop.run(code=1), "fail") == {"window"}
    assert shop.value("SELECT max(amount) FROM mart.trailing") == 45 * 200

    shop.configure(models={"mart.trailing": {"lookback": 89}})
    shop.run_and_approve("--kind", "correction")
    assert shop.value("SELECT max(amount) FROM mart.trailing") == 90 * 200


def test_logic_that_would_be_refused_stays_readable_goes_on_and_can_be_fixed(inherit):
    shop = inherit("refused_logic")
    assert shop.do("query", "SELECT sum(eu) AS eu FROM mart.wide") == [{"eu": 10}]
    shop.do("validate", code=2)
    shop.deliver(("eu11", 11, 100, "eu"), ("us11", 11, 100, "us"))
    shop.next_day()

    daily = shop.run()

    assert daily["status"] == "published" and "row_order" in findings(daily, "warn")
    for told in ("ages.sql:1: age with one", "wide.sql:1: PIVOT has no list", "lookback: this has no effect"):
        assert any(told in note for note in daily["notes"]), told

    # One fix at a time: the faults that are left do not stand in its way.
    shop.model("mart.ages", "SELECT day, id, true AS is_old FROM staging.orders")
    shop.run_and_approve("--kind", "correction")
    shop.model("mart.wide", "PIVOT (SELECT day, region FROM staging.orders) ON region IN ('eu', 'us') GROUP BY day")
    shop.model("mart.first", "SELECT day, first(region ORDER BY amount, id) AS region FROM staging.orders GROUP BY day")
    shop.configure(models={"mart.first": {"lookback": None}})
    shop.run_and_approve("--kind", "correction")

    shop.do("validate")
    shop.do("verify", "--rebuild")
    assert shop.do("query", "SELECT count(*) AS n FROM mart.ages", "--release", 1) == [{"n": 20}]


def test_a_product_that_overflowed_is_offered_as_a_correction(inherit):
    shop = inherit("refused_logic")
    assert any(note.startswith("mart.squares for 2025-01-01..2025-01-10 is stale") for note in shop.run()["notes"])
    assert shop.rows("SELECT DISTINCT n FROM mart.squares") == [(-1794967296,)]
    shop.run_and_approve("--kind", "correction")
    assert shop.rows("SELECT DISTINCT n FROM mart.squares") == [(2_500_000_000,)]
