"""Logic that format 1 published, and that would not be accepted as new: see `write.py`."""

from backfill_assets_tests.sandbox import findings


def test_a_window_that_was_marked_as_proved_too_early_is_tried_again(inherit):
    shop = inherit("short_window")
    shop.deliver(*((f"{region}{day}", day, 100, region) for day in range(46, 96) for region in ("eu", "us")))
    shop.next_day(85)

    assert findings(shop.run(code=1), "fail") == {"window"}
    assert shop.value("SELECT max(amount) FROM mart.trailing") == 45 * 200

    shop.configure(models={"mart.trailing": {"lookback": 89}})
    shop.run_and_approve("--kind", "correction")
    assert shop.value("SELECT max(amount) FROM mart.trailing") == 90 * 200
