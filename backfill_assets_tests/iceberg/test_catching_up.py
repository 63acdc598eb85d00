"""Outages, lost replies, other people's writes, and damage."""

import shutil
from contextlib import suppress

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitStateUnknownException

from backfill_assets.publish.iceberg import snapshots
from backfill_assets_tests.iceberg.lake import Lake
from backfill_assets_tests.sandbox import Shop

pytestmark = pytest.mark.thorough


def test_a_catalog_that_was_down_for_ten_releases_gets_each_of_them(shop, lake):
    shop.stock()
    with lake.down():
        for n in range(10):
            shop.deliver((f"new{n}", 8 + n % 3, 1))
            outcome = shop.run()
            assert outcome["status"] == "published" and "Iceberg is behind: " in outcome["notes"][0]
        assert "Iceberg is 10 releases behind" in shop.cli("status").out
        assert shop.do("status")["releases_behind"] == {"Iceberg": 10}
        assert shop.cli("verify").code == shop.cli("team", "sync").code == 1
    assert lake.whole_release() == (1, 2000, 2000)
    assert shop.do("status")["behind"] == []
    assert [lake.revenue(number) for number in range(1, 12)] == list(range(2000, 2011))
    assert lake.whole_release() == (11, 2010, 2010)


def test_a_commit_whose_reply_is_lost_is_not_made_twice(shop, lake, monkeypatch):
    shop.stock()
    real, lost = SqlCatalog.commit_table, set()

    def commit_table(catalog, table, *arguments):
        reply = real(catalog, table, *arguments)
        if table.name()[0] == "mart" and table.name() not in lost:
            lost.add(table.name())
            raise CommitStateUnknownException("502 Bad Gateway")
        return reply

    monkeypatch.setattr(SqlCatalog, "commit_table", commit_table)
    shop.deliver(("new", 10, 1))
    assert "502 Bad Gateway" in shop.run()["notes"][0]
    assert lake.whole_release() == (1, 2000, 2000)
    files = lake.files()
    shop.do("status")  # It loses the other table's.
    shop.do("team", "sync")
    assert lake.whole_release() == (2, 2001, 2001)
    assert len(lost) == len(lake.table("mart.orders").snapshots()) == 2
    assert {file.parents[2].name for file in lake.files() - files} <= {"daily"}


def append(catalog, table):
    table.append(table.scan().to_arrow())


def delete_and_add_a_column(catalog, table):
    table.delete("region = 'eu'")
    table.update_schema().rename_column("revenue", "sales").delete_column("orders").commit()


def move_the_tag(catalog, table):
    append(catalog, table)
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "release-1").commit()
    table.manage_snapshots().set_current_snapshot(table.snapshots()[0].snapshot_id).commit()


def drop(catalog, table):
    catalog.drop_table(table.name())


def drop_the_pointer(catalog, table):
    catalog.drop_table("ops.releases")


@pytest.mark.parametrize("write", [append, delete_and_add_a_column, move_the_tag, drop, drop_the_pointer])
def test_what_someone_else_writes_is_undone_by_any_command(shop, lake, write):
    shop.stock(3)
    with lake.catalog() as catalog:
        write(catalog, catalog.load_table("mart.daily"))
    shop.do("releases")
    assert lake.whole_release() == (1, 600, 600)
    lake.assert_is_the_warehouse("mart.daily")


def test_a_table_of_someone_elses_is_never_touched(shop, lake, tmp_path):
    shop.stock(3)
    other = Shop(tmp_path / "other")
    other.configure(publish={"iceberg": {"path": str(lake.folder)}})
    assert "did not make" in other.stock()["notes"][0]

    with lake.catalog() as catalog:
        catalog.create_table("mart.more", rows := lake.arrow("mart.daily").schema).append(rows.empty_table())
    shop.model("mart.more", "FROM mart.daily")
    assert "has a mart.more that this project's ledger did not make" in shop.run("--kind", "correction")["notes"][0]
    assert lake.whole_release() == (1, 600, 600)
    shop.configure(publish={"iceberg": {"tables": ["mart.daily", "mart.orders"]}})
    shop.do("team", "sync")
    assert lake.whole_release() == (2, 600, 600) and lake.tags("mart.more") == []


def test_a_table_that_someone_has_replaced_can_be_left_out(shop, lake):
    shop.configure(publish={"iceberg": {"tables": ["mart.*"]}})
    shop.stock(2)
    rows = pa.table({"n": [7]})
    with lake.catalog() as catalog:
        catalog.drop_table("mart.daily")
        catalog.create_table("mart.daily", rows.schema).append(rows)
    assert "did not make" in shop.cli("team", "sync").text
    shop.configure(publish={"iceberg": {"tables": ["mart.orders"]}})
    shop.do("team", "sync")
    assert lake.rows("mart.daily") == [(7,)]


def test_a_table_in_the_folder_that_the_catalog_picks_keeps_its_files(shop, lake):
    shop.configure(publish={"iceberg": {"tables": ["mart.daily"]}})
    lake.folder.mkdir()
    rows = pa.table({"n": [7]})
    with lake.catalog() as catalog:
        catalog.create_namespace("mart")
        catalog.create_table("mart.daily", rows.schema).append(rows)
        catalog.rename_table("mart.daily", "mart.theirs")  # It stays in the folder of its old name.
        theirs = set((lake.folder / "mart/daily").rglob("*"))
        assert shop.stock(2)["notes"] == shop.do("gc", "--apply")["notes"] == []
        assert set((lake.folder / "mart/daily").rglob("*")) == theirs
        assert lake.revenue() == 400

        catalog.create_table("mart.later", rows.schema, lake.table("mart.daily").location()).append(rows)
    assert "did not make, so nothing is removed" in shop.do("gc", "--apply")["notes"][0]
    assert lake.rows("mart.theirs") == lake.rows("mart.later") == [(7,)]


def test_a_copy_of_the_project_does_not_write_to_the_originals_folder(shop, lake, tmp_path):
    shop.stock(3)
    copy = Shop(tmp_path / "copy")
    shutil.copytree(shop.root, copy.root, dirs_exist_ok=True)
    before = set(lake.folder.rglob("*"))
    copy.deliver(("new", 10, 1), name="new.csv")
    assert "was copied from elsewhere" in copy.run_and_approve()["notes"][0]
    assert set(lake.folder.rglob("*")) == before
    shutil.rmtree(copy.root / "lake")
    copy.do("team", "sync")
    assert Lake(copy).whole_release() == (2, 601, 601)


def test_a_restored_ledger_leaves_no_tag_of_the_releases_that_it_lost(shop, lake, tmp_path):
    shop.stock()
    backup = shutil.copytree(shop.root / ".backfill", tmp_path / "backup")
    for n in (1, 2):
        lost = shop.deliver(("new", 10, n, "eu", n), name="lost.csv")
        shop.run()
    (shop.root / lost).unlink()
    shutil.rmtree(shop.root / ".backfill")
    backup.rename(shop.root / ".backfill")
    with lake.down():
        for n in (1, 2):
            shop.deliver(("other", 10, 10 * n, "eu", n))
            shop.run()
    shop.do("team", "sync")
    assert lake.whole_release() == (3, 2020, 2020) and lake.tags("mart.daily") == [3]
    lake.assert_is_the_warehouse("ops.partitions")


def test_a_release_number_that_is_given_out_again_is_never_a_mix(shop, lake, tmp_path, monkeypatch):
    shop.configure(publish={"iceberg": {"tables": ["mart.*"]}})
    shop.stock(2)
    backup = shutil.copytree(shop.root / ".backfill", tmp_path / "backup")
    lost = shop.deliver(("new", 2, 1))
    shop.run()
    (shop.root / lost).unlink()
    shutil.rmtree(shop.root / ".backfill")
    backup.rename(shop.root / ".backfill")
    with lake.down():
        shop.deliver(("other", 2, 2))
        shop.run()
    real, seen = snapshots.stage, set()

    def stage(*arguments):
        with suppress(ValueError):  # The tag is not there.
            seen.add(lake.whole_release())
        return real(*arguments)

    monkeypatch.setattr(snapshots, "stage", stage)
    shop.do("team", "sync")
    assert seen == {(2, 402, 402)}


@pytest.mark.parametrize("problem", ["has other rows", "cannot be read"])
def test_verify_compares_the_rows_and_repair_writes_them_again(shop, lake, problem):
    shop.stock(3)
    one, another, *_ = sorted(lake.files("mart.daily"))
    one.write_bytes(another.read_bytes() if problem == "has other rows" else b"")
    [failed] = [each for each in shop.do("verify", code=1)["findings"] if each["status"] == "fail"]
    assert failed["message"].startswith(f"In Iceberg, mart.daily {problem}")
    untouched = lake.files("mart.orders")
    shop.do("verify", "--repair")
    lake.assert_is_the_warehouse("mart.daily")
    assert lake.files("mart.orders") == untouched


def test_a_damaged_manifest_is_repaired(shop, lake):
    shop.configure(publish={"iceberg": {"tables": ["mart.daily"]}})
    shop.stock(2)
    [manifest] = lake.folder.glob("mart/daily/metadata/*-m0.avro")
    whole = manifest.read_bytes()
    block = whole.index(whole[-16:]) + 16  # The header ends with the mark that ends each block.
    manifest.write_bytes(whole[: block + 3] + b"\xff" * 20 + whole[block + 23 :])
    assert "mart.daily is written to Iceberg again" in str(shop.do("verify", "--repair"))
    assert lake.revenue() == 400
