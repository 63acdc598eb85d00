"""Change feeds that format 1 misread: see `write.py`."""

import re

import pytest

pytestmark = pytest.mark.thorough

WRONG = {"ties": [20, 5], "zeros": [10, 5], "dayless": [10, 5], "spellings": [None, 5]}
RIGHT = {"ties": [10, 5], "zeros": [5], "dayless": [5], "spellings": [10, 5]}


def amounts(shop):
    return {
        name: [row["amount"] for row in shop.do("query", f"SELECT amount FROM staging.{name} ORDER BY id")]
        for name in WRONG
    }


def test_misread_sources_stay_as_published_until_a_correction(inherit):
    shop = inherit("misread_feeds")
    daily = shop.run()
    assert sorted(re.findall(r"package read (\w+) by", " ".join(daily["notes"]))) == sorted(WRONG)
    assert amounts(shop) == WRONG
    shop.do("verify", "--rebuild")

    held = shop.run("--kind", "correction", "--hold", code=3)
    assert "earlier version" not in " ".join(held["notes"]) and amounts(shop) == WRONG
    shop.do("approve", held["backfill"], "--by", "ana")
    assert amounts(shop) == RIGHT
    assert shop.run()["notes"] == []
    shop.do("verify", "--rebuild")

    shop.do("rollback", "--by", "ana", "--reason", "test")
    shop.run()
    assert amounts(shop) == WRONG


def test_new_deliveries_follow_the_present_rules_before_the_correction(inherit):
    shop = inherit("misread_feeds")
    rows = "".join(f"U,2,2025-01-02,{amount},9\n" for amount in (6, 7, 6))
    shop.write("landing/ties/2.csv", f"op,id,created,amount,lsn\n{rows}")
    shop.run_and_approve()
    assert amounts(shop)["ties"] == [20, 6]


def test_a_lost_file_is_read_again_by_the_rules_that_first_read_it(inherit):
    shop = inherit("misread_feeds")
    for name in ("zeros", "dayless"):
        (file,) = (shop.root / ".backfill/store/landed" / name).rglob("*.parquet")
        file.unlink()
    shop.do("verify", "--repair")
    assert amounts(shop) == WRONG
