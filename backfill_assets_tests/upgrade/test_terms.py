"""A store whose releases recorded no terms: see `write.fiscal_hold`."""

import json
from datetime import date

import pytest

from backfill_assets_tests.sandbox import findings, january
from backfill_assets_tests.upgrade.write import readings

pytestmark = pytest.mark.thorough


@pytest.fixture
def shop(inherit):
    return inherit("fiscal_hold")


def test_each_release_reads_the_same_and_the_hold_can_be_approved(shop):
    stored = json.loads((shop.root / "landing/.readings.json").read_text())
    assert readings(shop) == stored

    [waiting] = shop.do("status")["waiting"]
    assert shop.do("approve", waiting["backfill"], "--by", "finance")["status"] == "published"

    assert (shop.revenue(6), readings(shop)[:6]) == (250, stored[:6])


def test_its_days_get_no_younger(shop):
    shop.today = date(2025, 1, 7)

    assert (findings(shop.run(code=3), "hold"), shop.revenue(6)) == ({"tolerance"}, 200)


def test_its_anchors_still_count(shop):
    shop.do("reject", shop.do("status")["waiting"][0]["backfill"], "--by", "finance")
    shop.configure(metrics={"revenue": {"value": "sum(revenue) * 1.01"}})

    held = shop.run("--kind", "correction", code=3)

    assert "P2 goes from 400.00 to 410.06" in str(held["findings"])


def test_its_closed_period_keeps_its_days_under_a_calendar_edited_before_the_upgrade(shop):
    shop.configure(calendars={"fiscal": {"periods": {"P2": january(5)}}})
    shop.deliver(("new", 11, 200))
    shop.next_day()

    assert "calendar" in findings(shop.run(code=3), "hold")
    assert (shop.do("why", "revenue", "P1")["value"], shop.revenue(11)) == (600, 200)


def test_the_guard_can_be_turned_on_but_not_along_with_a_loosening(shop):
    shop.configure(history={"guard_terms": True}, metrics={"revenue": {"tolerance": "50%"}})

    assert (findings(shop.run(code=3), "hold"), shop.revenue(6)) == ({"contract", "tolerance"}, 200)


def test_its_hold_does_not_end_in_silence_when_settling_gets_longer(shop):
    shop.configure(history={"settle_days": 60})

    assert "upgrade" in findings(shop.run(), "warn")
    assert "held before the upgrade" in shop.cli("note").out


def test_with_the_guard_that_hold_stays_while_new_days_go_on(shop):
    shop.configure(history={"settle_days": 60, "guard_terms": True})
    for day in (11, 12):
        shop.deliver((f"new{day}", day, 200))
        shop.next_day()
        held = shop.run(code=3)

    assert (findings(held, "hold"), shop.revenue(6), shop.revenue(12)) == ({"upgrade"}, 200, 200)
    assert (shop.do("approve", held["backfill"], "--by", "finance")["status"], shop.revenue(6)) == ("published", 250)


@pytest.mark.parametrize("asked", [(january(6), january(6)), ("--kind", "correction")])
def test_nor_does_a_launched_backfill_get_round_it(shop, asked):
    shop.configure(history={"settle_days": 60, "guard_terms": True})
    shop.deliver(("later", 6, 1))

    assert (findings(shop.run(*asked, code=3), "hold"), shop.revenue(6)) == ({"upgrade"}, 200)
