"""Dagster's retry daemon ticks between a run's failure event and its status, and so never retries the run."""

import time
from contextlib import ExitStack

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget
from dagster._daemon.auto_run_reexecution.event_log_consumer import EventLogConsumerDaemon

from backfill_assets import definitions

RETRIES = {"telemetry": {"enabled": False}, "run_retries": {"enabled": True, "max_retries": 3}}
DAY = 24 * 3600


@pytest.fixture
def instance(tmp_path):
    (tmp_path / "home").mkdir()
    with dg.DagsterInstance.local_temp(str(tmp_path / "home"), overrides=RETRIES) as instance:
        yield instance


@pytest.fixture
def look(shop, instance):
    """One tick of the sensor."""
    sensor, context = definitions(shop.root).resolve_sensor_def("lost_retries"), dg.build_sensor_context(instance)
    return lambda: sensor(context)


def failure_reports(instance, run):
    return len(instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_FAILURE))


def failed_run(instance, job_name="daily_run", *, age=0, **fields):
    run = instance.add_run(dg.DagsterRun(job_name, **fields))
    failure = dg.DagsterEvent(dg.DagsterEventType.RUN_FAILURE.value, job_name)
    instance.report_dagster_event(failure, run.run_id, timestamp=time.time() - age)
    return run


def in_backfill(instance, status):
    instance.add_backfill(
        PartitionBackfill(status.value, status, False, {}, time.time(), serialized_asset_backfill_data="{}")
    )
    return {"dagster/backfill": status.value}


@pytest.mark.slow
def test_a_lost_retry_is_started_once(shop, instance, look, monkeypatch):
    monkeypatch.setenv("BACKFILL_PROJECT", str(shop.root))
    target = ModuleTarget("backfill_assets.defs.location", None, None, "backfill")
    with ExitStack() as stack:
        workspace = stack.enter_context(WorkspaceProcessContext(instance, target))
        daemon = stack.enter_context(EventLogConsumerDaemon())
        job = (
            workspace.create_request_context()
            .get_code_location("backfill")
            .get_repository("__repository__")
            .get_full_job("daily_run")
        )
        run = instance.create_run_for_job(
            definitions(shop.root).resolve_job_def("daily_run"),
            status=dg.DagsterRunStatus.STARTED,
            tags={"dagster/retry_strategy": "ALL_STEPS"},
            remote_job_origin=job.get_remote_origin(),
            job_code_origin=job.get_python_origin(),
        )

        def retries_after_a_tick():
            list(daemon.run_iteration(workspace))
            return [other.status for other in instance.get_runs() if other.parent_run_id == run.run_id]

        def tick_then_store_status(*arguments, store_status=instance.run_storage.handle_run_event):
            retries_after_a_tick()
            store_status(*arguments)

        retries_after_a_tick()
        with monkeypatch.context() as patched:
            patched.setattr(instance.run_storage, "handle_run_event", tick_then_store_status)
            instance.report_run_failed(run)
        assert instance.get_run_by_id(run.run_id).is_complete_and_waiting_to_retry
        assert retries_after_a_tick() == []

        for _ in range(4):  # Two reminders, as when the daemon is slow.
            look()
        assert retries_after_a_tick() == [dg.DagsterRunStatus.QUEUED]
        look()
        look()
        assert (retries_after_a_tick(), failure_reports(instance, run)) == ([dg.DagsterRunStatus.QUEUED], 3)


def test_only_runs_of_this_project_that_are_still_waited_for_are_reported_again(instance, look):
    chunk = {"job_name": "__ASSET_JOB", "asset_selection": {dg.AssetKey(["mart", "daily"])}}
    runs = {
        "daily run": failed_run(instance),
        "old chunk": failed_run(instance, age=9 * DAY, tags=in_backfill(instance, BulkActionStatus.REQUESTED), **chunk),
        "cancelled chunk": failed_run(instance, tags=in_backfill(instance, BulkActionStatus.CANCELED), **chunk),
        "old daily run": failed_run(instance, age=2 * DAY),
        "retried": failed_run(instance, tags={"dagster/auto_retry_run_id": "another"}),
        "decision": failed_run(instance, "approve", tags={"dagster/max_retries": "0"}),
        "another's job": failed_run(instance, "theirs"),
        "another's asset": failed_run(instance, "__ASSET_JOB", asset_selection={dg.AssetKey("theirs")}),
    }

    def reported_again():
        return [name for name, run in runs.items() if failure_reports(instance, run) > 1]

    look()
    assert reported_again() == []
    look()
    assert reported_again() == ["daily run", "old chunk"]


def test_a_run_that_dagster_cannot_retry_is_not_reported_for_ever(instance, look):
    run = failed_run(instance)
    for _ in range(12):
        look()
    assert failure_reports(instance, run) == 4
