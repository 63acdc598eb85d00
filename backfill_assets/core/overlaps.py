"""Open backfills that ask for the same work: which goes on, and what the newer one inherits from the older."""

from collections.abc import Iterable
from datetime import date

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.findings import Finding
from backfill_assets.core.recipes import Edit
from backfill_assets.core.requests import Request
from backfill_assets.core.scopes import is_within


def is_judged_alike(earlier: Request, request: Request) -> bool:
    """Whether a request may go on with an earlier one for the same edit. Dropping its conditions does not end them."""

    def conditions(asked: Request) -> tuple[object, ...]:
        return asked.kind == "coverage", asked.hold, asked.canary, asked.expect, asked.scope

    is_stricter = earlier.hold or (earlier.has_conditions and not request.has_conditions)
    has_its_scope = not request.scope or request.scope == earlier.scope
    return (is_stricter and has_its_scope) or conditions(earlier) == conditions(request)


def supersedes(newer: Backfill, older: Backfill, left: Edit) -> bool:
    """Whether `older`, which has `left` to do, ends because of what has just become of `newer`."""
    if older.kind == "erasure":  # It has no edit that another could take over.
        return False
    if not left and newer.state == "published":
        return True
    if older.number >= newer.number or newer.kind == "rollback":
        return False
    if older.state == "held" and unmet_conditions(older, newer):
        return False
    new, old, has_its_edit = newer.edit, older.edit, left <= newer.edit
    shares_logic = bool(new.logic.keys() & old.logic.keys() or new.formulas.keys() & old.formulas.keys())
    if newer.request.mode == "scheduled":
        return (has_its_edit or shares_logic) and older.request.mode == "scheduled"
    retried = older.state != "held" and bool(older.request.days) and older.request.days <= newer.request.days
    retried = retried and is_within(older.request.scope, newer.request.scope)
    # Conditions cover a backfill's rows too, so they do not end because another brings the same logic.
    rewritten = newer.state != "failed" and (new.rewrites(old) if older.request.has_conditions else shares_logic)
    is_as_strict = newer.state == "held" and (newer.request.has_conditions or not older.request.has_conditions)
    return retried or rewritten or (has_its_edit and (is_as_strict or older.state != "held"))


def first_held_on(edit: Edit, held: Iterable[Backfill]) -> date:
    """A change that was held stays as old as it was then, even if no release has seen that date."""
    return max((backfill.today for backfill in held if backfill.edit.overlaps(edit)), default=date.min)


def unmet_conditions(held: Backfill, newer: Backfill) -> list[Finding]:
    """The holds that a requester's conditions raised, unless the other request has its own, or other logic."""
    # An earlier backfill waits too, unless it has conditions: the two would then wait for each other.
    # The daily run's attempts have no number, and `share_out` has kept from them what is held.
    goes_first = held.number >= newer.number and (newer.request.has_conditions or not newer.number)
    if goes_first or newer.edit.rewrites(held.edit) or newer.request.has_conditions_like(held.request):
        return []
    return [hold for hold in held.blocking if hold.is_from_conditions]
