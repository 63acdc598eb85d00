"""The short form of the report, which the `release` asset shows. Every run makes one, so it rebuilds nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from backfill_assets.core.backfills import Backfill
from backfill_assets.explain import document, note, sections
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Block, Callout, Heading, Text
from backfill_assets.explain.movement import Movement, movements_of
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Brief:
    verdict: Callout
    blocks: list[Block]
    note: str | None
    """For a release that is not routine: the note for finance, as Markdown."""

    def markdown(self, next_step: str = "") -> str:
        verdict = replace(self.verdict, blocks=[Text(next_step)]) if next_step else self.verdict
        return document.markdown([verdict, *self.blocks])


def brief(ws: Workspace, backfill: Backfill) -> Brief:
    """The verdict, who must approve, and the figures that move. Unless it is routine, a chart of the first of them."""
    comparison = Comparison.of(ws, backfill)
    movements, is_routine = movements_of(comparison), _is_routine(backfill)
    blocks = [
        *sections.scope(comparison),
        *sections.overview(comparison, movements),
        *(_chart(movements[0]) if not is_routine and movements and movements[0].moved else ()),
        *sections.findings(backfill.findings),
        sections.request(ws, backfill),
        sections.changed_tables(comparison),
    ]
    if backfill.change and not ws.is_scratch:
        blocks.append(Text(f"The whole report: `backfill report {backfill.id}`", has_commands=True))
    for_finance = None
    if backfill.release and not is_routine:
        for_finance = document.markdown(
            [Heading(note.title(comparison, movements)), *note.blocks(comparison, movements)]
        )
    return Brief(sections.verdict(ws, backfill), blocks, for_finance)


def _is_routine(backfill: Backfill) -> bool:
    """Whether it published new days, or moved old ones too little for anyone to be asked."""
    is_signed = any(finding.cleared_by for finding in backfill.findings)
    return backfill.kind in {"daily", "coverage"} and backfill.state == "published" and not is_signed


def _chart(movement: Movement) -> Iterator[Block]:
    from backfill_assets.explain.charts import charts

    return islice(charts(movement), 1)
