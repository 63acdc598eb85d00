"""What to say first of a metric that moves: the figures that people were given, and then where in them it moves.

Finance reports months, so a metric by day or week is told by month. Any other is told by its own periods. A period is
compared over the days that were reported, since a new day in it would pass for a restatement. New days are told apart.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from backfill_assets.core.days import count, is_unpartitioned, runs
from backfill_assets.core.periods import GRAINS, Period
from backfill_assets.explain.movement import Movement, Shift

SHORT_GRAINS = {"day", "week"}
MOST_LISTED, LARGEST = 6, 3
"""More periods than the first are told as one, followed by the few that move most."""


@dataclass(frozen=True)
class Line:
    """A figure over some days, on both sides."""

    name: str
    days: frozenset[date]
    total: Shift
    segments: tuple[Shift, ...] = ()

    @property
    def moved(self) -> bool:
        return any(shift.moved for shift in (self.total, *self.segments))

    @property
    def is_whole(self) -> bool:
        return len(self.days) == _length(self.total.period)


@dataclass
class Headline:
    movement: Movement

    @property
    def grain(self) -> str:
        return "month" if self.movement.metric.grain in SHORT_GRAINS else self.movement.metric.grain

    @property
    def lines(self) -> list[Line]:
        """All of it, in the order to tell it."""
        if not self.periods:
            return [self.overall] if self.overall else []
        periods = self.periods
        if len(periods) > MOST_LISTED:
            largest = sorted(periods, key=lambda line: -line.total.size if line.total.change else 0)[:LARGEST]
            periods = [self.together, *(line for line in periods if line in largest)]
        return [*periods, *filter(None, [self.moved_part, self.new_part])]

    @cached_property
    def periods(self) -> list[Line]:
        """The reported periods that are restated. Empty if none is, or if the two sides share no such period."""
        movement, backfill = self.movement, self.movement.comparison.backfill
        if not movement.is_restated or is_unpartitioned(movement.old) or movement.changes_partitioning:
            return []
        if backfill and backfill.request.trial:
            return []  # one day was built, which says nothing of its month
        touched = set(movement.periods_of(self._reported.intersection(movement.changed), self.grain).values())
        # Which days a period has is the very thing that an edited calendar changes.
        days = movement.days if movement.redated_periods else self._reported
        lines = self._compare(self._within(touched, days, self.grain))
        return [line for line in lines if line.moved or line.days & movement.moved_days] or lines

    @cached_property
    def together(self) -> Line:
        """Those periods as one. It is computed anew, as ratios and distinct counts do not add up."""
        if len(self.periods) == 1:
            return self.periods[0]
        periods = [line.total.period for line in self.periods]
        days = frozenset[date]().union(*(line.days for line in self.periods))
        name = f"{count(len(periods), self.grain if self.grain in GRAINS else 'period')} in {_span(periods)}"
        return self._as_one(days, name + self._share(days, sum(map(_length, periods))))

    @cached_property
    def moved_part(self) -> Line | None:
        """The reported days or weeks that move, as one, unless they are all of their months."""
        movement, grain = self.movement, self.movement.metric.grain
        if grain not in SHORT_GRAINS or not self.periods:
            return None
        moved = movement.periods_of(self._reported & movement.moved_days, grain).values()
        periods = self._within(set(moved), self._reported, grain)
        if not periods or periods.keys() == set().union(*(line.days for line in self.periods)):
            return None
        own = set(periods.values())
        name = _span(own) if len(runs(periods)) == 1 else f"{count(len(own), grain)} in {_span(own)}"
        return self._as_one(periods, name + self._share(periods, sum(map(_length, own))))

    @cached_property
    def new_part(self) -> Line | None:
        """The metric's own periods that gain days, as one, with all their days."""
        movement, grain = self.movement, self.movement.metric.grain
        growing = (movement.new.keys() - self._reported).intersection(movement.changed)
        if not growing or movement.redated_periods:
            return None
        own = set(movement.periods_of(growing, grain).values())
        days = self._within(own, movement.days, grain).keys()
        name = _span(own) if len(runs(days)) == 1 else f"{count(len(days), 'day')} in {_span(own)}"
        line = self._as_one(days, name + self._novelty(days))
        return line if line.moved else None

    @cached_property
    def overall(self) -> Line | None:
        """What is told where no reported period is restated."""
        if (total := self.movement.total) is None:
            return None
        days = frozenset(self.movement.restated_days)
        novelty = "" if total.period.is_all_time or total.old is None else self._novelty(days)
        segments = tuple(shift for shift in self.movement.overall if shift.segment)
        return Line(total.period.name + novelty, days, total, segments)

    @cached_property
    def _reported(self) -> set[date]:
        """A day that was published as incomplete was not reported yet."""
        return self.movement.old.keys() - self.movement.comparison.old.outline.incomplete

    def _within(self, periods: Collection[Period], days: Iterable[date], grain: str) -> dict[date, Period]:
        first = min((period.first for period in periods), default=date.max)
        near = self.movement.periods_of((day for day in days if day >= first), grain)
        return {day: period for day, period in near.items() if period in periods}

    def _compare(self, periods: Mapping[date, Period]) -> list[Line]:
        days: dict[Period, set[date]] = {}
        for day, period in periods.items():
            days.setdefault(period, set()).add(day)
        shifts: dict[Period, list[Shift]] = {period: [] for period in sorted(days)}
        for shift in self.movement.compare(periods):
            shifts[shift.period].append(shift)
        return [
            _line(period.name + self._share(days[period], _length(period)), days[period], period, own)
            for period, own in shifts.items()
        ]

    def _as_one(self, days: Collection[date], name: str) -> Line:
        movement, whole = self.movement, Period(min(days), max(days), name)
        own = set(movement.periods_of(days, movement.metric.grain).values())
        if len(own) == 1 and self._within(own, movement.days, movement.metric.grain).keys() == set(days):
            return _line(name, days, whole, [shift for shift in movement.shifts if shift.period in own])  # no query
        return _line(name, days, whole, movement.compare(dict.fromkeys(days, whole)))

    def _share(self, days: Collection[date], length: int) -> str:
        """How much of a period the days are, unless both sides have all of it."""
        remarks = [f"{len(days):,} of {length:,} days"] if len(days) < length else []
        if lost := sum(day not in self.movement.new for day in days):
            remarks.append(f"{count(lost, 'day')} taken out")
        return f" ({', '.join(remarks)})" if remarks else ""

    def _novelty(self, days: Collection[date]) -> str:
        new = sum(day not in self.movement.old for day in days)
        if new:
            return " (new)" if new == len(days) else f" (with {count(new, 'new day')})"
        return "" if self._reported.issuperset(days) else " (was incomplete)"


def _line(name: str, days: Iterable[date], period: Period, shifts: Collection[Shift]) -> Line:
    total = next((shift for shift in shifts if not shift.segment), Shift(period, (), None, None))
    return Line(name, frozenset(days), total, tuple(shift for shift in shifts if shift.segment))


def _length(period: Period) -> int:
    return (period.last - period.first).days + 1


def _span(periods: Collection[Period]) -> str:
    return "..".join(dict.fromkeys([min(periods).name, max(periods).name]))
