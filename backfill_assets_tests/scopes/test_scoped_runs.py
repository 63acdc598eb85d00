"""`run --scope`: which rows it admits, and what becomes of the rest."""

import json

import pytest

from backfill_assets_tests.sandbox import findings, january
from backfill_assets_tests.scopes.figures import assert_sound, by_region, scoped, waiting

pytestmark = pytest.mark.thorough


@pytest.mark.quick
def test_one_region_of_a_mixed_file_is_admitted_and_the_rest_stays_pending(regions):
    regions.deliver(("eu9", 9, 110, "eu", 2), ("us9", 9, 120, "us", 2), ("jp9", 9, 5, "jp"), ("eu8", 8, 1, "eu", 2))
    plan = regions.do("plan", january(9), january(9), "--scope", "region=eu")
    assert "Still pending: 2 rows of orders, outside the scope." in plan["notes"]

    outcome = scoped(regions, 9, 9, "region=eu")

    assert (outcome["status"], findings(outcome)) == ("published", set())
    assert by_region(regions, 9) == {"eu": 110, "us": 100}
    assert regions.rows("SELECT id FROM raw.orders WHERE _batch > 2") == [("eu9",)]
    assert waiting(regions, "pending") == 3
    fates = {key: regions.do("why", "orders", "--key", key) for key in ("eu9", "us9")}
    assert "pending" in json.dumps(fates["us9"], default=str) and "pending" not in json.dumps(fates["eu9"], default=str)
    assert scoped(regions, 9, 9, "region=eu")["status"] == "unchanged"
    assert_sound(regions)

    scoped(regions, 9, 9, "region=jp", "region=ch")
    assert by_region(regions, 9) == {"eu": 110, "us": 100, "jp": 5}
    assert regions.value("SELECT count(*) FROM raw.orders WHERE _batch > 2") == 2
    regions.run()
    assert by_region(regions, 9) == {"eu": 110, "us": 120, "jp": 5}
    with regions.open() as ws:  # once all its parts are admitted, the slice is whole again
        assert max(ws.release().recipe.admitted) < 2**62


def test_a_rollback_and_a_rejection_decline_only_their_own_region(regions):
    rows = [("eu9", 9, 110, "eu", 2), ("us9", 9, 120, "us", 2), ("jp9", 9, 5, "jp")]
    regions.deliver(*rows)
    scoped(regions, 9, 9, "region=eu")
    rollback = regions.do("rollback", "--by", "ana", "--reason", "wrong")
    held = scoped(regions, 9, 9, "region=us", options=["--hold"], code=3)
    regions.do("reject", held["backfill"], "--by", "ana")

    regions.run()
    assert by_region(regions, 9) == {"eu": 100, "us": 100, "jp": 5}
    assert [entry["rows"] for entry in regions.do("status")["declined"]] == [1, 1]

    regions.deliver(*rows[:2], ("jp9", 9, 6, "jp", 2))  # the declined rows again, beside a new one
    regions.run()
    assert by_region(regions, 9) == {"eu": 100, "us": 100, "jp": 6}

    regions.do("readmit", rollback["backfill"], "--by", "ana")
    regions.run()
    assert by_region(regions, 9) == {"eu": 110, "us": 100, "jp": 6}
    regions.do("readmit", "002.csv", "--by", "ana")
    regions.run()
    assert by_region(regions, 9) == {"eu": 110, "us": 120, "jp": 6}
    assert_sound(regions)


def test_a_partly_admitted_file_is_retracted_whole(regions):
    path = regions.deliver(("eu9", 9, 110, "eu", 2), ("us9", 9, 120, "us", 2))
    scoped(regions, 9, 9, "region=eu")
    regions.do("retract", path, "--by", "ana", "--reason", "bad")
    regions.run()
    assert by_region(regions, 9) == {"eu": 100, "us": 100}


def test_without_the_setting_only_rows_that_came_apart_are_admitted(shop):
    shop.stock()
    shop.deliver(("eu9", 9, 110, "eu", 2), ("eu8", 8, 111, "eu", 2), ("us8", 8, 120, "us", 2))
    shop.write("landing/rates/later.csv", "currency,valid_from,rate\nEUR,2025-01-09,1.01\n")

    notes = " ".join(scoped(shop, 8, 9, "region=eu")["notes"])

    assert (by_region(shop, 8), by_region(shop, 9)) == ({"eu": 100, "us": 100}, {"eu": 110, "us": 100})
    assert "set `scope: [region]`" in notes and "1 row of rates, since rates has no column region" in notes
    shop.configure(sources={"orders": {"scope": ["region"]}})
    scoped(shop, 8, 9, "region=eu")
    assert by_region(shop, 8) == {"eu": 111, "us": 100}


def test_a_new_day_is_covered_only_if_it_is_asked_for_and_has_rows_in_the_scope(regions):
    regions.next_day(2)
    regions.deliver(("eu11", 11, 1, "eu"), ("us11", 11, 2, "us"), ("us12", 12, 3, "us"), ("eu10", 10, 101, "eu", 2))
    assert regions.run("--scope", "region=eu")["changed"]["mart.daily"] == [january(10)]

    outcome = scoped(regions, 11, 12, "region=eu")

    assert regions.rows("SELECT day::TEXT, region FROM mart.daily WHERE day > '2025-01-10'") == [(january(11), "eu")]
    assert any("lacks 1 row of orders" in finding["message"] for finding in outcome["findings"])
    assert "empty_days" not in findings(outcome)
    regions.run()
    assert (by_region(regions, 11), by_region(regions, 12)) == ({"eu": 1, "us": 2}, {"us": 3})


def test_a_tombstone_belongs_to_the_region_that_its_key_is_in(regions):
    regions.deliver(("eu9", 9, 0, "deleted", 2), ("us9", 9, 0, "deleted", 2))
    assert not findings(scoped(regions, 9, 9, "region=eu"), "hold")
    assert by_region(regions, 9) == {"us": 100}


@pytest.mark.parametrize("region", ["eu", "us"])
def test_a_key_that_moves_belongs_to_both_regions(regions, region):
    regions.deliver(("eu9", 9, 100, "us", 2))

    held = scoped(regions, 9, 9, f"region={region}", code=3)  # the other region's rows change too

    assert findings(held, "hold") == {"scope"}
    regions.do("approve", held["backfill"], "--by", "ana")
    assert by_region(regions, 9) == {"us": 200}
    regions.deliver(("eu9", 9, 101, "us", 3))
    assert scoped(regions, 9, 9, "region=eu")["status"] == "unchanged"


def test_new_settings_that_cut_a_partly_declined_file_otherwise_are_held(regions):
    regions.deliver(("eu9", 9, 110, "eu", 2), ("us9", 9, 120, "us", 2))
    scoped(regions, 9, 9, "region=eu")
    regions.do("reject", scoped(regions, 9, 9, "region=us", options=["--hold"], code=3)["backfill"], "--by", "ana")
    regions.configure(sources={"orders": {"bad_rows": 1}})
    regions.run("--kind", "correction")
    assert by_region(regions, 9) == {"eu": 110, "us": 100}

    regions.configure(sources={"orders": {"scope": None}})
    held = regions.run("--kind", "correction", code=3)

    assert findings(held, "hold") == {"declined"}
    regions.do("approve", held["backfill"], "--by", "ana")
    assert by_region(regions, 9) == {"eu": 110, "us": 120}
    assert_sound(regions)


def test_a_wrong_scope_says_what_is_wrong(regions):
    regions.deliver(("eu9", 9, 110, "eu", 2))
    for scope, said in [
        ("regoin=eu", "Did you mean region?"),
        ("region", "Write it as region=emea"),
        ("version=1.5", "version has the type integer"),
        ("day=2025-01-09", "Give the days as a range"),
    ]:
        result = regions.cli("run", "2025-01-09", "2025-01-09", "--scope", scope)
        assert result.code == 2 and said in result.text, result.text
    outcome = scoped(regions, 9, 9, "region=e'u); --")
    assert outcome["status"] == "unchanged" and "No pending rows have region = e'u); --" in outcome["notes"][0]
