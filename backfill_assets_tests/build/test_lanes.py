"""Chunks that are landed or built side by side give what they give one by one."""

import pytest

from backfill_assets import sql
from backfill_assets.landing import index
from backfill_assets.store.lanes import side_by_side
from backfill_assets_tests.sandbox import Shop, findings, january

pytestmark = pytest.mark.thorough


def built(shop, chunk_days):
    shop.configure(engine={"chunk_days": chunk_days}, models={"mart.recent": {"lookback": 2}})
    shop.model(
        "mart.recent",
        "SELECT d.day, sum(usd) AS usd FROM days d JOIN mart.orders o ON o.day IN (d.day, d.day - 2) GROUP BY 1",
    )
    shop.write("landing/rates/later.csv", "currency,valid_from,rate\nEUR,2025-01-04,2\nEUR,2025-01-08,3\n")
    for day in range(1, 11):  # Each file also moves an order of the day before, and repeats one.
        shop.deliver((f"a{day}", day, day), (f"b{day}", day, 100), (f"a{day - 1}", day, 7, "us", 2), ("b1", 1, 100))
    shop.run()
    tables = ("raw.orders", "staging.orders", "mart.orders", "mart.daily", "mart.recent")
    rows = [
        shop.rows(f"SELECT COLUMNS(lambda name: name <> '_landed_at') FROM {table} ORDER BY ALL") for table in tables
    ]
    return rows, shop.rows("SELECT table_name, day, data_version FROM ops.partitions ORDER BY ALL")


def test_the_rows_and_fingerprints_are_those_of_one_chunk(tmp_path, monkeypatch):
    in_one = built(Shop(tmp_path / "one"), chunk_days=31)
    monkeypatch.setattr(index, "_GROUP_BYTES", 300)

    assert built(Shop(tmp_path / "many"), chunk_days=2) == in_one


def test_a_day_that_breaks_a_model_is_found_and_the_chunks_after_it_are_built(shop):
    shop.configure(engine={"chunk_days": 2})
    shop.model("mart.coded", "SELECT day, region::INTEGER AS code FROM staging.orders")
    shop.deliver(*((f"o{day}", day, 1, "abc" if day == 5 else "1") for day in range(1, 11)))

    outcome = shop.run(code=1)

    assert findings(outcome, "fail") == {"build"}
    assert shop.rows("SELECT day::TEXT FROM mart.coded ORDER BY 1") == [(january(n),) for n in range(1, 11) if n != 5]


def test_each_lane_has_its_own_tables_until_the_next_result_is_asked_for(shop):
    def work(lane, n):
        lane.db.execute(f"CREATE OR REPLACE VIEW days AS SELECT {n}; CREATE OR REPLACE TEMP TABLE output AS FROM days")
        return lane

    with shop.open() as ws:
        seen = [lane.db.execute("FROM days, output").fetchall() for lane in side_by_side(ws.engine, work, range(5))]

        assert seen == [[(n, n)] for n in range(5)]
        assert ws.engine.db.execute("SELECT database_name FROM duckdb_databases() WHERE NOT internal").fetchall() == [
            ("memory",)
        ]


def test_items_that_would_not_fit_in_memory_together_are_left_to_the_caller(shop):
    shop.configure(engine={"memory_limit": "200MB"})

    with shop.open() as ws:
        done = [list(side_by_side(ws.engine, lambda _, n: n, [1, 2], size)) for size in (10**8, 10**8 + 1)]

    assert done == [[1, 2], []]


def test_a_failure_stops_the_other_lane(shop):
    queries = ["SELECT 1", "SELECT error('no')", "SELECT count(*) FROM range(1e15::BIGINT)"]

    with shop.open() as ws:
        assert list(side_by_side(ws.engine, lambda lane, query: lane.db.execute(query).fetchall(), queries)) == [[(1,)]]


@pytest.mark.parametrize("files", [1, 2])
def test_the_records_of_a_parquet_file_keep_their_order(shop, monkeypatch, files):
    """The list has it read record by record. Of a key's rows with the same version, the last one wins."""
    monkeypatch.setattr(index, "_GROUP_BYTES", 400_000)
    (folder := shop.root / "landing/orders").mkdir()
    for file in range(files):
        sql.connect().execute(f"""
            COPY (SELECT 'o{file}-' || range % 10 AS id, DATE '2025-01-02' AS ordered_on, range + 1 AS amount,
                         'eu' AS region, 1 AS version, [range] AS tags FROM range(30000))
            TO {sql.literal(folder / f"{file}.parquet")} (ROW_GROUP_SIZE 2048)""")

    shop.run()

    assert shop.value("SELECT count(*) FROM raw.orders WHERE amount <> _row") == 0
    assert shop.revenue() == files * sum(range(29991, 30001))
