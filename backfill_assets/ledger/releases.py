"""Saving and loading releases. Each is stored as a change to its parent."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from datetime import date
from functools import cached_property
from itertools import chain
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.logic import Logic
from backfill_assets.core.recipes import Entry, Recipe
from backfill_assets.core.releases import Change, Outline, Release, Snapshot, Summary
from backfill_assets.core.versions import Tables, Version, Versions
from backfill_assets.errors import ConflictError, UsageError
from backfill_assets.ledger import events, schema, versions
from backfill_assets.ledger.database import Ledger, Transaction, now

Entries = Mapping[tuple[str, str], str | None]
"""Edits to one of the ledger's per-release maps. None removes an entry."""


class StoredRelease(Release):
    """A release whose parts load from the ledger on first use."""

    def __init__(self, ledger: Ledger, number: int, others: Iterable["StoredRelease"] = ()) -> None:
        """If one of the `others` has loaded its tables, only the days that differ from it are read."""
        self._ledger = ledger
        self.number = number
        self._whole: dict[str, Versions] = {}
        self._near = next(((other.number, other.tables) for other in others if "tables" in vars(other)), None)

    @cached_property
    def summary(self) -> Summary:
        if self.number == 0:
            return Summary()
        rows = self._ledger.read(sa.select(schema.releases.c.body).where(schema.releases.c.number == self.number))
        if not rows:
            raise UsageError(f"There is no release {self.number}. `backfill releases` lists them.")
        return Summary.model_validate_json(rows[0].body)

    @cached_property
    def recipe(self) -> Recipe:
        slices = from_json(f"[{','.join(self.entries(schema.admissions).values())}]")
        return recipe_of(self._ledger, self.summary.outline, frozenset(chain.from_iterable(slices)))

    @cached_property
    def tables(self) -> Tables:
        other, known = self._near or (0, {})
        tables = {table: dict(known.get(table, ())) for table in self.summary.outline.logic}
        for table, day in self.ended_since(other) if known else ():
            tables.get(table, {}).pop(day, None)
        for version in self._versions(~_in_release(schema.placements.c, other)):
            tables[version.table][version.day] = version
        return tables

    def table(self, name: str, days: Collection[date] | None = None) -> Versions:
        """One table, without loading the others. With `days`, it may have only the days from their first to last."""
        if self._near or "tables" in vars(self):
            return self.tables.get(name, {})
        if days is None and name in self._whole:
            return self._whole[name]
        placed = schema.placements.c
        within = sa.true() if days is None else placed.key.between(str(min(days)), str(max(days)))
        found = {version.day: version for version in self._versions(sa.and_(placed.name == name, within))}
        return self._whole.setdefault(name, found) if days is None else found

    def placed_since(self, other: int) -> list[tuple[str, date, int]]:
        """Each table and day whose version another release lacks, with the release that placed it."""
        return self._placed(self.number, other)

    def ended_since(self, other: int) -> list[tuple[str, date]]:
        """Each table and day of another release whose version this one lacks."""
        return [(table, day) for table, day, _ in self._placed(other, self.number)]

    def entries(self, table: sa.Table) -> dict[tuple[str, str], str]:
        return entries_of(self._ledger, self.number, table)

    def _placed(self, within: int, without: int) -> list[tuple[str, date, int]]:
        placed = schema.placements.c
        query = sa.select(placed.name, placed.key, placed.since).where(
            _in_release(placed, within), ~_in_release(placed, without)
        )
        return sorted((table, date.fromisoformat(day), since) for table, day, since in self._ledger.read(query))

    def _versions(self, where: sa.ColumnElement[bool]) -> Iterator[Version]:
        placed = schema.placements
        query = sa.select(schema.versions).join(placed, placed.c.value == schema.versions.c.id)
        return map(versions.from_row, self._ledger.read(query.where(_in_release(placed.c, self.number), where)))


class ReleaseCache:
    """The last few releases that were asked for. Only a repair or an erasure changes one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._last_repair = 0
        self._recent: list[StoredRelease] = []

    def get(self, number: int) -> StoredRelease:
        if (last_repair := events.last_id(self._ledger, "repaired", "erased")) != self._last_repair:
            self._last_repair, self._recent = last_repair, []
        kept = {release.number: release for release in self._recent}
        release = kept.pop(number, None) or StoredRelease(self._ledger, number, self._recent)
        self._recent = [release, *kept.values()][:3]
        return release


def entries_of(ledger: Ledger, release: int, table: sa.Table) -> dict[tuple[str, str], str]:
    """One of the per-release maps, as a release has it."""
    query = sa.select(table.c.name, table.c.key, table.c.value).where(_in_release(table.c, release))
    return {(name, key): value for name, key, value in ledger.read(query)}


def _in_release(entry: Any, release: int) -> sa.ColumnElement[bool]:
    return sa.and_(entry.until > release, entry.since <= release)


def summaries(ledger: Ledger) -> list[Summary]:
    rows = ledger.read(sa.select(schema.releases.c.body).order_by(schema.releases.c.number))
    return [Summary.model_validate_json(row.body) for row in rows]


def has_had(ledger: Ledger, table: str) -> bool:
    return bool(ledger.read(sa.select(schema.placements.c.name).where(schema.placements.c.name == table).limit(1)))


def last_edit(ledger: Ledger, table: str, until: int) -> int:
    """The last release, up to that one, that replaced or removed a day of a table. 0 if none did."""
    placed = schema.placements.c
    query = sa.select(sa.func.max(placed.until)).where(placed.name == table, placed.until <= until)
    return int(ledger.read(query)[0][0] or 0)


def has_covered(ledger: Ledger, days: Set[date], until: int) -> bool:
    """Whether a release up to that one had any of these days. Only a rollback takes a day out."""
    placed = schema.placements.c
    ended = sa.select(placed.key).where(placed.until <= until, placed.name.startswith("raw.")).distinct()
    return bool(days) and any(date.fromisoformat(day) in days for (day,) in ledger.read(ended))


def ever_placed(ledger: Ledger, table: str, day: date, until: int) -> list[Version]:
    """The versions of a table's day in the releases up to that one, newest first."""
    placed = schema.placements
    query = sa.select(schema.versions).join(placed, placed.c.value == schema.versions.c.id)
    query = query.where(placed.c.name == table, placed.c.key == str(day), placed.c.since <= until)
    return [versions.from_row(row) for row in ledger.read(query.order_by(placed.c.since.desc()))]


def has_reported(ledger: Ledger, metric: str) -> bool:
    return bool(ledger.read(sa.select(schema.figures.c.name).where(schema.figures.c.name == metric).limit(1)))


def last_ended(ledger: Ledger, metric: str, periods: Collection[str]) -> dict[str, int]:
    """Those of a metric's periods that have had a figure and have none now, each with the release that ended it."""
    if not periods:
        return {}
    figures = schema.figures.c
    query = sa.select(figures.key, sa.func.max(figures.until)).where(figures.name == metric).group_by(figures.key)
    ended = ledger.read(query.having(sa.func.max(figures.until) < schema.OPEN))
    return {period: release for period, release in ended if period in periods}


def live_at(ledger: Ledger, moment: str) -> int:
    """The number of the release that was live at an ISO time in UTC."""
    query = sa.select(sa.func.max(schema.releases.c.number)).where(schema.releases.c.published_at <= moment)
    return int(ledger.read(query)[0][0] or 0)


def was_published(ledger: Ledger, number: int, moment: str) -> bool:
    listed = schema.releases.c
    return bool(ledger.read(sa.select(listed.number).where(listed.number == number, listed.published_at == moment)))


def snapshot_of(ledger: Ledger, change: Change) -> Snapshot:
    """The candidate that a stored change describes."""
    base = StoredRelease(ledger, change.base)
    known = versions.by_id(ledger, (id for days in change.versions.values() for id in days.values() if id))
    tables = {table: dict(base.tables.get(table, {})) for table in change.outline.logic}
    for table, days in change.versions.items():
        for day, id in days.items():
            if id is None:
                tables.get(table, {}).pop(day, None)
            elif id in known:
                tables[table][day] = known[id]
            else:
                raise UsageError(
                    "This candidate's files were freed by `backfill gc`. Run the backfill again to see it."
                )
    return Snapshot(recipe_of(ledger, change.outline, change.applied_to(base.recipe.admitted)), tables)


def load_logic(ledger: Ledger, wanted: Iterable[str]) -> dict[str, Logic]:
    rows = ledger.read(sa.select(schema.logic).where(schema.logic.c.version.in_(wanted)))
    return {row.version: Logic.model_validate_json(row.body) for row in rows}


def keep_logic(ledger: Ledger, logic: Iterable[Logic]) -> None:
    wanted = {code.version: code for code in logic}
    if not wanted:
        return
    with ledger.write() as transaction:
        kept = set(transaction.scalars(sa.select(schema.logic.c.version).where(schema.logic.c.version.in_(wanted))))
        for version in wanted.keys() - kept:
            body = wanted[version].model_dump_json(exclude_defaults=True)
            transaction.execute(schema.logic.insert().values(version=version, body=body))


def swap_head(transaction: Transaction, base: int, decision_count: int) -> int:
    """Claim the next release number, provided nothing was published or decided since `base` was gated."""
    head = schema.head
    swap = head.update().where(head.c.release == base, head.c.rules == decision_count).values(release=base + 1)
    if not transaction.execute(swap).rowcount:
        raise ConflictError(f"Something was published or decided after release {base} was read. Run the command again.")
    return base + 1


def add(transaction: Transaction, summary: Summary, edits: Mapping[sa.Table, Entries]) -> None:
    summary = summary.but(published_at=now())
    number = summary.number
    transaction.execute(
        schema.releases.insert().values(
            number=number,
            backfill=summary.backfill,
            published_at=summary.published_at,
            body=summary.model_dump_json(exclude_defaults=True),
        )
    )
    for table, entries in edits.items():
        rows = [{"n": name, "k": key, "v": value} for (name, key), value in entries.items()]
        name, key = sa.bindparam("n", type_=sa.Text), sa.bindparam("k", type_=sa.Text)
        if rows:
            # `+ 0` keeps SQLite on the primary key: by `until`, it would scan every live entry for each row.
            ended = table.update().where(table.c.name == name, table.c.key == key, table.c.until + 0 == schema.OPEN)
            transaction.execute(ended.values(until=number), [{"n": row["n"], "k": row["k"]} for row in rows])
        if kept := [row for row in rows if row["v"] is not None]:
            begun = table.insert().values(name=name, key=key, value=sa.bindparam("v"), since=number, until=schema.OPEN)
            transaction.execute(begun, kept)


def entries_for(change: Change, admitted: frozenset[int]) -> dict[sa.Table, Entries]:
    """The edits that make a change, after which `admitted` are the admitted slices."""
    touched = set(map(batch_of, change.admitted | change.dropped))
    slices = defaultdict(list)
    for slice_id in admitted:
        if batch_of(slice_id) in touched:
            slices[batch_of(slice_id)].append(slice_id)
    return {
        schema.admissions: {("", str(batch)): json.dumps(sorted(slices[batch])) for batch in touched},
        schema.placements: {
            (table, day.isoformat()): id for table, days in change.versions.items() for day, id in days.items()
        },
    }


def entries_to_reach(have: Entries, want: Entries) -> Entries:
    """The edits that turn one of a release's maps into `want`."""
    return {key: want.get(key) for key in have.keys() | want.keys() if have.get(key) != want.get(key)}


def recipe_of(ledger: Ledger, outline: Outline, admitted: frozenset[int]) -> Recipe:
    known = load_logic(ledger, {version for timeline in outline.logic.values() for _, version in timeline})
    logic = {
        table: tuple(Entry(since, known[version]) for since, version in timeline)
        for table, timeline in outline.logic.items()
    }
    return Recipe(
        outline.start,
        outline.days,
        outline.withheld,
        admitted,
        logic,
        outline.series,
        outline.formulas,
        outline.incomplete,
    )
