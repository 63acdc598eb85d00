"""A day is not published as empty because its files could not be read or reached."""

import shutil

import pytest

from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.thorough


def test_a_new_project_whose_only_delivery_is_refused_publishes_nothing(shop):
    shop.deliver(("a", 2, "lots"), name="a.csv")
    outcome = shop.run(code=1)
    assert outcome["release"] is None and findings(outcome) == {"delivery"}
    assert not (shop.root / "warehouse.duckdb").exists()

    shop.deliver(("a", 2, 5), name="a.csv")
    assert (shop.run()["release"], shop.revenue()) == (1, 5)


def test_a_refused_file_does_not_hold_back_another_files_days(shop):
    shop.deliver(("a", 2, "lots"))
    shop.deliver(("b", 3, 5))
    assert (shop.run(code=1)["release"], shop.revenue()) == (1, 5)


@pytest.mark.parametrize("source", ["orders", "rates"])
@pytest.mark.parametrize("days", [(), ("2025-01-11", "2025-01-11")])
def test_no_day_is_published_while_a_folder_is_gone(stocked, source, days):
    stocked.deliver(("late", 11, 7))
    stocked.next_day()
    folder = stocked.root / "landing" / source
    away = folder.rename(stocked.root / "away")

    outcome = stocked.run(*days, code=1)
    assert outcome["release"] == 1 and findings(outcome) == {"delivery"}
    assert f"The folder {folder} of source {source} is missing" in outcome["findings"][0]["message"]

    away.rename(folder)
    assert stocked.do("resume", outcome["backfill"], code=1)["release"] == 1, "its files have not landed"
    assert (stocked.run()["release"], stocked.revenue(11)) == (2, 7)


def test_a_missing_folder_is_reported_when_no_day_is_due(stocked):
    shutil.rmtree(stocked.root / "landing")
    assert "is missing" in stocked.run(code=1)["findings"][0]["message"]
    assert findings(stocked.run("2025-01-02", "2025-01-02"), "warn") == {"delivery"}


def test_a_folder_that_can_not_be_listed_is_named(stocked):
    shutil.rmtree(folder := stocked.root / "landing/orders")
    folder.symlink_to(folder)
    assert "landing/orders of source orders can't be listed" in stocked.run(code=1)["findings"][0]["message"]


def test_a_new_project_needs_a_folder(shop):
    outcome = shop.run(code=1)
    assert outcome["release"] is None and "landing/orders of source orders is missing" in str(outcome["findings"])


def test_files_may_be_taken_away_and_a_source_may_be_yet_to_deliver(shop):
    refunds = {"kind": "extracts", "path": "landing/refunds", "day": "on", "columns": {"on": "date"}}
    shop.configure(sources={"refunds": refunds, "rates": {"path": "landing/rates/rates.csv"}})
    shop.stock()
    for file in list(shop.root.glob("landing/*/*.csv")):
        file.unlink()
    shop.next_day()
    assert shop.run()["release"] == 2


def test_a_name_that_can_not_be_recorded_is_reported(stocked):
    stocked.deliver(("a", 10, 1), name="caf\udce9.csv")
    assert "caf\ufffd.csv is not UTF-8. Rename it." in stocked.run(code=1)["findings"][0]["message"]


def test_a_path_that_no_file_can_have_is_refused(shop):
    shop.configure(sources={"orders": {"path": "a\0b"}})
    assert "`path` has a character that no file name has" in shop.run(code=2)["error"]
