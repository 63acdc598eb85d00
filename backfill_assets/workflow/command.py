"""What surrounds every command that writes to the ledger."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from backfill_assets.ledger import erasures
from backfill_assets.publish import former_names
from backfill_assets.publish.notices import send_notices
from backfill_assets.workflow import followers
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


@contextmanager
def command(ws: Workspace, first: Callable[[Outcome], bool] | None = None) -> Iterator[Outcome]:
    """Afterwards readers catch up with the ledger, even if the work failed.

    Erasures are carried out at the end, since they wait for all other builds. If `first` returns true, those that it
    has asked for come before the rest.
    """
    outcome = Outcome()
    try:
        if first:
            with ws.writing():
                is_urgent = first(outcome)
            if is_urgent:
                _see_to_erasures(ws, outcome)
        with ws.writing():
            yield outcome
        _see_to_erasures(ws, outcome)
        live = ws.release()
        outcome.release, outcome.incomplete = live.number, live.summary.outline.incomplete
    finally:
        outcome.notes += followers.catch_up(ws)
    outcome.notes += former_names.refusals(ws.project, ws.ledger, ws.today)
    if not ws.is_scratch:
        outcome.notes += send_notices(ws.project, ws.ledger)


def _see_to_erasures(ws: Workspace, outcome: Outcome) -> None:
    """Carry out those that are due, and finish one that a crash interrupted."""
    if ws.is_scratch or not (any(result.is_due for result in outcome.results) or erasures.unfinished(ws.ledger)):
        return
    from backfill_assets.workflow.erasure import applying, finishing  # the readers are slow to import

    for n, result in enumerate(outcome.results):
        if result.is_due:
            with ws.alone():
                outcome.results[n] = applying.carry_out(ws, result.backfill.number)
    finishing.finish(ws, outcome)
    ended = {result.backfill.id for result in outcome.results if result.is_news}
    outcome.notes += [str(done) for done in erasures.certificates(ws.ledger) if done.backfill in ended]
