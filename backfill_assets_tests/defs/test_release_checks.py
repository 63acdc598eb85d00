"""What `release` shows is true of the whole project, whatever ran last, and when nothing runs."""

import time

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from backfill_assets import definitions
from backfill_assets.core.requests import Request
from backfill_assets.defs import history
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

pytestmark = pytest.mark.thorough

REVIEW = "http://127.0.0.1:8300"


@pytest.fixture
def shop(tmp_path, api):
    with three_days(tmp_path) as project:
        yield project


def shown(shop, name):
    """The result that the UI shows: Dagster's newest row, which need not be its newest event."""
    return shop.instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(RELEASE, name)).evaluation


def numbers(evaluation):
    return {name: entry.value for name, entry in evaluation.metadata.items() if isinstance(entry.value, int | float)}


def is_red(shop):
    """As the graph decides: by the last run that could have materialized it."""
    run_id = shop.instance.get_latest_planned_materialization_info(RELEASE).run_id
    return shop.instance.get_run_by_id(run_id).is_failure


def command(shop, name, action):
    """As the command line does it, before any follower has run."""
    with Workspace.open(shop.root) as ws:
        journaled(ws, name, time.time(), action)


def catch_up(shop):
    with Workspace.open(shop.root) as ws:
        history.catch_up(ws, shop.instance)


def test_release_lists_every_hold_until_the_last_is_decided(shop):
    shop.launch(DAY_1, DAY_2)
    shop.deliver(f"early,{DAY_1},east,30,1", LATE_ORDER)
    shop.launch(DAY_1, DAY_1)
    shop.launch(DAY_2, DAY_2)
    assert numbers(shown(shop, "gate")) == {"held": 2, "failed": 0, "unfinished": 0, "refused deliveries": 0}
    assert all(f"<{REVIEW}/backfills/{id}>" in shown(shop, "gate").description for id in ("b2", "b3"))

    assert shop.job("reject", backfill="b3", by="ana", reason="Wrong *file*").success
    gate, revenue = shown(shop, "gate"), shown(shop, "revenue")
    assert gate.description.startswith(r"Backfill b3 was rejected by ana. Reason: Wrong \*file\*.")
    assert "- Backfill b2 is held for the approval of finance" in gate.description
    assert gate.metadata["review"] == dg.MetadataValue.url(f"{REVIEW}/backfills/b2")
    assert (gate.passed, revenue.passed, numbers(revenue)["largest_move_percent"]) == (False, False, 30)
    rejected = shop.instance.fetch_observations(RELEASE, limit=1).records[0].asset_observation
    assert rejected.description.startswith(r"**Backfill b3 was rejected by ana.** Reason: Wrong \*file\*.")
    assert is_red(shop)

    assert shop.launch(DAY_3, DAY_3).success
    assert (shown(shop, "gate").passed, shown(shop, "revenue").passed) == (False, False)

    assert shop.job("approve", backfill="b2", by="finance").success
    assert [shown(shop, name).passed for name in ("gate", "revenue", "up_to_date")] == [True] * 3
    assert numbers(shown(shop, "up_to_date"))["declined rows"] == 1
    assert shop.sensor("release_status").skip_message == "Nothing has changed."


def test_a_rejection_clears_the_red_without_a_materialization_or_hiding_a_published_warning(shop, api):
    few = {"kind": "sql", "table": "mart.orders", "sql": "from mart.orders where amount = 50", "severity": "warn"}
    shop.configure(checks={"few": few})
    shop.launch()
    shop.deliver(LATE_ORDER)
    held = shop.launch(DAY_2, DAY_2).get_step_failure_events()[0].step_failure_data
    assert held.user_failure_data.metadata["review"] == dg.MetadataValue.url(f"{REVIEW}/backfills/b2")
    assert bool(held.error.stack) == (api == "public")
    assert is_red(shop)

    command(shop, "reject", lambda ws: decisions.reject(ws, "b2", "ana"))
    catch_up(shop)

    assert not is_red(shop)
    assert len(shop.instance.fetch_materializations(RELEASE, limit=9).records) == 1
    assert "rejected by ana. No reason was given." in shown(shop, "gate").description
    assert [shown(shop, name).passed for name in ("gate", "revenue", "few")] == [True, True, False]
    assert shown(shop, "few").description.startswith("As published in release 1.")
    assert shop.checks(ORDERS, "few")[DAY_2].passed is False


def test_commands_that_are_recorded_late_end_in_the_present_state(shop):
    command(shop, "run", lambda ws: runs.run(ws, Request(by="ana")))
    shop.deliver(f"early,{DAY_1},east,30,1", LATE_ORDER)
    for day in (DAY_1, DAY_2):
        command(shop, "run", lambda ws, day=day: runs.run(ws, Request(by="ana", days=[day])))
    with Workspace.open(shop.root) as ws:  # With history off, so the journal never hears of it.
        decisions.reject(ws, "b3", "ana")

    catch_up(shop)
    assert (numbers(shown(shop, "gate"))["held"], shown(shop, "revenue").metadata["backfill"].value) == (1, "b2")

    # The run's planned checks are older than this command's results, which it records first.
    shop.deliver(f"last,{DAY_3},east,20,1")
    command(shop, "reject", lambda ws: decisions.reject(ws, "b2", "ana"))
    assert not shop.launch(DAY_3, DAY_3).success
    assert [shown(shop, name).metadata["backfill"].value for name in ("gate", "revenue")] == ["b4", "b4"]


def test_a_days_check_stays_red_while_another_backfill_fails_it(shop):
    shop.launch()
    shop.deliver(f"refund,{DAY_2},east,-1,1")
    shop.launch(DAY_2, DAY_2)
    shop.model("revenue", "select day, region, 2 * sum(amount) as revenue from mart.orders group by all")
    shop.launch(DAY_1, DAY_1, only=[REVENUE])
    assert shop.states() == ["published", "failed", "building"]
    assert "Reported gate" in shop.sensor("release_status").skip_message
    assert numbers(shown(shop, "gate")) == {"held": 0, "failed": 1, "unfinished": 1, "refused deliveries": 0}

    shop.job("resume", backfill="b3")
    assert shop.job("reject", backfill="b3", by="ana").success
    assert shop.passed(ORDERS, "positive")[DAY_2] is shown(shop, "positive").passed is False
    assert shown(shop, "gate").severity == dg.AssetCheckSeverity.ERROR


def test_the_sensor_reports_edits_and_deliveries_once_and_when_they_go(shop):
    def tick():
        return shop.sensor("release_status").skip_message

    shop.launch()
    assert (shown(shop, "up_to_date").passed, tick()) == (True, "Nothing has changed.")
    time.sleep(1)  # SQLite dates a result to the second, and the UI hides one that seems older than the release.

    published = (shop.root / "models/mart/revenue.sql").read_text()
    shop.model("revenue", published.replace("sum(", "2 * sum("))
    assert (tick(), tick()) == ("Reported up_to_date.", "Nothing has changed.")
    assert "**Edited:** mart.revenue." in shown(shop, "up_to_date").description
    assert not shown(shop, "up_to_date").passed

    shop.model("revenue", published)
    assert (tick(), shown(shop, "up_to_date").passed) == ("Reported up_to_date.", True)

    shop.deliver(LATE_ORDER)
    tick()
    assert numbers(shown(shop, "up_to_date"))["files not landed"] == 1
    shop.launch(DAY_1, DAY_1)
    assert f"**Pending:** 1 row of orders on {DAY_2}" in shown(shop, "up_to_date").description

    defs = definitions(shop.root)
    shop.model("revenue", "select from from")
    defs.resolve_sensor_def("release_status").evaluate_tick(dg.build_sensor_context(shop.instance))
    assert "cannot be worked out" in shown(shop, "up_to_date").description


def test_the_sensor_leaves_a_check_to_the_run_that_has_planned_it(tmp_path):
    with three_days(tmp_path) as shop:
        job = definitions(shop.root).resolve_job_def("daily_run")
        run = shop.instance.create_run_for_job(job)
        assert shop.sensor("release_status").skip_message == "Nothing has changed."

        shop.instance.report_run_failed(run)
        assert shop.sensor("release_status").skip_message == "Reported gate, up_to_date."


def test_every_check_records_what_it_measured(shop):
    orders = {"table": "mart.orders"}
    checks = {
        "filled": {"kind": "null_rate", "column": "amount", "at_most": "50%", **orders},
        "mix": {"kind": "category_shift", "column": "region", "at_most": "50%", **orders},
        "known": {"kind": "known_record", "where": "region = 'west'", "expect": "amount = 50", **orders},
        "staged": {"kind": "unmatched", "columns": ["order_id"], "against": "staging.orders", **orders},
    }
    shop.configure(checks=checks, canary={"queries": {"some": "select count(*) > 0 from mart.orders"}})
    shop.deliver(f"free,{DAY_2},east,,1", f"also,{DAY_2},east,1,1", f"also,{DAY_2},east,2,2")
    assert shop.launch().success

    def by_day(name, label, key=ORDERS):
        return [numbers(shop.checks(key, name)[day]).get(label) for day in DAYS]

    assert by_day("row_count", "rows") == by_day("positive", "rows") == [2, 4, 2]
    assert by_day("row_count", "rows not kept", dg.AssetKey(["staging", "orders"])) == [0, 1, 0]
    assert by_day("filled", "percent") == [0, 25, 0]
    assert by_day("mix", "points") == [None, 25, 16.67]  # The first day has nothing to be compared with.
    assert by_day("known", "records as expected") == [3, 3, 3]
    assert by_day("books", "delta of the period", REVENUE) == [0, 0, 0]
    zeros = {"key_unique": "rows sharing a key", "not_null": "nulls", "day_boundary": "stray rows", "staged": "percent"}
    assert [by_day(name, label) for name, label in zeros.items()] == [[0, 0, 0]] * 4
    assert numbers(shown(shop, "some")) == {"rows": 1, "rows not true": 0}
    assert all(numbers(shown(shop, name)) for name in ("gate", "up_to_date", "revenue", "positive", "books", *checks))

    shop.deliver(f"a,{DAY_1},,1,1", f"b,{DAY_3},,1,1", f"c,{DAY_3},,1,1")
    command(shop, "run", lambda ws: runs.run(ws, Request(by="ana", days=DAYS)))
    catch_up(shop)
    assert by_day("not_null", "nulls") == [1, 0, 2]


def test_days_beyond_a_backfills_range_do_not_count_as_its_progress(shop, api):
    shop.launch()
    shop.model("revenue", "select day, region, sum(amount) as revenue, 1 as more from mart.orders group by all")
    graph = definitions(shop.root).resolve_asset_graph()
    backfill = PartitionBackfill.from_asset_partitions(
        "one", graph, [DAY_1], [REVENUE, RELEASE], 1.8e9, {}, shop.instance, False, None, None, None
    )
    shop.instance.add_backfill(backfill)
    before = shop.versions(REVENUE)

    result = shop.launch(DAY_1, DAY_1, [REVENUE, RELEASE], tags={"dagster/backfill": "one"}, hold=True)

    made = shop.instance.fetch_materializations(REVENUE, limit=99).records
    assert [record.partition_key for record in made if record.run_id == result.run_id] == [DAY_1]
    assert all(shop.versions(REVENUE)[day] != before[day] for day in DAYS)
    [beyond] = shop.instance.get_runs(dg.RunsFilter(job_name="days_beyond_range"))
    assert (beyond.tags["backfill/state"], "dagster/backfill" in beyond.tags) == ("held", False)

    shop.instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_FAILED))
    shop.sensor("stopped_backfills")
    error = shop.instance.get_backfill("one").error
    assert "b2 is held for approval" in error.message if api == "bulk" else error is None


def test_with_sign_in_the_wording_sends_people_to_the_review_app_only(tmp_path):
    oidc = {"issuer": "https://id.example.com", "client_id": "backfill"}
    review = {"url": "https://review.example.com", "require_sign_in": True, "oidc": oidc}
    with three_days(tmp_path) as shop:
        shop.configure(review=review, owners={"finance": ["fay@example.com"]}, history={"owner": "finance"})
        shop.launch()
        shop.deliver(LATE_ORDER)

        said = failure(shop.launch())
        report = shop.instance.fetch_observations(RELEASE, limit=1).records[0].asset_observation.description
        for text in (said, report, shown(shop, "gate").description):
            assert "https://review.example.com/backfills/b2" in text
            assert "the job" not in text and "backfill approve" not in text


def test_a_projects_own_check_keeps_the_name_up_to_date(tmp_path):
    with three_days(tmp_path) as shop:
        shop.configure(checks={"up_to_date": {"kind": "sql", "table": "mart.orders", "sql": "select 1 where false"}})
        assert shop.launch().success
        assert numbers(shown(shop, "up_to_date")) == {"rows": 0}
        assert numbers(shown(shop, "backfill_up_to_date"))["edits"] == 0
