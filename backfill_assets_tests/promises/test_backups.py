"""A project is its folder: it can be moved, copied and restored."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from backfill_assets_tests.promises.readers import seen
from backfill_assets_tests.upkeep.damage import stored


@pytest.fixture
def waiting(small):
    """One release, and b2 held for finance."""
    small.first_run()
    small.deliver(("eu1", 1, 500, "eu", 2))
    assert small.run(code=3)["backfill"] == "b2"
    return small


def test_a_moved_project_goes_on_where_it_was(waiting):
    waiting.root = waiting.root.rename(waiting.root.with_name("new home"))

    assert waiting.do("verify")["status"] == "ok"
    assert seen(waiting) == (1, 600)
    waiting.do("approve", "b2", "--by", "finance")
    assert seen(waiting) == (2, 1000)


def test_a_restored_copy_lands_nothing_twice_and_leaves_the_original_alone(waiting):
    original, files = waiting.root, [each.relative_to(waiting.root) for each in stored(waiting)]
    waiting.root = shutil.copytree(original, original.with_name("copy"), copy_function=shutil.copy)  # new file times

    assert waiting.run(code=3)["backfill"] == "b2"
    waiting.do("reject", "b2", "--by", "ana")
    assert waiting.do("gc", "--apply")["files"]

    assert all((original / each).exists() for each in files)
    shutil.rmtree(original)
    assert seen(waiting) == (1, 600)
    assert waiting.value("SELECT count(*) FROM ops.batches") == 3


def test_a_backup_of_the_ledger_and_then_the_store_is_whole_though_work_went_on_in_between(waiting, tmp_path):
    """The recipe in docs/guarantees.md."""
    state, backup = waiting.root / ".backfill", tmp_path / "backup"
    shutil.copytree(waiting.root, backup, ignore=shutil.ignore_patterns(".backfill", "warehouse.duckdb"))
    (backup / ".backfill").mkdir()
    with closing(sqlite3.connect(state / "ledger.sqlite")) as ledger:
        ledger.execute("VACUUM INTO ?", [str(backup / ".backfill/ledger.sqlite")])
    waiting.deliver(("eu2", 2, 101, "eu", 2))
    waiting.run(code=3)
    shutil.copytree(state / "store", backup / ".backfill/store")
    shutil.rmtree(waiting.root)
    backup.rename(waiting.root)

    waiting.do("verify", "--rebuild")

    assert seen(waiting) == (1, 600)
    waiting.do("approve", "b2", "--by", "finance")
    assert seen(waiting) == (2, 1000)


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100], ids=["deleted", "emptied", "overwritten"])
def test_a_lost_ledger_is_not_replaced_by_an_empty_one_under_which_gc_would_free_everything(small, content):
    small.run()
    ledger, files = small.root / ".backfill/ledger.sqlite", stored(small)
    ledger.unlink() if content is None else ledger.write_bytes(content)

    for command in (["run"], ["gc", "--apply"], ["verify"]):
        assert "from a backup" in small.do(*command, code=1)["error"]

    assert stored(small) == files
    assert seen(small) == (1, 600)
