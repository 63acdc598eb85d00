"""After many daily runs, the views of `warehouse.duckdb` open few files, and show the same rows."""

import os
import re
import shutil

import pytest

from backfill_assets import sql
from backfill_assets.publish import duckdb_file
from backfill_assets_tests.erasure.conftest import NAME, Store, assert_gone
from backfill_assets_tests.sandbox import Shop
from backfill_assets_tests.upkeep.damage import stored

pytestmark = pytest.mark.thorough

TABLES = ("staging.orders", "mart.orders", "mart.daily")


@pytest.fixture(scope="module")
def fortnight(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("fortnight"), today="2025-01-01")
    shop.configure(engine={"chunk_days": 1})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BACKFILL_DAGSTER_HISTORY", "off")
        for day in range(1, 15):
            shop.deliver((f"eu{day}", day, day), (f"us{day}", day, 100, "us"))
            shop.next_day()
            if day > 7:
                shop.run()
    return shop


@pytest.fixture
def aged(fortnight, tmp_path):
    """A file for each of fourteen days, and seven releases, of which the last compacted 1-11 January."""
    shop = Shop(tmp_path / "shop", today=str(fortnight.today))
    shutil.copytree(fortnight.root, shop.root, dirs_exist_ok=True)
    shop.deliveries = fortnight.deliveries
    return shop


@pytest.fixture
def only_views(monkeypatch):
    """These tables are so small that they would be copied into the file."""
    monkeypatch.setattr(duckdb_file, "_TINY_TABLE", 0)


def copies(shop):
    return sorted((shop.root / ".backfill/compacted").glob("*.parquet"))


def files_opened(shop):
    view = shop.value("SELECT sql FROM duckdb_views() WHERE schema_name = 'mart' AND view_name = 'orders'")
    return len(re.findall(r"\.parquet", view))


def assert_shows_the_release(shop):
    for table in TABLES:
        query = f"SELECT list(t ORDER BY t)::VARCHAR AS rows FROM {table} t"
        assert shop.value(query) == shop.do("query", query)[0]["rows"]


def test_daily_runs_compact_the_settled_days_and_change_nothing_stored(aged, only_views):
    before = stored(aged), aged.do("releases")
    aged.do("status")

    assert files_opened(aged) == 4  # one copy, and the three days that may still move
    assert aged.revenue() == 1505
    assert_shows_the_release(aged)
    assert aged.do("gc", "--apply")["files"] == []
    assert (stored(aged), aged.do("releases")) == before
    assert len(copies(aged)) == len(TABLES)


def test_a_corrected_day_is_not_read_from_its_old_copy_until_a_rollback(aged, only_views):
    aged.deliver(("eu2", 2, 900, "eu", 2), ("eu3", 4, 3, "eu", 2))
    aged.run_and_approve()
    assert [aged.revenue(day) for day in (2, 3, 4)] == [1000, 100, 107]
    assert_shows_the_release(aged)

    aged.do("rollback", "--by", "ana", "--reason", "wrong")
    assert [aged.revenue(day) for day in (2, 3, 4)] == [102, 103, 104]
    assert files_opened(aged) == 4


def test_gc_frees_a_replaced_copy_once_no_warehouse_has_read_it_for_a_week(aged, only_views):
    def let_a_week_pass():
        for copy in first:
            os.utime(copy, (0, copy.stat().st_mtime - 7 * 86_400))

    first, warehouse = copies(aged), aged.root / "warehouse.duckdb"
    aged.do("status")
    before = warehouse.read_bytes()
    let_a_week_pass()
    aged.deliver(("eu2", 2, 900, "eu", 2))
    aged.run_and_approve()
    assert aged.do("gc")["files"] == []
    let_a_week_pass()
    assert aged.do("gc")["files"] == list(map(str, first))

    warehouse.unlink()
    warehouse.write_bytes(before)  # as after a crash just before the rename
    with sql.connect() as reader:
        sql.use_published(reader, warehouse, "published")
        assert aged.do("gc", "--apply")["files"] == []
        assert sql.value(reader, "SELECT sum(usd) FROM mart.orders") == 1505

    let_a_week_pass()
    with sql.connect() as reader:
        sql.use_published(reader, warehouse, "published")
        assert aged.do("gc", "--apply")["files"] == list(map(str, first))
        assert sql.value(reader, "SELECT sum(usd) FROM mart.orders") == 2403
    assert len(copies(aged)) == len(TABLES)

    aged.do("rollback", "--by", "ana", "--reason", "wrong")
    assert aged.revenue() == 1505
    assert_shows_the_release(aged)


def test_deleted_copies_are_done_without_until_gc_makes_them_again(aged, only_views):
    aged.do("status")
    copies(aged)[0].unlink()
    aged.do("status")
    assert_shows_the_release(aged)

    shutil.rmtree(aged.root / ".backfill/compacted")
    aged.do("status")
    assert files_opened(aged) == 14
    with sql.connect() as reader:
        sql.use_published(reader, aged.root / "warehouse.duckdb", "published")
        aged.do("gc", "--apply")
        assert sql.value(reader, "SELECT sum(usd) FROM mart.orders") == 1505
    assert files_opened(aged) == 4


def test_verify_finds_a_damaged_copy_and_repairs_it(aged, only_views):
    aged.do("status")
    for copy in copies(aged):
        copy.write_bytes(copy.read_bytes()[:100])

    aged.do("verify", code=1)
    aged.do("verify", "--repair")
    assert_shows_the_release(aged)


def test_a_failure_to_compact_is_a_note_and_leaves_no_copy(aged):
    shutil.rmtree(aged.root / ".backfill/compacted")
    aged.write(".backfill/compacted", "a file in the folder's place")

    [note] = aged.do("gc", "--apply")["notes"]

    assert note.startswith("Small files were not compacted")
    assert_shows_the_release(aged)


def test_a_tiny_table_in_many_files_is_copied_into_the_warehouse(aged):
    aged.do("status")

    tables = aged.rows("SELECT schema_name || '.' || table_name FROM duckdb_tables() WHERE schema_name <> 'ops'")
    assert {name for (name,) in tables} == set(TABLES)
    assert_shows_the_release(aged)


def test_an_erasure_reaches_the_copies(tmp_path, only_views):
    store = Store(tmp_path / "store")
    store.configure(engine={"chunk_days": 1})
    store.stock(("z1", 2, NAME, 30))
    store.next_day(5)
    store.do("gc", "--apply")
    assert files_opened(store) == 1

    store.erase_and_approve()

    assert_gone(store)
    assert store.value("SELECT sum(amount) FROM mart.orders") == 2000
