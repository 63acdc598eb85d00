"""What runs by itself: the daily run, and the sensors."""

from collections.abc import Collection
from typing import Any

import dagster as dg

from backfill_assets.core.values import digest
from backfill_assets.defs.jobs import URGENT
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.private.retries import ask_for_retry, waiting_for_retry
from backfill_assets.defs.private.runs import ui_backfill
from backfill_assets.landing.scan import unlanded
from backfill_assets.ledger import backfills
from backfill_assets.workflow.launches import interrupted


def daily_run(layout: Layout) -> Any:
    return dg.define_asset_job(
        layout.name("daily_run"),
        dg.AssetSelection.assets(layout.release),
        description="Publishes the new day and all that late data touched. What the gate objects to is set aside.",
        run_tags=URGENT,
        executor_def=dg.in_process_executor,
    )


def daily_schedule(layout: Layout, job: Any) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=layout.name("daily"),
        description="Takes all that is pending, so one run also makes up for any that were missed.",
        job=job,
        cron_schedule=layout.settings.schedule,
        execution_timezone=layout.settings.timezone,
        run_config=_by(layout, "schedule"),
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def new_files_sensor(layout: Layout, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("new_files"),
        job=job,
        minimum_interval_seconds=30,
        description="Starts the daily run when files have arrived, and have stayed the same from one look to the next.",
    )
    def new_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with layout.open() as ws:
            fresh = [each for name in ws.settings.sources for each in unlanded(ws, name).ready.items()]
        if not fresh:
            return dg.SkipReason("No new files.")
        if context.cursor != (state := digest(sorted(fresh))):
            context.update_cursor(state)
            return dg.SkipReason("Files are arriving. The run starts once they stop.")
        return dg.RunRequest(run_key=state, run_config=_by(layout, "sensor"))

    return new_files


def stopped_backfills_sensor(layout: Layout) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("stopped_backfills"),
        description="Notes why a launch ended before the gate, so that `backfill status` can say. It starts no runs.",
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def stopped_backfills(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        stopped = []
        with layout.open() as ws:
            for backfill in backfills.in_state(ws.ledger, "building"):
                if backfill.launch and (why := _why_stopped(context.instance, backfill.launch)):
                    interrupted(ws, backfill.launch, why)
                    stopped.append(f"{backfill.id}: {why}")
        return dg.SkipReason(" ".join(stopped) or "No backfill has stopped short of the gate.")

    return stopped_backfills


def lost_retries_sensor(layout: Layout, job_names: Collection[str]) -> dg.SensorDefinition:
    own_assets = {layout.release, *map(layout.key, layout.tables)}

    def is_own(run: dg.DagsterRun) -> bool:
        """The instance may hold other people's runs too."""
        return run.job_name in job_names or not own_assets.isdisjoint(run.asset_selection or ())

    @dg.sensor(
        name=layout.name("lost_retries"),
        description="Reminds Dagster of a failed run that has waited for its retry from one look to the next.",
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def lost_retries(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        waiting = {run.run_id: run for run in waiting_for_retry(context.instance) if is_own(run)}
        lost = waiting.keys() & (context.cursor or "").split()
        for run_id in lost:
            ask_for_retry(context.instance, waiting[run_id])
        context.update_cursor(" ".join(waiting.keys() - lost))
        return dg.SkipReason(f"Asked again for the retry of {', '.join(sorted(lost))}." if lost else "None is lost.")

    return lost_retries


def _why_stopped(instance: dg.DagsterInstance, launch: str) -> str | None:
    if whole := ui_backfill(instance, launch):
        status = whole.status if whole.finished else ""
    elif (run := instance.get_run_by_id(launch)) and run.is_finished:
        status = run.status.value
    else:
        return None
    if "CANCELED" in status:
        return "It was cancelled in Dagster."
    if "FAIL" in status:
        return "One of its runs ended early in Dagster, before `release` could judge it."
    return "It was launched without `release`." if status else None


def _by(layout: Layout, who: str) -> dict[str, Any]:
    return {"ops": {layout.name("backfill"): {"config": {"by": who}}}}
