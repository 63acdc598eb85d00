"""What a rollback would undo, before anyone makes it."""

from collections.abc import Iterator

from backfill_assets.core.days import describe
from backfill_assets.explain import causes, sections
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Block, Callout, Fold, Heading, Text
from backfill_assets.explain.movement import movements_of


def blocks(comparison: Comparison) -> Iterator[Block]:
    """The comparison leads from the live release to the one that would be restored."""
    head, movements = comparison.ws.head(), movements_of(comparison)
    changed = {day for table in comparison.tables for day in comparison.changed(table)}
    terms = head.proposal.in_force()
    if closed := [day for day in changed if day in head.decisions.closed or terms.is_closed_by_age(day)]:
        yield Callout("warn", "Closed days change.", f"{describe(closed)}. A rollback waits for no approval.")
    yield Heading("What moves")
    yield from sections.scope(comparison)
    yield from sections.overview(comparison, movements)
    for movement in movements:
        if movement.moved:
            yield Fold(f"{movement.name} by {movement.metric.grain}", list(sections.figures(movement, 40)))
    files, logic_changes = causes.deliveries(comparison), causes.logic_changes(comparison)
    if files or logic_changes:
        yield Heading("What is undone")
        yield Text("No run brings it back until someone readmits it.")
        yield from sections.patches(logic_changes)
        yield from sections.deliveries(comparison.timezone, files, 20)
    yield Heading("Tables")
    yield sections.changed_tables(comparison) if changed else Text("No row differs.")
