"""A metric's charts, as SVG that needs no script, font or network."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import pygal
from pygal.style import Style

from backfill_assets.core.days import is_unpartitioned
from backfill_assets.core.periods import Period
from backfill_assets.core.values import allowed
from backfill_assets.explain import words
from backfill_assets.explain.document import Chart, printable
from backfill_assets.explain.movement import Movement, Shift

CONTEXT = 7
"""The unchanged periods shown on each side of a change."""
MOST_DOTS, MOST_SEGMENTS = 62, 5
BEFORE, AFTER, BAND = "#8a94a3", "#1d5fd1", "#cdebd6"
SEGMENTS = ("#1d5fd1", "#d9730d", "#8a3fc7", "#0f8b8d", "#c2255c")
Band = Sequence[tuple[float, float, float]]
"""Each point's x, and the least and the greatest value allowed there."""


class _Banded(pygal.XY):  # type: ignore[misc]
    """Lines over a shaded band, which pygal has no chart for."""

    band: Band = ()

    def _plot(self) -> None:
        if self.band:
            # It reaches a little past both ends, so that a single period has a band too.
            (first, *start), (last, *end) = self.band[0], self.band[-1]
            points = [(first - 0.3, *start), *self.band, (last + 0.3, *end)]
            outline = [*((x, high) for x, _, high in points), *((x, low) for x, low, _ in reversed(points))]
            corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in map(self.view, outline))
            self.svg.node(self.nodes["plot"], "polygon", points=corners, fill=BAND, stroke=BAND, opacity=0.8)
        super()._plot()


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
    return _draw(title, [shift.period for shift in totals], lines, (BEFORE, AFTER), band, tolerance, "")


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
    yield from _draw(title, periods, lines, SEGMENTS, band, tolerance, "%" if is_share else "")


def _draw(
    title: str,
    periods: Sequence[Period],
    lines: dict[str, list[Decimal | None]],
    colours: Sequence[str],
    band: Band,
    tolerance: str,
    unit: str,
) -> Iterator[Chart]:
    drawn = [
        (name, line, colour) for (name, line), colour in zip(lines.items(), colours, strict=False) if set(line) - {None}
    ]
    values = [float(value) for _, line, _ in drawn for value in line if value is not None]
    if not values:
        return
    values += [value for _, *limits in band for value in limits]
    margin = (max(values) - min(values)) * 0.1 or abs(values[0]) * 0.1 or 1
    step = math.ceil(len(periods) / 6)
    chart = _Banded(
        title=printable(title),
        width=640,
        height=280,
        margin=10,
        margin_right=28,
        js=[],
        explicit_size=True,
        style=_style([*(colour for *_, colour in drawn), BAND], 2 if len(periods) <= MOST_DOTS else 1.2),
        legend_at_bottom=True,
        legend_at_bottom_columns=len(drawn) + 1 if band else len(drawn),
        truncate_legend=18,
        truncate_label=-1,
        show_dots=len(periods) <= MOST_DOTS,
        dots_size=3,
        xrange=(0.6, len(periods) + 0.4),  # pygal would draw an axis at 0
        range=(min(values) - margin, max(values) + margin),
        max_scale=7,
        min_scale=3,
        allow_interruptions=True,
        value_formatter=lambda value: f"{value:,.10g}{unit}",
        x_labels=[{"value": n + 1, "label": printable(periods[n].name)} for n in range(0, len(periods), step)],
    )
    chart.band = band
    for name, line, _ in drawn:
        points = [(n, None if value is None else float(value)) for n, value in enumerate(line, 1)]
        chart.add(printable(name), points)
    if band:
        chart.add(f"tolerance {tolerance}", [])
    yield Chart(title, chart.render())


def _style(colours: Sequence[str], stroke_width: float) -> Any:
    return Style(
        background="#fff",
        plot_background="#fff",
        foreground="#4a5361",
        foreground_strong="#1c2330",
        foreground_subtle="#d5d9e0",
        guide_stroke_color="#e3e6eb",
        major_guide_stroke_color="#e3e6eb",
        opacity="1",
        stroke_opacity="1",
        stroke_width=stroke_width,
        colors=colours,
        font_family="system-ui, sans-serif",
        title_font_size=14,
        legend_font_size=13,
        label_font_size=12,
        major_label_font_size=12,
    )
