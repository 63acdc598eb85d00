"""Publishing to PostgreSQL, as a BI tool sees it."""

import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg2
import pytest

from backfill_assets_tests.sandbox import Shop
from backfill_assets_tests.team.teams import join

pytestmark = pytest.mark.slow

DAILY = "SELECT day, region, count(*) AS orders, sum(usd) AS revenue{} FROM mart.orders GROUP BY ALL"
CORRECTION = ("--kind", "correction")
TOGETHER = """SELECT (SELECT release FROM ops.releases WHERE is_live), (SELECT sum(amount) FROM staging.orders),
                     (SELECT sum(usd) FROM mart.orders), (SELECT sum(revenue) FROM mart.daily)"""


def same_as_the_file(shop, bi):
    differences = bi.differences(shop.root / "warehouse.duckdb")
    return len(differences) >= 4 and not any(differences.values())


def test_tables_are_typed_and_keyed_and_ops_comes_too(shop, bi):
    shop.stock()
    assert same_as_the_file(shop, bi)
    assert bi.columns("mart.orders") == {"day": "date", "id": "text", "region": "text", "usd": "numeric(12,2)"}
    with pytest.raises(psycopg2.errors.UniqueViolation):
        bi.rows("INSERT INTO mart.orders SELECT * FROM mart.orders")
    assert bi.rows("SELECT release, is_live FROM ops.releases") == [(1, True)]
    assert bi.value("SELECT sum(value) FROM ops.metric_history WHERE is_live") == 2000
    assert "mart.daily" in bi.value("SELECT changed_tables FROM ops.backfill_runs")
    assert bi.value("SELECT to_regclass('raw.orders')") is None


def test_only_changed_days_are_written_even_when_a_key_moves(shop, bi):
    shop.stock()
    written = "SELECT DISTINCT extract(day FROM day)::int, xmin::text FROM mart.orders"
    before = set(bi.rows(written))
    shop.deliver(("eu9", 10, 100, "eu", 2))
    shop.run()
    assert {day for day, _ in set(bi.rows(written)) - before} == {9, 10}
    assert same_as_the_file(shop, bi)


def test_raw_rows_from_before_the_start_are_not_loaded_twice(shop, bi):
    shop.configure(sources={"orders": {"before_start": "opening"}}, team={"publish_tables": ["*"]})
    shop.deliver(("old", -5, 1))
    shop.stock()
    shop.deliver(("eu1", 1, 101, "eu", 2))
    shop.run_and_approve()
    assert bi.value("SELECT count(*) FROM raw.orders WHERE id = 'old'") == 1
    assert same_as_the_file(shop, bi)


def test_grants_and_views_outlive_an_added_column_and_its_rollback(shop, bi):
    shop.stock()
    bi.rows("CREATE VIEW public.total AS SELECT sum(revenue) FROM mart.daily; GRANT SELECT ON mart.daily TO PUBLIC")
    shop.model("mart.daily", DAILY.format(", max(usd) AS largest, min(usd) AS least"))
    shop.run_and_approve(*CORRECTION)
    assert same_as_the_file(shop, bi)
    bi.rows("CREATE VIEW public.largest AS SELECT max(largest) FROM mart.daily")
    assert bi.value("TABLE public.largest") == 100

    shop.do("rollback", "--by", "ana", "--reason", "not yet")
    assert same_as_the_file(shop, bi)
    assert "least" not in bi.columns("mart.daily")
    assert bi.value("TABLE public.largest") is None  # The column stays for the view's sake, and is empty.
    assert bi.value("TABLE public.total") == 2000
    assert bi.value("SELECT has_table_privilege('public', 'mart.daily', 'SELECT')")


def test_a_nan_inside_a_nested_value_is_refused_and_readers_keep_their_release(shop, bi):
    shop.stock()
    shop.model("mart.odd", "SELECT day, {ratio: 'nan'::DOUBLE} AS stats FROM days")
    shop.run()

    refused = shop.cli("team", "sync")

    assert refused.code == 1 and "NaN" in refused.text
    assert bi.value("SELECT max(release) FROM ops.releases") == 1


def test_a_new_type_waits_for_the_view_that_reads_the_column_and_names_it(shop, bi):
    shop.stock()
    bi.rows("CREATE VIEW public.counts AS SELECT orders FROM mart.daily")
    shop.model("mart.daily", DAILY.format("").replace("count(*)", "count(*)::DOUBLE"))
    shop.run_and_approve(*CORRECTION)
    refused = shop.cli("team", "sync")
    assert refused.code == 1 and "public.counts" in refused.text
    assert bi.value("SELECT max(release) FROM ops.releases") == 1

    bi.rows("DROP VIEW public.counts")
    shop.do("team", "sync")
    assert bi.columns("mart.daily")["orders"] == "double precision"
    assert same_as_the_file(shop, bi)


def test_a_table_that_leaves_the_choice_is_dropped_and_one_dropped_by_hand_returns(shop, bi):
    shop.stock()
    bi.rows("DROP TABLE mart.daily")
    shop.do("team", "sync")
    assert bi.revenue() == 2000
    shop.configure(team={"publish_tables": ["mart.*", "raw.orders"]})
    shop.do("team", "sync")
    assert bi.value("SELECT to_regclass('staging.orders')") is None
    assert bi.value("SELECT count(*) FROM raw.orders") == 20


def test_a_rollback_to_rows_that_break_a_later_key_still_arrives(shop, bi):
    shop.model("mart.regions", "SELECT day, region FROM mart.orders")
    shop.stock()
    shop.model("mart.regions", "SELECT day, region || day AS region FROM mart.orders")
    shop.configure(models={"mart.regions": {"key": ["region"]}})
    shop.run_and_approve(*CORRECTION)
    with pytest.raises(psycopg2.errors.UniqueViolation):
        bi.rows("INSERT INTO mart.regions SELECT * FROM mart.regions")
    shop.do("rollback", "--by", "ana", "--reason", "not yet")
    assert bi.value("SELECT count(*) FROM mart.regions WHERE region = 'eu'") == 10


def test_the_canary_schema_shows_the_held_candidate_and_then_the_release(shop, bi):
    shop.stock()
    shop.deliver(("late", 2, 500))
    held = shop.run(code=3)["backfill"]
    shop.do("canary", held, "--by", "ana")
    assert (bi.revenue(), bi.revenue("canary_mart")) == (2000, 2500)
    shop.do("reject", held, "--by", "finance")
    assert (bi.revenue(), bi.revenue("canary_mart")) == (2000, 2000)


VALUES = {
    "''": "",
    "NULL::VARCHAR": None,
    "'a,\"b\"' || chr(10) || '\\.' || chr(13) || chr(10) || 'é;DROP'": 'a,"b"\n\\.\r\né;DROP',
    "true": True,
    "18446744073709551615::UBIGINT": Decimal(2**64 - 1),
    "0.1::DOUBLE + 0.2": 0.1 + 0.2,
    "'-inf'::DOUBLE": -math.inf,
    "-0.000001::DECIMAL(38,6)": Decimal("-0.000001"),
    "TIMESTAMP '2025-01-02 03:04:05.678901'": datetime(2025, 1, 2, 3, 4, 5, 678901),
    "TIMESTAMPTZ '2025-01-02 03:04:05+05:30'": datetime(2025, 1, 1, 21, 34, 5, tzinfo=UTC),
    "TIME '03:04:05'": time(3, 4, 5),
    "INTERVAL 3 DAY - INTERVAL 1 HOUR": timedelta(days=3, hours=-1),
    "'\\x00\\xFFa'::BLOB": b"\0\xffa",
    "['a\"b', NULL, 'NULL', 'c\\d', '', '{,}']": ['a"b', None, "NULL", "c\\d", "", "{,}"],
    "[]::INTEGER[]": [],
    "NULL::INTEGER[]": None,
    "[DATE '2025-01-02']": [date(2025, 1, 2)],
    "[1.5, 2.25]::DECIMAL(4,2)[]": [Decimal("1.5"), Decimal("2.25")],
    "{'a': [1, 2], 'b': 'x'}": {"a": [1, 2], "b": "x"},
    "[[1], [2, 3]]": [[1], [2, 3]],
    "'{\"a\": 1}'::JSON": {"a": 1},
}


def test_every_kind_of_value_arrives_as_it_is(shop, bi):
    columns = ", ".join(f'{value} AS "Odd ""{n}"" %s"' for n, value in enumerate(VALUES))
    shop.model("mart.kinds", f"SELECT day, {columns} FROM mart.daily WHERE region = 'eu'")
    assert shop.stock()["notes"] == []
    _, *row = bi.rows("SELECT * FROM mart.kinds")[0]
    assert [bytes(each) if isinstance(each, memoryview) else each for each in row] == list(VALUES.values())
    shop.deliver(("new", 10, 1))
    assert shop.run()["notes"] == []


@pytest.mark.parametrize(
    ("column", "cause"),
    [(f"1 AS {'n' * 64}", "longer than the 63 bytes"), ("'a' || chr(0) AS note", "0x00: COPY daily")],
)
def test_what_postgres_cannot_hold_is_refused_with_its_cause(shop, bi, column, cause):
    shop.model("mart.daily", DAILY.format(f", {column}"))
    [note] = shop.stock()["notes"]
    assert cause in note
    assert bi.value("SELECT to_regclass('mart.orders')") is None


def test_tables_of_other_people_and_other_ledgers_are_left_alone(shop, bi, tmp_path, monkeypatch):
    bi.rows("CREATE SCHEMA mart; CREATE TABLE mart.daily AS SELECT 7 AS revenue")
    assert "did not make" in shop.stock()["notes"][0]
    assert bi.revenue() == 7
    bi.rows("DROP TABLE mart.daily")
    shop.do("team", "sync")

    other = Shop(tmp_path / "other")
    join(other, monkeypatch, publish=bi.url)
    assert "another ledger" in other.stock(days=3)["notes"][0]
    assert bi.revenue() == 2000


def test_a_target_that_was_down_fails_no_run_and_catches_up(shop, bi, postgres):
    shop.stock()
    postgres.stop()
    try:
        for n in (1, 2):
            shop.deliver((f"new{n}", 8 + n, 50))
            result = shop.run()
        assert result["status"] == "published" and "is behind" in result["notes"][0]
        assert shop.do("status")["behind"] == ["PostgreSQL (TEST_PUBLISH_URL)"]
        assert postgres.password not in shop.cli("team", "sync").text
    finally:
        postgres.start()
    assert shop.do("status")["behind"] == []
    assert bi.revenue() == 2100


def test_halfway_through_a_publish_readers_see_the_old_release_and_a_crash_keeps_it(shop, bi, postgres):
    shop.stock()
    shop.deliver(("new", 10, 50))
    with ThreadPoolExecutor(1) as pool, bi.holding("LOCK mart.daily IN SHARE MODE"):  # It lets readers in, not writers.
        run = pool.submit(shop.run)
        bi.wait_for_blocked_writer("mart.daily")
        written = "SELECT 1 FROM pg_locks WHERE relation = 'mart.orders'::regclass AND mode = 'RowExclusiveLock'"
        assert bi.rows(written)
        assert bi.rows(TOGETHER) == [(1, 2000, 2000, 2000)]
        postgres.stop()
        try:
            assert "is behind" in run.result()["notes"][0]
        finally:
            postgres.start()
    assert bi.rows(TOGETHER) == [(1, 2000, 2000, 2000)]
    shop.do("team", "sync")
    assert bi.rows(TOGETHER) == [(2, 2050, 2050, 2050)]


def test_a_polling_reader_never_sees_two_releases_mixed(shop, bi):
    shop.stock()
    with bi.polling(TOGETHER) as seen:
        for n in range(4):
            shop.deliver((f"new{n}", 10, 10))
            shop.run()
    assert len(seen) > 2
    assert seen <= {(n + 1, *[2000 + 10 * n] * 3) for n in range(5)}


def test_a_long_transaction_keeps_its_release_and_holds_up_no_publish(shop, bi):
    shop.stock()
    with bi.holding(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {TOGETHER}") as report:
        shop.deliver(("new", 10, 50))
        assert shop.run()["notes"] == []
        assert bi.revenue() == 2050
        report.execute(TOGETHER)
        assert report.fetchall() == [(1, 2000, 2000, 2000)]
