"""A store whose fingerprints collided: see `write.collided`."""

import shutil
from decimal import Decimal

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

CENT = Decimal("0.01")


@pytest.fixture
def shop(inherit):
    return inherit("collided")


def gap(shop, day, *release):
    [row] = shop.do("query", f"SELECT gap FROM mart.gap WHERE day = '{january(day)}'", *release)
    return row["gap"]


def stale_notes(outcome):
    return sorted(note.partition(" is stale")[0] for note in outcome["notes"] if " is stale" in note)


def test_a_stale_day_is_found_unasked_and_corrected_only_through_the_gate(shop):
    manifest = shop.do("manifest", 2)
    daily = shop.run(code=3)
    assert stale_notes(daily) == [f"mart.alert for {january(2)}", f"mart.gap for {january(2)}"]
    assert (daily["release"], gap(shop, 2)) == (2, -CENT)
    shop.do("reject", daily["backfill"], "--by", "finance")

    held = shop.run("--kind", "correction", code=3)

    assert "closed" in findings(held, "hold") and gap(shop, 2) == -CENT
    for command in ("show", "diff", "note"):
        assert shop.cli(command, held["backfill"]).code == 0
    changed = shop.do("approve", held["backfill"], "--by", "finance")["changed"]
    assert changed == {"mart.gap": [january(2)], "mart.alert": [january(2)]}
    assert (gap(shop, 2), gap(shop, 2, "--release", 2)) == (0, -CENT)
    assert shop.value("SELECT is_short FROM mart.alert WHERE day = '2025-01-02'") is False
    assert shop.do("manifest", 2)["tables"] == manifest["tables"]
    assert (shop.run()["status"], shop.run()["notes"]) == ("unchanged", [])
    shop.do("verify", "--rebuild")


def test_the_drill_names_the_stale_days_and_no_others(shop):
    assert findings(shop.do("verify"), "warn") == {"stale"}
    report = shop.do("verify", "--rebuild", code=1)
    failed = {found["table"]: found["days"] for found in report["findings"] if found["status"] == "fail"}
    assert failed == {"mart.gap": [january(2)], "mart.alert": [january(2)]}
    told = shop.cli("verify").out
    assert "is stale" in told and "All is sound" not in told


def test_a_waiting_hold_is_approved_and_does_not_publish_its_stale_version(shop):
    [waiting] = shop.do("status")["waiting"]
    assert gap(shop, 3, "--backfill", waiting["backfill"]) == -CENT

    outcome = shop.cli("--json", "approve", waiting["backfill"], "--by", "finance").json
    assert {found["table"] for found in outcome["findings"] if found["status"] == "hold"} >= {"mart.gap"}  # newly shown
    outcome = shop.do("approve", waiting["backfill"], "--by", "finance")

    assert gap(shop, 3) == 0
    assert {day for days in outcome["changed"].values() for day in days} == {january(3)}


def test_new_days_go_on_while_the_correction_waits_and_a_rejection_ends_the_offer(shop):
    shop.do("reject", shop.do("status")["waiting"][0]["backfill"], "--by", "finance")
    shop.deliver(("new", 11, 200))
    shop.next_day()
    held = shop.run("--kind", "correction", code=3)["backfill"]
    shop.cli("run")
    assert shop.revenue(11) == 200

    shop.do("reject", held, "--by", "finance")

    assert shop.run("--kind", "correction")["status"] == "unchanged"
    shop.do("verify", "--rebuild", code=1)
    assert len(stale_notes(shop.run())) == 2


def test_a_replay_changes_nothing_and_what_was_declined_stays_declined(shop):
    shop.do("reject", shop.do("status")["waiting"][0]["backfill"], "--by", "finance")
    shop.deliver(("bad", 5, "9000.0"), ("eu1", 1, 100), ("us4", 4, 100, "us"))
    shop.write("landing/rates/again.csv", "rate,currency,valid_from\n1,EUR,2024-12-31\n")

    assert set(shop.run()["changed"]) == {"raw.orders", "raw.rates"}
    assert shop.revenue(5) == 200


def test_source_settings_that_read_the_same_rows_change_no_day(shop):
    shop.do("reject", shop.do("status")["waiting"][0]["backfill"], "--by", "finance")
    shop.configure(sources={"orders": {"bad_rows": 1}})
    assert set(shop.run_and_approve("--kind", "correction")["changed"]) == {"mart.gap", "mart.alert"}


def test_lost_files_are_repaired_by_their_old_fingerprints(shop):
    before = shop.do("query", "FROM mart.daily ORDER BY ALL")
    for folder in ("landed", "tables/mart.daily", "tables/staging.rates"):
        shutil.rmtree(shop.root / ".backfill/store" / folder)

    shop.do("verify", "--repair")

    assert shop.do("query", "FROM mart.daily ORDER BY ALL") == before


def test_landed_files_lost_before_the_upgrade_are_repaired(shop):
    shutil.rmtree(shop.root / ".backfill/store/landed")
    assert "backfill verify" in shop.run(code=1)["error"]
    shop.do("verify", "--repair")
    assert shop.run(code=3)["changed"] == {}
