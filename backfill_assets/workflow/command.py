"""What surrounds every command that writes to the ledger."""

from collections.abc import Iterator
from contextlib import contextmanager

from backfill_assets.publish import former_names
from backfill_assets.publish.notices import send_notices
from backfill_assets.workflow import followers
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


@contextmanager
def command(ws: Workspace) -> Iterator[Outcome]:
    """Afterwards readers catch up with the ledger, even if the work failed."""
    outcome = Outcome()
    try:
        with ws.writing():
            yield outcome
        live = ws.release()
        outcome.release, outcome.incomplete = live.number, live.summary.outline.incomplete
    finally:
        outcome.notes += followers.catch_up(ws)
    outcome.notes += former_names.refusals(ws.project, ws.ledger, ws.today)
    if not ws.is_scratch:
        outcome.notes += send_notices(ws.project, ws.ledger)
