"""What the daily run finds pending, and who has each part of it in hand."""

from dataclasses import dataclass

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.events import Decisions
from backfill_assets.core.recipes import Edit, Recipe
from backfill_assets.core.requests import Request
from backfill_assets.landing.catalog import catalogs
from backfill_assets.ledger import backfills
from backfill_assets.plan import edits
from backfill_assets.plan.blame import declined_days, on_days
from backfill_assets.workspace import Workspace


@dataclass
class Pending:
    """All that is pending, sorted by who has it in hand."""

    everything: Edit
    fresh: Edit
    """What no open backfill has."""
    own: dict[str, tuple[Backfill, Edit]]
    """The held and the failed backfill of earlier daily runs, each with what it would do now."""
    launched: list[Backfill]
    """People's backfills, whose objected parts are left alone."""
    sources: dict[str, Catalog]
    notes: list[str]


def pending(ws: Workspace, recipe: Recipe, request: Request, rules: Decisions) -> Pending:
    everything, notes = edits.draft(ws, recipe, request, rules)
    sources = catalogs(ws, edits.apply(ws, recipe, everything, rules))
    found = Pending(everything, everything - declined_days(ws, everything, recipe, rules), {}, [], sources, notes)
    for backfill in backfills.in_state(ws.ledger, *OPEN):
        is_own = backfill.request.is_scheduled
        if (is_own and backfill.state != "building") or _waits_on_its_conditions(backfill):
            claim = backfill.edit
        elif backfill.state == "held":
            claim = backfill.objected or backfill.edit
        else:
            continue
        # A day that waits takes its later deliveries along: without the rest, they would look like the whole day.
        part = (found.fresh & claim) | on_days(found.fresh, claim.days, sources)
        if not recipe.logic:  # A first release needs every table, and leaves no published figure to review.
            part = on_days(part, () if is_own and backfill.state != "building" else part.days, sources)
        found.fresh -= part
        if backfill.state == "held":
            found.fresh -= _repeats(found.fresh, part, sources)
        if is_own:
            earlier = found.own.get(backfill.state)
            found.own[backfill.state] = backfill, part | earlier[1] if earlier else part
        elif part and backfill.state == "held":
            found.launched.append(backfill)
        elif part and backfill.state == "failed":
            found.notes.append(
                f"{backfill.id} has failed, and was asked for on conditions, so the daily run leaves it alone. "
                f"Correct the cause and run it again with the same options. See `backfill show {backfill.id}`."
            )
    if not (recipe.logic or recipe.days or found.fresh.days):  # A first release needs a day.
        found.fresh = Edit(start=everything.start)
    return found


def _waits_on_its_conditions(backfill: Backfill) -> bool:
    """What its requester asked to be looked at is not published by the daily run, even where the terms would let it."""
    if backfill.state == "held" or not backfill.request.has_conditions:
        return False
    is_unmet = any(finding.check in {"requested", "expected"} for finding in backfill.blocking)
    return backfill.state == "building" or backfill.request.hold or is_unmet


def _repeats(edit: Edit, held: Edit, sources: dict[str, Catalog]) -> Edit:
    """Slices that only say again what is held, as each day's full extract does. They wait for that decision."""
    ids: set[int] = set()
    for source in sources.values():
        said = {source.slices[id].content for id in source.slices.keys() & held.admit}
        ids.update(*source.repeating(edit.admit, said))
    return Edit(start=edit.start, admit=frozenset(ids))
