"""What every step does around its call into the engine."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from itertools import chain
from typing import Any

import dagster as dg

from backfill_assets.defs import history, refresh, wording
from backfill_assets.defs.backfills import BACKFILL_TAG, targeted_days
from backfill_assets.defs.events import Days, EventBuilder, run_tags, went_well
from backfill_assets.defs.recorder import FinishedRun, StepContext, get_recorder
from backfill_assets.defs.release_checks import ReleaseChecks
from backfill_assets.defs.retries import NO_RETRIES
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
        raise get_recorder().failure(str(error)) from None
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
    in_range = _record_days_beyond_range(context, builder)
    yield from get_recorder().record(context, chain(builder.day_events(in_range), builder.release_events()))
    yield from report_checks(context, ReleaseChecks(ws, translator, context.instance, outcome))
    context.instance.add_run_tags(context.run.run_id, run_tags(outcome))
    if not went_well(outcome, action):
        raise failure(ws, translator, outcome)
    context.log.info(wording.summary(ws, translator, outcome))


def report_checks(context: StepContext, checks: ReleaseChecks) -> Iterator[Any]:
    yield from get_recorder().record(context, checks.results)
    # A run's results take the places that were planned at its start, so whatever was recorded since then hides them.
    refresh.show(context.instance, checks.results)
    refresh.clear_failure(checks)


def failure(ws: Workspace, translator: Translator, outcome: Outcome) -> dg.Failure:
    return get_recorder().failure(wording.summary(ws, translator, outcome), wording.links(ws, outcome.backfill))


def _record_days_beyond_range(context: StepContext, builder: EventBuilder) -> Days | None:
    """Give the days that a change reached beyond a Dagster backfill's range a run of their own, and return the rest.

    Dagster would count them as that backfill's progress, and show a table as 103% completed.
    """
    if not (targeted := targeted_days(context.instance, context.run.tags.get(BACKFILL_TAG, ""))):
        return None

    def is_in_range(key: dg.AssetKey, day: date) -> bool:
        return key not in targeted or day in targeted[key]

    events, outcome = builder.day_events(lambda key, day: not is_in_range(key, day)), builder.outcome
    if first := next(events, None):
        run = FinishedRun(
            job_name=builder.translator.name("days_beyond_range"),
            events=chain([first], events),
            summary=f"Run {context.run.run_id} also built and checked these days. It says whether they are published.",
            succeeded=outcome.status != "failed",
            tags=run_tags(outcome) | NO_RETRIES,
            started=time.time(),
            step="record",
        )
        get_recorder().add_run(context.instance, run)
    return is_in_range
