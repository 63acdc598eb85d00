"""Shows what the command line did: each command in the ledger's journal becomes one run.

The instance itself keeps which commands it has, as the keys of a dynamic partition set. So that knowledge moves with
the history, and outlasts runs that someone deletes.
"""

from dataclasses import replace
from itertools import chain

import dagster as dg

from backfill_assets.core.commands import Command
from backfill_assets.defs import refresh, wording
from backfill_assets.defs.events import EventBuilder, run_tags, went_well
from backfill_assets.defs.recorder import FinishedRun, get_recorder
from backfill_assets.defs.release_checks import ReleaseChecks
from backfill_assets.defs.retries import NO_RETRIES
from backfill_assets.defs.translator import Translator
from backfill_assets.ledger import journal
from backfill_assets.workflow.journaling import outcome_of
from backfill_assets.workspace import Workspace

LOCK = "dagster-history"
_COMMAND_TAG = "backfill/command"


def unrecorded(ws: Workspace, instance: dg.DagsterInstance, prefix: str | None = None) -> list[str]:
    """The ids of the commands that the instance lacks, oldest first."""
    finished = journal.finished(ws.ledger)
    recorded = set(instance.get_dynamic_partitions(_cursor_name(ws, prefix))) if finished else set()
    return [id for id in finished if id not in recorded]


def catch_up(ws: Workspace, instance: dg.DagsterInstance, prefix: str | None = None) -> None:
    if not unrecorded(ws, instance, prefix):
        return
    with ws.ledger.lock(LOCK):
        translator, missing = Translator.of(ws, prefix), unrecorded(ws, instance, prefix)
        for id in missing:
            _record(ws, instance, translator, journal.get(ws.ledger, id), is_last=id == missing[-1])
            instance.add_dynamic_partitions(_cursor_name(ws, prefix), [id])
        # A command shows as it ended, but its backfill may have been decided since by one that shows already.
        checks = ReleaseChecks(ws, translator, instance)
        refresh.show(instance, checks.results)
        refresh.clear_failure(checks)


def _record(
    ws: Workspace, instance: dg.DagsterInstance, translator: Translator, command: Command, *, is_last: bool
) -> None:
    job_name, tags = translator.name(f"cli_{command.name}"), {_COMMAND_TAG: command.id}
    for half_written in instance.get_run_records(dg.RunsFilter(job_name=job_name, tags=tags)):
        instance.delete_run(half_written.dagster_run.run_id)
    then = replace(ws, today=command.today)
    outcome = outcome_of(then, command)
    builder = EventBuilder(then, translator, instance, outcome)
    checks = ReleaseChecks(ws, translator, instance, outcome, with_status=is_last)
    run = FinishedRun(
        job_name=job_name,
        events=chain(builder.day_events(), builder.release_events(), checks.results),
        summary=wording.summary(ws, translator, outcome),
        succeeded=went_well(outcome, command.name),
        tags=tags | run_tags(outcome) | NO_RETRIES,
        started=command.started,
    )
    get_recorder().add_run(instance, run)


def _cursor_name(ws: Workspace, prefix: str | None) -> str:
    return f"backfill_commands_{ws.ledger.identity()}_{prefix or ws.settings.dagster.key_prefix or ''}".rstrip("_")
