"""What the scheduled run finds pending, and who has each part of it in hand."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from backfill_assets.core.backfills import Backfill, State
from backfill_assets.core.blame import declined_days, first_rows, on_days
from backfill_assets.core.catalog import Sources, in_short
from backfill_assets.core.head import Head
from backfill_assets.core.open_day import waiting_for_rows
from backfill_assets.core.recipes import Edit


@dataclass
class Pending:
    unclaimed: Edit
    """What no open backfill has."""
    own: dict[State, tuple[Backfill, Edit]] = field(default_factory=dict)
    """The held and the failed backfill of earlier scheduled runs, each with what it would do now."""
    launched: list[Backfill] = field(default_factory=list)
    """People's backfills, whose objected parts are left alone."""
    repeated: list[Backfill] = field(default_factory=list)
    """The held backfills that later deliveries wait for, because they say the same again."""
    notes: list[str] = field(default_factory=list)


def share_out(head: Head, everything: Edit, sources: Sources, open_backfills: Iterable[Backfill]) -> Pending:
    """Sort all that is pending by the open backfill that has it."""
    recipe, pending = head.recipe, Pending(everything - declined_days(head, everything, sources))
    # What a person's conditions hold is theirs, even if an earlier run had set it aside.
    for backfill in sorted(open_backfills, key=lambda backfill: not _has_unmet_conditions(backfill)):
        is_own = backfill.request.mode == "scheduled"
        if (is_own and backfill.state != "building") or _waits_on_its_conditions(backfill):
            claim = backfill.edit
        elif backfill.state == "held":
            claim = backfill.objected or backfill.edit
        else:
            continue
        # A day that waits takes its later deliveries along: without the rest, they would look like the whole day.
        part = pending.unclaimed & claim
        part |= on_days(pending.unclaimed, claim.days | waiting_for_rows(recipe, part, sources), sources)
        part |= pending.unclaimed & first_rows(everything, part, recipe, sources)
        if not recipe.logic:  # A first release needs every table, and leaves no published figure to review.
            part = part.emptied() if is_own and backfill.state != "building" else _days_and_their_rows(part, sources)
        part = in_short(part, sources)
        pending.unclaimed = in_short(pending.unclaimed - part, sources)
        if backfill.state == "held" and (repeats := _repeats(pending.unclaimed, part, sources)):
            pending.unclaimed = in_short(pending.unclaimed - repeats, sources)
            pending.repeated.append(backfill)
        if is_own:
            earlier = pending.own.get(backfill.state)
            pending.own[backfill.state] = backfill, part | earlier[1] if earlier else part
        elif part and backfill.state == "held":
            pending.launched.append(backfill)
        elif part and backfill.state == "failed":
            pending.notes.append(
                f"{backfill.id} has failed, and was asked for on conditions, so the daily run leaves it alone. "
                f"Correct the cause and run it again with the same options. See `backfill show {backfill.id}`."
            )
    if not (recipe.logic or recipe.days or pending.unclaimed.days):  # A first release needs a day.
        pending.unclaimed = everything.emptied()
    return pending


def _days_and_their_rows(edit: Edit, sources: Sources) -> Edit:
    """An edit's days, with the rows that change them. One that deletes or moves a key may have any date, or none."""
    rows = (id for source in sources.values() if source.reading.day for id in source.own(edit.admit))
    return on_days(edit, edit.days, sources) | edit.emptied().but(admit=frozenset(rows))


def _waits_on_its_conditions(backfill: Backfill) -> bool:
    """What its requester asked to be looked at is not published on schedule, even where the terms would allow it."""
    if backfill.state == "held" or not backfill.request.has_conditions:
        return False
    return backfill.state == "building" or backfill.request.hold or _has_unmet_conditions(backfill)


def _has_unmet_conditions(backfill: Backfill) -> bool:
    return backfill.request.has_conditions and any(finding.is_from_conditions for finding in backfill.blocking)


def _repeats(edit: Edit, held: Edit, sources: Sources) -> Edit:
    """Slices that only say again what is held, as each day's full extract does. They wait for that decision."""
    ids: set[int] = set()
    for source in sources.values():
        ids |= source.set_of(chain.from_iterable(source.repeating(edit.admit, source.said(held.admit))))
    return Edit(start=edit.start, admit=frozenset(ids))
