"""What arrives in Iceberg, and what is written to get it there."""

import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from backfill_assets.publish import ops
from backfill_assets_tests.iceberg.lake import DAILY

pytestmark = pytest.mark.thorough


def days_of(files):
    return sorted((file.parents[2].name, file.parent.name) for file in files)


def test_a_release_writes_only_the_days_that_changed_and_a_rollback_none(shop, lake):
    shop.next_day(30)
    assert shop.stock(40)["notes"] == []
    tables = {"staging.orders", "staging.rates", "mart.orders", "mart.daily"}
    assert lake.names() == tables | {f"ops.{name}" for name in ops.COLUMNS}
    assert [field.name for field in lake.table("mart.daily").spec().fields] == ["day"]
    first, described = lake.files(), lake.files("ops.partitions")

    shop.deliver(("eu3", 3, 101, "eu", 2))
    assert shop.run()["notes"] == []
    second = lake.files()
    assert (len(described), len(lake.files("ops.partitions") - described)) == (2, 1)  # January's, and not February's
    assert days_of(second - first) == [(name, "day=2025-01-03") for name in ("daily", "orders", "orders")]
    lake.assert_is_the_warehouse(*tables, "ops.releases", "ops.partitions", "ops.figures", "ops.audit_log")
    assert (lake.whole_release(), lake.revenue(1)) == ((2, 8001, 8001), 8000)
    table = lake.table("mart.orders")
    assert (
        len(table.scan("day = '2025-01-03'").plan_files())
        == len(table.scan("id = 'eu3' AND usd > 100").plan_files())
        == 1
    )
    assert table.current_snapshot().summary["total-records"] == "80"

    shop.do("rollback", "--to", 1, "--by", "ana", "--reason", "undo")
    assert lake.files() == second
    lake.assert_is_the_warehouse("ops.partitions")
    assert (lake.whole_release(), lake.revenue(), lake.revenue(2)) == ((3, 8000, 8000), 8000, 8001)
    assert lake.table("mart.daily").current_snapshot() == lake.table("mart.daily").snapshot_by_name("release-1")


@pytest.mark.quick
def test_held_rows_stay_out_though_ops_shows_the_hold(shop, lake):
    shop.stock()
    shop.deliver(("eu1", 1, 500, "eu", 2))
    held = shop.run("2025-01-01", "2025-01-01", "--canary", code=3)
    assert lake.whole_release() == (1, 2000, 2000) and lake.revenue() == 2000
    assert (held["backfill"], "held") in lake.rows("ops.backfill_runs", "backfill, status")


def test_columns_come_change_type_and_go_and_each_tag_keeps_its_own(shop, lake):
    shop.stock()
    before = lake.files("mart.daily")
    shop.model("mart.daily", DAILY.format(", 1 AS note"))
    shop.run_and_approve("--kind", "correction", "--from", "2025-01-09")
    assert days_of(lake.files("mart.daily") - before) == [("daily", "day=2025-01-09"), ("daily", "day=2025-01-10")]
    lake.assert_is_the_warehouse("mart.daily")
    for note in (", 'text' AS note", ", [1, 2] AS note", ", 2 AS renamed", ""):
        shop.model("mart.daily", DAILY.format(note))
        assert shop.run_and_approve("--kind", "correction")["notes"] == []
        lake.assert_is_the_warehouse("mart.daily")

    assert lake.arrow("mart.daily", 1).column_names == ["day", "region", "orders", "revenue"]
    assert lake.rows("mart.daily", "DISTINCT note", 2) == [(1,), (None,)]
    assert lake.rows("mart.daily", "DISTINCT note", 3) == [("text",)]
    files = lake.files()
    shop.do("rollback", "--to", 3, "--by", "ana", "--reason", "undo")
    lake.assert_is_the_warehouse("mart.daily")
    assert lake.files() == files


def test_a_column_whose_case_changes_keeps_its_earlier_values(shop, lake):
    shop.configure(publish={"iceberg": {"tables": ["mart.daily"]}})
    shop.model("mart.daily", DAILY.format(", 1 AS note"))
    shop.stock(2)
    for note in (", 2 AS Note", ", 3 AS NOTE"):
        shop.model("mart.daily", DAILY.format(note))
        shop.run_and_approve("--kind", "correction", "--from", "2025-01-02")
    assert lake.rows("mart.daily", "DISTINCT note") == [(1,), (3,)]


def test_a_table_loses_and_gains_its_days(shop, lake):
    by_day, whole = "SELECT day, revenue FROM mart.daily", "SELECT sum(revenue) AS revenue FROM mart.daily"
    shop.model("mart.total", by_day)
    shop.stock()
    for build, text in [("unpartitioned", whole), ("daily", by_day)]:
        shop.configure(models={"mart.total": {"build": build}})
        shop.model("mart.total", text)
        assert shop.run_and_approve("--kind", "correction")["notes"] == []
        lake.assert_is_the_warehouse("mart.total")
        assert lake.table("mart.total").spec().is_unpartitioned() == (build == "unpartitioned")
    assert [lake.rows("mart.total", "count(*), sum(revenue)", n) for n in (1, 2)] == [[(20, 2000)], [(1, 2000)]]


def test_a_dimension_is_written_again_only_when_it_changes(shop, lake):
    shop.stock()
    before = lake.files("staging.rates")
    shop.next_day()
    shop.deliver(("eu11", 11, 100), ("us11", 11, 100, "us"))
    shop.run()
    assert lake.files("staging.rates") == before
    shop.write("landing/rates/more.csv", "currency,valid_from,rate\nEUR,2025-01-10,2\n")
    shop.run_and_approve()
    assert lake.rows("staging.rates", "rate, valid_to") == [(1, date(2025, 1, 10)), (2, None)]


def test_a_day_that_is_emptied_and_raw_rows_from_before_the_start(shop, lake):
    shop.configure(sources={"orders": {"before_start": "opening"}}, publish={"iceberg": {"tables": "*"}})
    shop.deliver(("old", -5, 1))
    shop.stock()
    shop.deliver(("eu1", 1, 101, "eu", 2), ("eu9", 9, 0, "deleted", 2), ("us9", 9, 0, "deleted", 2))
    assert shop.run_and_approve()["notes"] == []
    lake.assert_is_the_warehouse("raw.orders", "raw.rates", "staging.orders", "mart.daily")
    assert not lake.table("mart.daily").scan("day = '2025-01-09'").plan_files()


def test_a_renamed_table_keeps_its_former_name_and_a_dropped_one_its_releases(shop, lake):
    shop.model("mart.old", "FROM mart.daily")
    shop.stock()
    (shop.root / "models/mart/old.sql").rename(shop.root / "models/mart/new.sql")
    shop.configure(models={"mart.new": {"former_names": ["mart.old"]}})
    shop.run_and_approve("--kind", "correction")
    lake.assert_is_the_warehouse("mart.old", "mart.new")

    (shop.root / "models/mart/new.sql").unlink()
    shop.configure(models={"mart.new": None})
    assert shop.run_and_approve("--kind", "correction")["notes"] == []
    assert lake.rows("mart.new") == lake.rows("mart.old") == []
    assert (lake.tags("mart.old"), len(lake.rows("mart.new", release=2))) == ([1, 2], 20)
    assert shop.do("status")["behind"] == []
    shop.do("rollback", "--to", 2, "--by", "ana", "--reason", "undo")
    lake.assert_is_the_warehouse("mart.new")


VALUES = {
    "true": True,
    "(-128)::TINYINT": -128,
    "65535::USMALLINT": 65535,
    "4294967295::UINTEGER": 2**32 - 1,
    "18446744073709551615::UBIGINT": Decimal(2**64 - 1),
    "-5::HUGEINT": -5,
    "1.5::FLOAT": 1.5,
    "'inf'::DOUBLE": float("inf"),
    "-1.2::DECIMAL(3,1)": Decimal("-1.2"),
    "-12345678901234567890.123::DECIMAL(25,3)": Decimal("-12345678901234567890.123"),
    "repeat('é', 40) || chr(0)": "é" * 40 + "\0",
    "repeat(chr(1114111), 20)": "\U0010ffff" * 20,
    "'\\x00\\xFF'::BLOB": b"\x00\xff",
    "DATE '1900-02-03'": date(1900, 2, 3),
    "'infinity'::DATE": date.max,
    "'-infinity'::TIMESTAMP": datetime.min,
    "TIME '01:02:03.000004'": time(1, 2, 3, 4),
    "'2025-01-02 03:04:05'::TIMESTAMP_S": datetime(2025, 1, 2, 3, 4, 5),
    "TIMESTAMPTZ '2025-01-02 03:04:05.000006+02'": datetime(2025, 1, 2, 1, 4, 5, 6, UTC),
    "'2025-01-02 03:04:05.123456789'::TIMESTAMP_NS": "2025-01-02 03:04:05.123456789",
    "'01:02:03+02'::TIMETZ": "01:02:03+02",
    "INTERVAL '1 month -2 days'": "1 month -2 days",
    "'6ccd780c-baba-1026-9564-5b8c656024db'::UUID": "6ccd780c-baba-1026-9564-5b8c656024db",
    """'{"a": 1}'::JSON""": '{"a": 1}',
    "'b'::ENUM('a', 'b')": "b",
    "'101'::BIT": "101",
    "union_value(n := 2)": "2",
    "NULL": None,
    "[1, NULL]": [1, None],
    "[[1.5], []]": [[Decimal("1.5")], []],
    "array_value(1, 2)": [1, 2],
    "{'a.b': 1, 'c': [INTERVAL 1 DAY]}": {"a.b": 1, "c": ["1 day"]},
    "MAP {'k': {'x': 1::UTINYINT}}": [("k", {"x": 1})],
}


def test_every_kind_of_value_arrives_and_verifies(shop, lake):
    names = [f'Odd "{n}". %s' for n in range(len(VALUES))]
    quoted = (name.replace('"', '""') for name in names)
    columns = ", ".join(f'{value} AS "{name}"' for value, name in zip(VALUES, quoted, strict=True))
    shop.model("mart.kinds", f"SELECT day, {columns} FROM mart.daily WHERE region = 'eu'")
    assert shop.stock()["notes"] == []
    assert lake.arrow("mart.kinds").drop("day").to_pylist()[0] == dict(zip(names, VALUES.values(), strict=True))
    assert shop.do("verify")["status"] == "ok"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"path": "lake", "tables": "mart.dailly"}, "Did you mean mart.daily?"),
        ({"path": "lake#1"}, "would end at the ? or #"),
        ({"path": "s3://bucket/lake"}, "set `warehouse` under `catalog`"),
        ({"keep_days": 3}, "give either `path`"),
        ({"catalog": {"uri": "postgresql://me:hunter22@db/lake"}}, "`uri` holds a secret"),
        ({"catalog": {"auth": {"oauth2": {"client_secret": "hunter22"}}}}, "client_secret` holds a secret"),
        ({"catalog": {"uri": "postgresql://db/lake?password=hunter22"}}, "`uri` holds a secret"),
        ({"catalog": {"header.Authorization": "Bearer hunter22"}}, "Authorization` holds a secret"),
        ({"catalog_env": {"token": "hunter22!"}}, "name of an environment variable"),
    ],
)
def test_validate_refuses_what_could_not_be_published(shop, settings, cause):
    shop.configure(publish={"iceberg": settings})
    result = shop.cli("validate")
    assert result.code == 2 and cause in result.text and "hunter22" not in result.text


_WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(pyiceberg=None, pyarrow=None)
from backfill_assets.cli.main import invoke
for command in sys.argv[2:]:
    print("exit", invoke(["--project", sys.argv[1], "--today", "2025-01-11", command]))
"""


def test_nothing_needs_the_extra_unasked_and_asking_without_it_loses_no_release(shop):
    def run(*commands):
        done = subprocess.run([sys.executable, "-c", _WITHOUT_THE_EXTRA, shop.root, *commands], capture_output=True)
        return (done.stdout + done.stderr).decode()

    shop.deliver(*((f"eu{day}", day, 100) for day in range(1, 11)))
    assert run("validate", "run", "status", "verify", "gc").count("exit 0") == 5
    shop.configure(publish={"iceberg": {"path": "lake"}})
    shop.deliver(("new", 10, 1))
    said = run("validate", "run")
    assert "exit 2" in said and "exit 0" in said and said.count("backfill-assets[iceberg]") == 2
    assert shop.revenue() == 1001
