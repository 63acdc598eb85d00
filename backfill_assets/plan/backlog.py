"""What has landed and is not published yet, and which of it a request admits."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from datetime import date

from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED, count, describe, span
from backfill_assets.core.deliveries import batch_of, day_of
from backfill_assets.core.events import Decisions
from backfill_assets.core.recipes import Recipe
from backfill_assets.core.requests import Request
from backfill_assets.landing.catalog import catalogs
from backfill_assets.workspace import Workspace


@dataclass
class Backlog:
    """A source's slices that a recipe does not admit."""

    pending: set[int] = field(default_factory=set)
    declined: set[int] = field(default_factory=set)
    outside: set[int] = field(default_factory=set)
    """Dated outside the project's days, with no key that is also inside them."""


def backlog(ws: Workspace, source: Catalog, recipe: Recipe, rules: Decisions) -> Backlog:
    unadmitted = Backlog()
    start, last = min(recipe.start, ws.settings.start), ws.last_day
    waiting = source.slices.keys() - recipe.admitted
    declined = {id for id in waiting if rules.declines(id)} if rules.slices or rules.batches else set()
    if declined:
        # What was declined stays so when it is delivered again, as it is whenever a file is sent whole.
        slices = (source.slices[id] for id in declined)
        unwanted = {slice.content for slice in slices if slice.rows or slice.day in recipe.days}
        new = unwanted - {source.slices[id].content for id in source.slices.keys() & recipe.admitted}
        repeats = source.repeating(waiting - declined, unwanted)
        declined.update(*(ids for ids in repeats if any(source.slices[id].content in new for id in ids)))
    for id in waiting:
        inside = source.days_changed(id, start, last)
        (unadmitted.declined if id in declined else unadmitted.pending if inside else unadmitted.outside).add(id)
    return unadmitted


def admissions(
    ws: Workspace,
    after: Recipe,
    recipe: Recipe,
    request: Request,
    rules: Decisions,
    asked: Set[date],
    days: Set[date],
    new: Set[date],
) -> tuple[set[int], list[str]]:
    """The pending slices for the days `asked` for and those `new` to the recipe, and what a person should know."""
    start = after.start
    admit: set[int] = set()
    declined = 0
    notes: list[str] = []
    for source in catalogs(ws, after).values():
        notes += _rowless(source, ws.today)
        waiting = backlog(ws, source, after, rules)
        wanted = set(asked) | new | {UNPARTITIONED}
        if source.reading.kind == "dimension":
            # Rows from days that no one has covered are still in force on these.
            wanted |= set(span(start, max(days))) - recipe.days
        own = {id for id in waiting.pending if not wanted.isdisjoint(source.days_changed(id, start, ws.last_day))}
        admit |= own
        notes += _out_of_sight(ws, source, waiting.outside, own, start)
        declined += sum(source.day(id, start) in asked for id in waiting.declined)
    if declined and request.days:
        notes.append(f"This range has {count(declined, 'declined slice')}, left out. See `backfill status`.")
    return admit, notes


def whole_batches(ws: Workspace, recipe: Recipe, slices: Set[int]) -> set[int]:
    """The batches that have no slices but these. Declined as batches, they stay so if new settings move their rows."""
    contents = (read for source in catalogs(ws, recipe).values() for read in source.contents.values())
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


def _out_of_sight(ws: Workspace, source: Catalog, outside: Set[int], admit: Set[int], start: date) -> Iterable[str]:
    """Rows that no table will show, because the project does not have their days."""
    if not source.reading.dated_by:
        return
    name, last = source.source, ws.last_day
    unseen = {id for id in admit if not start <= source.day(id, start) <= last}
    moving = {id for id in unseen if day_of(id) != UNPARTITIONED}
    since = ws.release().summary.published_at

    def is_new(id: int) -> bool:
        batch = source.batches[batch_of(id)]
        return batch.landed_on == ws.today.isoformat() and batch.landed_at > since

    def told(ids: Iterable[int]) -> str | None:
        slices = [source.slices[id] for id in ids if source.slices[id].rows]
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
    if dayless := sum(source.slices[id].rows for id in unseen - moving if id not in source.links):
        yield f"{count(dayless, 'change')} of {name} with no day, for keys that have none yet, will apply once they do."


def carried_over(old: Catalog, new: Catalog, recipe: Recipe) -> Iterable[int]:
    """Read anew, an admitted batch may have rows on other days. They are as admitted as it is."""
    published = {batch_of(id) for id in recipe.admitted & old.slices.keys()}
    for id in new.slices.keys() - old.slices.keys():
        sibling = id ^ 1
        if sibling in old.slices:
            if sibling in recipe.admitted:
                yield id
        elif batch_of(id) in published and (
            day_of(id) in recipe.days or new.opens_early or day_of(id) == UNPARTITIONED
        ):
            yield id
