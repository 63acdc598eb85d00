"""The definitions, executed in this process against the project's real instance, with either way of recording."""

import subprocess
import sys
import time
from datetime import date

import dagster as dg
import pytest
import yaml
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from backfill_assets import Warehouse, definitions
from backfill_assets.core.requests import Request
from backfill_assets.defs import history
from backfill_assets.errors import UsageError
from backfill_assets.workflow import decisions, runs
from backfill_assets.workflow.journaling import journaled
from backfill_assets.workspace import Workspace
from backfill_assets_tests.defs.project import (
    DAY_1,
    DAY_2,
    DAY_3,
    DAYS,
    LATE_ORDER,
    ORDERS,
    RELEASE,
    REVENUE,
    failure,
    three_days,
)
from backfill_assets_tests.defs.shop import SETTINGS

pytestmark = pytest.mark.thorough


@pytest.fixture
def shop(tmp_path, api):
    with three_days(tmp_path) as project:
        yield project


@pytest.mark.quick
def test_the_graph_is_tables_then_release_then_consumers_and_all_of_it_is_described(shop):
    defs = definitions(shop.root)
    dg.Definitions.validate_loadable(defs)

    specs = defs.resolve_all_asset_specs()
    assert {each.key.to_user_string(): sorted(d.asset_key.to_user_string() for d in each.deps) for each in specs} == {
        "raw/orders": [],
        "staging/orders": ["raw/orders"],
        "mart/orders": ["staging/orders"],
        "mart/revenue": ["mart/orders"],
        "release": ["mart/revenue"],
        "consumers/dashboard": ["mart/revenue", "release"],
    }
    checks = list(defs.assets[0].check_specs)
    assert {each.name for each in checks if each.asset_key == RELEASE} == {
        "gate",
        "up_to_date",
        "revenue",
        "positive",
        "books",
    }
    assert all(each.description for each in [*specs, *checks, *defs.jobs, *defs.schedules, *defs.sensors])
    assert defs.resolve_schedule_def("daily").default_status == dg.DefaultScheduleStatus.RUNNING


def test_a_child_is_partitioned_like_its_parent_and_built_after_it(shop):
    columns = {"order_id": "text", "n": "integer"}
    lines = {"kind": "changes", "path": "lines.csv", "key": list(columns), "parent": "orders", "columns": columns}
    shop.configure(sources={"lines": lines})
    (shop.root / "lines.csv").write_text(f"order_id,n\neast-{DAY_2},1\n")
    staged = dg.AssetKey(["staging", "lines"])

    (spec,) = (spec for spec in definitions(shop.root).resolve_all_asset_specs() if spec.key == staged)
    assert {dep.asset_key.to_user_string() for dep in spec.deps} == {"raw/lines", "staging/orders"}
    assert shop.launch(DAY_2, DAY_2, only=[staged]).success
    assert shop.launch().success
    assert shop.versions(staged).keys() == set(DAYS)


def test_the_repository_root_offers_a_seeded_example(tmp_path):
    code = "from backfill_assets.defs.location import defs; defs.resolve_assets_def(['mart', 'daily_revenue'])"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert [each.name for each in tmp_path.iterdir()] == ["backfill-demo"]
    assert any((tmp_path / "backfill-demo/landing").rglob("*.csv"))


def test_importing_the_package_does_not_import_dagster():
    code = "import sys, backfill_assets; sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.quick
def test_a_launch_publishes_and_records_each_day_once(shop):
    assert shop.launch(by="ana", reason="First load").success

    assert shop.revenue() == 300
    assert (shop.backfills()[0].request.by, shop.backfills()[0].request.reason) == ("ana", "First load")
    made = [each.asset_materialization for each in shop.instance.fetch_materializations(REVENUE, limit=99).records]
    assert [(each.partition, each.metadata["dagster/partition_row_count"].value) for each in made] == [
        (day, 2) for day in reversed(DAYS)
    ]
    assert [column.name for column in made[0].metadata["dagster/column_schema"].schema.columns] == [
        "day",
        "region",
        "revenue",
    ]
    assert shop.passed(ORDERS, "key_unique") == shop.passed(ORDERS, "positive") == dict.fromkeys(DAYS, True)
    assert shop.checks(RELEASE, "books")[None].metadata["delta"].value == 0
    assert shop.versions(RELEASE) == {None: "release-1"}


def test_dagster_calls_a_day_and_release_stale_only_when_its_code_has_changed(shop):
    def status(key, day):
        graph = definitions(shop.root).resolve_asset_graph()
        resolver = CachingStaleStatusResolver(shop.instance, graph, LoadingContextForTest(shop.instance))
        return resolver.get_status(key, day).value

    shop.configure(models={"mart.total": {"build": "unpartitioned"}})
    shop.model("total", "select sum(amount) as total from mart.orders")
    shop.launch()
    assert status(REVENUE, DAY_2) == status(RELEASE, None) == "FRESH"
    shop.deliver(LATE_ORDER)
    shop.launch(DAY_2, DAY_2)
    assert shop.job("reject", backfill="b2", by="ana").success
    assert status(REVENUE, DAY_2) == status(RELEASE, None) == "FRESH"
    shop.model("revenue", "select day, region, 2 * sum(amount) as revenue from mart.orders group by all")
    assert (status(ORDERS, DAY_2), status(REVENUE, DAY_2), status(RELEASE, None)) == ("FRESH", "STALE", "STALE")


def test_a_failed_check_shows_its_day_and_rows_and_publishes_nothing(shop):
    shop.deliver(f"<b>x|y</b>,{DAY_2},,1,1")

    assert "1 row with no region, on 2025-01-02" in failure(shop.launch())
    assert shop.passed(ORDERS, "not_null") == {DAY_1: True, DAY_2: False, DAY_3: True}
    assert r"\<b\>x\|y\</b\>" in shop.checks(ORDERS, "not_null")[DAY_2].metadata["samples"].value
    assert set(shop.versions(ORDERS)) == set(shop.versions(REVENUE)) == {DAY_1, DAY_3}
    assert (shop.versions(RELEASE), shop.passed(RELEASE, "gate"), shop.states()) == ({}, {None: False}, ["failed"])


@pytest.mark.quick
def test_a_hold_does_not_look_published_until_its_owner_approves(shop):
    shop.launch()
    shop.deliver(LATE_ORDER)

    assert "b2 is held for the approval of finance" in failure(shop.launch())
    assert (shop.revenue(), shop.versions(RELEASE)) == (300, {None: "release-1"})
    assert shop.passed(RELEASE, "revenue") == shop.passed(RELEASE, "gate") == {None: False}
    assert shop.checks(RELEASE, "revenue")[None].metadata["largest_move_percent"].value == 40

    assert "Nothing was approved" in failure(shop.job("approve", backfill="b2", by="intern"))
    assert (shop.revenue(), shop.passed(RELEASE, "gate")) == (300, {None: False})
    assert shop.job("approve", backfill="b2", by="finance").success
    assert (shop.revenue(), shop.versions(RELEASE)) == (340, {None: "release-2"})
    assert shop.passed(RELEASE, "revenue") == shop.passed(RELEASE, "gate") == {None: True}
    published = shop.instance.get_latest_materialization_event(RELEASE).asset_materialization
    assert "Restatement of revenue" in published.metadata["note for finance"].value


@pytest.mark.parametrize("decision", ["reject", "rollback"])
def test_after_a_decision_dagster_shows_the_live_versions_again(shop, decision):
    shop.launch(DAY_1, DAY_2)
    live = shop.versions(REVENUE)
    shop.deliver(LATE_ORDER)
    shop.launch()
    assert shop.versions(REVENUE)[DAY_2] != live[DAY_2]

    if decision == "reject":
        assert shop.job("reject", backfill="b2", by="ana").success
    else:
        shop.job("approve", backfill="b2", by="finance")
        with Workspace.open(shop.root) as ws:
            decisions.name_release(ws, 1, "before", "ana")
        assert shop.job("rollback", by="ana", reason="Wrong file", to="before").success

    assert shop.revenue() == 200
    assert shop.versions(REVENUE) == live | {DAY_3: "absent"}
    assert shop.passed(RELEASE, "gate") == {None: True}


def test_a_declared_check_fails_its_day_and_can_be_waived(shop):
    shop.deliver(f"refund,{DAY_3},east,-5,1")

    assert "The query returns 1 row" in failure(shop.launch())
    assert shop.passed(ORDERS, "positive") == {DAY_1: True, DAY_2: True, DAY_3: False}
    assert shop.job("waive", backfill="b1", check="positive", by="ana", reason="A refund").success
    assert shop.revenue() == 295
    assert "Waived by ana" in shop.checks(ORDERS, "positive")[DAY_3].description


def test_a_launch_without_release_says_so_and_can_be_resumed(shop):
    assert shop.launch(only=[ORDERS]).success

    [backfill] = shop.backfills()
    assert (backfill.state, backfill.note) == ("building", "It was launched without `release`.")
    assert "b1: It was launched without" in shop.sensor("stopped_backfills").skip_message
    assert shop.job("resume", backfill="b1").success
    assert (shop.revenue(), set(shop.versions(REVENUE))) == (300, set(DAYS))


def test_a_backfill_over_the_size_limit_builds_nothing_until_it_is_approved(shop):
    shop.configure(backfills={"approve_over_days": 2})

    assert "over 2 need approval" in failure(shop.launch())
    assert shop.versions(REVENUE) == {}
    shop.job("approve", backfill="b1", by="ana")
    assert (shop.revenue(), set(shop.versions(REVENUE))) == (300, set(DAYS))


def test_the_daily_run_publishes_the_new_day_and_reports_a_hold_once(shop):
    shop.launch(DAY_1, DAY_2)
    shop.deliver(LATE_ORDER)

    assert shop.job("daily_run").success
    assert (shop.revenue(), shop.versions(RELEASE)) == (300, {None: "release-2"})
    assert "approval of finance" in shop.checks(RELEASE, "gate")[None].description
    recorded = len(shop.instance.fetch_materializations(REVENUE, limit=99).records)
    assert shop.job("daily_run").success
    assert len(shop.instance.fetch_materializations(REVENUE, limit=99).records) == recorded


def test_a_freeze_holds_what_would_change_the_metric(shop):
    shop.launch(DAY_1, DAY_2)
    assert shop.job("freeze", subject="revenue", by="ana", reason="Audit").success

    assert "frozen" in failure(shop.launch(DAY_3, DAY_3))
    assert shop.job("unfreeze", subject="revenue", by="ana").success
    assert shop.job("resume", backfill="b2").success
    assert shop.revenue() == 300


def test_a_launch_with_a_scope_admits_only_its_rows(shop):
    shop.configure(sources={"orders": yaml.safe_load(SETTINGS)["sources"]["orders"] | {"scope": ["region"]}})
    shop.launch(DAY_1, DAY_2)
    shop.deliver(f"east-{DAY_2},{DAY_2},east,51,2", f"west-{DAY_2},{DAY_2},west,99,2")

    assert shop.launch(DAY_2, DAY_2, scope=["region=east"]).success
    assert shop.revenue() == 201 and shop.backfills()[-1].request.scope == (("region", "east"),)
    assert "Write it as region=emea" in failure(shop.launch(scope=["east"]))


def test_a_wrong_request_fails_with_the_next_step(shop):
    assert "There is no backfill b9" in failure(shop.job("approve", backfill="b9", by="ana"))
    assert "`by` is empty" in failure(shop.job("approve", backfill="b9", by=""))
    assert "Write it as 2025-03-01" in failure(shop.launch(from_date="March"))
    with pytest.raises(UsageError, match="Did you mean orders"):
        definitions(shop.root, upstream={"order": ["export"]})


def test_the_drill_passes_until_a_stored_file_is_damaged(shop):
    assert shop.job("replay_drill").success  # Nothing is published yet.
    shop.launch()
    result = shop.job("replay_drill", period="2025-01")
    logged = [entry.user_message for entry in shop.instance.all_logs(result.run_id)]
    assert result.success
    assert any(line.startswith("mart.revenue: 3 days built again from raw") for line in logged)

    with Workspace.open(shop.root) as ws:
        [file] = ws.release().tables["mart.revenue"][date(2025, 1, 2)].detail["files"]
        ws.store.path(file).unlink()
    assert "It holds mart.revenue for 2025-01-0" in failure(shop.job("replay_drill"))


def test_unpartitioned_tables_sit_between_daily_ones(shop):
    shop.configure(models={"mart.total": {"build": "unpartitioned"}})
    shop.model("total", "select sum(amount) as total from mart.orders")
    shop.model("share", "select day, sum(amount) / any_value(total) as share from mart.orders, mart.total group by day")

    assert shop.launch().success
    assert set(shop.versions(dg.AssetKey(["mart", "total"]))) == {None}
    assert set(shop.versions(dg.AssetKey(["mart", "share"]))) == set(DAYS)
    assert shop.passed(dg.AssetKey(["mart", "total"]), "row_count") == {None: True}


def test_the_sensor_asks_for_one_run_when_files_have_stopped_arriving(shop):
    first = shop.sensor("new_files")
    assert not first.run_requests
    assert len(shop.sensor("new_files", first.cursor).run_requests) == 1

    shop.job("daily_run")
    assert shop.sensor("new_files", first.cursor).skip_message == "No new files."


def test_the_command_line_shows_in_the_same_history(shop, api):
    def record(name, action):
        journaled(ws, name, time.time(), action)
        history.catch_up(ws, shop.instance)
        return shop.instance.get_runs(limit=1)[0].run_id

    with Workspace.open(shop.root) as ws:
        run_id = record("run", lambda ws: runs.run(ws, Request(by="ana")))
        shop.deliver(LATE_ORDER)
        held = record("run", lambda ws: runs.run(ws, Request(by="ana")))
        assert shop.versions(RELEASE) == {None: "release-1"}
        record("approve", lambda ws: decisions.approve(ws, "b2", "finance"))

    assert shop.instance.get_run_by_id(run_id).is_success
    assert shop.instance.get_run_by_id(held).is_failure
    messages = [entry.message for entry in shop.instance.all_logs(held)]
    # A run that Dagster executes ends with words of its own.
    assert "held for the approval of finance" in (messages[-1] if api == "bulk" else "".join(messages))
    assert shop.passed(ORDERS, "not_null") == dict.fromkeys(DAYS, True)
    assert shop.versions(RELEASE) == {None: "release-2"}


def test_a_migration_adds_its_series_to_the_graph(shop):
    shop.launch()
    shop.model("revenue", "select day, 'all' as region, sum(amount) as revenue from mart.orders group by all")
    assert "approval of finance" in failure(shop.launch(kind="migration"))
    shop.job("approve", backfill="b2", by="finance")

    series = dg.AssetKey(["mart", "revenue_v2"])
    assert {REVENUE, series} <= definitions(shop.root).resolve_asset_graph().get(RELEASE).parent_keys
    assert set(shop.versions(series)) == set(DAYS)
    published = shop.instance.get_latest_materialization_event(RELEASE).asset_materialization
    assert (
        published.tags["dagster/code_version"] == definitions(shop.root).resolve_asset_graph().get(RELEASE).code_version
    )


def test_it_merges_into_another_project_whose_assets_read_only_what_is_published(shop):
    seen = []

    @dg.asset
    def export() -> None: ...

    @dg.asset(deps=[["shop", "release"], ["shop", "mart", "revenue"]])
    def total(shop_warehouse: Warehouse) -> None:
        with shop_warehouse.get_connection() as connection:
            seen.append(connection.execute("select sum(revenue) from mart.revenue").fetchone()[0])

    ours = definitions(shop.root, key_prefix="shop", upstream={"orders": ["export"]})
    defs = dg.Definitions.merge(dg.Definitions([export, total]), ours, definitions(shop.root))
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    assert graph.get(dg.AssetKey(["shop", "raw", "orders"])).parent_keys == {export.key}
    chosen = [export.key, total.key, *ours.assets[0].keys]

    assert shop.launch(defs=defs, only=chosen).success
    shop.deliver(LATE_ORDER)
    assert not shop.launch(defs=defs, only=chosen).success
    assert seen == [300]
    assert shop.versions(dg.AssetKey(["shop", "release"])) == {None: "release-1"}
    assert len(set(shop.versions(dg.AssetKey(["shop", "mart", "orders"])).values())) == 3  # Each day has its own.


def test_a_launch_that_joins_a_hold_leaves_no_check_older_than_its_day(shop):
    shop.launch()
    shop.deliver(LATE_ORDER)
    shop.launch()

    again = shop.launch()

    key = dg.AssetCheckKey(REVENUE, "books")
    executions = shop.instance.event_log_storage.get_asset_check_execution_history(key, 999)
    judged = (each for each in executions if each.run_id == again.run_id and each.status.value == "SUCCEEDED")
    assert {each.partition for each in judged} == set(DAYS)


@pytest.mark.parametrize(("severity", "shown"), [("warn", "WARN"), ("fail", "ERROR")])
def test_the_days_that_pass_a_check_have_the_severity_of_those_that_do_not(shop, severity, shown):
    """The graph takes a check's colour from its newest result, whichever day that is of."""
    shop.configure(checks={"positive": yaml.safe_load(SETTINGS)["checks"]["positive"] | {"severity": severity}})
    shop.deliver(f"refund,{DAY_1},east,-5,1")
    shop.launch()
    assert shop.passed(ORDERS, "positive") == {DAY_1: False, DAY_2: True, DAY_3: True}
    assert {each.severity.value for each in shop.checks(ORDERS, "positive").values()} == {shown}
