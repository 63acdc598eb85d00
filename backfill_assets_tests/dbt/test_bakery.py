"""A dbt project, unchanged, under the gate."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import dagster as dg
import pytest

from backfill_assets import definitions, sql
from backfill_assets_tests.dbt.conftest import contents, dbt
from backfill_assets_tests.iceberg.lake import Lake
from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.slow

BUILDS = {
    "main.stg_orders": ("daily", "ordered_at"),
    "main_finance.orders": ("daily", "ordered_at"),
    "main_finance.daily_revenue": ("daily", "day"),
    "main_finance.running_revenue": ("whole", "sold_on"),
    "main.countries": ("unpartitioned", None),
    "main.stg_customers": ("unpartitioned", None),
    "main_finance.customer_values": ("unpartitioned", None),
    "main_finance.spine": ("unpartitioned", None),
}
REVENUE = "SELECT sum(amount) FROM main_finance.orders"


@pytest.fixture
def live(bakery):
    bakery.init()
    bakery.configure(metrics={"revenue": {"owner": "finance"}}, history={"settle_days": 2})
    assert bakery.run()["status"] == "published"
    return bakery


def deliver(bakery, *rows):
    name = f"later{len(list(bakery.dbt.root.glob('landing/orders/*')))}.csv"
    bakery.dbt.write(f"landing/orders/{name}", "\n".join(["order_id,customer_id,ordered_at,cents,status", *rows, ""]))


def assert_as_dbt_made_them(bakery, monkeypatch):
    monkeypatch.chdir(bakery.dbt.root)  # dbt's views name their files from there.
    for table in BUILDS:
        assert contents(bakery.root / "warehouse.duckdb", table) == contents(bakery.dbt.root / "bakery.duckdb", table)


def test_two_commands_give_each_table_the_columns_types_and_rows_that_dbt_gives_it(live, monkeypatch):
    assert_as_dbt_made_them(live, monkeypatch)
    models = live.do("validate")["models"]
    assert {table: (model["build"], model["day"]) for table, model in models.items()} == BUILDS
    assert "window function" in models["main_finance.running_revenue"]["not_incremental"]
    live.do("verify", "--rebuild")


def test_iceberg_gets_dbts_columns_and_partitions_by_a_day_of_its_own(live):
    live.configure(publish={"iceberg": {"path": "lake", "name": "shop"}})
    deliver(live, "900,1,2025-01-02 10:00:00,100,paid")
    assert live.run_and_approve()["notes"][1:] == []
    lake = Lake(live)
    for table, (build, _) in BUILDS.items():
        columns, rows = contents(live.root / "warehouse.duckdb", table)
        names = [name for name, _ in columns]
        assert lake.rows(table, sql.names(names)) == rows
        added = [field.name for field in lake.table(table).spec().fields]
        assert lake.arrow(table).column_names == names + added and added == ["_day"] * (build != "unpartitioned")
    assert live.do("verify")["status"] == "ok"


def test_all_that_is_not_carried_over_is_listed_at_once(bakery):
    for notes in (bakery.init()["notes"], bakery.do("validate")["notes"]):
        for expected in (
            "model stamped, and with it stamped_count",
            "stamped.sql:1: now reads the clock",
            "models/main/scored.py, which then takes its place",
            "set `dbt.sources.customer_history`",
            "Left out: the test orders_are_recent",
            "running_revenue: Hooks are not run",
            "customers: Only the whole-table SQL is used",
        ):
            assert sum(expected in note for note in notes) == 1, expected
    assert "Parts of the dbt project are not carried over" in bakery.run()["notes"][0]

    bakery.configure(dbt={"skip": None})
    errors = bakery.run(code=2)["errors"]
    assert len(errors) == 3 and all("under `dbt.skip`" in error for error in errors)


def test_a_model_of_the_projects_own_takes_the_place_of_one_that_cannot_run(bakery):
    bakery.init()
    bakery.configure(dbt={"skip": ["scored", "customer_history"]})
    bakery.model("main.stamped", "SELECT day, order_id, ordered_at AS loaded_at FROM main_finance.orders")
    bakery.run()
    assert bakery.rows("FROM main.stamped_count") == [(11,)]


def test_a_late_row_is_held_approved_explained_and_rolled_back(live, monkeypatch):
    before = live.value(REVENUE)
    deliver(live, "99,3,2025-01-02 12:00:00,5000,paid")
    held = live.run(code=3)
    assert (set(held["waits_for"]), live.value(REVENUE)) == ({"finance"}, before)

    changed = live.do("approve", held["backfill"], "--by", "finance")["changed"]
    assert changed["main_finance.daily_revenue"] == ["2025-01-02"]
    assert len(changed["main_finance.running_revenue"]) == 5
    dbt(live.dbt.root, "run", "--full-refresh")
    assert_as_dbt_made_them(live, monkeypatch)

    # That `dbt run` has replaced the manifest, which stops no explanation and no decision.
    why = live.cli("why", "revenue", "2025-01").out
    assert "later1.csv" in why and "finance" in why
    live.do("rollback", "--by", "ana", "--reason", "A test order")
    assert live.value(REVENUE) == before
    assert "Run `dbt compile --full-refresh`" in live.run(code=2)["error"]


def test_an_edited_macro_is_a_logic_change_with_its_diff(live):
    macro = live.dbt.root / "macros/money.sql"
    macro.write_text(macro.read_text().replace("/ 100", "/ 50"))
    assert "older than macros/money.sql. Run `dbt compile --full-refresh`" in live.run(code=2)["error"]

    live.compile()
    assert "An edit to main.stg_orders is waiting" in live.run()["notes"][0]
    held = live.run("--kind", "correction", code=3)
    live.do("report", held["backfill"], "--output", report := live.root / "report.html")
    assert "+select * exclude (cents, status), (cents / 50)" in report.read_text()
    assert live.do("test", "cents_become_euros", code=1)["tests"][0]["unexpected"] == [
        {"amount": "5.00", "status": "paid"}
    ]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("models/marts/spine.sql", "select 1"),
        ("models/marts/new.sql", "select 1"),
        ("models/marts/marts.yml", "models: []"),
        ("tests/few_orders_are_free.sql", None),
    ],
)
def test_a_manifest_that_is_older_than_a_file_is_refused(bakery, path, text):
    bakery.dbt.write(path, text) if text else (bakery.dbt.root / path).unlink()
    assert f"older than {path}. Run `dbt compile --full-refresh`" in bakery.init(code=2)["error"]
    assert not bakery.root.exists()


def test_a_file_that_was_only_saved_again_makes_it_no_older(bakery):
    os.utime(bakery.dbt.root / "models/marts/orders.sql")
    bakery.init()


def test_a_manifest_for_an_incremental_run_is_refused(bakery):
    dbt(bakery.dbt.root, "compile")
    assert "compiled for an incremental run" in bakery.init(code=2)["error"]
    bakery.manifest.with_name("run_results.json").unlink()
    assert "its run_results.json is not beside it" in bakery.init(code=2)["error"]
    bakery.manifest.write_text("[]")
    assert "this is no dbt manifest" in bakery.init(code=2)["error"]


def test_tests_keep_their_severity_and_their_thresholds(live):
    deliver(live, "90,1,2025-01-06 10:00:00,0,paid", "91,1,2025-01-06 10:00:00,100,lost")
    outcome = live.run()
    assert findings(outcome, "warn") >= {"few_orders_are_free", "accepted_values_stg_orders_status__paid__returned"}

    deliver(live, "92,1,2025-01-06 11:00:00,0,paid")
    failed = live.run(code=1)
    assert findings(failed, "fail") == {"few_orders_are_free"}
    live.do("waive", failed["backfill"], "few_orders_are_free", "--by", "ana", "--reason", "Samples")
    assert live.value("SELECT count(*) FROM main_finance.orders WHERE amount = 0") == 2


def test_a_test_runs_when_only_the_other_table_that_it_reads_has_changed(bakery):
    bakery.edit_manifest(
        lambda nodes: nodes["orders"].update(
            compiled_code='select *, \'DE\' as country from "bakery"."main"."stg_orders"'
        )
    )
    bakery.init()
    bakery.run()
    bakery.dbt.write("landing/customers/customers.csv", "customer_id,Full Name,country\n1,Ada,DE\n3,Cy,NO\n")
    assert findings(bakery.run(code=1), "fail") == {"relationships_orders_customer_id__customer_id__ref_stg_customers_"}


def test_a_weaker_test_waits_for_the_owner(live):
    live.edit_manifest(lambda nodes: nodes["few_orders_are_free"]["config"].update(error_if="> 100"))
    assert live.run(code=3)["waits_for"] == ["finance"]


def test_an_edited_seed_is_a_delivery_and_so_is_its_undoing(live):
    seed, vat = live.dbt.root / "seeds/countries.csv", "SELECT vat::VARCHAR FROM main.countries WHERE code = 'DE'"
    original = seed.read_text()
    seed.write_text(original.replace("0.19", "0.16"))
    assert "main.countries" in live.run()["changed"]
    assert live.value(vat) == "0.16"
    seed.write_text(original)
    live.run()
    assert live.value(vat) == "0.19"


def test_unit_tests_run(bakery):
    bakery.init()
    results = {test["name"]: test["status"] for test in bakery.do("test")["tests"]}
    assert results == {
        "revenue_is_summed_by_day": "pass",
        "an_unknown_customer_has_no_country": "pass",
        "cents_become_euros": "pass",
        "only_newer_orders_are_added": "skip",
    }


def test_simple_metrics_become_contracts(live):
    assert live.do("why", "german_buyers", "2025-01")["value"] == 1
    assert live.do("why", "revenue", "2025-01")["value"] == live.value(REVENUE)


def test_descriptions_owners_tags_and_tests_reach_dagster(live):
    defs = definitions(live.root)
    dg.Definitions.validate_loadable(defs)
    key = dg.AssetKey(["main_finance", "orders"])
    spec = next(spec for spec in defs.resolve_all_asset_specs() if spec.key == key)
    assert spec.description.startswith("One row for each paid order.")
    assert (spec.owners, spec.tags["finance"]) == (["books@example.com"], "")
    assert spec.metadata["dagster/column_schema"].columns[0].description == "In euros, with VAT."
    assert "unique_orders_order_id" in {check.name for check in defs.assets[0].check_specs if check.asset_key == key}


def test_a_source_is_found_among_given_files_or_is_pulled(bakery, tmp_path, monkeypatch):
    exports = shutil.move(bakery.dbt.root / "landing", tmp_path / "exports")
    *_, advice, mistake = bakery.init("--from", exports / "orders")["notes"]
    assert "nothing delivers the source shop.customers" in mistake
    assert "exports of shop.customers" in advice and "--from FOLDER" in advice
    assert "nothing delivers the source shop.customers" in bakery.run(code=2)["error"]

    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("CREATE TABLE people AS SELECT 1 AS id, 'DE' AS country UNION SELECT 2, 'NA'")
    monkeypatch.setenv("SHOP_URL", f"sqlite:///{tmp_path}/shop.db")
    pull = {"url_env": "SHOP_URL", "query": "SELECT id AS customer_id, 'Ada' AS full_name, country FROM people"}
    columns = {"customer_id": "bigint", "Full Name": "text", "country": "text"}
    bakery.configure(sources={"customers": {"kind": "extracts", "pull": pull, "columns": columns}})
    bakery.run()
    assert bakery.rows("SELECT country, count(*) FROM main_finance.orders GROUP BY 1 ORDER BY 1") == [
        ("DE", 6),
        ("NA", 5),
    ]


def test_the_project_can_live_in_the_dbt_folder(bakery):
    bakery.root = bakery.dbt.root
    bakery.init()
    assert json.loads(bakery.cli("--json", "run").out)["status"] == "published"
