"""Shows what the command line did: each command in the ledger's journal becomes one run.

The instance itself keeps which commands it has, as the keys of a dynamic partition set. So that knowledge moves with
the history, and outlasts runs that someone deletes.
"""

from dataclasses import replace

import dagster as dg

from backfill_assets.core.commands import Command
from backfill_assets.defs import wording
from backfill_assets.defs.events import EventBuilder, run_tags, went_well
from backfill_assets.defs.recorder import FinishedRun, get_recorder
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
        for id in unrecorded(ws, instance, prefix):
            command = journal.get(ws.ledger, id)
            _record(replace(ws, today=command.today), instance, Translator.of(ws, prefix), command)
            instance.add_dynamic_partitions(_cursor_name(ws, prefix), [id])


def _record(ws: Workspace, instance: dg.DagsterInstance, translator: Translator, command: Command) -> None:
    job_name, tags = translator.name(f"cli_{command.name}"), {_COMMAND_TAG: command.id}
    for half_written in instance.get_run_records(dg.RunsFilter(job_name=job_name, tags=tags)):
        instance.delete_run(half_written.dagster_run.run_id)
    outcome = outcome_of(ws, command)
    run = FinishedRun(
        job_name=job_name,
        events=EventBuilder(ws, translator, instance, outcome).all_events(),
        summary=wording.summary(translator, outcome),
        succeeded=went_well(outcome, command.name),
        tags=tags | run_tags(outcome) | NO_RETRIES,
        started=command.started,
    )
    get_recorder().add_run(instance, run)


def _cursor_name(ws: Workspace, prefix: str | None) -> str:
    return f"backfill_commands_{ws.ledger.identity()}_{prefix or ws.settings.dagster.key_prefix or ''}".rstrip("_")
