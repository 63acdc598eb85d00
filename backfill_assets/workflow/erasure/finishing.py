"""What follows an erasure's commit: removing every copy that the ledger no longer names. Each step can be repeated."""

import shutil

from backfill_assets.core.events import Event
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import backfills, erasures, inventory
from backfill_assets.ledger.compacting import compact
from backfill_assets.workflow import followers
from backfill_assets.workflow.advance import advance
from backfill_assets.workflow.erasure import dagster_history
from backfill_assets.workflow.erasure.applying import FOLDER
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


def finish(ws: Workspace, outcome: Outcome) -> None:
    with ws.ledger.lock("finishing-erasure"):
        for event in erasures.unfinished(ws.ledger):
            try:
                if event.data["left"]:
                    _remove_copies(ws, event, outcome)
                    erasures.note_left(ws.ledger, event, {})  # The values were the last copy.
                compact(ws.ledger.engine)
            except BackfillError as error:
                raise BackfillError(
                    f"The erasure b{event.backfill} is not finished: {error} The next command goes on with it."
                ) from None
            erasures.note_left(ws.ledger, event, None)


def _remove_copies(ws: Workspace, event: Event, outcome: Outcome) -> None:
    with ws.writing():  # Their candidates were dropped, as they may have had the rows.
        waiting = [backfill for backfill in backfills.in_state(ws.ledger, "held", "failed") if backfill.change]
        for result in (advance(ws, backfill.number) for backfill in waiting):
            if result.backfill.state == "published":
                outcome.notes.append(f"{result.backfill.id} now passes, and is release {result.backfill.release}.")
    behind = followers.catch_up(ws)
    with ws.alone():
        named = inventory.stored_files(ws.ledger)
        for name, _ in list(ws.store.listing()):
            if name not in named:
                ws.store.remove(name)
    with ws.ledger.lock("erasing"):
        shutil.rmtree(ws.project.state_folder / FOLDER, ignore_errors=True)
    dagster_history.scrub(ws, event.data["left"]["values"], event.data["left"]["days"])
    if behind:
        raise BackfillError(behind[0].removesuffix(" Any command tries again."))
