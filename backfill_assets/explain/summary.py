"""The short form of the report, which the `release` asset shows. Every daily run makes one, so it rebuilds nothing."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from backfill_assets.explain import document, note, sections
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Block, Heading, Text
from backfill_assets.explain.movement import Movement, movements
from backfill_assets.ledger.backfills import Backfill
from backfill_assets.workspace import Workspace


def markdown(ws: Workspace, backfill: Backfill, *, chart: bool = True, next_step: str = "") -> str:
    """The verdict, who must approve, the figures that move, and a chart of the first of them."""
    comparison = Comparison.of(ws, backfill)
    moving = movements(comparison, rebuild=False)
    verdict = sections.verdict(ws, backfill)
    blocks = [
        replace(verdict, blocks=[Text(next_step)]) if next_step else verdict,
        *sections.scope(comparison),
        *sections.overview(comparison, moving),
        *(_chart(moving[0]) if chart and moving and moving[0].moved else ()),
        *sections.findings(backfill.findings),
        sections.request(ws, backfill),
        sections.changed_tables(comparison),
    ]
    if backfill.change and not ws.is_scratch:
        blocks.append(Text(f"The whole report: `backfill report {backfill.id}`", has_commands=True))
    return document.markdown(blocks)


def note_for_finance(ws: Workspace, backfill: Backfill) -> str:
    comparison = Comparison.of(ws, backfill)
    moving = movements(comparison, rebuild=False)
    return document.markdown([Heading(note.title(comparison, moving)), *note.blocks(comparison, moving)])


def _chart(movement: Movement) -> Iterator[Block]:
    from backfill_assets.explain.charts import charts

    return islice(charts(movement), 1)
