"""The difference between a table's rows on two sides: by key, or as multisets if it has none."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

from backfill_assets import sql
from backfill_assets.build import floats
from backfill_assets.core.days import UNPARTITIONED, is_unpartitioned
from backfill_assets.core.findings import BuiltIn
from backfill_assets.explain.comparison import Comparison
from backfill_assets.store import views
from backfill_assets.store.calculator import narrowed

Kind = Literal["added", "removed", "changed", "moved", "duplicated"]
KINDS: tuple[Kind, ...] = ("duplicated", "changed", "moved", "added", "removed")
OLD, NEW = 0, 1
_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+, ?\d+\)|DOUBLE|FLOAT")


@dataclass(frozen=True)
class Profile:
    """One side's rows on the days compared."""

    rows: int
    keys: int | None
    """How many keys are distinct."""
    types: dict[str, str]
    nulls: dict[str, int]

    @property
    def duplicates(self) -> int:
        return 0 if self.keys is None else self.rows - self.keys


@dataclass(frozen=True)
class ColumnChange:
    name: str
    rows: int
    """How many keys have another value in it."""
    up: Decimal | None
    down: Decimal | None
    """`up` and `down` sum a number's rises and its falls apart, added and removed rows included."""

    @property
    def offsets(self) -> bool:
        """Whether the rises and the falls cancel, so that no total shows them."""
        return bool(self.up and self.down and abs(self.up + self.down) * 100 <= self.up)


@dataclass(frozen=True)
class Sample:
    kind: Kind
    day: date
    old: list[sql.Row]
    new: list[sql.Row]
    """`old` and `new` have one row or none, unless the key is duplicated."""


@dataclass(frozen=True)
class TableDiff:
    table: str
    days: frozenset[date]
    key: tuple[str, ...]
    old: Profile
    new: Profile
    counts: dict[Kind, int]
    """Keys, or rows if there is no key. A moved row may have changed too; a duplicated key is never paired."""
    steps: dict[int, int]
    """How many rows moved by each number of days."""
    columns: list[ColumnChange]
    samples: list[Sample]

    @property
    def schema_changes(self) -> dict[str, tuple[str | None, str | None]]:
        """Each added, dropped or retyped column, with its two types."""
        old, new = self.old.types, self.new.types
        return {
            name: (old.get(name), new.get(name)) for name in new | old if old and new and old.get(name) != new.get(name)
        }


def diff_tables(comparison: Comparison, samples: int = 2, only: Collection[str] = ()) -> list[TableDiff]:
    """Every table whose rows differ, with `samples` of each kind from each end of its range."""
    failures = [finding for finding in comparison.findings if finding.blocks]
    diffs = []
    for table in comparison.tables:
        if (days := comparison.changed(table)) and (not only or table in only):
            if any(failure.table == table and failure.check == BuiltIn.KEY_UNIQUE for failure in failures):
                days |= frozenset(comparison.new.versions(table))  # a key's twin may lie on a day that did not change
            diffs.append(diff_table(comparison, table, days, key_of(comparison, table), samples))
    return diffs


def key_of(comparison: Comparison, table: str) -> tuple[str, ...]:
    return tuple(comparison.ws.project.table(comparison.side_with(table).graph.logic(table)).key)


def diff_table(
    comparison: Comparison, table: str, days: Collection[date], key: Sequence[str], samples: int = 0
) -> TableDiff:
    """Compare some days of a table, pairing rows by `key` if both sides have its columns."""
    return _Differ(comparison, table, key).run(frozenset(days), samples)


class _Differ:
    """Both sides go through one aggregation by key, which keeps only the keys that differ."""

    def __init__(self, comparison: Comparison, table: str, key: Sequence[str]) -> None:
        self.comparison, self.table, self.db = comparison, table, comparison.ws.engine.db
        self.sides = comparison.old.versions(table), comparison.new.versions(table)
        self.types = old, new = [views.columns(versions) for versions in self.sides]
        self.shared = {name: {kind, old.get(name, kind)} for name, kind in (new or old).items() if name in (old or new)}
        self.key = tuple(key) if set(key) <= self.shared.keys() else ()
        self.logic = comparison.side_with(table).graph.logic(table)
        self.is_dimension = self.logic.is_dimension and self.logic.kind == "staging"
        self.values = [name for name in self.shared if name not in self.key and name != "day"]
        is_summed = self.logic.kind != "raw" and not self.is_dimension
        self.amounts = [name for name in self.values if is_summed and self._is_number(name) and not _is_label(name)]

    def run(self, days: frozenset[date], samples: int) -> TableDiff:
        self._pair(days)
        size = "count(*)" if self.key else "sum(abs(_new - _old))"
        counts = dict.fromkeys(KINDS, 0)
        counts.update(self.db.execute(f"SELECT _kind, {size} FROM differing GROUP BY 1").fetchall())
        moves = self.db.execute("SELECT _to - _from, count(*) FROM differing WHERE _kind = 'moved' GROUP BY 1")
        steps = dict(moves.fetchall())
        old, new = self._profile(OLD, days), self._profile(NEW, days)
        diff = TableDiff(
            self.table, days, self.key, old, new, counts, steps, self._columns(), self._samples(days, samples)
        )
        self.db.execute("DROP TABLE differing")
        return diff

    def _rows(self, side: int, days: Collection[date]) -> str:
        """One side's rows. Every column is renamed by its position, so that no name of the user's can clash."""
        versions, types = self.sides[side], self.types[side]
        if not versions:
            rows = views.nothing(self.types[OLD if side == NEW else NEW].items())
        else:
            # A dimension's `valid_to` is right only if all of it is read.
            every = views.select(self.comparison.ws.store, versions, None if self.is_dimension else days)
            rows = f"FROM ({every}) WHERE {narrowed(versions, self.comparison.where)}"
        on = "day" if "day" in types and not is_unpartitioned(versions) else sql.literal(UNPARTITIONED)
        if self.is_dimension:
            on = "valid_from::DATE"
        key = sql.row_hash(map(self._comparable, self.key or self.shared))
        values = "".join(f", {sql.row_hash([self._comparable(name)])} AS _{n}" for n, name in enumerate(self.values))
        amounts = "".join(f", {self._amount(name)} AS _amount_{n}" for n, name in enumerate(self.amounts))
        own = "".join(f", {sql.name(name)} AS _own_{n}" for n, name in enumerate(types))
        return f"""SELECT {side == NEW} AS _is_new, {on} AS _on, {key} AS _key
                   {values} {amounts} {own} FROM ({rows})"""

    def _amount(self, name: str) -> str:
        """What dividing by zero gives counts as no amount, or one such row would be all of a sum."""
        column = sql.name(name)
        return f"if(isfinite({column}), {column}, NULL)" if self.shared[name] & floats.TYPES else column

    def _comparable(self, name: str) -> tuple[str, str]:
        """A column in a form that is equal on both sides whenever its value is, and the type of that form."""
        kinds, column = self.shared[name], sql.name(name)
        if self._is_number(name) and kinds & floats.TYPES and (len(kinds) > 1 or self.logic.reading is None):
            return floats.rounded(f"{column}::DOUBLE", "DOUBLE")
        if len(kinds) == 1:
            [kind] = kinds
            return (column, kind) if self.logic.reading else floats.rounded(column, kind)
        if self._is_number(name):
            return rf"regexp_replace({column}::VARCHAR, '\.0*$|(\.\d*[1-9])0+$', '\1')", "VARCHAR"
        return f"{column}::VARCHAR", "VARCHAR"

    def _is_number(self, name: str) -> bool:
        return all(map(_NUMBER.fullmatch, self.shared[name]))

    def _pair(self, days: Collection[date]) -> None:
        values = [f"_{n}" for n in range(len(self.values))] if self.key else []
        amounts = [f"_amount_{n}" for n in range(len(self.amounts))]
        kept = ", ".join(["_is_new", "_on", "_key", *values, *amounts])
        both = " UNION ALL ".join(f"SELECT {kept} FROM ({self._rows(side, days)})" for side in (OLD, NEW))
        measures = [f"bit_xor({value}) <> 0 AS {value}_differs" for value in values]
        for amount in amounts:
            old, new = f"sum({amount}) FILTER (NOT _is_new)", f"sum({amount}) FILTER (_is_new)"
            measures.append(f"coalesce({new}, 0) - coalesce({old}, 0) AS {amount}_by")
        kind = (
            f"""CASE WHEN _old > 1 OR _new > 1 THEN 'duplicated' WHEN _old = 0 THEN 'added' WHEN _new = 0 THEN 'removed'
                     WHEN _from <> _to THEN 'moved'
                     WHEN {" OR ".join(["false", *(f"{value}_differs" for value in values)])} THEN 'changed' END"""
            if self.key
            else "CASE WHEN _new > _old THEN 'added' WHEN _new < _old THEN 'removed' END"
        )
        self.db.execute(f"""
            CREATE OR REPLACE TEMP TABLE differing AS
            SELECT *, {kind} AS _kind FROM (
                SELECT _key, count(*) FILTER (NOT _is_new) AS _old, count(*) FILTER (_is_new) AS _new,
                       min(_on) FILTER (NOT _is_new) AS _from, max(_on) FILTER (_is_new) AS _to, {", ".join(measures)}
                FROM ({both}) GROUP BY _key)
            WHERE _kind IS NOT NULL""")

    def _profile(self, side: int, days: Collection[date]) -> Profile:
        types = self.types[side]
        filled = "".join(f", count(_own_{n})" for n in range(len(types)))
        [(rows, *counts)] = self.db.execute(f"SELECT count(*) {filled} FROM ({self._rows(side, days)})").fetchall()
        per_key = "_new" if side == NEW else "_old"
        duplicates = sql.value(self.db, f"SELECT coalesce(sum(greatest({per_key} - 1, 0)), 0) FROM differing")
        nulls = {name: rows - n for name, n in zip(types, counts, strict=True)}
        return Profile(rows, rows - duplicates if self.key else None, types, nulls)

    def _columns(self) -> list[ColumnChange]:
        measures = ["count(*)"]  # so that there is a row even if the table has no value column
        for n, name in enumerate(self.values):
            changed = f"count(*) FILTER (_kind IN ('changed', 'moved') AND _{n}_differs)" if self.key else "0"
            by = f"_amount_{self.amounts.index(name)}_by" if name in self.amounts else "NULL::INTEGER"
            measures.append(f"row({changed}, sum({by}) FILTER ({by} > 0), sum({by}) FILTER ({by} < 0))")
        [(_, *totals)] = self.db.execute(f"SELECT {', '.join(measures)} FROM differing").fetchall()
        return [
            ColumnChange(name, rows, _exact(up), _exact(down))
            for name, (rows, up, down) in zip(self.values, totals, strict=True)
            if rows or up or down
        ]

    def _samples(self, among: Collection[date], most: int) -> list[Sample]:
        """The first and the last few of each kind: a range's edges are where backfills go wrong."""
        if not most:
            return []
        chosen = self.db.execute(f"""
            WITH dated AS (SELECT _kind, [coalesce(_to, _from), _from] AS _days, _key FROM differing)
            SELECT _kind, unnest(list_distinct(
                min_by(dated, (_days[1], _key), {most}) || max_by(dated, (_days[1], _key), {most})))
            FROM dated GROUP BY _kind""").fetchall()
        if not chosen:
            return []
        has_duplicates = any(kind == "duplicated" for kind, _ in chosen)
        days = among if has_duplicates else {day for _, pick in chosen for day in pick["_days"] if day}
        keys = sql.members((pick["_key"] for _, pick in chosen), "UBIGINT")
        rows: dict[tuple[int, int], list[sql.Row]] = {}
        for side, types in enumerate(self.types):
            shown = "".join(f", _own_{n}::VARCHAR" for n in range(len(types)))
            query = f"""SELECT _key {shown} FROM ({self._rows(side, days)}) WHERE _key IN ({keys})
                        QUALIFY row_number() OVER (PARTITION BY _key) <= {3 if self.key else 1} ORDER BY ALL"""
            for key, *values in self.db.execute(query).fetchall():
                rows.setdefault((side, key), []).append(dict(zip(types, values, strict=True)))
        samples = [
            Sample(
                kind,
                pick["_days"][0],
                rows.get((OLD, pick["_key"]), []) if kind != "added" else [],
                rows.get((NEW, pick["_key"]), []) if kind != "removed" else [],
            )
            for kind, pick in chosen
        ]
        return sorted(samples, key=lambda sample: (KINDS.index(sample.kind), sample.day, str(sample.new or sample.old)))


def _is_label(name: str) -> bool:
    """Whether a number names something, so that its sum would mean nothing."""
    return bool(re.search(r"(^|_)(id|version|code|number|no|year)$", name.lower()))


def _exact(value: Decimal | float | None) -> Decimal | None:
    """A sum of differences between floats keeps fewer sound digits than a figure does."""
    return None if value is None else Decimal(f"{value:.10g}" if isinstance(value, float) else value)
