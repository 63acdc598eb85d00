"""A metric's figures, and how they moved."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from backfill_assets.core.contracts import Metric
from backfill_assets.core.periods import Period
from backfill_assets.core.recipes import Recipe
from backfill_assets.core.terms import claim_former_name

Segment = tuple[str | None, ...]
"""The values of a metric's `by` columns. The empty one is the total."""
Figures = dict[Period, dict[Segment, Decimal | None]]
Where = Iterable[tuple[str, str]]


@dataclass(frozen=True)
class Move:
    period: Period
    segment: Segment
    old: Decimal | None
    new: Decimal | None
    over: str = field(default="", kw_only=True)
    """Which of the period's days it counts, if not all."""

    @property
    def change(self) -> Decimal:
        return (self.new or Decimal(0)) - (self.old or Decimal(0))

    @property
    def size(self) -> float:
        """As a share. A figure that appears, vanishes or leaves zero has moved more than any other."""
        return float(abs(self.change / self.old)) if self.old and self.new is not None else float("inf")

    @property
    def place(self) -> str:
        place = " ".join([self.period.name, *(value or "(null)" for value in self.segment)])
        return f"{place} ({self.over})" if self.over else place

    def __str__(self) -> str:
        if self.old is None or self.new is None:
            return (
                f"{self.place} {'appears with' if self.old is None else 'vanishes from'} {number(self.old or self.new)}"
            )
        share = f" ({self.change / abs(self.old):+.2%})" if self.old else ""
        return f"{self.place} goes from {number(self.old)} to {number(self.new)}{share}"


def number(value: Decimal | None) -> str:
    """A figure for people: grouped, and cut to four decimals unless that would hide it."""
    if value is None:
        return "no value"
    long = len(f"{value:f}".partition(".")[2]) > 4
    return f"{value:,f}" if not long else f"{value:,.4f}" if abs(value) >= 1 else f"{value:.4g}"


def formula_text(metric: Metric) -> str:
    return f"{metric.value} of {metric.model}" + (f" where {metric.filter}" if metric.filter else "")


def series(
    declared: Mapping[str, Metric], recipe: Recipe, published: Mapping[str, Metric], project_tables: Container[str]
) -> dict[str, Metric]:
    """The declared metrics with the recipe's formulas, and one more for each series that a migration made."""
    metrics = {}
    for name, metric in declared.items():
        metric = metric.model_copy(update=recipe.formulas.get(name, metric.formula)._asdict())
        tables = [table for table, timeline in recipe.logic.items() if timeline[-1].logic.declared_as == metric.model]
        newest = metric.model_copy(update={"model": recipe.series.get(metric.model, metric.model)})
        published_as = _published_stem(name, newest, newest.model.removeprefix(metric.model), declared, published)
        for table in tables:
            suffix = table.removeprefix(metric.model)
            metrics[name + suffix] = metric.model_copy(update={"model": table})
            if table != newest.model and (older := published.get(published_as + suffix)):
                # An older series keeps its definition.
                metrics[name + suffix] = redefined(metrics[name + suffix], older)
    for name, metric in published.items():
        # One that left the project's files with its table stays for as long as that table is published.
        if metric.model in recipe.logic and recipe.newest(metric.model).declared_as not in project_tables:
            metrics.setdefault(name, metric)
    return metrics


def _published_stem(
    name: str, newest: Metric, suffix: str, declared: Container[str], published: Mapping[str, Metric]
) -> str:
    """The name after which a metric's published series are called. It is its own, unless it has been renamed."""
    if name + suffix in published:
        return name
    gone = {old: metric for old, metric in published.items() if old.removesuffix(suffix) not in declared}
    return (claim_former_name(gone, newest) or name + suffix).removesuffix(suffix)


def redefined(metric: Metric, like: Metric) -> Metric:
    return metric.model_copy(update={name: getattr(like, name) for name in ("value", "filter", "grain", "by")})


def moves(before: Figures, after: Figures) -> Iterator[Move]:
    """The figures that differ. A segment that only one side has is a move, whatever its value."""
    for period in sorted(before.keys() | after.keys()):
        old, new = before.get(period, {}), after.get(period, {})
        for segment in sorted(old.keys() | new.keys(), key=str):
            if (segment in old, old.get(segment)) != (segment in new, new.get(segment)):
                yield Move(period, segment, old.get(segment), new.get(segment))
