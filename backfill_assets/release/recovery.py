"""Recovering from a bad release or a bad delivery. Nothing is erased: each of these is one more edit."""

import re
from collections.abc import Set
from datetime import date
from pathlib import Path
from typing import Any

from backfill_assets.build.candidate import changed_days
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count, describe
from backfill_assets.core.deliveries import Batch, batch_of
from backfill_assets.core.findings import finding
from backfill_assets.core.recipes import Edit, Recipe, formula_key, keys_to_decline, logic_key, stamp
from backfill_assets.core.releases import Change
from backfill_assets.core.requests import Request
from backfill_assets.errors import UsageError
from backfill_assets.landing import originals
from backfill_assets.landing.catalog import catalog
from backfill_assets.ledger import backfills, batches, events, releases, schema
from backfill_assets.ledger.database import now
from backfill_assets.plan.backlog import whole_batches
from backfill_assets.plan.term_edits import proposal, published_terms, rewind_key
from backfill_assets.release.advance import advance, command, current
from backfill_assets.release.launches import pin
from backfill_assets.release.outcome import Outcome, Step
from backfill_assets.release.publish import commit
from backfill_assets.release.restoring import restored_summary
from backfill_assets.workspace import Workspace


def rollback(ws: Workspace, by: str, reason: str, to: int | None = None) -> Outcome:
    """Publish an earlier release's recipe and versions as a new release, and decline what that undoes.

    If someone publishes meanwhile this fails, and is not tried again: it would undo work that `by` has not seen.
    """
    with command(ws) as outcome:
        live, rules = current(ws)
        before = live.tables  # loaded first, so that the target reads only the days that differ
        target = ws.release(live.number - 1 if to is None else to)
        if not 0 < target.number < live.number:
            raise UsageError(
                f"Release {live.number} is live, and a rollback restores an earlier one. See `backfill releases`."
                if live.number > 1
                else "There is no earlier release to restore. To take out a delivery, use `backfill retract`."
            )
        if to is not None and live.summary.restores == to:  # as when a script tries again after a crash
            outcome.notes.append(f"Already done: release {live.number} restores release {to}.")
            return outcome
        undone, then = live.recipe, target.recipe
        differing = [
            table
            for table in {**undone.logic, **then.logic}
            if stamp(undone.logic.get(table, ())) != stamp(then.logic.get(table, ()))
        ]
        edit = Edit(
            start=then.start,
            admit=then.admitted - undone.admitted,
            retract=undone.admitted - then.admitted,
            logic={table: then.logic.get(table, ()) for table in differing},
        )
        maps = (schema.admissions, schema.placements, schema.anchors, schema.drifts, schema.figures)
        entries = {table: releases.entries_to_reach(live, table, target.entries(table)) for table in maps}
        versions: dict[str, dict[date, str | None]] = {}
        for (table, day), id in entries[schema.placements].items():
            versions.setdefault(table, {})[date.fromisoformat(day)] = id
        changed = changed_days(before, target.tables, {table: set(days) for table, days in versions.items()})
        summary = restored_summary(ws, live, target)
        change = Change(
            base=live.number,
            outline=summary.outline,
            admitted=edit.admit,
            dropped=edit.retract,
            versions=versions,
            changed=changed,
        )
        request = Request(kind="rollback", by=by, reason=reason)
        terms = proposal(ws, live).in_force()
        closed = {
            day for days in changed.values() for day in days if day in rules.closed or terms.is_closed_by_age(day)
        }
        warning = f"It changes {describe(closed)}, which is closed. A rollback does not wait for approval."
        backfill = Backfill(kind="rollback", request=request, edit=edit, today=ws.today, created_at=now())
        retracted = _as_read_then(ws, edit.retract, undone, then, differing)
        backfill = commit(
            ws,
            backfill.but(change=change, findings=[finding("closed", "warn", None, closed, warning)] * bool(closed)),
            summary,
            entries,
            rules.count,
            "rolled back",
            decline={
                "slices": sorted(retracted),
                "batches": sorted(whole_batches(ws, then, retracted)),
                "logic": keys_to_decline(
                    then, {table: undone.logic.get(table, ()) for table in differing}, undone.formulas
                ),
            },
            readmit={
                "slices": sorted(edit.admit),
                "batches": sorted(set(map(batch_of, edit.admit))),
                "logic": [
                    *(logic_key(table, timeline[-1:]) for table, timeline in edit.logic.items()),
                    *(formula_key(name, formula) for name, formula in then.formulas.items()),
                ],
            },
        )
        shown = {
            table: {day: target.tables[table][day] for day, id in days.items() if id}
            for table, days in versions.items()
        }
        outcome.steps.append(Step(backfill, {table: days for table, days in shown.items() if days}))
        outcome.notes.append(
            "What this undid is declined, so no run brings it back. "
            f"To allow it again, or one of its files: backfill readmit {backfill.id} --by NAME"
        )
        if differing or any(then.formulas.get(name, formula) != formula for name, formula in undone.formulas.items()):
            outcome.notes.append("The project's files still have the logic that this undid. Undo it there too.")
    return outcome


def rewind(ws: Workspace, by: str, reason: str) -> Outcome:
    """Ask the owners to let days age by today's date again, after a release has seen a later one by mistake."""
    with command(ws) as outcome:
        live = ws.release()
        if (seen := published_terms(ws, live).today) <= ws.today:
            raise UsageError(f"No release has seen a date after {seen}, so there is nothing to rewind.")
        edit = Edit(start=live.recipe.start, terms=frozenset([rewind_key(ws.today)]))
        outcome.steps.append(advance(ws, pin(ws, Request(kind="rewind", by=by, reason=reason), edit, outcome).number))
    return outcome


def retract(ws: Workspace, delivery: str, by: str, reason: str) -> Outcome:
    """Take a delivery's rows out, through the gate like any other change. Its bytes stay."""
    with command(ws) as outcome:
        batch = find_batch(ws, delivery)
        ids = _with_reassertions(ws, batch)
        with ws.ledger.write() as transaction:
            events.record(transaction, "retracted", by, subject=batch.path, note=reason, decline={"batches": ids})
        recipe = ws.release().recipe
        edit = Edit(start=recipe.start, retract=frozenset(id for id in recipe.admitted if batch_of(id) in ids))
        if edit:
            outcome.steps.append(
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
        rules = current(ws)[1]
        lifted: dict[str, list[Any]]
        if re.fullmatch(r"[bB]\d+", what):
            number = backfills.get(ws.ledger, what).number
            lifted = {
                kind: [item for item, event in getattr(rules, kind).items() if event.backfill == number]
                for kind in ("slices", "batches", "logic")
            }
        else:
            ids = _with_reassertions(ws, find_batch(ws, what))
            lifted = {
                "slices": [slice_id for slice_id in rules.slices if batch_of(slice_id) in ids],
                "batches": [id for id in ids if id in rules.batches],
            }
        if not any(lifted.values()):
            named = f"batch {what}" if what.isdecimal() else what
            raise UsageError(f"Nothing of {named} is declined. `backfill status` lists what is.")
        waiting = backfills.in_state(ws.ledger, *OPEN)
        with ws.ledger.write() as transaction:
            events.record(transaction, "readmitted", by, subject=what, note=reason, readmit=lifted)
            for backfill in waiting:
                if backfill.edit.retract and set(map(batch_of, backfill.edit.retract)) <= set(lifted["batches"]):
                    backfills.save(transaction, backfill.but(state="superseded", note="Its batch was readmitted."))
        again = f"backfill run {_as_released(ws, what)}" if lifted.get("logic") else "backfill run"
        outcome.notes.append(f"{what} is pending again. `{again}` takes it through the gate.")
    return outcome


def reassert(ws: Workspace, delivery: str, by: str, reason: str) -> Outcome:
    """Declare a delivery's rows the freshest, to undo a later delivery of the same authority."""
    with command(ws) as outcome:
        again = originals.reassert(ws, find_batch(ws, delivery))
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


def _with_reassertions(ws: Workspace, batch: Batch) -> list[int]:
    ids = [batch.id]
    for later in batches.all_batches(ws.ledger, batch.source, after=batch.id).values():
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


def _as_read_then(ws: Workspace, undone: Set[int], now: Recipe, then: Recipe, differing: list[str]) -> set[int]:
    """The slices to decline. Where source settings are undone too, a batch's rows may lie on other days again."""
    declined = set(undone)
    for table in differing:
        if table.startswith("raw.") and table in now.logic and table in then.logic:
            new, old = (catalog(ws, recipe.logic[table][-1].logic).slices.keys() for recipe in (now, then))
            recut = set(map(batch_of, declined & (new - old)))
            never_live = new - now.admitted
            declined = (declined - (new - old)) | {
                id for id in old - then.admitted - never_live if batch_of(id) in recut
            }
    return declined
