"""Dagster's history catches up with the journal of commands: late, after crashes, and with either way of recording."""

import os
import shutil
import signal
import subprocess
import sys
import time

import dagster as dg
import pytest

from backfill_assets import definitions
from backfill_assets.cli.history import wait_for_follower
from backfill_assets.core.requests import Request
from backfill_assets.defs import history
from backfill_assets.defs.instance import open_instance
from backfill_assets.defs.jobs import single_op_job
from backfill_assets.defs.steps import report, workspace_for
from backfill_assets.defs.translator import Translator
from backfill_assets.ledger import events, journal
from backfill_assets.ledger.locks import file_lock
from backfill_assets.workflow import runs
from backfill_assets.workflow.journaling import journaled, outcome_of
from backfill_assets.workspace import Workspace
from backfill_assets_tests.sandbox import Shop

pytestmark = pytest.mark.thorough

DAILY, RELEASE = dg.AssetKey(["mart", "daily"]), dg.AssetKey("release")
# Each of these is a process that kills itself in the middle of its work.
DYING_COMMAND = """
import os, sys
from backfill_assets.cli.main import invoke
sys.addaudithook(lambda event, of: event == "os.rename" and "warehouse" in str(of[1]) and os.kill(os.getpid(), 9))
invoke(sys.argv[1:])
"""
DYING_FOLLOWER = """
import os, sys, sqlalchemy as sa
from backfill_assets.defs import history, instance
from backfill_assets.workspace import Workspace

@sa.event.listens_for(sa.Engine, "before_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith(f"INSERT INTO {sys.argv[2]} "):
        os.kill(os.getpid(), 9)

ws = Workspace.open(sys.argv[1])
history.catch_up(ws, instance.project_instance(ws.project))
"""
UNTESTED_VERSION = """
import sys, dagster as dg
dg.__version__ = "9.9.9"
sys.modules["backfill_assets.defs.private"] = None  # Importing it now fails.
import backfill_assets.defs.server, backfill_assets.defs.team
from backfill_assets import definitions
from backfill_assets.defs.instance import open_instance
from pathlib import Path

with open_instance(Path(sys.argv[1])) as instance:
    assert instance.run_launcher
    assert definitions(sys.argv[1]).resolve_job_def("daily_run").execute_in_process(instance=instance).success
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.delenv("BACKFILL_DAGSTER_HISTORY")
    monkeypatch.setenv("BACKFILL_TODAY", "2025-01-11")
    shop = Shop(tmp_path / "shop")
    (shop.root / ".backfill").mkdir(exist_ok=True)
    shop.configure(end="2025-01-03")
    shop.deliver(*((f"order{day}", day, 100) for day in (1, 2, 3)))
    yield shop
    wait_for_follower(shop.root / ".backfill")


def as_if_a_follower_ran(shop):
    return file_lock(shop.root / ".backfill/follower.lock")


@pytest.fixture
def late(shop):
    """The shop while its follower's lock is taken, so that Dagster hears nothing until a test catches it up."""
    with as_if_a_follower_ran(shop):
        yield shop


def catch_up(shop):
    with Workspace.open(shop.root) as ws, open_instance(shop.root) as instance:
        history.catch_up(ws, instance)


def shown_runs(shop):
    with open_instance(shop.root) as instance:
        return [(run.job_name, run.tags.get("backfill/state"), run.is_success) for run in instance.get_runs()[::-1]]


def materializations(shop, key):
    with open_instance(shop.root) as instance:
        records = instance.fetch_materializations(key, limit=99, ascending=True).records
        return [(record.partition_key, record.asset_materialization.tags["dagster/data_version"]) for record in records]


def hold(shop):
    shop.deliver(("late", 2, 60))
    return shop.run(code=3)["backfill"]


def test_each_command_shows_as_it_ended_though_its_backfill_has_moved_on(late, api):
    late.run()
    late.do("approve", hold(late), "--by", "finance")
    late.run()  # Nothing is pending, so it is no news.
    late.run("2025-01-01", "2025-01-02")
    late.do("rollback", "--by", "ana", "--reason", "Wrong file")
    catch_up(late)
    catch_up(late)

    assert shown_runs(late) == [
        ("cli_run", "published", True),
        ("cli_run", "held", False),
        ("cli_approve", "published", True),
        ("cli_run", "unchanged", True),
        ("cli_rollback", "published", True),
    ]
    assert [version for _, version in materializations(late, RELEASE)] == ["release-1", "release-2", "release-3"]
    days = materializations(late, DAILY)
    assert dict(days) == dict(days[:3]) != dict(days[:4])
    with open_instance(late.root) as instance:
        held = instance.fetch_observations(RELEASE, limit=9, ascending=True).records[0].asset_observation
        assert "held for the approval of finance" in held.description and "It has no report" not in held.description


def test_the_journal_gives_an_outcome_back_as_it_was(late):
    with Workspace.open(late.root) as ws:
        outcomes = [journaled(ws, "run", 0, lambda ws: runs.run(ws, Request(by="ana")))]
        late.deliver(("late", 2, 60))
        request = Request(by="ana", days=["2025-01-01", "2025-01-02"])
        outcomes.append(journaled(ws, "run", 0, lambda ws: runs.run(ws, request)))
        late.do("approve", "b2", "--by", "finance")

        for id, outcome in zip(journal.finished(ws.ledger), outcomes, strict=False):
            restored = outcome_of(ws, journal.get(ws.ledger, id))
            assert restored.to_json() == outcome.to_json()
            assert [result.versions for result in restored.results] == [result.versions for result in outcome.results]


def test_the_audit_log_shows_nothing_of_the_journal(late):
    late.run()
    late.do("approve", hold(late), "--by", "finance")

    logged = late.do("query", "SELECT id, action FROM ops.audit_log ORDER BY id")
    assert [tuple(row.values()) for row in logged] == list(enumerate(["published", "held", "approved", "published"], 1))
    assert not list((late.root / ".backfill/locks").glob("command-*"))


def test_a_hold_that_is_only_found_again_adds_nothing_to_the_ledger(late):
    late.run()
    hold(late)
    late.run(code=3)
    with Workspace.open(late.root) as ws:
        assert len(journal.finished(ws.ledger)) == len(events.log(ws.ledger)) == 2


def test_what_was_done_with_history_off_or_by_dagster_itself_is_not_recorded(late, api, monkeypatch):
    """A store of an earlier version is like the first: it has releases, and no journal."""
    with monkeypatch.context() as patched:
        patched.setenv("BACKFILL_DAGSTER_HISTORY", "off")
        late.run("2025-01-01", "2025-01-01")
    late.run("2025-01-02", "2025-01-02")
    with open_instance(late.root) as instance:
        definitions(late.root).resolve_job_def("daily_run").execute_in_process(instance=instance)
    catch_up(late)

    assert sorted(name for name, *_ in shown_runs(late)) == ["cli_run", "daily_run"]
    # The run caught up first, so the older release does not cover its own.
    assert [version for _, version in materializations(late, RELEASE)] == ["release-2", "release-3"]


def test_a_command_that_ends_during_a_step_is_recorded_before_that_steps_release(late):
    late.run("2025-01-01", "2025-01-01")
    with open_instance(late.root) as instance, Workspace.open(late.root) as ws:
        translator = Translator.of(ws)

        @dg.op(out={})
        def step(context):
            with workspace_for(context, translator) as opened:
                late.run("2025-01-02", "2025-01-02")
                yield from report(context, opened, translator, runs.run(opened, Request()), "daily_run")

        single_op_job("daily", step).execute_in_process(instance=instance)
    catch_up(late)
    assert [version for _, version in materializations(late, RELEASE)] == ["release-1", "release-2", "release-3"]


def test_a_run_that_someone_deletes_does_not_come_back(late):
    late.run()
    catch_up(late)
    with open_instance(late.root) as instance:
        instance.delete_run(instance.get_runs()[0].run_id)
    catch_up(late)
    assert shown_runs(late) == []


def test_a_candidate_that_was_collected_holds_up_nothing(shop):
    with as_if_a_follower_ran(shop):
        shop.run()
        shop.do("reject", hold(shop), "--by", "ana")
    assert shop.do("gc", "--apply")["files"]  # Only now, since it waits for a follower.
    assert shown_runs(shop) == []
    catch_up(shop)
    assert [state for _, state, _ in shown_runs(shop)] == ["published", "held", "rejected"]


def test_a_command_that_is_still_at_work_is_left_for_later(late):
    def run_and_look(ws):
        outcome = runs.run(ws, Request(by="ana"))
        catch_up(late)
        assert shown_runs(late) == []
        return outcome

    with Workspace.open(late.root) as ws:
        journaled(ws, "run", time.time(), run_and_look)
    catch_up(late)
    assert shown_runs(late) == [("cli_run", "published", True)]


def test_the_sensor_asks_for_a_run_that_records_what_no_follower_did(late, api):
    late.run()
    defs = definitions(late.root)
    with open_instance(late.root) as instance:
        sensor, context = defs.resolve_sensor_def("unrecorded_commands"), dg.build_sensor_context(instance)
        assert [type(sensor(context)) for _ in range(2)] == [dg.SkipReason, dg.RunRequest]
        defs.resolve_job_def("record_commands").execute_in_process(instance=instance)
        assert isinstance(sensor(context), dg.SkipReason)
    assert shown_runs(late) == [("record_commands", None, True), ("cli_run", "published", True)]


def test_a_command_that_dies_after_publishing_is_recorded(late):
    killed = subprocess.run([sys.executable, "-c", DYING_COMMAND, "--project", late.root, "run"])
    assert killed.returncode == -signal.SIGKILL
    catch_up(late)

    assert shown_runs(late) == [("cli_run", "published", True)]
    assert len(materializations(late, DAILY)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("table", ["asset_check_executions", "dynamic_partitions"])
def test_a_follower_that_dies_leaves_no_run_or_day_twice(late, api, table):
    late.run()
    assert subprocess.run([sys.executable, "-c", DYING_FOLLOWER, late.root, table]).returncode == -signal.SIGKILL
    assert len(shown_runs(late)) == 1
    catch_up(late)

    assert shown_runs(late) == [("cli_run", "published", True)]
    assert (len(materializations(late, DAILY)), len(materializations(late, RELEASE))) == (3, 1)


def test_a_command_does_not_wait_and_its_follower_also_takes_the_next(shop):
    shop.run()
    assert not (shop.root / ".backfill/dagster").exists()
    hold(shop)

    deadline = time.monotonic() + 120
    while len(shown_runs(shop)) < 2 and time.monotonic() < deadline:
        wait_for_follower(shop.root / ".backfill")
    assert [state for _, state, _ in shown_runs(shop)] == ["published", "held"]


@pytest.mark.slow
def test_a_followers_failure_is_told_by_the_next_command_until_it_is_mended(shop, tmp_path):
    os.environ["DAGSTER_HOME"] = str(home := tmp_path / "home")
    shop.run()
    wait_for_follower(shop.root / ".backfill")
    status = shop.cli("status")
    assert status.code == 0
    assert f"Dagster's history is behind: DAGSTER_HOME is {home}, which is not a folder" in status.err

    home.mkdir()
    os.environ["BACKFILL_DAGSTER_HISTORY"] = "wait"
    assert shop.cli("status").err == ""
    assert shown_runs(shop) == [("cli_run", "published", True)]


@pytest.mark.slow
def test_a_follower_does_not_bring_back_a_project_that_has_moved(shop, tmp_path):
    shop.run()
    old, shop.root = shop.root, shutil.move(shop.root, tmp_path / "moved")
    wait_for_follower(shop.root / ".backfill")
    assert not old.exists()

    os.environ["BACKFILL_DAGSTER_HISTORY"] = "wait"
    shop.do("status")
    assert shown_runs(shop) == [("cli_run", "published", True)]


@pytest.mark.slow
def test_an_untested_version_of_dagster_needs_none_of_the_private_package(late):
    late.run("2025-01-01", "2025-01-02")
    subprocess.run([sys.executable, "-c", UNTESTED_VERSION, late.root], check=True, capture_output=True)
    assert len(materializations(late, DAILY)) == 3
