"""The catalog of a source: every slice that has landed, as one version of its settings reads it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import Batch, Contents, Slice, batch_of, day_number, day_of
from backfill_assets.core.logic import Logic
from backfill_assets.core.reading import Reading
from backfill_assets.core.recipes import Timeline


@dataclass(frozen=True)
class Catalog:
    source: str
    reading: Reading
    batches: Mapping[int, Batch]
    contents: Mapping[int, Contents]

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
        """Those of `ids` that are this source's, by partition; only on `days`, if given."""
        if days is not None and not (self.opens_early and start in days):
            ordinals = {day.toordinal() for day in days}
            ids = (id for id in ids if day_number(id) in ordinals)
        slices_by_day = defaultdict(list)
        for id in sorted(self.slices.keys() & ids):
            day = self.day(id, start)
            if days is None or day in days:
                slices_by_day[day].append(self.slices[id])
        return slices_by_day

    def among(self, ids: Iterable[int]) -> list[Slice]:
        """Those of `ids` that are this source's."""
        return [self.slices[id] for id in sorted(self.slices.keys() & ids)]

    def repeating(self, ids: Iterable[int], said: Collection[object]) -> list[list[int]]:
        """Those of `ids` whose content is among `said`, by delivery and day. An extract's parts count only together."""
        deliveries = defaultdict(list)
        for id in self.slices.keys() & ids if said else ():
            batch = self.batches[batch_of(id)]
            if not batch.reasserts:
                extract = self.reading.replaces and batch.facts.get("date")
                deliveries[day_number(id), extract or id].append(id)
        return [delivery for delivery in deliveries.values() if all(self.slices[id].content in said for id in delivery)]

    def linked(self, ids: Iterable[int], among: Collection[int]) -> set[int]:
        return {other for id in ids for other in self.links.get(id, ()) if other in among}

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
        holders = (self.contents[batch_of(id)] for id in ids if self.slices[id].rows)
        return {str(contents.file): str(contents.sha256) for contents in holders}


Catalogs = Mapping[str, Catalog]
"""By the code version of their raw tables, since an edit to a source's settings gives it a second catalog."""

Sources = Mapping[str, Catalog]
"""The catalogs of one recipe, by the names of its sources."""


def raw_logic(timelines: Mapping[str, Timeline]) -> list[Logic]:
    newest = (timeline[-1].logic for timeline in timelines.values() if timeline)
    return [logic for logic in newest if logic.kind == "raw"]


def sources_of(timelines: Mapping[str, Timeline], catalogs: Catalogs) -> Sources:
    return {logic.source: catalogs[logic.version] for logic in raw_logic(timelines)}
