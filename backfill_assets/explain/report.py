"""The report: one page from which an approver can decide. It loads nothing, and runs no script."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import chain

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count, dated, describe, month_end, span
from backfill_assets.explain import causes, diff, fault_sections, note, page, sections, words
from backfill_assets.explain.charts import charts
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import (
    Aside,
    Block,
    Callout,
    CodeBlock,
    Facts,
    Fold,
    Heading,
    Heatmap,
    TableBlock,
    Text,
)
from backfill_assets.explain.faults import Trace
from backfill_assets.explain.headline import Headline, Line
from backfill_assets.explain.manifest import rollback_command
from backfill_assets.explain.movement import Movement, movements_of
from backfill_assets.explain.rows import diff_tables
from backfill_assets.explain.words import figure, percent, signed

MOST_TILED = 3
LEGEND = {
    "large": "a figure moves by 5% or more",
    "medium": "a figure moves by 1% to 5%",
    "small": "a figure moves by under 1%",
    "rows": "rows change, but no figure",
    "new": "new day",
    "lost": "taken out",
    "same": "unchanged",
    "objected": "a check objected",
}


def html(comparison: Comparison, backfill: Backfill) -> str:
    title = f"{comparison.ws.settings.name}: backfill {backfill.id}"
    return page.html(title, diff.title(comparison), list(_blocks(comparison, backfill)))


def _blocks(comparison: Comparison, backfill: Backfill) -> Iterator[Block]:
    ws = comparison.ws
    verdict = sections.verdict(ws, backfill)
    reasons = [Text(finding.message) for finding in backfill.blocking[:3] if backfill.state in OPEN]
    if warned := dict.fromkeys(finding.check for finding in backfill.findings if finding.status == "warn"):
        reasons.append(Text(f"See also the warnings under Findings: {words.listed(warned)}."))
    yield replace(verdict, blocks=[*reasons, *verdict.blocks])
    yield sections.request(ws, backfill)
    yield from evidence(comparison, backfill)
    if backfill.release and (command := rollback_command(backfill.release)):
        yield Text("To undo this release, and any that followed it:")
        yield CodeBlock(command)


def evidence(comparison: Comparison, backfill: Backfill) -> Iterator[Block]:
    """All that follows the verdict. The review app shows it too."""
    movements, traces = movements_of(comparison), fault_sections.traces_of(comparison.ws, backfill)
    yield from fault_sections.summary(traces)
    yield Heading("What moves")
    yield from sections.scope(comparison)
    yield from sections.overview(comparison, movements)
    if not movements:
        yield Text("No metric is computed from these tables.")
    moved = [movement for movement in movements if movement.moved]
    yield from sections.hints(moved)
    # The metrics that someone must decide on are shown in full; if there are none, the first is.
    objected = {finding.metric for finding in comparison.objections}
    shown = max(sum(movement.name in objected for movement in moved), 1)
    for movement in moved[:shown]:
        yield Heading(movement.name)
        yield from _metric(movement)
    if moved[shown:]:
        yield Heading("Other metrics that move")
        yield from (Fold(movement.name, list(_metric(movement))) for movement in moved[shown:])
    yield from _heatmap(comparison, movements)
    yield from _findings(backfill, traces)
    yield from _causes(comparison, traces)
    if backfill.change:
        yield Heading("Rows")
        yield from diff.tables(comparison, diff_tables(comparison))
    if backfill.release or (backfill.state == "held" and backfill.change):
        yield Heading("For the record")
        yield Fold("The note for finance", list(note.blocks(comparison, movements)))


def _metric(movement: Movement) -> Iterator[Block]:
    metric = movement.metric
    by = f" and {words.listed(metric.by)}" if metric.by else ""
    where = f" where {metric.filter}" if metric.filter else ""
    owner = f"; owned by {metric.owner}" if metric.owner else ""
    contract = f"{metric.value} of {metric.model}{where}, by {metric.grain}{by}; tolerance {metric.tolerance}{owner}."
    yield Aside(f"{metric.description or ''} {contract}".strip())
    if movement.before and movement.has_new_formula:
        yield Text(f"Before is {movement.before.value} of {movement.before.model}.")
    # The gate also counts earlier corrections and closed days, so it may object to a point inside the band.
    for finding in movement.comparison.findings:
        if finding.blocks and finding.metric == movement.name:
            yield Callout(finding.status, "Held." if finding.status == "hold" else "Failed.", finding.message)
    yield from _headline(Headline(movement))
    yield from charts(movement)
    moves = list(sections.figures(movement, 40))
    n = sum(shift.moved for shift in movement.shifts)
    yield Fold(f"{count(n, 'figure')} by {metric.grain}{by}" if n else "By day", moves, is_open=n <= 10)


def _headline(headline: Headline) -> Iterator[Block]:
    """Tiles for each reported period, or for all as one if they are many. The days that move follow."""
    movement, periods = headline.movement, headline.periods
    is_many = len(periods) > MOST_TILED
    for line in [headline.together] if is_many else periods or headline.lines:
        if (total := line.total).old is not None or periods:
            split = [("due to data", signed(total.data)), ("due to logic", signed(total.logic))]
            before, after = ("before", figure(total.old)), f"after ({percent(total.share)})" if total.share else "after"
            yield Heading(line.name if not total.period.is_all_time else "All rows", 3)
            yield Facts([before, *(split if total.data is not None else []), (after, figure(total.new))], as_tiles=True)
    if is_many:
        rows = [[line.name, *sections.amounts(line.total)] for line in periods]
        table = TableBlock(["period", "before", "after", "change", "%"], rows)
        yield Fold(f"Each of the {len(rows):,}", [table], is_open=len(rows) <= 24)
    if not periods:
        return
    if part := headline.moved_part:
        yield Text(f"Where it moves: {_from_to(part)}.")
    elif days := movement.moved_days & headline.together.days:
        yield Text(f"It moves on {count(len(days), 'day')}: {describe(days, 3)}.")
    if part := headline.new_part:
        yield Text(f"Not counted above: {_from_to(part)}.")


def _from_to(line: Line) -> str:
    total = line.total
    if total.old is None:
        return f"{line.name} has {figure(total.new)}"
    share = f" ({percent(total.share)})" if total.share else ""
    return f"{line.name} goes from {figure(total.old)} to {figure(total.new)}{share}"


def _heatmap(comparison: Comparison, movements: Sequence[Movement]) -> Iterator[Block]:
    tooltips, totals = defaultdict(list), []
    for movement in movements:
        for shift in movement.day_shifts:
            if not shift.segment:
                totals.append(shift)
                tooltips[shift.period.first].append(f"{movement.name} {signed(shift.change)}")

    def moving_by(least: str) -> set[date]:
        return {shift.period.first for shift in totals if shift.share is None or abs(shift.share) >= Decimal(least)}

    tables = [table for table in comparison.tables if not table.startswith("raw.")]
    objected = {day for finding in comparison.objections for day in finding.days}
    states = {
        "new": comparison.new_days,
        "lost": comparison.lost_days,
        "large": moving_by("0.05"),
        "medium": moving_by("0.01"),
        "small": {day for movement in movements for day in movement.moved_days},
        "rows": set().union(*map(comparison.changed, tables)),
    }
    touched = dated(objected.union(*states.values()))
    if not touched:
        return
    states["same"] = comparison.new.outline.days
    days = {}
    for day in span(min(touched).replace(day=1), month_end(max(touched))):
        state = next((state for state, among in states.items() if day in among), "none")
        text = "; ".join(tooltips.get(day, [LEGEND.get(state, "not covered")]))
        days[day] = f"{state} objected" if day in objected else state, f"{day}: {text}"
    yield Heading("Days")
    used = {state for states, _ in days.values() for state in states.split()}
    yield Heatmap(days, {state: text for state, text in LEGEND.items() if state in used})


def _findings(backfill: Backfill, traces: Sequence[Trace]) -> Iterator[Block]:
    yield Heading("Findings")
    yield from sections.findings(backfill.findings, traces)
    passed = [finding for finding in backfill.findings if finding.status == "pass"]
    if len(passed) == len(backfill.findings):
        is_rollback = backfill.kind == "rollback"
        yield Text("A rollback restores tables that were checked before." if is_rollback else "No check objects.")
    if passed:
        rows = [[finding.check, finding.metric or finding.table or "", finding.message] for finding in passed]
        yield Fold(f"{count(len(passed), 'check')} passed", [TableBlock(["check", "of", "result"], rows)])


def _causes(comparison: Comparison, traces: Sequence[Trace]) -> Iterator[Block]:
    files, logic_changes = causes.deliveries(comparison), causes.logic_changes(comparison)
    named = {remedy.batch.id: remedy.batch for trace in traces for remedy in trace.remedies}
    refused = named.keys() - {delivery.batch.id for delivery in files}  # no row of these came in
    files += [causes.BatchChange(named[id], False, 0, frozenset()) for id in sorted(refused)]
    listed = sections.deliveries(comparison.timezone, files, max(10, len(named)), fault_sections.standings(traces))
    if files or logic_changes:
        yield Heading("Causes")
        patches = sections.patches(logic_changes)
        yield from chain(listed, patches) if named else chain(patches, listed)
