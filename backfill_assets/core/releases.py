"""Releases: numbered, immutable recipes with the versions built from them."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from backfill_assets.core.contracts import Formula, Metric
from backfill_assets.core.portions import joined, without
from backfill_assets.core.recipes import Recipe
from backfill_assets.core.terms import Terms
from backfill_assets.core.values import DaySet, Value
from backfill_assets.core.versions import Tables


class Outline(Value):
    """A recipe without its slices, and with its logic by code version."""

    start: date = date.max
    days: DaySet = frozenset()
    withheld: DaySet = frozenset()
    logic: dict[str, list[tuple[date, str]]] = {}
    series: dict[str, str] = {}
    formulas: dict[str, Formula] = {}
    incomplete: DaySet = frozenset()

    @classmethod
    def of(cls, recipe: Recipe) -> "Outline":
        logic = {table: [(since, logic.version) for since, logic in line] for table, line in recipe.logic.items()}
        return cls(
            start=recipe.start,
            days=recipe.days,
            withheld=recipe.withheld,
            logic=logic,
            series=dict(recipe.series),
            formulas=dict(recipe.formulas),
            incomplete=recipe.incomplete,
        )


class Change(Value):
    """A candidate, as its difference from the release that it was built on."""

    base: int
    outline: Outline
    admitted: frozenset[int] = frozenset()
    dropped: frozenset[int] = frozenset()
    versions: dict[str, dict[date, str | None]] = {}
    changed: dict[str, DaySet] = {}
    """The days whose rows differ from the base's."""

    def applied_to(self, admitted: frozenset[int]) -> frozenset[int]:
        """The slices that it admits, given those that its base does."""
        return without(joined(admitted, self.admitted), self.dropped)

    @property
    def removed(self) -> list[str]:
        """The base's tables that it lacks."""
        return sorted(self.versions.keys() - self.outline.logic.keys())


class Summary(Value):
    """A release's own row."""

    number: int = 0
    backfill: int = 0
    published_at: str = ""
    today: date = date.min
    outline: Outline = Outline.model_construct()
    metrics: dict[str, Metric] = {}
    """The contracts as they were, by series name."""
    terms: Terms | None = None
    """What the next release is judged by. Format 1 did not record them."""
    aged_through: dict[str, date] = {}
    """For a table whose window was widened: the last day that had begun to age by then."""
    required: dict[str, dict[str, tuple[str, ...]]] = {}
    """Each table's `key` and `not_null`. They go on applying to its logic while the project's files have another."""
    changed: dict[str, DaySet] = {}
    revision: str | None = None
    """The project's git revision."""
    restores: int | None = None
    """For a rollback: the release that it restores."""


@dataclass(frozen=True)
class Snapshot:
    """A recipe with the versions built from it."""

    recipe: Recipe
    tables: Tables
    former_names: dict[str, str] = field(default_factory=dict)
    """The old names that readers may still use, each with its table."""

    @property
    def named(self) -> Tables:
        """The tables, under every name that readers have for them."""
        return {**self.tables, **{old: self.tables[new] for old, new in self.former_names.items()}}


@dataclass(frozen=True, eq=False)
class Release:
    """A published release. Number 0 is the empty one before the first."""

    summary: Summary = field(default_factory=Summary)
    recipe: Recipe = field(default_factory=Recipe)
    tables: Tables = field(default_factory=dict)

    @cached_property
    def number(self) -> int:
        return self.summary.number

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.recipe, self.tables)
