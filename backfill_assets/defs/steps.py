"""What every step does around its call into the engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from backfill_assets.defs import history, wording
from backfill_assets.defs.events import EventBuilder, run_tags, went_well
from backfill_assets.defs.recorder import StepContext, get_recorder
from backfill_assets.defs.translator import Translator
from backfill_assets.errors import BackfillError
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


@contextmanager
def workspace_for(context: StepContext, translator: Translator) -> Iterator[Workspace]:
    """The project, with the engine's errors turned into failures that Dagster shows as they are worded."""
    try:
        with translator.open_workspace() as ws:
            yield ws
    except BackfillError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    finally:
        get_recorder().end_step(context)


def record_earlier_commands(context: StepContext, ws: Workspace, translator: Translator) -> None:
    """Just before a step's own events, or those commands would later cover them up."""
    try:
        history.catch_up(ws, context.instance, translator.prefix)
    except Exception as error:
        context.log.warning(f"Commands of the command line are missing from the history: {error}")


def report(context: StepContext, ws: Workspace, translator: Translator, outcome: Outcome, action: str) -> Iterator[Any]:
    """Record an outcome under this run, and fail the step unless it went well."""
    record_earlier_commands(context, ws, translator)
    translator = Translator.of(ws, translator.prefix)  # A migration has new tables by now.
    builder = EventBuilder(ws, translator, context.instance, outcome, ends_launch=action == "launch")
    yield from get_recorder().record(context, builder.all_events())
    context.instance.add_run_tags(context.run.run_id, run_tags(outcome))
    if not went_well(outcome, action):
        raise dg.Failure(wording.summary(translator, outcome), allow_retries=False)
    context.log.info(wording.summary(translator, outcome))
