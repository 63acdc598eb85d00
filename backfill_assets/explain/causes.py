"""What lies behind a change: the delivered files, and the edits to the logic."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.deliveries import Batch, batch_of, is_moved
from backfill_assets.core.logic import Logic
from backfill_assets.core.portions import as_in
from backfill_assets.core.versions import Version, built_from
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.movement import Movement
from backfill_assets.store import landed, views

Scope = Literal["all history", "from a date", "migration", "new table", "removed"]


@dataclass(frozen=True)
class BatchChange:
    """The part of a batch that one side has and the other lacks."""

    batch: Batch
    is_withdrawn: bool
    rows: int
    days: frozenset[date]


@dataclass(frozen=True)
class LogicChange:
    """A change to one table's logic."""

    table: str
    scope: Scope
    since: date | None
    old: Logic | None
    new: Logic | None

    def __str__(self) -> str:
        return {
            "all history": f"{self.table} has new logic, which restates all history.",
            "from a date": f"{self.table} has new logic from {self.since} on; earlier days keep the old.",
            "migration": f"{self.table} is a migration: a new series beside {self.old and self.old.table}.",
            "new table": f"{self.table} is a new table.",
            "removed": f"{self.table} is removed.",
        }[self.scope]

    @property
    def patch(self) -> str:
        """The edit, as a unified diff."""
        lines = difflib.unified_diff(_text(self.old).splitlines(), _text(self.new).splitlines(), lineterm="", n=2)
        return "\n".join(list(lines)[2:])


def deliveries(comparison: Comparison) -> list[BatchChange]:
    """Every delivery that comes in or goes out."""
    return [delivery for source, ids in _differing(comparison) for delivery in _by_batch(comparison, source, ids)]


def deliveries_behind(movement: Movement) -> list[BatchChange]:
    """Those of them that changed rows from which the moved days are built. A replay that lost everywhere is not one."""
    moved = movement.moved_days or set(movement.changed)
    return deliveries_into(movement.comparison, {movement.metric.model: moved})


def deliveries_into(comparison: Comparison, wanted: Mapping[str, Collection[date]]) -> list[BatchChange]:
    """Those that changed rows from which these days of these tables are built."""
    if not (last := max((day for days in wanted.values() for day in days), default=None)):
        return []
    needs, start = comparison.new.graph.needs(wanted), comparison.new.graph.first
    behind = []
    for source, ids in _differing(comparison):
        staging = f"staging.{source.source}"
        days = comparison.changed(staging) & needs.get(staging, set())
        if source.reading.kind == "dimension" and last >= start:
            days = frozenset(day for day in days if day <= last)
        if source.reading.parent:
            behind += _by_batch(comparison, source, _of_child(comparison, source, ids, days))
            continue
        direct = {id for id in ids if source.day(id, start) in days}
        # A row that takes its key to another day changes the day that it left.
        away = {
            id
            for id in ids
            if is_moved(id) and any(source.day(other, start) in days for other in source.links.get(id, ()))
        }
        behind += _by_batch(comparison, source, (away - direct) | _effective(comparison, source, direct))
    return behind


def logic_changes(comparison: Comparison, among: Collection[str] | None = None) -> list[LogicChange]:
    """How each table's logic changes. A source's two tables share their settings, so staging speaks for both."""
    old, new = comparison.old.graph.recipe, comparison.new.graph.recipe
    if not old.logic:
        return []  # the first release changes nothing that was published
    changes = []
    for table in comparison.tables_with_new_logic:
        if table.startswith("raw.") or (among is not None and table not in among):
            continue
        before = old.logic[table][-1].logic if table in old.logic else None
        if table not in new.logic:
            changes.append(LogicChange(table, "removed", None, before, None))
            continue
        since, after = new.logic[table][-1]
        follows = old.series.get(after.declared_as, after.declared_as)
        if before is None and follows in old.logic:
            changes.append(LogicChange(table, "migration", None, old.logic[follows][-1].logic, after))
        elif before is None:
            changes.append(LogicChange(table, "new table", None, None, after))
        else:
            # Taking a dated entry away again also changes the days from its date on, and no others.
            kept = {(day, logic.version) for day, logic in old.logic[table]}
            since = min(day for day, _ in kept ^ {(day, logic.version) for day, logic in new.logic[table]})
            if since > date.min:
                changes.append(LogicChange(table, "from a date", since, before, after))
            else:
                changes.append(LogicChange(table, "all history", None, before, after))
    return changes


def _differing(comparison: Comparison) -> Iterator[tuple[Catalog, set[int]]]:
    """Each source that has slices on one side only, with those slices. Nothing is read anew to find them."""
    ids = frozenset().union(*comparison.slices)
    if not ids:
        return
    for table in comparison.tables:
        logic = comparison.side_with(table).graph.logic(table)
        if logic.kind == "raw" and logic.reading:
            source = comparison.ws.catalogs.as_read(logic)
            if own := source.slices.keys() & ids:
                yield source, own


def _by_batch(comparison: Comparison, source: Catalog, ids: Collection[int]) -> list[BatchChange]:
    grouped = defaultdict(list)
    for side, is_withdrawn in zip(comparison.slices, (False, True), strict=True):
        for slice in source.among(as_in(side, ids)):
            grouped[slice.batch, is_withdrawn].append(slice)
    changes = []
    for (batch, is_withdrawn), slices in sorted(grouped.items()):
        rows, days = sum(slice.rows for slice in slices), frozenset(slice.day for slice in slices)
        changes.append(BatchChange(source.batches[batch], is_withdrawn, rows, days))
    return changes


def _effective(comparison: Comparison, source: Catalog, ids: set[int]) -> set[int]:
    """The slices of which a row wins on the side that admits them, or may be a tombstone that does."""
    if source.reading.replaces or not ids:
        return ids
    ws, table, start = comparison.ws, f"staging.{source.source}", comparison.new.graph.first
    old, new = comparison.old.versions(table), comparison.new.versions(table)
    effective = set()
    admitted, dropped = comparison.slices
    for versions, own in ((new, ids & admitted), (old, ids & dropped)):
        days = {source.day(id, start) for id in own} & versions.keys()
        if scan := views.files_of(ws.store, (versions[day] for day in days)):
            winning = {row["_batch"] for row in sql.rows(ws.engine.db, f"SELECT DISTINCT _batch FROM {scan}")}
            effective |= {id for id in own if batch_of(id) in winning}
    deleting = {
        day for day in {source.day(id, start) for id in ids} if _deleted(old.get(day)) != _deleted(new.get(day))
    }
    return effective | {id for id in ids if source.day(id, start) in deleting}


def _of_child(comparison: Comparison, source: Catalog, ids: set[int], days: Collection[date]) -> set[int]:
    """The slices from which these days are built, if they have a key whose row differs there."""
    ws, table, key = comparison.ws, f"staging.{source.source}", source.reading.key
    sides = [versions for side in (comparison.old, comparison.new) if (versions := side.versions(table))]
    ids = ids & set().union(*(built_from(versions, days) for versions in sides))
    if not ids or table in comparison.tables_with_new_logic:
        return ids
    rows = (
        f"SELECT {landed.as_keys(key)}, _batch, _row FROM ({views.select(ws.store, versions, days, trace=True)})"
        for versions in sides
    )
    differing = f"SELECT * FROM ({' UNION ALL '.join(rows)}) GROUP BY ALL HAVING count(*) = 1"
    slices = landed.scan(ws.engine, source, ids, comparison.new.graph.timezone)
    query = f"SELECT DISTINCT _slice FROM {slices} SEMI JOIN ({differing}) ON {landed.matches(key)}"
    return {id for (id,) in ws.engine.db.execute(query).fetchall()}


def _deleted(version: Version | None) -> int:
    return version.detail.get("account", {}).get("deleted", 0) if version else 0


def _text(logic: Logic | None) -> str:
    """All that decides a table's rows, as lines to compare."""
    if logic is None:
        return ""
    if logic.reading:
        import yaml

        settings = logic.reading.model_dump(mode="json", exclude_defaults=True)
        return yaml.safe_dump({"project timezone": logic.timezone, **settings}, sort_keys=False, allow_unicode=True)
    parts = {"view": logic.views, "macro": logic.macros, "file": logic.modules}
    shared = [f"-- {kind} {name}\n{text.strip()}" for kind, texts in parts.items() for name, text in texts.items()]
    windows = [
        f"-- reads {name} back {read.window.back}, ahead {read.window.ahead}"
        for name, read in logic.inputs.items()
        if read.window.is_wide
    ]
    dated = f" by {logic.day}" if logic.day else ""
    return "\n".join([logic.text.rstrip(), *shared, *windows, f"-- built {logic.kind}{dated}, in {logic.timezone}"])
