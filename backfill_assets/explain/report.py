"""The report: one page from which an approver can decide. It loads nothing, and runs no script."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import UNPARTITIONED, count, month_end, span
from backfill_assets.explain import causes, diff, note, page, sections, words
from backfill_assets.explain.charts import charts
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Aside, Block, Calendar, Callout, Code, Facts, Fold, Heading, Table, Text
from backfill_assets.explain.manifest import rollback_command
from backfill_assets.explain.movement import Movement, movements
from backfill_assets.explain.rows import diff_tables
from backfill_assets.explain.words import figure, percent, signed
from backfill_assets.workspace import Workspace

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


def write(ws: Workspace, backfill: Backfill, path: Path) -> Path:
    comparison = Comparison.of(ws, backfill)
    title = f"{ws.settings.name}: backfill {backfill.id}"
    return page.save(ws, path, page.html(title, diff.title(comparison), list(_blocks(comparison, backfill))))


def _blocks(comparison: Comparison, backfill: Backfill) -> Iterator[Block]:
    ws, moving = comparison.ws, movements(comparison)
    verdict = sections.verdict(ws, backfill)
    reasons = [Text(each.message) for each in backfill.blocking[:3] if backfill.state in OPEN]
    if warned := dict.fromkeys(each.check for each in backfill.findings if each.status == "warn"):
        reasons.append(Text(f"See also the warnings under Findings: {words.listed(warned)}."))
    yield replace(verdict, blocks=[*reasons, *verdict.blocks])
    yield sections.request(ws, backfill)

    yield Heading("What moves")
    yield from sections.scope(comparison)
    yield from sections.overview(comparison, moving)
    if not moving:
        yield Text("No metric is computed from these tables.")
    moved = [each for each in moving if each.moved]
    yield from sections.hints(moved)
    # The metrics that someone must decide on are shown in full; if there are none, the first is.
    objected = {each.metric for each in backfill.findings if each.status in {"hold", "fail"}}
    shown = max(sum(each.name in objected for each in moved), 1)
    for each in moved[:shown]:
        yield Heading(each.name)
        yield from _metric(each)
    if moved[shown:]:
        yield Heading("Other metrics that move")
        yield from (Fold(each.name, list(_metric(each))) for each in moved[shown:])
    yield from _calendar(comparison, backfill, moving)
    yield from _findings(backfill)
    yield from _causes(comparison)
    if backfill.change:
        yield Heading("Rows")
        yield from diff.tables(comparison, diff_tables(comparison))
    if backfill.release or (backfill.state == "held" and backfill.change):
        yield Heading("For the record")
        yield Fold("The note for finance", list(note.blocks(comparison, moving)))
    if backfill.release and (command := rollback_command(backfill.release)):
        yield Text("To undo this release, and any that followed it:")
        yield Code(command)


def _metric(movement: Movement) -> Iterator[Block]:
    metric, total = movement.metric, movement.total
    by = f" and {words.listed(metric.by)}" if metric.by else ""
    where = f" where {metric.filter}" if metric.filter else ""
    owner = f"; owned by {metric.owner}" if metric.owner else ""
    contract = f"{metric.value} of {metric.model}{where}, by {metric.grain}{by}; tolerance {metric.tolerance}{owner}."
    yield Aside(f"{metric.description or ''} {contract}".strip())
    if movement.before and movement.has_new_formula:
        yield Text(f"Before is {movement.before.value} of {movement.before.model}.")
    # The gate also counts earlier corrections and closed days, so it may object to a point inside the band.
    for each in movement.comparison.backfill.blocking if movement.comparison.backfill else ():
        if each.metric == movement.name:
            yield Callout(each.status, "Held." if each.status == "hold" else "Failed.", each.message)
    if total and total.old is not None:
        parts = [("due to data", signed(total.data)), ("due to logic", signed(total.logic))]
        after = f"after ({percent(total.share)})" if total.share else "after"
        tiles = [
            ("before", figure(total.old)),
            *parts * (total.data is not None),
            (after, figure(total.new)),
        ]
        yield Facts(tiles, as_tiles=True)
        yield Aside(f"Over {total.period.name}.")
    yield from charts(movement)
    moves = list(sections.figures(movement, 40))
    n = sum(each.moved for each in movement.shifts)
    yield Fold(f"{count(n, 'figure')} by {metric.grain}{by}" if n else "By day", moves, is_open=n <= 10)


def _calendar(comparison: Comparison, backfill: Backfill, moving: Sequence[Movement]) -> Iterator[Block]:
    daily = [(movement.name, each) for movement in moving for each in movement.daily]
    said: dict[date, list[str]] = {}
    for name, each in daily:
        if not each.segment:
            said.setdefault(each.period.first, []).append(f"{name} {signed(each.change)}")

    def moving_by(least: str) -> set[date]:
        totals = (each for _, each in daily if not each.segment)
        return {each.period.first for each in totals if each.share is None or abs(each.share) >= Decimal(least)}

    tables = [table for table in comparison.tables if not table.startswith("raw.")]
    objected = {day for each in backfill.findings if each.status in {"hold", "fail"} for day in each.days}
    states = {
        "new": comparison.new_days,
        "lost": comparison.lost_days,
        "large": moving_by("0.05"),
        "medium": moving_by("0.01"),
        "small": {each.period.first for _, each in daily},
        "rows": set().union(*map(comparison.changed, tables)),
    }
    touched = objected.union(*states.values()) - {UNPARTITIONED}
    if not touched:
        return
    states["same"] = comparison.new.outline.days
    days = {}
    for day in span(min(touched).replace(day=1), month_end(max(touched))):
        state = next((state for state, among in states.items() if day in among), "none")
        text = "; ".join(said.get(day, [LEGEND.get(state, "not covered")]))
        days[day] = state + " objected" * (day in objected), f"{day}: {text}"
    yield Heading("Days")
    used = {state for states, _ in days.values() for state in states.split()}
    yield Calendar(days, {state: text for state, text in LEGEND.items() if state in used})


def _findings(backfill: Backfill) -> Iterator[Block]:
    yield Heading("Findings")
    yield from sections.findings(backfill.findings)
    passed = [each for each in backfill.findings if each.status == "pass"]
    if len(passed) == len(backfill.findings):
        is_rollback = backfill.kind == "rollback"
        yield Text("A rollback restores tables that were checked before." if is_rollback else "No check objects.")
    if passed:
        rows = [[each.check, each.metric or each.table or "", each.message] for each in passed]
        yield Fold(f"{count(len(passed), 'check')} passed", [Table(["check", "of", "result"], rows)])


def _causes(comparison: Comparison) -> Iterator[Block]:
    files, rewrites = causes.deliveries(comparison), causes.rewrites(comparison)
    if files or rewrites:
        yield Heading("Causes")
        yield from sections.patches(rewrites)
        yield from sections.deliveries(comparison.ws, files, 10)
