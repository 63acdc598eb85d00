"""In the daily run, one region's held or failed correction does not keep back another's."""

import pytest

from backfill_assets.core import culprits
from backfill_assets.ledger import backfills
from backfill_assets_tests.scopes.figures import assert_sound, by_region, scoped, waiting

pytestmark = pytest.mark.thorough


def states(shop):
    with shop.open() as ws:
        return {backfill.state: backfill.id for backfill in backfills.in_state(ws.ledger, "held", "failed")}


def test_a_held_and_a_failed_region_leave_the_others_to_be_published(regions):
    regions.next_day()
    regions.deliver(("eu2", 2, 150, "eu", 2), ("us2", 2, 101, "us", 2), ("jp2", 2, "", "jp"), ("us11", 11, 7, "us"))

    outcome = regions.run(code=1)

    assert (by_region(regions, 2), by_region(regions, 11)) == ({"eu": 100, "us": 101}, {"us": 7})
    assert "Set aside as held, apart from other scopes' corrections: region = eu." in outcome["notes"]
    assert "Set aside as failed, apart from other scopes' corrections: region = jp." in outcome["notes"]
    waits = states(regions)
    regions.deliver(("us2", 2, 102, "us", 3))
    regions.run(code=1)
    assert states(regions) == waits and by_region(regions, 2) == {"eu": 100, "us": 102}

    regions.do("reject", waits["failed"], "--by", "ana")
    regions.do("approve", waits["held"], "--by", "finance")
    assert by_region(regions, 2) == {"eu": 150, "us": 102}
    assert (regions.run()["status"], waiting(regions, "pending"), waiting(regions, "declined")) == ("unchanged", 0, 1)
    assert_sound(regions)


def test_a_change_that_is_too_large_only_in_its_sum_waits_whole_until_one_region_is_asked_for(regions):
    regions.deliver(("eu2", 2, 103, "eu", 2), ("us2", 2, 103, "us", 2))
    held = regions.run(code=3)
    assert by_region(regions, 2) == {"eu": 100, "us": 100}

    scoped(regions, 2, 2, "region=us")
    scoped(regions, 2, 2, "region=eu", code=3)  # the two together are still past the tolerance

    assert by_region(regions, 2) == {"eu": 100, "us": 103}
    assert held["backfill"] != states(regions)["held"]
    regions.do("approve", states(regions)["held"], "--by", "finance")
    assert by_region(regions, 2) == {"eu": 103, "us": 103}


def test_an_approval_covers_what_a_scoped_run_has_left_of_a_held_correction(regions):
    regions.deliver(("eu2", 2, 103, "eu", 2), ("us2", 2, 103, "us", 2))
    held = regions.run(code=3)
    scoped(regions, 2, 2, "region=us")
    assert regions.run(code=3)["backfill"] == held["backfill"]
    regions.do("approve", held["backfill"], "--by", "finance")
    assert by_region(regions, 2) == {"eu": 103, "us": 103} and not states(regions)


def test_a_key_that_moves_waits_with_either_of_its_regions(regions):
    regions.deliver(("eu2", 2, 100, "jp", 2), ("jp2", 2, 50, "jp"), ("us2", 2, 101, "us", 2))
    regions.run(code=3)
    assert by_region(regions, 2) == {"eu": 100, "us": 101}


def test_a_mended_file_replaces_only_the_region_that_failed(regions):
    rows = [("eu2", 2, 150, "eu", 2), ("us2", 2, 101, "us", 2)]
    regions.deliver(*rows, ("jp2", 2, "", "jp"), name="late.csv")
    regions.run(code=1)
    held = states(regions)["held"]
    regions.deliver(*rows, ("jp2", 2, 1, "jp"), name="late.csv")

    regions.run(code=3)

    assert states(regions) == {"held": held} and by_region(regions, 2) == {"eu": 100, "us": 101, "jp": 1}


def test_the_search_ends_and_says_so_when_every_region_is_at_fault(regions, monkeypatch):
    monkeypatch.setattr(culprits, "MOST_TRIALS", 2)
    regions.deliver(*((f"x{n}", 2, 50, f"r{n}") for n in range(8)))
    outcome = regions.run(code=3)
    assert any("Too many scopes" in note for note in outcome["notes"])
    assert by_region(regions, 2) == {"eu": 100, "us": 100}


def test_a_region_waits_in_every_source_and_its_correction_is_not_raised_again_by_each_extract(shop):
    columns = {"booked_on": "date", "region": "text", "amount": "integer"}
    books = {"kind": "extracts", "path": "landing/books", "day": "booked_on", "scope": "region", "columns": columns}
    shop.configure(
        sources={"orders": {"scope": "region"}, "books": books},
        models={"mart.daily": {"key": None}},
        metrics={"revenue": {"by": ["region"]}},
    )
    both = "SELECT day, region, usd FROM mart.orders UNION ALL SELECT day, region, amount FROM staging.books"
    shop.model("mart.daily", f"SELECT day, region, sum(usd) AS revenue FROM ({both}) GROUP BY ALL")

    def extract(name, eu, us):
        shop.write(f"landing/books/{name}.csv", f"booked_on,region,amount\n2025-01-02,eu,{eu}\n2025-01-02,us,{us}\n")

    extract("2025-01-09", 100, 100)
    shop.stock()
    extract("2025-01-10", 150, 101)
    shop.deliver(("eu2", 2, 101, "eu", 2), ("us2", 2, 101, "us", 2))
    held = shop.run(code=3)["backfill"]
    assert by_region(shop, 2) == {"eu": 200, "us": 202}

    extract("2025-01-11", 150, 102)
    assert shop.run(code=3)["backfill"] == held and by_region(shop, 2) == {"eu": 200, "us": 203}
    shop.do("approve", held, "--by", "finance")
    assert by_region(shop, 2) == {"eu": 251, "us": 203}
