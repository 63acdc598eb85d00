"""How a metric moves between two sides, and how much of that is due to data and how much to logic.

The split has a third point, halfway: the new side's deliveries under the old side's logic. From the old figure to it is
data, and from it to the new figure is logic, so the two amounts sum to the change whatever the metric's formula.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Literal

from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import is_unpartitioned, runs
from backfill_assets.core.figures import Figures, Move
from backfill_assets.core.periods import ALL_TIME, Period, around, periods_of
from backfill_assets.core.values import allowed
from backfill_assets.core.versions import Versions
from backfill_assets.explain.comparison import Comparison
from backfill_assets.store import views

Cause = Literal["data", "logic", "both"]
ZERO = Decimal(0)


@dataclass(frozen=True)
class Shift(Move):
    """One figure on both sides."""

    data: Decimal | None = None
    """The part of the change that is due to data. None if the change was not split."""

    @property
    def logic(self) -> Decimal | None:
        return None if self.data is None else self.change - self.data

    @property
    def moved(self) -> bool:
        return self.old != self.new or bool(self.data)

    @property
    def share(self) -> Decimal | None:
        return self.change / abs(self.old) if self.old and self.new is not None else None

    def exceeds(self, tolerance: str) -> bool:
        return self.old is not None and (self.new is None or abs(self.change) > allowed(tolerance, self.old))


@dataclass
class Movement:
    comparison: Comparison
    name: str
    metric: Metric
    before: Metric | None
    """What the old side is read with: the metric as it was, or the series that this one follows."""
    period: Period | None = None
    """Look at this period alone. By default, at each of the metric's own periods in which rows change."""

    @property
    def old(self) -> Versions:
        return self.comparison.old.versions(self.before.model) if self.before else {}

    @property
    def new(self) -> Versions:
        return self.comparison.new.versions(self.metric.model)

    @property
    def days(self) -> set[date]:
        """Those of either side."""
        return self.old.keys() | self.new.keys()

    @property
    def is_redefined(self) -> bool:
        """Whether the formula was edited or now reads another table, or a period has other days."""
        return self.has_new_formula or bool(self.redated_periods)

    @property
    def has_new_formula(self) -> bool:
        return self.before is not None and self.before.formula != self.metric.formula

    @property
    def moves_by_definition(self) -> bool:
        """Whether being redefined moves a reported figure, as a mere rename does not."""
        by_logic = (shift.data is None or shift.logic for shift in self.shifts if shift.moved)
        return self.is_redefined and self.is_restated and any(by_logic)

    @cached_property
    def redated_periods(self) -> dict[Period, Period]:
        """The periods to which an edited calendar gives other reported days, each with the period that it was."""
        old, new = self.comparison.old.terms.calendars, self.comparison.new.terms.calendars
        if self.before is None or old.get(self.before.grain) == new.get(self.metric.grain):
            return {}
        before, after = periods_of(self.old, self.before.grain, old), self.periods_of(self.old, self.metric.grain)
        was = {period.name: period for period in before.values()}
        moved = set()
        for day in before:
            if before[day].name != after[day].name:
                moved |= {before[day].name, after[day].name}
        return {period: was[period.name] for period in after.values() if period.name in moved and period.name in was}

    @cached_property
    def changed(self) -> list[date]:
        """The days on which the figure may differ."""
        days = self.days if self.is_redefined or not self.before else self.comparison.changed(self.metric.model)
        return sorted(day for day in days if not self.period or self.period.first <= day <= self.period.last)

    @cached_property
    def cause(self) -> Cause:
        comparison = self.comparison
        if self.before is None:
            return "logic" if comparison.old.release.number and self._has_new_logic else "data"
        if not (self._has_new_logic or self.is_redefined):
            return "data"
        return "both" if any(comparison.slices) or comparison.new_days or comparison.lost_days else "logic"

    @cached_property
    def shifts(self) -> list[Shift]:
        """The total and every segment of each period looked at, moved or not."""
        if self.period is None:
            return self.at(self.metric.grain)
        return self.compare(dict.fromkeys(self._days_in(self.period), self.period))

    @cached_property
    def day_shifts(self) -> list[Shift]:
        """The figures that move, day by day."""
        if self.changes_partitioning:
            return []
        periods = self.periods_of(self.changed, "day")
        is_same = self.period is None and self.metric.grain == "day"
        return [shift for shift in (self.shifts if is_same else self.compare(periods, split=False)) if shift.moved]

    @property
    def moved_days(self) -> set[date]:
        return {shift.period.first for shift in self.day_shifts}

    @cached_property
    def restated_days(self) -> list[date]:
        """The days of the periods that were reported before and move. If none was, those of the new periods."""
        moved = {shift.period for shift in self.shifts if shift.moved} or {shift.period for shift in self.shifts}
        chosen = moved.intersection(shift.period for shift in self.shifts if shift.old is not None) or moved
        return sorted(day for day, period in self.periods(self.metric.grain).items() if period in chosen)

    @cached_property
    def overall(self) -> list[Shift]:
        """The total and the segments over those days as one."""
        if self.period or self.changes_partitioning:
            return self.shifts
        days, grain = self.restated_days, self.metric.grain
        chosen = set(self.periods_of(days, grain).values())
        if len(chosen) < 2:
            return [shift for shift in self.shifts if shift.period in chosen]
        name = f"{min(chosen).name}..{max(chosen).name}"
        if grain == "day" and len(runs(days)) > 1:
            name = f"{len(days)} days in {name}"
        return self.compare(dict.fromkeys(days, Period(days[0], days[-1], name)))

    @property
    def total(self) -> Shift | None:
        return next((shift for shift in self.overall if not shift.segment), None)

    @property
    def moved(self) -> bool:
        return any(shift.moved for shift in self.shifts) or bool(self.day_shifts)

    @property
    def is_restated(self) -> bool:
        """Whether a figure moves on a day that was reported before."""
        days = self.moved_days or self.changed
        if is_unpartitioned(self.old) and not (self._has_new_logic or self.is_redefined or self._has_restated_sources):
            return False  # an unpartitioned table moves with each new day
        incomplete = self.comparison.old.outline.incomplete
        return self.moved and any(day in self.old and day not in incomplete for day in days)

    def at(self, grain: str) -> list[Shift]:
        """The figures of each period of a grain in which rows change."""
        return self.compare(self.periods(grain))

    def periods(self, grain: str) -> dict[date, Period]:
        if self.changes_partitioning:
            return dict.fromkeys(self.days, ALL_TIME)
        return around(self.days.intersection(self.changed), self.days, grain, self.comparison.new.terms.calendars)

    def periods_of(self, days: Iterable[date], grain: str) -> dict[date, Period]:
        return periods_of(days, grain, self.comparison.new.terms.calendars)

    def compare(self, periods: Mapping[date, Period], *, split: bool = True) -> list[Shift]:
        """The figures of both sides, with each day counted in its given period."""
        before, after = self._metrics
        old_periods = self._as_defined_before(periods)
        old, new = self._compute(before, self.old, old_periods), self._compute(after, self.new, periods)
        halfway = None
        if split and self.cause == "both":
            halfway = self._halfway(old_periods)
        elif split:
            halfway = new if self.cause == "data" else old
        shifts = []
        for period in sorted(new):
            reported, between = old.get(period, {}), (halfway or {}).get(period, {})
            for segment in sorted(
                reported | new[period] | between, key=lambda segment: [value or "" for value in segment]
            ):
                was = reported.get(segment)
                data = None if halfway is None else (between.get(segment) or ZERO) - (was or ZERO)
                shifts.append(Shift(period, segment, was, new[period].get(segment), data))
        return shifts

    @property
    def changes_partitioning(self) -> bool:
        """Whether only one side is unpartitioned, so that the two share no period but all time."""
        return bool(self.old and self.new) and is_unpartitioned(self.old) != is_unpartitioned(self.new)

    def _days_in(self, period: Period) -> list[date]:
        return [day for day in self.days if period.first <= day <= period.last]

    @property
    def _has_restated_sources(self) -> bool:
        comparison = self.comparison
        sources = comparison.new.graph.sources_of(self.metric.model)
        return any(comparison.changed(table) - comparison.growing_days for table in sources)

    def _as_defined_before(self, periods: Mapping[date, Period]) -> Mapping[date, Period]:
        """The same periods, with the days that they had on the old side."""
        redated = self.redated_periods.keys() & set(periods.values())
        if not redated:
            return periods
        old_periods = {day: period for day, period in periods.items() if period not in redated}
        for period in redated:
            old_periods |= dict.fromkeys(self._days_in(self.redated_periods[period]), period)
        return old_periods

    @cached_property
    def _has_new_logic(self) -> bool:
        comparison = self.comparison
        old_model = (self.before or self.metric).model
        tables = {*comparison.new.upstream(self.metric.model), *comparison.old.upstream(old_model)}
        return not tables.isdisjoint(comparison.tables_with_new_logic)

    @cached_property
    def _metrics(self) -> tuple[Metric, Metric]:
        """Both sides' formulas, by the same segments: today's, or none if the old table lacks their columns."""
        before = (self.before or self.metric).model_copy(update={"by": self.metric.by})
        if self.before and self.before.by != self.metric.by and not self.comparison.old.can_compute(before):
            return before.model_copy(update={"by": ()}), self.metric.model_copy(update={"by": ()})
        return before, self.metric

    def _compute(self, metric: Metric, versions: Versions, periods: Mapping[date, Period]) -> Figures:
        where = self.comparison.where
        # A preview leaves a table without the column as it is. Elsewhere, a side that lacks it has no such figure.
        filtered = {
            name for name, _ in where if self.period or name in views.columns(self.old) | views.columns(self.new)
        }
        has_columns = not filtered or filtered <= views.columns(versions).keys()
        return self.comparison.ws.calculator.compute(metric, versions if has_columns else {}, periods, where)

    def _halfway(self, periods: Mapping[date, Period]) -> Figures | None:
        """The figures from the new deliveries and the old logic, unless that logic fails on them."""
        before = self._metrics[0]
        if not self._has_new_logic:
            return self._compute(before, self.new, periods)  # only the formula differs
        comparison = self.comparison
        if not comparison.replay:
            return None
        built = comparison.replay(comparison.old.release, comparison.new.recipe, {before.model: periods})
        return None if built.missing[before.model] else self._compute(before, built.tables[before.model], periods)


def movements_of(comparison: Comparison) -> list[Movement]:
    """Every metric of the new side: first those that the gate objected to, then the restated, then the rest."""
    unsorted = [
        Movement(comparison, name, metric, _before(comparison, name, metric))
        for name, metric in comparison.new.metrics.items()
    ]
    objected = {finding.metric for finding in comparison.objections}
    return sorted(
        unsorted, key=lambda movement: (movement.name not in objected, not movement.is_restated, not movement.moved)
    )


def largest_segments(shifts: Iterable[Shift]) -> list[Shift]:
    """The segments that move, by how far."""
    return sorted((shift for shift in shifts if shift.segment and shift.moved), key=lambda shift: -abs(shift.change))


def _before(comparison: Comparison, name: str, metric: Metric) -> Metric | None:
    old = comparison.old
    if name in old.metrics:
        return old.metrics[name]
    # A migration's new series is set against the one that it follows; a new metric, against the old rows.
    origin = comparison.new.graph.logic(metric.model).declared_as
    table = old.outline.series.get(origin, origin)
    stem = name.removesuffix(metric.model.removeprefix(origin))
    earlier = old.metrics.get(stem + table.removeprefix(origin), metric.model_copy(update={"model": table}))
    return earlier if old.can_compute(earlier) else None
