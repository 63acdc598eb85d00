"""The metrics, and the history of one figure."""

from dataclasses import dataclass
from functools import partial

from starlette.responses import Response

from backfill_assets.core.days import UNPARTITIONED, is_unpartitioned
from backfill_assets.core.periods import Period, periods_of
from backfill_assets.core.scopes import condition
from backfill_assets.errors import UsageError
from backfill_assets.explain import note, revisions, sections, why
from backfill_assets.explain.document import Block, Facts
from backfill_assets.explain.drawing import draw
from backfill_assets.explain.revisions import Line
from backfill_assets.explain.spreadsheet import to_csv
from backfill_assets.explain.why import FigureHistory
from backfill_assets.explain.words import figure, percent, signed
from backfill_assets.review.visit import Visit, download
from backfill_assets.workflow.replay import with_old_logic
from backfill_assets.workspace import Workspace

RECENT_PERIODS = 12


@dataclass(frozen=True)
class Story:
    period: str
    blocks: list[Block]
    lines: list[Line]
    waiting: list[Line]


def show_metrics(visit: Visit) -> Response:
    metrics = visit.ws.release().summary.metrics
    return visit.render("figures.html", metrics=metrics, periods={name: _periods(visit, name) for name in metrics})


def show_history(visit: Visit) -> Response:
    def work(ws: Workspace) -> Story:
        history = _history(visit, ws, every=bool(visit.parameter("every")))
        lines = [Line.of(revision) for revision in history.revisions]
        blocks = [
            *_totals(history, lines),
            *sections.incomplete(history.incomplete),
            *history.erasures,
            *_chart(history, lines),
        ]
        return Story(note.period_name(history.period), blocks, lines, [Line.of(held) for held in history.waiting])

    name, story, problem = visit.request.path_params["metric"], None, None
    try:
        story = visit.compute(work)
    except UsageError as error:
        problem = str(error)
    asked = {field: visit.parameter(field) for field in ("period", "where")}
    metric = visit.ws.release().summary.metrics.get(name)
    return visit.render(
        "figure.html",
        400 if problem else 200,
        name=name,
        metric=metric,
        story=story,
        problem=problem,
        asked=asked,
        periods=_periods(visit, name) if metric else [],
    )


def download_history(visit: Visit) -> Response:
    def work(ws: Workspace) -> tuple[bytes, str]:
        history = _history(visit, ws, every=True)
        rows = revisions.rows(history, [Line.of(revision) for revision in history.revisions])
        return to_csv(revisions.HEADER, rows), f"{history.name}-{history.period.name}.csv"

    content, name = visit.compute(work)
    return download(content, name, "text/csv; charset=utf-8")


def _history(visit: Visit, ws: Workspace, *, every: bool) -> FigureHistory:
    where = (condition(text),) if (text := visit.parameter("where")) else ()
    name, period = visit.request.path_params["metric"], visit.parameter("period") or None
    return why.history(ws, name, period, partial(with_old_logic, ws), where=where, every=every)


def _periods(visit: Visit, name: str) -> list[Period]:
    """The latest that are likely to have been reported: months, unless the metric's own are longer."""
    live = visit.ws.release()
    metric, days = live.summary.metrics[name], live.summary.outline.days
    if not days or is_unpartitioned(live.table(metric.model, [UNPARTITIONED])):
        return []
    grain = "month" if metric.grain in {"day", "week"} else metric.grain
    return sorted(set(periods_of(days, grain, visit.ws.terms_of(live).calendars).values()))[::-1][:RECENT_PERIODS]


def _totals(history: FigureHistory, lines: list[Line]) -> list[Block]:
    """Measured from the first figure for the whole period. While days are still being added, there is none."""
    if not lines:
        return []
    now = ("now" if not history.ended else f"until release {history.ended} dropped it"), figure(lines[-1].after)
    if not history.whole_in:
        return [Facts([(f"{now[0]}, for a part of the period", now[1])], as_tiles=True)]
    first = history.first_whole.total.new if history.first_whole else None
    later = [line for line in lines if (line.release or 0) > history.whole_in]
    change = (lines[-1].after or 0) - (first or 0)
    share = f" ({percent(change / abs(first))})" if first and change else ""
    tiles = [(f"first reported, in release {history.whole_in}", figure(first))]
    if all(line.data is not None for line in later):
        tiles.append(("due to data", signed(sum(line.data or 0 for line in later))))
        tiles.append(("due to logic", signed(sum(line.logic or 0 for line in later))))
    return [Facts([*tiles, (now[0] + share, now[1])], as_tiles=True)]


def _chart(history: FigureHistory, lines: list[Line]) -> list[Block]:
    """The days that build a period up would flatten its restatements, so it starts where the period is whole."""
    labels = [line.label for line in lines]
    start = labels.index(history.first_whole.label) if history.first_whole else 0
    shown = lines[start:] if lines[start + 1 :] else lines
    if len(shown) < 2:
        return []
    title, labels = f"{history.name}, as each release reported it", [f"release {line.release}" for line in shown]
    return list(draw(title, labels, {history.name: [line.after for line in shown]}))
