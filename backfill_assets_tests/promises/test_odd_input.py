"""Names and values stay data, and `query` only reads."""

import csv

import pytest

from backfill_assets.store.files import sha256
from backfill_assets_tests.sandbox import Sandbox
from backfill_assets_tests.upkeep.damage import stored

ODD = 'it\'s "odd"; DROP TABLE x; -- [a-z]*? {b} %s $1 :c \\ é漢🙂'
COLUMNS = ["select", "it's", 'say "hi"', "größe 漢", "a.b [c]*"]
VALUES = [ODD, "../../x", "*", "'); SELECT 1; --", "=1+1", "two\nlines", "a=b/c"]


def test_odd_folders_files_columns_values_and_reasons_go_through_every_step(tmp_path):
    box = Sandbox(tmp_path / "day=1999-01-01" / ODD.replace("\\", ""), today="2025-01-11")
    key, segment = COLUMNS[1], COLUMNS[2]
    columns = {"order": "date", "group": "integer", "from": "integer"} | dict.fromkeys(COLUMNS, "text")
    source = {"kind": "changes", "path": "in box", "key": [key], "day": "order", "authority": ["group"]}
    box.configure(
        name=ODD,
        start="2025-01-01",
        end="2025-01-02",
        sources={"table": source | {"columns": columns, "not_null": COLUMNS}},
        models={"select.where": {"key": [key], "not_null": COLUMNS}},
        metrics={"total": {"model": "select.where", "value": 'sum("from")', "by": [segment], "owner": ODD}},
    )
    box.model("select.where", 'SELECT * FROM staging."table"')

    def deliver(file, day, version, amount):
        with box.write(f"in box/{file}", "").open("w", newline="") as handle:
            csv.writer(handle).writerows([columns, *([day, version, amount, *[each] * 5] for each in VALUES)])

    deliver("[a]* it's?.csv", "2025-01-01", 1, 10)
    box.run("--reason", ODD, "--by", ODD)
    deliver('a "b" 漢 {c}.csv', "2025-01-02", 2, 20)
    held = box.run("2025-01-01", "2025-01-02", "--reason", "../" + ODD, code=3)["backfill"]
    assert box.cli("show", held).code == box.cli("status").code == 0
    assert box.do("approve", held, "--by", ODD, "--note", ODD)["status"] == "published"
    box.do("rollback", "--by", "Robert'); DROP TABLE events; --", "--reason", ODD)
    for file in stored(box, "tables/**/*") + stored(box, "landed/**/*"):
        file.unlink()
    box.do("verify", "--repair", "--rebuild")
    box.do("gc", "--apply")

    rows = box.do("query", 'FROM "select"."where"', "--release", 2)
    assert sorted([row[each] for each in COLUMNS] for row in rows) == [[each] * 5 for each in sorted(VALUES)]
    assert box.value('SELECT sum("from") FROM "select"."where"') == 10 * len(VALUES)
    assert box.rows("SELECT reason FROM ops.releases ORDER BY release") == [(ODD,), ("../" + ODD,), (ODD,)]
    assert {row[0] for row in box.rows("SELECT segment FROM ops.figures")} >= set(VALUES)
    assert [each.name for each in tmp_path.glob("*/*")] == [box.root.name]


def test_a_folder_named_like_a_pattern_does_not_read_its_neighbour(tmp_path):
    boxes = [Sandbox(tmp_path / name) for name in ("shop1", "shop[1]")]
    for amount, box in enumerate(boxes):
        source = {"kind": "extracts", "path": "in", "day": "on", "columns": {"on": "date", "amount": "integer"}}
        box.configure(name="shop", start="2025-01-01", end="2025-01-01", sources={"sales": source})
        box.write("in/a.csv", f"on,amount\n2025-01-01,{amount}\n")
        box.run()

    assert [box.do("query", "SELECT amount FROM staging.sales") for box in boxes] == [[{"amount": 0}], [{"amount": 1}]]


WRITES = [
    "DELETE FROM mart.daily",
    "DROP VIEW mart.daily; SELECT 1",
    "CREATE TABLE mine AS SELECT 1; SELECT 1",
    "COPY (SELECT 1) TO '{file}'",
    "SELECT 1; COPY (SELECT 1) TO '{file}'; SELECT 1",
    "WITH x AS (COPY (SELECT 1) TO '{file}') SELECT 1",
    "WITH x AS MATERIALIZED /* a */ ( -- b\n copy (SELECT 1) TO '{file}') SELECT 1",
    "FROM query($$WITH x AS (COPY (SELECT 1) TO '{file}') SELECT 1$$)",
    "FROM enable_logging(storage = 'file', storage_path = '{store}/logs')",
    "FROM system.main.\"Enable_Profiling\" (format := 'json', save_location := '{file}')",
    "COPY (PIVOT mart.daily ON region) TO '{file}'",
    "EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'",
    "EXPORT DATABASE '{store}/export'",
    "ATTACH '{root}/warehouse.duckdb' AS w; DROP VIEW w.mart.daily; SELECT 1",
    "SET enable_external_access = true; SELECT 1",
]


def test_a_query_cannot_alter_tables_or_stored_files(small):
    small.run()
    places = {"root": small.root, "store": small.root / ".backfill/store", "file": stored(small, "tables/**/*")[0]}

    def files():
        return {each: sha256(each) for each in (*stored(small), small.root / "warehouse.duckdb")}

    before = files()
    for text in WRITES:
        result = small.cli("query", text.format(**places))
        assert files() == before, text
        assert result.code == 2 and "only reads" in result.err, text
    assert small.cli("query", "SELECT 1", "--output", places["file"]).code == 2
    assert files() == before


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("SELECT max(copy) AS query FROM (SELECT 'é (copy' AS copy FROM range(2))", {"query": "é (copy"}),
        ("PIVOT (SELECT 'a' AS k, 1 AS v FROM unnest([1, 2])) ON k USING sum(v)", {"a": 2}),
    ],
)
def test_a_query_that_only_reads_is_not_mistaken_for_a_write(shop, text, answer):
    assert shop.do("query", text) == [answer]
