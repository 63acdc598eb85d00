"""What every step does around its call into the engine."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from backfill_assets.defs import wording
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.mirror import Mirror, run_tags, went_well
from backfill_assets.defs.private.runs import step_log
from backfill_assets.errors import BackfillError
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace

Context = dg.AssetExecutionContext | dg.OpExecutionContext


@contextmanager
def working(context: Context, layout: Layout) -> Iterator[Workspace]:
    """The project, with the engine's errors turned into failures that Dagster shows as they are worded."""
    try:
        with layout.open() as ws:
            yield ws
    except BackfillError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    finally:
        step_log(context).withdraw_planned_checks()


def conclude(context: Context, ws: Workspace, layout: Layout, outcome: Outcome, command: str) -> None:
    """Record an outcome under this run, and fail the step unless it went well."""
    layout = Layout.of(ws, layout.prefix)  # A migration has new tables by now.
    mirror = Mirror(ws, layout, context.instance)
    for events in (mirror.days, mirror.release):
        step_log(context).write(events(outcome, ends_launch=command == "launch"))
    context.instance.add_run_tags(context.run.run_id, run_tags(outcome))
    if not went_well(outcome, command):
        raise dg.Failure(wording.summary(layout, outcome), allow_retries=False)
    context.log.info(wording.summary(layout, outcome))
