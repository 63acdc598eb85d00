"""The catalog of a source: every slice that has landed, as one version of its settings reads it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import chain

from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import Batch, Contents, Slice, batch_of, day_number, day_of
from backfill_assets.core.logic import Logic
from backfill_assets.core.parts import Part, Size, cut_down, parts_of, shortest
from backfill_assets.core.portions import WHOLE, as_in, is_mark, portion_of, portions, replaced, whole
from backfill_assets.core.reading import Reading
from backfill_assets.core.recipes import Edit, Timeline


@dataclass(frozen=True)
class Catalog:
    source: str
    reading: Reading
    batches: Mapping[int, Batch]
    contents: Mapping[int, Contents]
    measure: Callable[[Mapping[int, str]], Mapping[int, Mapping[str, Size]]] | None = field(default=None, compare=False)
    """Counts the parts of slices, which it is given with their files."""

    @cached_property
    def slices(self) -> dict[int, Slice]:
        return {slice.id: slice for contents in self.contents.values() for slice in contents.slices}

    @cached_property
    def links(self) -> dict[int, list[int]]:
        """For each slice, those on other days that share a key with it."""
        links = defaultdict(list)
        for slice in self.slices.values():
            for other in slice.links:
                links[slice.id].append(other)
                links[other].append(slice.id)
        return dict(links)

    @cached_property
    def has_unread(self) -> bool:
        return any(id not in self.contents and not batch.repeats for id, batch in self.batches.items())

    @cached_property
    def opens_early(self) -> bool:
        """Whether rows dated before the project's start count from its first day."""
        return self.reading.kind == "dimension" or self.reading.before_start == "opening"

    def day(self, slice_id: int, start: date) -> date:
        """The partition that a slice belongs to."""
        day = day_of(slice_id)
        return max(day, start) if self.opens_early and self.reading.dated_by else day

    def by_day(self, ids: Iterable[int], start: date, days: Collection[date] | None = None) -> dict[date, list[Slice]]:
        """As much of this source's slices as `ids` has, by partition; only on `days`, if given."""
        if days is not None and not (self.opens_early and start in days):
            ids = as_in(frozenset(ids), chain.from_iterable(map(self._ids_on, days)))
        slices_by_day = defaultdict(list)
        for slice in self.among(ids):
            day = self.day(slice.id, start)
            if days is None or day in days:
                slices_by_day[day].append(slice)
        return slices_by_day

    def among(self, ids: Iterable[int]) -> list[Slice]:
        """As much of this source's slices as `ids` has."""
        if not self.reading.has_parts:
            return [self.slices[id] for id in sorted(self.slices.keys() & ids)]
        ids = frozenset(ids)
        partial = portions(ids)
        parts = self.parts(partial)
        return [
            cut_down(self.reading, self.slices[id], parts[id], partial[id]) if id in partial else self.slices[id]
            for id in sorted(self.slices.keys() & ids)
        ]

    def own(self, ids: Set[int]) -> set[int]:
        """Those of `ids` that are this source's, with their marks."""
        return as_in(ids, self.slices.keys() & ids)

    def parts(self, ids: Iterable[int]) -> dict[int, Sequence[Part]]:
        """All the parts of each of these slices that is this source's. Without a scope, a slice is its one part."""
        own = self.slices.keys() & ids
        if not (self.reading.has_parts and self.measure):
            return {id: [Part(0, [], self.slices[id])] for id in own}
        new = [self.slices[id] for id in own - self._parts.keys()]
        files = {slice.id: str(self.contents[slice.batch].file) for slice in new if slice.rows}
        sizes = self.measure(files) if files else {}
        for slice in new:
            found = parts_of(self.reading, slice, sizes.get(slice.id, {}), self._scopes_replaced(slice))
            self._parts[slice.id] = list(found) or [Part(0, [], slice)]
        return {id: self._parts[id] for id in own}

    def parts_in(self, ids: Set[int]) -> list[Part]:
        partial = portions(ids)
        return [part for id, parts in self.parts(ids).items() for part in parts if part.tag in partial.get(id, WHOLE)]

    def exact(self, ids: Set[int]) -> frozenset[int]:
        """A set in its shortest form: all the parts of a slice are the slice, and all but all of them are nothing."""
        partial = portions(ids)
        return replaced(ids, {id: shortest(parts, partial[id]) for id, parts in self.parts(partial).items()})

    def set_of(self, slices: Iterable[Slice]) -> frozenset[int]:
        """The set that has these slices, each whole or a single part."""
        slices = list(slices)
        entire = {slice.id for slice in slices if not slice.marks}
        return self.exact(entire.union(*(slice.ids for slice in slices if slice.id not in entire)))

    def said(self, ids: Set[int]) -> list[Slice]:
        """What a set says, in the units in which it can be said again: whole slices, and the parts of the others."""
        partial = as_in(ids, portions(ids))
        return [*self.among(ids - partial), *(part.slice for part in self.parts_in(partial))]

    def sayings(self, ids: Set[int], days: Collection[int]) -> list[Slice]:
        """The slices of a set on these numbered days, and each of their parts too."""
        ids = {id for id in ids if day_number(id) in days}
        parts = self.parts_in(ids) if self.reading.has_parts else []
        return [*self.among(ids), *(part.slice for part in parts if part.slice.marks)]

    def repeating(self, ids: Set[int], said: Collection[Slice]) -> list[list[Slice]]:
        """What of `ids` says the same as one of `said`, by delivery and day. An extract's files count only together."""
        contents, days = {slice.content for slice in said}, {day_number(slice.id) for slice in said}
        slices = self.among(id for id in whole(ids) if day_number(id) in days) if said else []
        if self.reading.has_parts:
            parts = self.parts_in({id for id in ids if day_number(id) in days})
            slices += [part.slice for part in parts if part.slice.marks]
        deliveries = defaultdict(list)
        for slice in slices:
            batch = self.batches[slice.batch]
            if not batch.reasserts:
                extract = self.reading.replaces and batch.facts.get("date")
                deliveries[day_number(slice.id), extract or slice.id, portion_of(slice.ids)].append(slice)
        return [delivery for delivery in deliveries.values() if all(slice.content in contents for slice in delivery)]

    def linked(self, ids: Iterable[int], among: Set[int]) -> set[int]:
        """As much as `among` has of the slices on other days that share a key with these."""
        others = {other for id in ids for other in self.links.get(id, ()) if other in among}
        return as_in(among, others) if self.reading.has_parts else others

    def days_changed(self, slice_id: int, first: date, last: date) -> set[date]:
        """The days from `first` to `last` that a slice is admitted with: its own, or else those that have its keys.

        Rows with no day, or with one outside that range, are in no table. They can still end a key on another day.
        """
        own = self.day(slice_id, first)
        if first <= own <= last and (day_of(slice_id) != UNPARTITIONED or not self.reading.may_lack_day):
            return {own}
        edition = self.slices[slice_id].edition
        others = (id for id in self.links.get(slice_id, ()) if max(edition, self.slices[id].edition) > 1)
        days = (self.day(id, first) for id in others)
        return {day for day in (own, *days) if first <= day <= last} | (
            {UNPARTITIONED} if own == UNPARTITIONED else set()
        )

    def files(self, ids: Iterable[int]) -> dict[str, str]:
        """The landed files that hold these slices' rows, each with its SHA-256."""
        holders = (self.contents[batch_of(id)] for id in ids if not is_mark(id) and self.slices[id].rows)
        return {str(contents.file): str(contents.sha256) for contents in holders}

    def _ids_on(self, day: date) -> Sequence[int]:
        ids = self._sorted_ids
        return ids[
            bisect_left(ids, day.toordinal(), key=day_number) : bisect_right(ids, day.toordinal(), key=day_number)
        ]

    @cached_property
    def _sorted_ids(self) -> list[int]:
        """By day, since an id begins with that."""
        return sorted(self.slices)

    @cached_property
    def _parts(self) -> dict[int, Sequence[Part]]:
        return {}

    @cached_property
    def _overwritten(self) -> dict[tuple[str, int], list[Slice]]:
        """The slices of dated extracts, by file and day."""
        slices = defaultdict(list)
        for slice in self.slices.values() if self.reading.replaces else ():
            if "date" in (batch := self.batches[slice.batch]).facts:
                slices[batch.part, day_number(slice.id)].append(slice)
        return slices

    def _scopes_replaced(self, slice: Slice) -> set[str]:
        """Those that earlier bytes at the same path had on its day."""
        rivals = self._overwritten.get((self.batches[slice.batch].part, day_number(slice.id)), ())
        return {scope for rival in rivals if rival.id < slice.id for scope in rival.scopes}


Catalogs = Mapping[str, Catalog]
"""By the code version of their raw tables, since an edit to a source's settings gives it a second catalog."""

Sources = Mapping[str, Catalog]
"""The catalogs of one recipe, by the names of its sources."""


def exact(ids: Set[int], sources: Sources) -> frozenset[int]:
    """A set of any sources' slices, in its shortest form."""
    for source in sources.values() if portions(ids) else ():
        ids = source.exact(ids)
    return frozenset(ids)


def in_short(edit: Edit, sources: Sources) -> Edit:
    return edit.but(admit=exact(edit.admit, sources)) if portions(edit.admit) else edit


def raw_logic(timelines: Mapping[str, Timeline]) -> list[Logic]:
    newest = (timeline[-1].logic for timeline in timelines.values() if timeline)
    return [logic for logic in newest if logic.kind == "raw"]


def sources_of(timelines: Mapping[str, Timeline], catalogs: Catalogs) -> Sources:
    return {logic.source: catalogs[logic.version] for logic in raw_logic(timelines)}
