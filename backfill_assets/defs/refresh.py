"""Keeps what Dagster shows of `release` true between runs. It adds an event only where that has become wrong."""

from collections.abc import Iterable

import dagster as dg

from backfill_assets.defs import wording
from backfill_assets.defs.backfills import BACKFILL_TAG, DagsterBackfill
from backfill_assets.defs.recorder import QUIET
from backfill_assets.defs.release_checks import DROPPED, ReleaseChecks
from backfill_assets.defs.retries import NO_RETRIES
from backfill_assets.ledger import backfills


def show(instance: dg.DagsterInstance, results: Iterable[dg.AssetCheckEvaluation]) -> list[str]:
    """Report the results that Dagster does not show yet, and return their names."""
    changed = [result for result in results if _is_news(instance, result)]
    for result in changed:
        instance.report_runless_asset_event(result)
    return [result.check_name for result in changed]


def clear_failure(checks: ReleaseChecks) -> None:
    """Once nothing waits, `release` should not stay red for a backfill that has been dropped.

    Dagster shows an asset as failed until it is materialized, or a later run that could have done so succeeds. A
    materialization would say that something was published, and start what depends on it. So this adds such a run.
    """
    ws, translator, instance = checks.ws, checks.translator, checks.instance
    records = instance.get_asset_records([translator.release])
    run_id = records[0].asset_entry.last_run_id if records else None
    if not (run_id and checks.gate.passed and (run := instance.get_run_by_id(run_id)) and run.is_failure):
        return
    parent = DagsterBackfill.behind(instance, run.tags.get(BACKFILL_TAG, ""), [])
    backfill = backfills.of_launch(ws.ledger, parent.id if parent else run.root_run_id or run.run_id)
    if not (backfill := backfill or checks.backfill(run.tags.get("backfill/id", ""))):
        return
    if backfill.state not in {*DROPPED, "unchanged"}:
        return
    live, name = ws.ledger.head()[0], translator.name("release_stands")
    message = f"{wording.verdict(ws, translator, backfill)} {wording.readers(live)}"

    @dg.multi_asset(name=name + "_step", specs=[dg.AssetSpec(translator.release, skippable=True)])
    def stands(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # Dagster would read a return type.
        context.log.info(message)
        yield from ()

    job = dg.Definitions([stands], jobs=[dg.define_asset_job(name)]).resolve_job_def(name)
    job.execute_in_process(QUIET, instance, tags=NO_RETRIES | {"backfill/release": str(live)})


def _is_news(instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation) -> bool:
    if not (record := instance.get_latest_asset_check_evaluation_record(result.asset_check_key)):
        return True
    if not isinstance(shown := record.evaluation, dg.AssetCheckEvaluation):
        # A run that is about to report it keeps its place in the history, and would be hidden by a later result.
        return not (run := instance.get_run_by_id(record.run_id)) or run.is_finished
    # A run's own result starts with its news.
    says_the_same = (shown.description or "").endswith(result.description or "")
    if not says_the_same or (shown.passed, shown.severity) != (result.passed, result.severity):
        return True
    # The UI hides a result that is older than the asset's latest materialization.
    made = instance.fetch_materializations(result.asset_key, limit=1).records
    if not made or made[0].run_id == record.run_id:
        return False
    if target := shown.target_materialization_data:
        return target.storage_id != made[0].storage_id
    return record.create_timestamp <= made[0].timestamp
