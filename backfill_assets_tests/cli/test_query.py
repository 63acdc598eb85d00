"""`backfill query`: exact values out, and nothing changed."""

from decimal import Decimal

import duckdb
import pytest


def test_json_keeps_every_digit_and_every_column(shop):
    query = """SELECT 12345678901234567890.12::DECIMAL(38, 2) AS n, DATE '2025-01-02' AS n, NULL AS no,
                      [1.5] AS list, 'nan'::DOUBLE AS x"""
    assert shop.do("query", query) == [
        {"n": Decimal("12345678901234567890.12"), "n_1": "2025-01-02", "no": None, "list": [Decimal("1.5")], "x": "nan"}
    ]


def test_rows_can_be_traced_to_their_delivery(stocked):
    path = stocked.deliver(("eu9", 9, 101, "eu", 2))
    stocked.run()
    traced = """SELECT path, _row FROM staging.orders JOIN ops.batches ON batch = _batch AND landed_at = _landed_at
                WHERE id = 'eu9'"""
    assert stocked.do("query", traced) == [{"path": path, "_row": 1}]


def test_exports(shop, tmp_path):
    query = "SELECT '=1+1' AS formula, '-5' AS number, -1.10 AS amount, sum(9007199254740993) AS big"
    for name in ("out.csv", "out.parquet"):
        assert shop.do("query", query, "--output", tmp_path / name)["rows"] == 1
    assert (tmp_path / "out.csv").read_text() == "formula,number,amount,big\n'=1+1,-5,-1.10,9007199254740993\n"
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall() == [
        ("=1+1", "-5", Decimal("-1.10"), 9007199254740993)
    ]


def test_a_large_sum_inside_a_list_is_exported_exactly(shop, tmp_path):
    shop.do("query", "SELECT [sum(9007199254740993)] AS sums", "--output", tmp_path / "out.parquet")
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall() == [([9007199254740993],)]


def test_a_pivot_can_be_exported(stocked, tmp_path):
    query = "PIVOT (SELECT region, revenue FROM mart.daily) ON region USING sum(revenue)"
    stocked.do("query", query, "--output", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "eu,us\n1000.00,1000.00\n"


def test_a_terminal_is_sent_no_escape_codes_from_the_data(shop):
    assert shop.cli("query", "SELECT chr(27) || '[2J[bold]' AS text").out.splitlines()[1] == "\\x1b[2J[bold]"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["FROM mart.daily"], "Nothing is published yet"),
        (["SELEC 1"], "syntax error"),
        (["SELECT timezone('Europe/Pariss', now())"], "Unknown TimeZone"),
        (["WITH gone AS (DELETE FROM ops.releases RETURNING *) FROM gone"], "only reads"),
        (["DROP TABLE ops.releases"], "only reads"),
        (["SELECT 1", "--release", "3"], "There is no release 3"),
        (["SELECT 1", "--backfill", "b9"], "There is no backfill b9"),
        (["SELECT 1", "--as-of", "2020-01-01"], "Nothing had been published by"),
        (["SELECT 1", "--as-of", "last week"], "is not a time"),
        (["SELECT 1", "--release", "1", "--backfill", "b1"], "only one of"),
        (["SELECT 1", "--output", "rows.xls"], "must end in .csv or .parquet"),
    ],
)
def test_a_wrong_query_says_why(shop, arguments, expected):
    result = shop.cli("query", *arguments)
    assert (result.code, expected in result.err) == (2, True), result.text


def test_a_column_is_not_lost_to_the_key_that_another_is_given(shop):
    assert shop.do("query", "SELECT 1 a, 2 a, 3 a_1, 4 a") == [{"a": 1, "a_2": 2, "a_1": 3, "a_3": 4}]


def test_a_small_decimal_is_printed_in_full(shop):
    printed = shop.cli("query", "SELECT 0::DECIMAL(38, 10) AS zero, 0.0000001 AS small").out
    assert printed.split()[2:] == ["0.0000000000", "0.0000001"]


def test_an_export_that_fails_part_way_leaves_the_earlier_file(shop):
    file = shop.write("out.csv", "earlier")
    query = "SELECT if(n < 500_000, n, error('late')) FROM range(600_000) t(n)"
    assert shop.cli("query", query, "--output", file).code == 2
    assert file.read_text() == "earlier"
