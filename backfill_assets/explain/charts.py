"""What to draw of a metric that moves."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from backfill_assets.core.days import is_unpartitioned
from backfill_assets.core.periods import Period
from backfill_assets.core.values import allowed
from backfill_assets.explain import words
from backfill_assets.explain.document import Chart
from backfill_assets.explain.drawing import COLOURS, GREY, draw
from backfill_assets.explain.movement import Movement, Shift

CONTEXT = 7
"""The unchanged periods shown on each side of a change."""
MOST_SEGMENTS = 5


def charts(movement: Movement) -> Iterator[Chart]:
    """Before and after, then the change. A metric that has a single period is also drawn day by day."""
    grain = movement.metric.grain
    shifts = _series(movement, grain)
    if len({shift.period for shift in shifts}) == 1 and grain != "day":
        yield from _levels(movement, _series(movement, "day"), "day")
    else:
        yield from _levels(movement, shifts, grain)
    yield from _changes(movement, shifts)


def _series(movement: Movement, grain: str) -> list[Shift]:
    """The figures to plot: those of the changed periods, those between them, and a few around."""
    periods = movement.periods_of(movement.days, grain)
    ordered = sorted(set(periods.values()))
    touched = [periods[day] for day in movement.changed if day in periods]
    if not touched or is_unpartitioned(periods):
        return []
    shown = set(ordered[max(ordered.index(touched[0]) - CONTEXT, 0) : ordered.index(touched[-1]) + CONTEXT + 1])
    known = movement.shifts if grain == movement.metric.grain else []
    shown -= {shift.period for shift in known}
    rest = movement.compare({day: period for day, period in periods.items() if period in shown}, split=False)
    return sorted([*known, *rest], key=lambda shift: shift.period)


def _levels(movement: Movement, shifts: Sequence[Shift], grain: str) -> Iterator[Chart]:
    """The total before and after, with the tolerance around the figure before."""
    totals, tolerance = [shift for shift in shifts if not shift.segment], movement.metric.tolerance
    lines = {"before": [shift.old for shift in totals], "after": [shift.new for shift in totals]}
    band = [
        (n, float(shift.old - allowed(tolerance, shift.old)), float(shift.old + allowed(tolerance, shift.old)))
        for n, shift in enumerate(totals, 1)
        if shift.old is not None and grain == movement.metric.grain
    ]
    title = f"{movement.name} by {grain}, before and after"
    return draw(title, [shift.period.name for shift in totals], lines, (GREY, COLOURS[0]), band, tolerance)


def _changes(movement: Movement, shifts: Sequence[Shift]) -> Iterator[Chart]:
    """Each segment's change, in the tolerance's own unit, so that a breach is a point outside the band."""
    tolerance = movement.metric.tolerance
    is_share = tolerance.endswith("%") or not Decimal(tolerance)
    periods = sorted({shift.period for shift in shifts})
    values: dict[str, dict[Period, Decimal]] = {}
    is_segmented = any(shift.segment for shift in shifts)
    for shift in shifts:
        value = (shift.share and shift.share * 100) if is_share else shift.change
        if shift.old is not None and value is not None and bool(shift.segment) == is_segmented:
            values.setdefault(words.segment(shift.segment) or "change", {})[shift.period] = value
    if not any(any(line.values()) for line in values.values()):
        return
    largest = sorted(values, key=lambda name: -max(map(abs, values[name].values())))[:MOST_SEGMENTS]
    lines = {name: [values[name].get(period) for period in periods] for name in sorted(largest)}
    limit, direction = float(tolerance.removesuffix("%")), movement.metric.direction
    low, high = 0.0 if direction == "up" else -limit, 0.0 if direction == "down" else limit
    band = [(n, low, high) for n in range(1, len(periods) + 1)]
    which = f", the {MOST_SEGMENTS} segments that move most" if len(values) > MOST_SEGMENTS else ""
    title = f"Change in {movement.name} by {movement.metric.grain}{which}"
    yield from draw(
        title, [period.name for period in periods], lines, COLOURS, band, tolerance, "%" if is_share else ""
    )
