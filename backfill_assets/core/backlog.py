"""What has landed and is not published yet, and which of it a request admits."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from datetime import date
from functools import cache

from backfill_assets.core.catalog import Catalog, Sources
from backfill_assets.core.days import UNPARTITIONED, count, describe, span, with_unpartitioned
from backfill_assets.core.deliveries import Slice, batch_of, day_number, day_of
from backfill_assets.core.extracts import winners
from backfill_assets.core.head import Head
from backfill_assets.core.plans import Plan
from backfill_assets.core.portions import is_mark, joined, slice_of, whole, without
from backfill_assets.core.recipes import Recipe
from backfill_assets.core.requests import Request


@dataclass
class Backlog:
    """A source's slices that a recipe does not admit."""

    pending: set[int] = field(default_factory=set)
    declined: set[int] = field(default_factory=set)
    outside: set[int] = field(default_factory=set)
    """Dated outside the project's days, with no key that is also inside them."""


def backlog(head: Head, source: Catalog, recipe: Recipe) -> Backlog:
    unadmitted, decisions = Backlog(), head.decisions
    start = min(recipe.start, head.declared.start)
    waiting = source.exact(without(source.slices.keys(), recipe.admitted))
    allowed = source.exact(decisions.allowed(waiting)) if decisions.declines_rows else waiting
    retracted = _still_retracting(head, source, recipe) if allowed else set()
    if declined := joined(without(waiting, allowed), retracted):
        # What was declined stays so when it is delivered again, as it is whenever a file is sent in full.
        unwanted = [slice for slice in source.said(declined) if slice.rows or slice.day in recipe.days]
        repeats = source.repeating(allowed, unwanted)
        days = {day_number(delivery[0].id) for delivery in repeats}
        live = _live(source, recipe.admitted - retracted, days, unwanted) if days else set()
        again = (slice for slices in repeats if not live.issuperset(s.content for s in slices) for slice in slices)
        allowed = source.exact(without(allowed, source.set_of(again)))
        unadmitted.declined.update(source.exact(without(waiting, allowed)))
    for id in allowed:
        (unadmitted.pending if _days_changed(head, source, id, start) else unadmitted.outside).add(id)
    return unadmitted


def _still_retracting(head: Head, source: Catalog, recipe: Recipe) -> set[int]:
    """The rows of a retraction that waits. If a repeat of them were admitted meanwhile, it would take nothing out."""
    batches = {id for id, event in head.decisions.batches.items() if event.action == "retracted"}
    return {id for id in source.own(recipe.admitted) if batch_of(id) in batches} if batches else set()


def _live(source: Catalog, admitted: Set[int], days: Set[int], unwanted: Iterable[Slice]) -> set[tuple[object, ...]]:
    """What is admitted on these numbered days, less what a declined batch had brought back after it was replaced."""
    declined_in = {slice.content: slice.batch for slice in sorted(unwanted, key=lambda slice: slice.batch)}
    on_day = defaultdict(list)
    for slice in source.among(id for id in admitted if day_number(id) in days):
        on_day[slice.day].append(slice)

    @cache
    def truth(day: date, before: int) -> set[tuple[int, str]]:
        return set(winners((slice for slice in on_day[day] if slice.batch < before), source.batches))

    def was_replaced(slice: Slice) -> bool:
        if (batch := declined_in.get(slice.content, 0)) <= slice.batch:
            return False
        if source.reading.replaces:
            return any((slice.id, scope) not in truth(slice.day, batch) for scope in slice.scopes)
        is_followed = any(slice.batch < other.batch < batch for other in on_day[slice.day])
        return is_followed and source.batches[batch].is_freshest  # any other batch was only a replay

    return {slice.content for slice in source.sayings(admitted, days) if not was_replaced(slice)}


def admissions(
    head: Head, request: Request, plan: Plan, asked: Set[date], new: Set[date], latest: date
) -> tuple[set[int], list[str]]:
    """The pending slices for the days `asked` for and those `new` to the recipe, and what a person should know.

    `plan` has the request's logic, and `latest` is the latest day that it needs.
    """
    start = head.start
    admit: set[int] = set()
    notes: list[str] = []
    for source in plan.sources.values():
        notes += _rowless(source, head.declared.today)
        waiting = backlog(head, source, plan.recipe)
        wanted = with_unpartitioned(asked | new)
        if f"raw.{source.source}" not in head.recipe.logic:
            wanted |= head.recipe.days  # its tables are built for all of them
        if source.reading.kind == "dimension":
            # Rows from days that no one has covered are still in force on these.
            wanted |= set(span(start, latest)) - head.recipe.days
        own = {id for id in waiting.pending if not wanted.isdisjoint(_days_changed(head, source, id, start))}
        admit |= own
        notes += _out_of_sight(head, source, waiting.outside, own)
        declined = {source.day(id, start) for id in waiting.declined if not is_mark(id)} & asked
        if declined and request.days:
            notes.append(
                f"Rows of {source.source} on {describe(declined)} are left out, because they were rejected, rolled "
                "back or retracted. `backfill status` says by whom, and how to allow them again."
            )
    return admit, notes


def _days_changed(head: Head, source: Catalog, id: int, start: date) -> set[date]:
    """A child's slice waits only for the open day. Another might never come, though its parents move into the range."""
    days = source.days_changed(slice_of(id), start, head.declared.last_day)
    if source.reading.parent and not days and day_of(id) != head.declared.today:
        return {UNPARTITIONED}
    return days


def batches_within(sources: Sources, slices: Set[int]) -> set[int]:
    """The batches that have no slices but these. Declined as batches, they stay so if new settings move their rows."""
    contents = (read for source in sources.values() for read in source.contents.values())
    slices = whole(slices)
    return {read.batch for read in contents if read.slices and all(slice.id in slices for slice in read.slices)}


def _rowless(source: Catalog, today: date) -> Iterable[str]:
    """Today's deliveries that have nothing to admit, and so reach no check, though they were meant to."""
    for id, contents in source.contents.items():
        batch = source.batches[id]
        if not (contents.slices or contents.refusal) and batch.landed_on == today.isoformat():
            if rows := contents.quarantine.get("rows"):
                yield f"{count(rows, 'bad row')} of {batch.path} set aside in quarantine.{source.source}, leaving none."
            elif source.reading.snapshots:
                yield f"{batch.path} has no rows, so it is not taken as a snapshot: it would end every key."


def _out_of_sight(head: Head, source: Catalog, outside: Set[int], admit: Set[int]) -> Iterable[str]:
    """Rows that no table will show, because the project does not have their days."""
    if not source.reading.dated_by:
        return
    name, start, last = source.source, head.start, head.declared.last_day
    unseen = {id for id in admit if not start <= source.day(id, start) <= last}
    moving = {id for id in unseen if day_of(id) != UNPARTITIONED}
    since = head.release.summary.published_at

    def is_new(id: int) -> bool:
        batch = source.batches[batch_of(id)]
        return batch.landed_on == head.declared.today.isoformat() and batch.landed_at > since

    def told(ids: Iterable[int]) -> str | None:
        slices = [slice for slice in source.among(ids) if slice.rows]
        rows, days = sum(slice.rows for slice in slices), describe(slice.day for slice in slices)
        return (
            f"{count(rows, 'row')} of {name} dated {days}, outside the project's days ({start} to {last})"
            if rows
            else None
        )

    if waiting := told(filter(is_new, outside)):
        yield f"Not published: {waiting}. They wait until the project has those days."
    if taken := told(moving):
        yield f"Not published: {taken}. Where one is its key's newest version, that key leaves the day that it was on."
    if dayless := sum(slice.rows for slice in source.among(unseen - moving) if slice.id not in source.links):
        yield f"{count(dayless, 'change')} of {name} with no day, for keys that have none yet, will apply once they do."
