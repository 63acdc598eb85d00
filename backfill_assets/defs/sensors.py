"""The sensors. Only `new_files` starts switched off."""

import time
from collections.abc import Collection
from typing import Any

import dagster as dg

from backfill_assets.core.values import digest
from backfill_assets.defs import history, refresh, wording
from backfill_assets.defs.backfills import BACKFILL_TAG, why_stopped
from backfill_assets.defs.recorder import get_recorder
from backfill_assets.defs.release_checks import ReleaseChecks, unknown_status
from backfill_assets.defs.retries import waiting_for_retry
from backfill_assets.defs.translator import Translator
from backfill_assets.errors import BackfillError
from backfill_assets.landing.scan import unlanded
from backfill_assets.ledger import backfills
from backfill_assets.workflow import followers
from backfill_assets.workflow.launches import interrupted

_RUNNING = dg.DefaultSensorStatus.RUNNING
_TRY_AGAIN_SECONDS = 300


def new_files_sensor(translator: Translator, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=translator.name("new_files"),
        description="Starts the daily run when files have arrived, and have stayed the same from one tick to the next.",
        job=job,
    )
    def new_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with translator.open_workspace() as ws:
            files = [file for source in ws.settings.sources for file in unlanded(ws.landing, source).ready.items()]
        if not files:
            return dg.SkipReason("No new files.")
        if context.cursor != (listing := digest(sorted(files))):
            context.update_cursor(listing)
            return dg.SkipReason("Files are arriving. The run starts once they stop.")
        return dg.RunRequest(run_key=listing, run_config=translator.run_config(by="sensor"))

    return new_files


def unrecorded_commands_sensor(translator: Translator, job: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        name=translator.name("unrecorded_commands"),
        description="Starts `record_commands` when a command is missing from this instance for two ticks.",
        job=job,
        default_status=_RUNNING,
    )
    def unrecorded_commands(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with translator.open_workspace() as ws:
            missing = history.unrecorded(ws, context.instance, translator.prefix)
            is_behind = bool(missing) and not ws.ledger.is_locked(history.LOCK)
        return _run_if_still_behind(context, is_behind) or dg.SkipReason(f"Commands to record: {len(missing)}.")

    return unrecorded_commands


def target_behind_sensor(translator: Translator, job: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        name=translator.name("target_behind"),
        description="Starts `sync` when a publish target has stayed behind the ledger from one tick to the next.",
        job=job,
        minimum_interval_seconds=15,
        default_status=_RUNNING,
    )
    def target_behind(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with translator.open_workspace() as ws:
            is_behind = any(not name.endswith(".duckdb") for name in followers.behind(ws))
        reason = "A publish may be under way." if is_behind else "Readers see the live release."
        return _run_if_still_behind(context, is_behind) or dg.SkipReason(reason)

    return target_behind


def stopped_backfills_sensor(translator: Translator) -> dg.SensorDefinition:
    @dg.sensor(
        name=translator.name("stopped_backfills"),
        description="Notes why a launch did not publish, for `backfill status` and its own page. It starts no runs.",
        minimum_interval_seconds=15,
        default_status=_RUNNING,
    )
    def stopped_backfills(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        stopped = []
        with translator.open_workspace() as ws:
            for backfill in backfills.in_state(ws.ledger, "building"):
                if backfill.launch and (why := why_stopped(context.instance, backfill.launch)):
                    interrupted(ws, backfill.launch, why)
                    stopped.append(f"{backfill.id}: {why}")
            for backfill in backfills.in_state(ws.ledger, "held", "failed"):
                ended = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], tags={"backfill/id": backfill.id})
                runs = context.instance.get_runs(ended) if backfill.launch else []
                for id in {run.tags[BACKFILL_TAG] for run in runs if BACKFILL_TAG in run.tags}:
                    get_recorder().explain_backfill(context.instance, id, wording.verdict(ws, translator, backfill))
        return dg.SkipReason(" ".join(stopped) or "No backfill has stopped short of the gate.")

    return stopped_backfills


def release_status_sensor(translator: Translator) -> dg.SensorDefinition:
    @dg.sensor(
        name=translator.name("release_status"),
        description="Brings the checks of `release` up to date when something has changed. It starts no runs.",
        default_status=_RUNNING,
    )
    def release_status(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        try:
            with translator.open_workspace() as ws:
                results = ReleaseChecks(ws, translator, context.instance).results
        except BackfillError as error:  # As when an edit has broken the project.
            results = [unknown_status(translator, error)]
        changed = refresh.show(context.instance, results)
        return dg.SkipReason(f"Reported {', '.join(changed)}." if changed else "Nothing has changed.")

    return release_status


def lost_retries_sensor(translator: Translator, job_names: Collection[str]) -> dg.SensorDefinition:
    own_assets = {translator.release, *map(translator.key, translator.tables)}

    def is_own(run: dg.DagsterRun) -> bool:
        """The instance may hold other people's runs too."""
        return run.job_name in job_names or not own_assets.isdisjoint(run.asset_selection or ())

    @dg.sensor(
        name=translator.name("lost_retries"),
        description="Reminds Dagster of a failed run that has waited for its retry from one tick to the next.",
        default_status=_RUNNING,
    )
    def lost_retries(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        waiting = {run.run_id: run for run in waiting_for_retry(context.instance) if is_own(run)}
        lost = waiting.keys() & (context.cursor or "").split()
        for run_id in lost:
            message = "Its retry has not started, so its failure is reported again."
            context.instance.report_run_failed(waiting[run_id], message)
        context.update_cursor(" ".join(waiting.keys() - lost))
        return dg.SkipReason(f"Asked again for the retry of {', '.join(sorted(lost))}." if lost else "None is lost.")

    return lost_retries


def _run_if_still_behind(context: dg.SensorEvaluationContext, is_behind: bool) -> dg.RunRequest | None:
    """The first tick leaves it to whoever is at work. The cursor is the time of that tick."""
    since, now = context.cursor, int(time.time())
    context.update_cursor((since or str(now)) if is_behind else "")
    if not (is_behind and since):
        return None
    return dg.RunRequest(run_key=f"{since}.{(now - int(since)) // _TRY_AGAIN_SECONDS}")
