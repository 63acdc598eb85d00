"""`backfill team move`."""

import pytest
import sqlalchemy as sa

from backfill_assets.ledger import schema
from backfill_assets_tests.sandbox import Shop
from backfill_assets_tests.team.teams import another_machine, join

pytestmark = pytest.mark.slow

REVENUE = "SELECT sum(revenue) AS total FROM mart.daily"


def everything(shop):
    with shop.open() as ws:
        tables = schema.metadata.sorted_tables
        return {table.name: sorted(map(repr, ws.ledger.read(sa.select(table)))) for table in tables}


def test_a_project_moves_whole_and_goes_on_from_another_machine(stocked, postgres_url, bucket, monkeypatch):
    stocked.deliver(("late", 2, 500))
    held = stocked.run(code=3)["backfill"]
    before = everything(stocked)
    join(stocked, monkeypatch, ledger=postgres_url, store=bucket)
    assert "backfill team move" in stocked.cli("run").text

    assert stocked.do("team", "move")["ledger"]
    assert everything(stocked) == before
    again = stocked.do("team", "move")
    assert (again["ledger"], again["files"]) == (False, 0)

    other = another_machine(stocked, with_files=True)
    assert other.do("approve", held, "--by", "finance")["release"] == 2
    other.deliver(("new", 10, 50))
    assert other.run()["release"] == 3
    assert [other.do("query", REVENUE, "--release", n)[0]["total"] for n in (1, 2, 3)] == [2000, 2500, 2550]
    other.do("verify")
    stocked.do("status")
    assert stocked.revenue() == 2550

    stocked.configure(team=None)
    assert "has moved to PostgreSQL" in stocked.cli("run").text


def test_a_move_that_died_after_its_copy_is_finished_by_the_next(stocked, postgres_url, monkeypatch):
    join(stocked, monkeypatch, ledger=postgres_url)
    stocked.do("team", "move")
    (stocked.root / ".backfill/moved-to-team").unlink()
    assert not stocked.do("team", "move")["ledger"]
    assert stocked.run()["release"] == 1


def test_a_ledger_in_use_is_not_overwritten(stocked, postgres_url, tmp_path, monkeypatch):
    first = Shop(tmp_path / "first")
    join(first, monkeypatch, ledger=postgres_url)
    first.stock(days=2)
    before = everything(first)
    join(stocked, monkeypatch, ledger=postgres_url)
    result = stocked.cli("team", "move")
    assert result.code == 2 and "already has other state" in result.text
    assert everything(first) == before


def test_a_move_waits_for_a_command_that_is_working(stocked, postgres_url, monkeypatch):
    with stocked.open() as ws, ws.writing():
        join(stocked, monkeypatch, ledger=postgres_url)
        assert "Another command" in stocked.cli("team", "move").text
    assert stocked.do("team", "move")["ledger"]


def test_the_wrong_database_is_refused_before_gc_can_empty_the_store(stocked, postgres, monkeypatch):
    join(stocked, monkeypatch, ledger=postgres.new_database())
    stocked.do("team", "move")
    join(stocked, monkeypatch, ledger=postgres.new_database())
    assert "another ledger" in stocked.cli("gc", "--apply").text
    assert stocked.revenue() == 2000


def test_dagster_history_moves_with_its_logs_and_checks(shop, postgres, monkeypatch):
    import dagster as dg

    from backfill_assets.defs.instance import open_instance

    def history(variable=None):
        with open_instance(shop.root, variable) as instance:
            key = dg.AssetKey(["mart", "daily"])
            checks = instance.event_log_storage.get_asset_check_execution_history(
                dg.AssetCheckKey(key, "key_unique"), 100
            )
            logs = {
                run.run_id: sorted(each.message for each in instance.all_logs(run.run_id))
                for run in instance.get_runs()
            }
            return logs, instance.get_materialized_partitions(key), len(checks)

    monkeypatch.setenv("BACKFILL_DAGSTER_HISTORY", "wait")
    monkeypatch.setenv("BACKFILL_DAGSTER_POSTGRES_URL", "")  # The product sets it, and this undoes that.
    shop.stock(days=3)
    before = history()
    assert all(before)
    monkeypatch.setenv("TEST_DAGSTER_URL", postgres.new_database())
    join(shop, monkeypatch, ledger=postgres.new_database())
    shop.configure(dagster={"postgres_url_env": "TEST_DAGSTER_URL"})

    assert [shop.do("team", "move")["runs"] for _ in range(2)] == [1, 0]
    assert history("TEST_DAGSTER_URL") == before
    shop.deliver(("new", 10, 50))
    shop.run()
    assert len(history("TEST_DAGSTER_URL")[0]) == 2
