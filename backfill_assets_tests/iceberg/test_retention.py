"""Old releases go after `keep_days`, and at once after an erasure."""

from datetime import datetime, timedelta

import pytest
from pyiceberg.avro.file import AvroFile
from pyiceberg.io.pyarrow import PyArrowFileIO

from backfill_assets.publish.iceberg import releases
from backfill_assets.workflow import followers
from backfill_assets_tests.erasure.traces import traces

pytestmark = pytest.mark.thorough

NAME = "quillfeather"


@pytest.fixture
def later(monkeypatch):
    """Moves the clock by which releases expire."""

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=31)

    return lambda: monkeypatch.setattr(releases, "datetime", Later)


def test_tags_expire_and_gc_frees_what_only_they_had(shop, lake, later):
    shop.model("mart.gone", "FROM mart.daily")
    shop.stock()
    table = lake.table("mart.orders")
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()
    (shop.root / "models/mart/gone.sql").unlink()
    shop.deliver(("eu10", 10, 101, "eu", 2))
    shop.run_and_approve("2025-01-10", "2025-01-10", "--kind", "correction")
    assert not [name for name in shop.do("gc")["files"] if name.endswith(".parquet") and "/ops/" not in name]
    assert lake.tags("mart.daily") == [1, 2] and lake.tags("mart.gone") == [1]

    later()
    shop.deliver(("eu9", 9, 101, "eu", 2))
    assert shop.run()["notes"] == []
    assert lake.tags("mart.daily") == lake.tags("mart.orders") == [3]
    assert "mart.gone" not in lake.names() and not lake.files("mart.gone")
    assert len(lake.files("mart.daily")) == 12
    shop.do("gc", "--apply")
    assert (len(lake.files("mart.daily")), len(lake.files("mart.orders"))) == (10, 12)
    assert sum(lake.table("mart.orders").scan().use_ref("audit").to_arrow()["usd"].to_pylist()) == 2000
    assert shop.do("verify")["status"] == "ok"

    shop.do("rollback", "--to", 1, "--by", "ana", "--reason", "undo")
    lake.assert_is_the_warehouse("mart.daily", "mart.gone")


def in_manifests(lake):
    def text(path):
        with AvroFile(PyArrowFileIO().new_input(str(path))) as records:
            return repr(list(records))

    return [path for path in lake.folder.rglob("*.avro") if NAME in text(path)]


def test_an_erasure_removes_old_snapshots_and_every_file_even_after_an_outage(shop, lake):
    shop.model("mart.gone", "FROM mart.orders")
    shop.deliver((NAME, 9, 50, "eu"), (NAME, 9, 50, f"z{NAME}", 2))  # the greatest of its file, so it is a bound too
    shop.stock()
    (shop.root / "models/mart/gone.sql").unlink()
    shop.deliver(("new", 9, 1))
    shop.run_and_approve("2025-01-09", "2025-01-09", "--kind", "correction")
    with lake.catalog() as catalog:
        table = catalog.load_table("mart.orders")
        table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()
    litter = next(file for file in lake.files("mart.orders") if "01-09" in str(file))
    litter.with_name("left-by-a-crash.parquet").write_bytes(litter.read_bytes())
    assert traces(shop, NAME, lake.folder) and in_manifests(lake)

    with lake.down():
        stopped = shop.cli("erase", "orders", "--where", f"id={NAME}", "--by", "ana", "--reason", "asked", "--apply")
        assert stopped.code == 1 and "is not finished: Iceberg is behind" in stopped.text
    shop.run()
    assert not traces(shop, NAME, lake.folder) and not in_manifests(lake)
    assert lake.whole_release() == (3, 2001, 2001)
    lake.assert_is_the_warehouse("ops.partitions")
    assert set(lake.table("mart.orders").refs()) == {"main", "release-3"} and "mart.gone" not in lake.names()
    assert shop.do("verify")["status"] == "ok"


def test_an_erasure_reaches_an_emptied_table_that_someone_has_dropped(shop, lake):
    shop.configure(publish={"iceberg": {"tables": ["mart.*"]}})
    shop.model("mart.gone", "FROM mart.orders")
    shop.deliver((NAME, 2, 1))
    shop.stock(2)
    (shop.root / "models/mart/gone.sql").unlink()
    shop.run_and_approve("--kind", "correction")
    with lake.catalog() as catalog:
        catalog.drop_table("mart.gone")
    held = shop.do("erase", "orders", "--where", f"id={NAME}", "--by", "ana", "--reason", "asked", "--apply", code=3)
    shop.do("approve", held["backfill"], "--by", "finance")
    assert not traces(shop, NAME, lake.folder) and "mart.gone" not in lake.names()


def test_an_erasure_while_an_earlier_release_is_being_published_is_still_carried_out(shop, lake, monkeypatch):
    shop.configure(publish={"iceberg": {"tables": ["mart.orders"]}})
    shop.deliver((NAME, 9, 1))
    shop.stock()
    real = releases.Publisher.publish

    def publish(*arguments):
        monkeypatch.undo()
        with monkeypatch.context() as patch:
            patch.setattr(followers, "catch_up", lambda ws: [])  # It would wait for this one to end.
            shop.do("erase", "orders", "--where", f"id={NAME}", "--by", "ana", "--reason", "asked", "--apply")
        real(*arguments)

    monkeypatch.setattr(releases.Publisher, "publish", publish)
    shop.configure(publish={"iceberg": {"keep_days": 31}})
    shop.do("releases")
    shop.do("team", "sync")
    assert lake.tags("mart.orders") == [2] and not traces(shop, NAME, lake.folder)
