"""Recipes, and the edits that backfills make to them. Tables are a pure function of a recipe."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from backfill_assets.core.contracts import Formula
from backfill_assets.core.logic import Logic
from backfill_assets.core.portions import joined, without
from backfill_assets.core.values import DaySet, Value, digest


class Entry(NamedTuple):
    since: date
    """`date.min` for all history."""
    logic: Logic


Timeline = tuple[Entry, ...]


def stamp(timeline: Timeline) -> list[str]:
    """A timeline's identity, whatever comments its code has."""
    return [f"{since}:{logic.version}" for since, logic in timeline]


@dataclass(frozen=True)
class Recipe:
    start: date = date.max
    days: frozenset[date] = frozenset()
    withheld: frozenset[date] = frozenset()
    """Days left out while they fail or wait. No table has rows for them, and windows read across them."""
    admitted: frozenset[int] = frozenset()
    """Slices, of which some may be admitted only in part. See `core/portions.py`."""
    logic: Mapping[str, Timeline] = field(default_factory=dict)
    series: Mapping[str, str] = field(default_factory=dict)
    """For each migrated table of the project, the table that now carries its logic."""
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    incomplete: frozenset[date] = frozenset()
    """The days that were covered before they ended, and have not been covered since. No row depends on it."""

    def uncovered(self, days: Set[date], open_days: Set[date]) -> frozenset[date]:
        """Those of `days` that are still to be covered: the new ones, and the incomplete ones that have ended."""
        return frozenset(days - self.days) | ((self.incomplete & days) - open_days)

    def newest(self, table: str) -> Logic:
        return self.logic[table][-1].logic


class Edit(Value):
    """What a backfill does to a recipe. Applied to a newer recipe, it is rebased."""

    start: date
    days: DaySet = frozenset()
    """The days to cover."""
    incomplete: DaySet = frozenset()
    """Those of them that had not ended when it was drafted."""
    withhold: DaySet = frozenset()
    admit: frozenset[int] = frozenset()
    retract: frozenset[int] = frozenset()
    logic: dict[str, Timeline] = {}
    """An empty timeline removes the table."""
    replaces: dict[str, list[str]] = {}
    """The stamp of each timeline that `logic` was drafted against."""
    series: dict[str, str] = {}
    formulas: dict[str, Formula] = {}
    terms: frozenset[str] = frozenset()
    """The keys of the edits to the terms that it adopts."""
    rebuild: frozenset[str] = frozenset()
    """The ids of published versions that were found stale. The recipe stays, and their days are built again."""

    def emptied(self) -> "Edit":
        return Edit(start=self.start)

    def overlaps(self, other: "Edit") -> bool:
        """Whether both have some of the same days, rows or logic."""
        return bool((self & other).but(terms=frozenset()))

    def __bool__(self) -> bool:
        return bool(
            self.days or self.admit or self.retract or self.logic or self.formulas or self.terms or self.rebuild
        )

    def __or__(self, other: "Edit") -> "Edit":
        return self.but(
            days=self.days | other.days,
            incomplete=self.incomplete | other.incomplete,
            withhold=(self.withhold | other.withhold) - self.days - other.days,
            admit=joined(self.admit, other.admit),
            retract=joined(self.retract, other.retract),
            logic=self.logic | other.logic,
            replaces=self.replaces | other.replaces,
            series=self.series | other.series,
            formulas=self.formulas | other.formulas,
            terms=self.terms | other.terms,
            rebuild=self.rebuild | other.rebuild,
        )

    def __sub__(self, other: "Edit") -> "Edit":
        """This edit without the other's parts. The days taken out are withheld."""
        return self.but(
            days=self.days - other.days,
            incomplete=self.incomplete - other.days,
            withhold=self.withhold | (self.days & other.days),
            admit=without(self.admit, other.admit),
            retract=without(self.retract, other.retract),
            logic={table: timeline for table, timeline in self.logic.items() if table not in other.logic},
            formulas={name: formula for name, formula in self.formulas.items() if other.formulas.get(name) != formula},
            terms=self.terms - other.terms,
            rebuild=self.rebuild - other.rebuild,
        )

    def __and__(self, other: "Edit") -> "Edit":
        return (self - (self - other)).but(withhold=self.withhold)

    def __le__(self, other: "Edit") -> bool:
        ends_more = (self.days - self.incomplete) & other.incomplete
        return not (ends_more or self.rewrites(other) or self - other)

    def rewrites(self, other: "Edit") -> bool:
        """Whether it has other logic for a table, or another formula for a metric, that both change."""
        tables, metrics = self.logic.keys() & other.logic, self.formulas.keys() & other.formulas
        has_other_logic = any(stamp(self.logic[table]) != stamp(other.logic[table]) for table in tables)
        return has_other_logic or any(self.formulas[name] != other.formulas[name] for name in metrics)

    @property
    def causes(self) -> tuple[object, ...]:
        """What an approval signs."""
        return (
            self.days,
            self.incomplete,
            self.admit,
            self.retract,
            frozenset((table, *stamp(timeline)) for table, timeline in self.logic.items()),
            frozenset(self.formulas.items()),
            self.terms,
            self.rebuild,
        )


def edit_between(before: Recipe, after: Recipe) -> Edit:
    """The rows and logic by which two recipes differ."""
    logic = {table: after.logic.get(table, ()) for table in {**before.logic, **after.logic}}
    return Edit(
        start=after.start,
        admit=without(after.admitted, before.admitted),
        retract=without(before.admitted, after.admitted),
        logic={table: line for table, line in logic.items() if stamp(line) != stamp(before.logic.get(table, ()))},
    )


def logic_key(table: str, timeline: Timeline) -> str:
    """The name of a change of logic. Only a change for all history is ever declined: a dated one is asked for."""
    return f"{table}@{'+'.join(logic.version for _, logic in timeline) or 'removed'}"


def formula_key(name: str, formula: Formula) -> str:
    return f"{name}@{digest(*formula)}"


def keys_to_decline(kept: Recipe, logic: Mapping[str, Timeline], formulas: Mapping[str, Formula]) -> list[str]:
    """What the project's files would offer again, on a recipe that did without these changes."""
    keys = [
        formula_key(name, formula) for name, formula in formulas.items() if kept.formulas.get(name, formula) != formula
    ]
    for table, timeline in logic.items():
        if not timeline:
            keys.append(logic_key(table, ()))
            continue
        again = timeline[-1].logic.as_written().in_series(dict(kept.series))
        if again.table not in kept.logic or kept.logic[again.table][-1].logic.version != again.version:
            keys.append(logic_key(again.table, (Entry(date.min, again),)))
    return keys
