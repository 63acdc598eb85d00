"""The mark reaches Dagster and PostgreSQL."""

from datetime import datetime
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from backfill_assets import definitions
from backfill_assets.core.requests import Request
from backfill_assets.defs import history
from backfill_assets.workflow import runs
from backfill_assets.workflow.journaling import journaled
from backfill_assets.workflow.rollback import roll_back
from backfill_assets_tests.sandbox import january
from backfill_assets_tests.team.teams import Reader, join

DAILY = dg.AssetKey(["mart", "daily"])


def partitions(project):
    return definitions(project.root).resolve_asset_graph().get(DAILY).partitions_def


def test_today_is_a_partition_in_the_projects_zone_and_the_schedule_is_hourly(shop, monkeypatch):
    shop.configure(end="today", timezone="Asia/Tokyo", schedule="0 * * * *")
    evening = datetime(2025, 1, 11, 16, tzinfo=ZoneInfo("UTC"))
    assert partitions(shop).get_partition_keys(evening)[-1] == january(12)
    assert definitions(shop.root).resolve_schedule_def("daily").cron_schedule == "0 * * * *"
    monkeypatch.setenv("BACKFILL_TODAY", january(11))
    days = partitions(shop)
    assert days.get_partition_keys()[-1] == days.get_last_partition_key() == january(11)


def test_dagster_shows_the_mark_until_the_day_ends_and_after_a_rollback(shop, monkeypatch):
    def latest(key, day=None):
        wanted = dg.AssetRecordsFilter(key, asset_partitions=day and [january(day)])
        mark = instance.fetch_materializations(wanted, 1).records[0].asset_materialization.metadata.get("incomplete")
        return mark and mark.value

    def run_on(day):
        monkeypatch.setenv("BACKFILL_TODAY", january(day))
        assert definitions(shop.root).resolve_job_def("daily_run").execute_in_process(instance=instance).success

    monkeypatch.setenv("BACKFILL_DAGSTER_API", "public")
    shop.configure(start=january(11), end="today")
    shop.deliver(("a", 11, 100))
    with dg.DagsterInstance.ephemeral() as instance:
        run_on(11)
        assert (latest(DAILY, 11), latest(dg.AssetKey("release"))) == (True, january(11))
        run_on(12)
        assert (latest(DAILY, 11), latest(DAILY, 12), latest(dg.AssetKey("release"))) == (None, True, january(12))
        shop.next_day()
        with shop.open() as ws:
            journaled(ws, "rollback", 0, lambda ws: roll_back(ws, "ana", "a test"))
            history.catch_up(ws, instance)
            assert latest(DAILY, 11)
            journaled(ws, "run", 0, lambda ws: runs.run(ws, Request()))
            history.catch_up(ws, instance)
            assert not latest(DAILY, 11)


@pytest.mark.slow
def test_postgres_has_the_mark_in_step_with_the_rows(live, postgres_url, monkeypatch):
    join(live, monkeypatch, publish=postgres_url)
    marks = "SELECT day::text FROM ops.incomplete_days"
    live.run()
    assert Reader(postgres_url).rows(marks) == [(january(11),)]
    live.next_day()
    live.run(january(11), january(11))
    assert Reader(postgres_url).rows(marks) == []
    live.do("rollback", "--by", "ana", "--reason", "a test")
    assert Reader(postgres_url).rows(marks) == [(january(11),)]
