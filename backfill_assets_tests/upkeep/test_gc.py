from datetime import date

from backfill_assets.core.requests import Request
from backfill_assets.workflow import launches
from backfill_assets_tests.upkeep.damage import everything, flip_a_bit, name, stored


def test_only_a_rejected_candidate_and_litter_are_freed(published):
    published.deliver(("eu1", 1, 500, "eu", 2))
    before = set(stored(published, "tables/**/*"))
    rejected = published.run(code=3)["backfill"]
    garbage = set(stored(published, "tables/**/*")) - before
    published.do("reject", rejected, "--by", "ana")
    published.do("rollback", "--by", "ana", "--reason", "undo")
    published.deliver(("eu3", 3, 700, "eu", 2))
    held = published.run(code=3)["backfill"]
    garbage.add(published.write(".backfill/store/tables/mart.daily/half/written.parquet", "PAR1"))
    files, undone = set(stored(published)), everything(published, "--release", 2)

    assert set(published.do("gc")["files"]) == {name(published, each) for each in garbage}
    assert set(stored(published)) == files
    published.do("gc", "--apply")

    assert set(stored(published)) == files - garbage
    assert "Nothing to free" in published.cli("gc").out
    assert everything(published, "--release", 2) == undone
    assert "freed by `backfill gc`" in published.do("query", "FROM mart.daily", "--backfill", rejected, code=2)["error"]
    published.do("approve", held, "--by", "finance")
    published.do("readmit", rejected, "--by", "ana")
    published.run_and_approve()
    assert published.revenue() == 500 + 700 + 400
    published.do("verify")


def test_the_finished_chunks_of_an_unfinished_backfill_stay(shop):
    shop.deliver(("a", 1, 100), ("b", 2, 100))
    first, second = date(2025, 1, 1), date(2025, 1, 2)
    with shop.open() as ws:
        backfill = launches.launch(ws, Request(days=frozenset([first, second])), "from-the-ui")
        launches.build_part(ws, backfill, {"mart.daily": [first]})

    assert stored(shop, "tables/mart.daily/**/*")
    assert shop.do("gc", "--apply")["files"] == []


def test_a_damaged_file_that_nothing_needs_is_dropped_and_never_reused(published):
    published.deliver(("eu1", 1, 500, "eu", 2))
    before = set(stored(published, "tables/**/*"))
    rejected = published.run(code=3)["backfill"]
    published.do("reject", rejected, "--by", "ana")
    for file in set(stored(published, "tables/**/*")) - before:
        flip_a_bit(file)

    assert "was dropped" in published.cli("verify", "--repair").out

    published.do("readmit", rejected, "--by", "ana")
    published.run_and_approve()
    assert published.revenue(1) == 600
