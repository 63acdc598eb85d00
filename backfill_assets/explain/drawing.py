"""Line charts, as SVG that needs no script, font or network."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import pygal
from pygal.style import Style

from backfill_assets.explain.document import Chart, printable

COLOURS = ("#2f74e8", "#d9730d", "#9d5ad6", "#12999b", "#d6457a")
GREY, _BAND = "#8a94a3", "#4cb572"
_MOST_DOTS = 62
_WIDE, _NARROW = 480, 350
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
            self.svg.node(self.nodes["plot"], "polygon", points=corners, fill=_BAND, stroke=_BAND, opacity=0.28)
        super()._plot()


def draw(
    title: str,
    labels: Sequence[str],
    lines: Mapping[str, Sequence[Decimal | None]],
    colours: Sequence[str] = COLOURS,
    band: Band = (),
    tolerance: str = "",
    unit: str = "",
) -> Iterator[Chart]:
    """One chart, unless no line has a value. Each has one for each label."""
    drawn = [
        (name, line, colour) for (name, line), colour in zip(lines.items(), colours, strict=False) if set(line) - {None}
    ]
    values = [float(value) for _, line, _ in drawn for value in line if value is not None]
    if not values:
        return
    values += [value for _, *limits in band for value in limits]
    margin = (max(values) - min(values)) * 0.1 or abs(values[0]) * 0.1 or 1

    def render(width: int) -> bytes:
        step = math.ceil(len(labels) / (width // 115))
        entries = len(drawn) + bool(band)
        columns = min(entries, width // 120)
        chart = _Banded(
            title=printable(title),
            width=width,
            height=280,
            margin=8,
            margin_right=30,
            margin_bottom=8 if entries <= columns else 24,  # pygal leaves room for one row of the legend
            js=[],
            explicit_size=True,
            style=_style([*(colour for *_, colour in drawn), _BAND], 2 if len(labels) <= _MOST_DOTS else 1.2),
            legend_at_bottom=True,
            legend_at_bottom_columns=columns,
            truncate_legend=15,
            truncate_label=-1,
            show_dots=len(labels) <= _MOST_DOTS,
            dots_size=3,
            xrange=(0.6, len(labels) + 0.4),  # pygal would draw an axis at 0
            range=(min(values) - margin, max(values) + margin),
            max_scale=7,
            min_scale=3,
            allow_interruptions=True,
            value_formatter=lambda value: f"{value:,.12g}{unit}",
            x_labels=[{"value": n + 1, "label": printable(labels[n])} for n in range(0, len(labels), step)],
        )
        chart.band = band
        for name, line, _ in drawn:
            chart.add(
                printable(name), [(n, None if value is None else float(value)) for n, value in enumerate(line, 1)]
            )
        if band:
            chart.add(f"tolerance {tolerance}", [])
        return bytes(chart.render())

    yield Chart(title, render(_WIDE), render(_NARROW))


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
        label_font_size=13,
        major_label_font_size=13,
    )
