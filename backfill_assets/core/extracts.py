"""The days that an extract covers, and which extract is the truth for a day."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import date

from backfill_assets.core.days import UNPARTITIONED, describe, span
from backfill_assets.core.deliveries import Batch, Cover, Slice, slice_id
from backfill_assets.core.parts import tag_of
from backfill_assets.core.portions import portion_of
from backfill_assets.core.reading import Reading

Extract = tuple[str, int]
"""The date that an extract's parts share, or else its one batch."""


class OutOfRange(Exception):
    """A file does not fit the range that its source declares."""


def cover(
    reading: Reading,
    batch: Batch,
    slices: Sequence[Slice],
    replaced: Iterable[Slice],
    start: date,
    earlier: Set[date],
    named: Set[str],
) -> list[Slice]:
    """A batch's slices, with an empty one for each other day on which it has something to say.

    `replaced` are the slices of the earlier bytes at its path. Before `start` it speaks only of the `earlier` days
    that other batches have rows for, which matter once `start` is moved. A file with no rows has the scopes that its
    path has `named`.
    """

    def between(first: date, last: date) -> list[date]:
        return [*span(max(first, start), last), *(day for day in earlier if first <= day <= last)]

    scopes = sorted({scope for slice in slices for scope in slice.scopes} or named)
    filled = {slice.day for slice in slices}
    empty: dict[date, Cover] = {slice.day: "withdrawn" for slice in replaced} if "date" in batch.facts else {}
    if not reading.dated_by:
        empty[UNPARTITIONED] = "declared"
    elif declared := _declared(reading, batch):
        if outside := [day for day in filled if not declared[0] <= day <= declared[1]]:
            raise OutOfRange(
                f"{batch.path}: it covers {declared[0]} to {declared[1]}, but has rows dated {describe(outside)}. "
                "Correct those rows or the file's name, or change the source's `covers`."
            )
        empty |= dict.fromkeys(between(*declared), "declared")
    elif filled and reading.kind == "extracts":
        last = min(max(filled), date.fromisoformat(batch.landed_on))
        empty |= dict.fromkeys(between(min(filled), last), "inferred")
    blanks = [Slice(slice_id(day, batch.id), 0, cover=why) for day, why in empty.items() if day not in filled]
    return sorted(slice._replace(scopes=scopes) for slice in (*slices, *blanks))


def claimed(reading: Reading, batch: Batch, start: date) -> list[date]:
    """The days that a batch's path and its source's settings say it covers, whatever rows it has."""
    try:
        declared = _declared(reading, batch)
    except OutOfRange:
        return []
    return span(max(declared[0], start), declared[1]) if declared else []


def is_part(batch: Batch) -> bool:
    """Files with the same date in their paths are parts of one extract."""
    return "date" in batch.facts and "pulled" not in batch.facts


def winners(slices: Iterable[Slice], batches: Mapping[int, Batch]) -> list[tuple[int, str]]:
    """Of one day's admitted slices, the (slice, scope) pairs that are the truth.

    Of the dated extracts the latest counts. Of it and what is undated, pulled or reasserted, the last to land wins.
    """
    landed = [(slice, batches[slice.batch]) for slice in sorted(slices)]
    files: dict[object, dict[str, tuple[int, Extract]]] = {}
    for slice, batch in landed:
        # New bytes at a path replace the old, but only in the scopes for which they are admitted.
        file, portion = batch.part if "date" in batch.facts else batch.id, portion_of(slice.marks)
        earlier = files.get(file, {}).items() if slice.marks else ()
        kept = {scope: said for scope, said in earlier if tag_of(scope) not in portion}
        files[file] = kept | dict.fromkeys(_scopes(slice), (slice.id, _extract(batch)))
    rivals: dict[str, dict[Extract, list[int]]] = defaultdict(lambda: defaultdict(list))
    for scopes in files.values():
        for scope, (id, extract) in scopes.items():
            rivals[scope][extract].append(id)
    latest = {scope: max(extracts) for scope, extracts in rivals.items()}
    won = {}
    for slice, batch in landed:
        extract, is_asserted = _extract(batch), batch.reasserts or not is_part(batch)
        for scope in _scopes(slice):
            if extract in rivals.get(scope, ()) and (is_asserted or extract == latest[scope]):
                won[scope] = rivals[scope][extract]
    return [(id, scope) for scope, ids in won.items() for id in ids]


def _extract(batch: Batch) -> Extract:
    return (batch.facts["date"], 0) if is_part(batch) else ("", batch.id)


def _scopes(said: Slice) -> Sequence[str]:
    return () if said.cover == "withdrawn" else said.scopes


def _declared(reading: Reading, batch: Batch) -> tuple[date, date] | None:
    first, last = (date.fromisoformat(text) if (text := batch.facts.get(end)) else None for end in ("first", "date"))
    if reading.covers == "all":
        return date.min, last or date.fromisoformat(batch.landed_on)
    if last is None:
        if reading.covers == "rows":
            return None
        raise OutOfRange(f"{batch.path}: `covers` needs a date in the path. Put one in the file's name, as 2025-01-31.")
    if first:
        return first, last
    if reading.covers == "rows":
        return None
    earlier = 0 if reading.covers == "path" else reading.covers - 1
    return date.fromordinal(max(last.toordinal() - earlier, 1)), last
