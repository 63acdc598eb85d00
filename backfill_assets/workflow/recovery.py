"""Recovering from a bad delivery, decision or date. Nothing is erased: each of these is one more edit."""

import re
from functools import reduce
from pathlib import Path
from typing import Any

from backfill_assets.core.backfills import OPEN
from backfill_assets.core.days import count
from backfill_assets.core.deliveries import Batch, batch_of
from backfill_assets.core.portions import joined, slice_of
from backfill_assets.core.proposal import rewind_key
from backfill_assets.core.recipes import Edit
from backfill_assets.core.requests import Request
from backfill_assets.errors import UsageError
from backfill_assets.landing import originals
from backfill_assets.ledger import backfills, batches, events, releases
from backfill_assets.ledger.database import Ledger
from backfill_assets.workflow.advance import advance
from backfill_assets.workflow.command import command
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workflow.runs import pin
from backfill_assets.workflow.transitions import transition
from backfill_assets.workspace import Workspace


def rewind(ws: Workspace, by: str, reason: str) -> Outcome:
    """Ask the owners to let days age by today's date again, after a release has seen a later one by mistake."""
    with command(ws) as outcome:
        live = ws.release()
        if (seen := ws.terms_of(live).today) <= ws.today:
            raise UsageError(f"No release has seen a date after {seen}, so there is nothing to rewind.")
        edit = Edit(start=live.recipe.start, terms=frozenset([rewind_key(ws.today)]))
        outcome.results.append(advance(ws, pin(ws, Request(kind="rewind", by=by, reason=reason), edit, outcome).number))
    return outcome


def retract(ws: Workspace, delivery: str, by: str, reason: str) -> Outcome:
    """Take a delivery's rows out, through the gate like any other change. Its bytes stay."""
    with command(ws) as outcome:
        batch = find_batch(ws, delivery)
        ids = _with_reassertions(ws.ledger, batch)
        with ws.ledger.write() as transaction:
            events.record(transaction, "retracted", by, subject=batch.path, note=reason, decline={"batches": ids})
        recipe = ws.release().recipe
        edit = Edit(start=recipe.start, retract=frozenset(id for id in recipe.admitted if batch_of(id) in ids))
        if edit:
            outcome.results.append(
                advance(ws, pin(ws, Request(kind="retraction", by=by, reason=reason), edit, outcome).number)
            )
        else:
            outcome.notes.append(f"Batch {batch.id} ({batch.path}) is declined, and is not in the live release.")
        live, known = set(map(batch_of, recipe.admitted)).difference(ids), batches.all_batches(ws.ledger, batch.source)
        if others := [str(id) for id, other in known.items() if other.path == batch.path and id in live]:
            outcome.notes.append(
                f"{batch.path} was also delivered as batch {', '.join(others)}, and those rows stay. "
                f"To take them out too: backfill retract {others[-1]} --by NAME --reason TEXT"
            )
    return outcome


def readmit(ws: Workspace, what: str, by: str, reason: str | None = None) -> Outcome:
    """Make pending again what a backfill's rejection or rollback declined (`b7`), or one delivery."""
    with command(ws) as outcome:
        decisions = events.decisions(ws.ledger)
        lifted: dict[str, list[Any]]
        if re.fullmatch(r"[bB]\d+", what):
            number = backfills.get(ws.ledger, what).number
            lifted = {
                kind: [item for item, event in getattr(decisions, kind).items() if event.backfill == number]
                for kind in ("slices", "batches", "logic")
            }
            parts = (ids for ids, event in decisions.parts if event.backfill == number)
            lifted["slices"] = sorted(reduce(joined, parts, frozenset(lifted["slices"])))
        else:
            ids = _with_reassertions(ws.ledger, find_batch(ws, what))
            in_part = (slice_of(id) for parts, _ in decisions.parts for id in parts)
            lifted = {
                "slices": [slice_id for slice_id in sorted({*decisions.slices, *in_part}) if batch_of(slice_id) in ids],
                "batches": [id for id in ids if id in decisions.batches],
            }
        if not any(lifted.values()):
            named = f"batch {what}" if what.isdecimal() else what
            raise UsageError(f"Nothing of {named} is declined. `backfill status` lists what is.")
        waiting = backfills.in_state(ws.ledger, *OPEN)
        with ws.ledger.write() as transaction:
            events.record(transaction, "readmitted", by, subject=what, note=reason, readmit=lifted)
            for backfill in waiting:
                if backfill.edit.retract and set(map(batch_of, backfill.edit.retract)) <= set(lifted["batches"]):
                    transition(transaction, backfill.but(note="Its batch was readmitted."), "supersede", by=None)
        again = f"backfill run {_as_released(ws, what)}" if lifted.get("logic") else "backfill run"
        outcome.notes.append(f"{what} is pending again. `{again}` takes it through the gate.")
    return outcome


def reassert(ws: Workspace, delivery: str, by: str, reason: str) -> Outcome:
    """Declare a delivery's rows the freshest, to undo a later delivery of the same authority."""
    with command(ws) as outcome:
        again = originals.reassert(ws.landing, find_batch(ws, delivery))
        with ws.ledger.write() as transaction:
            events.record(transaction, "reasserted", by, subject=again.path, note=reason, batch=again.id)
        outcome.notes.append(
            f"{again.path} has landed again, as batch {again.id}. `backfill run` takes it through the gate."
        )
    return outcome


def find_batch(ws: Workspace, delivery: str) -> Batch:
    """A batch, by its number or by the path that it last came from. A repeat or a reassertion leads to its original."""
    known = batches.all_batches(ws.ledger)
    named = [
        batch for batch in known.values() if delivery == str(batch.id) or f"/{batch.path}".endswith(f"/{delivery}")
    ]
    named = named or [batch for batch in known.values() if ws.project.root / batch.path == Path(delivery).absolute()]
    if not named:
        raise UsageError(f"No batch {delivery} has landed. List them with: backfill query 'FROM ops.batches'")
    if len(paths := {batch.path for batch in named}) > 1:
        raise UsageError(f"{count(len(paths), 'path')} end in {delivery}, such as {min(paths)}. Give more of the path.")
    original = known[named[-1].repeats or named[-1].id]
    while original.reasserts and delivery != str(original.id):
        original = known[original.reasserts]
    return original


def _with_reassertions(ledger: Ledger, batch: Batch) -> list[int]:
    ids = [batch.id]
    for later in batches.all_batches(ledger, batch.source, after=batch.id).values():
        if later.reasserts in ids:
            ids.append(later.id)
    return ids


def _as_released(ws: Workspace, id: str) -> str:
    """The options that ask again for the logic that a rejection or a rollback declined."""
    backfill = backfills.get(ws.ledger, id)
    if backfill.release and (restores := ws.release(backfill.release).summary.restores):
        undone = [
            backfills.get(ws.ledger, summary.backfill)
            for summary in releases.summaries(ws.ledger)[restores : backfill.release - 1]
        ]
        backfill = next((earlier for earlier in reversed(undone) if earlier.edit.logic), backfill)
    if backfill.request.from_date:
        return f"--from {backfill.request.from_date}"
    return f"--kind migration --series {backfill.request.series}" if backfill.edit.series else "--kind correction"
