"""The parts that the report, its short form, the diff and the pull request comment are put together from."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

from backfill_assets.core import open_day
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count, describe, is_unpartitioned
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.scopes import described
from backfill_assets.explain import causes, erasing, fault_sections, words
from backfill_assets.explain.causes import BatchChange, LogicChange
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Aside, Block, Callout, CodeBlock, Facts, Number, TableBlock, Text, Tone
from backfill_assets.explain.headline import SHORT_GRAINS, Headline
from backfill_assets.explain.hints import hints_for
from backfill_assets.explain.movement import Movement, Shift
from backfill_assets.explain.signatures import approvers, signatures
from backfill_assets.explain.status import next_step, rejection, state_of
from backfill_assets.explain.words import figure, percent, signed
from backfill_assets.workspace import Workspace

if TYPE_CHECKING:
    from backfill_assets.explain.faults import Trace

UNSPLIT = "The old logic fails on the new data, so this change cannot be split into the two."


def verdict(ws: Workspace, backfill: Backfill) -> Callout:
    """What became of a backfill, who must act, and how."""
    tones: dict[str, Tone] = {"published": "pass", "unchanged": "pass", "held": "hold", "failed": "fail"}
    if backfill.state == "rejected":
        who, why_not = rejection(ws, backfill)
        return Callout("info", who, f"{why_not} Nothing of it is published.")
    live = ws.ledger.head()[0]
    readers = f"Readers see release {live}." if live else "Readers have nothing yet."
    if backfill.state == "published":
        names = approvers(signatures(ws.ledger, backfill))
        how = f"Approved by {words.listed(names)}." if names else "It needed no approval."
        detail = how if live == backfill.release else f"{how} Release {live} has followed it."
    elif backfill.state == "preview":
        detail = f"It will never be published. As a real run, it would {outlook(backfill)}."
    elif backfill.state == "unchanged":
        detail = readers
    else:
        why = backfill.note if backfill.state not in OPEN else None
        detail = " ".join(filter(None, [why and words.sentence(why), "It is not published.", readers]))
    steps = [Text(next_step(ws, backfill), has_commands=True)] if backfill.state in OPEN else []
    return Callout(tones.get(backfill.state, "info"), f"Backfill {backfill.id} {state_of(backfill)}.", detail, steps)


def outlook(backfill: Backfill) -> str:
    """What the gate makes of a candidate, to follow `it would`."""
    if any(finding.status == "fail" for finding in backfill.blocking):
        return "fail its checks"
    owners = words.listed(sorted({finding.owner for finding in backfill.blocking if finding.owner}))
    if owners:
        return f"be held for {owners}"
    return "be held" if backfill.blocking else "pass the gate"


def request(ws: Workspace, backfill: Backfill) -> Facts:
    request = backfill.request
    pairs = [
        ("Request", f"{backfill.kind} by {request.by}, {words.moment(ws.settings.timezone, backfill.created_at)}"),
        ("Range", describe(request.days) if request.days else ""),
        ("Scope", described(request.scope)),
        ("Reason", request.reason or ""),
        ("Note", request.note or ""),
        ("Expected", "; ".join(request.expect)),
    ]
    for signature in signatures(ws.ledger, backfill):
        what = f"{signature.check}, by " if signature.action == "waived" else ""
        pairs.append((signature.action.capitalize(), what + signature.describe(ws.settings.timezone)))
    return Facts([pair for pair in pairs if pair[1]])


def confinement(backfill: Backfill) -> str:
    """A backfill's scope, and what the gate found outside it."""
    found = [finding for finding in backfill.findings if finding.is_built_in(BuiltIn.SCOPE)]
    said = f"Its scope is the records where {described(backfill.request.scope)}."
    if breaches := [finding for finding in found if finding.status == "hold"]:
        tables = words.listed(finding.table or "a table that is removed" for finding in breaches)
        return (
            f"{said} Records outside that scope {'changed' if backfill.release else 'would change'} too, in {tables}."
        )
    if any(finding.status == "pass" and finding.table for finding in found):
        return f"{said} No other record changes, in any table that tells them apart."
    return said


def scope(comparison: Comparison) -> Iterator[Block]:
    """What the figures below do and do not cover, and how far a change of logic reaches."""
    backfill = comparison.backfill
    if backfill and (erasure := backfill.request.erasure):
        done = erasing.of_backfill(comparison.ws.ledger, backfill.id)
        text = str(done) if done else f"It erases {erasure}, from every release. That cannot be undone."
        yield Callout("info", "Erasure.", text, [erasing.figures(done.moved)] if done else [])
        return
    if backfill and backfill.request.mode == "preview":
        request = backfill.request
        limits = [f"rows where {name} = {value}, in the tables that have that column" for name, value in request.where]
        if request.select:
            limits.append(f"{words.listed(request.select)} and what feeds it")
        if request.trial:
            limits.append(f"the one day {describe(request.days)}")
        yield Callout("info", "Preview.", f"Everything here is limited to {'; and to '.join(limits)}.")
    elif backfill and not backfill.change:
        yield Text("It has not been built, so there is nothing to compare yet.")
    elif not comparison.is_complete:
        yield Callout("warn", "Incomplete.", "Some days could not be built. They are shown as they are published.")
    if backfill and backfill.state in OPEN and comparison.old.release.number != comparison.ws.ledger.head()[0]:
        yield Text(
            f"It was last built on release {comparison.old.release.number}. It is rebased before it is published."
        )
    if backfill and backfill.request.scope:
        yield Text(confinement(backfill))
    if not comparison.new.change and (restores := comparison.new.release.summary.restores):
        yield Text(f"Release {comparison.new.release.number} restores release {restores}.")
    sentences = [str(change) for change in causes.logic_changes(comparison)]
    for verb, days in (("adds", comparison.new_days), ("takes out", comparison.lost_days)):
        if days:
            sentences.append(f"It {verb} {count(len(days), 'day')}: {describe(days)}.")
    if comparison.ended_days:
        sentences.append(f"It takes {describe(comparison.ended_days)} as ended.")
    sentences += [f"{name} is no longer reported." for name in comparison.lost_metrics]
    sentences += [f"{former} is renamed to {name}." for former, name in comparison.renamed_metrics.items()]
    if sentences:
        yield Text(" ".join(sentences))
    yield from incomplete(comparison.new.outline.incomplete)


def incomplete(days: Collection[date]) -> Iterator[Block]:
    if days:
        yield Callout("warn", f"Incomplete: {describe(days)}.", open_day.MEANING)


def overview(comparison: Comparison, movements: Sequence[Movement]) -> Iterator[Block]:
    """Each metric that moves: the periods that were reported, then the days that move in them, then new days."""
    moved = [movement for movement in movements if movement.moved]
    lines = [(movement, line) for movement in moved for line in Headline(movement).lines]
    is_split = any(movement.cause == "both" and line.total.data is not None for movement, line in lines)
    rows = []
    for movement, line in lines:
        cause = "data and logic" if movement.cause == "both" else movement.cause
        why = [signed(line.total.data), signed(line.total.logic)] if is_split else [cause]
        rows.append([movement.name, line.name, *amounts(line.total), *why])
    if rows:
        due = ["due to data", "due to logic"] if is_split else ["due to"]
        yield TableBlock(["metric", "over", "before", "after", "change", "%", *due], rows).trimmed()
    for movement in moved:
        yield from offsetting(movement)
    if comparison.is_complete and (unchanged := [movement.name for movement in movements if not movement.moved]):
        names = words.listed(unchanged, 12)
        yield Aside(f"Unchanged: {names}.") if rows else Text(f"No figure moves: {names}.")


def offsetting(movement: Movement) -> Iterator[Block]:
    """Moves that cancel, which a look at the total would miss."""
    total = movement.total
    if total and total.old == total.new and movement.day_shifts:
        between = "days" if any(not shift.segment for shift in movement.day_shifts) else "segments"
        on = "" if is_unpartitioned(movement.moved_days) else f" on {describe(movement.moved_days)}"
        holds = f"{movement.name} holds at {figure(total.new)} over {total.period.name}"
        yield Callout("warn", "Offsetting changes.", f"{holds}, but moves between {between}{on}.")


def hints(movements: Sequence[Movement]) -> Iterator[Block]:
    """Metrics of one model would each give the same hints, so the first speaks for all."""
    firsts = {movement.metric.model: movement for movement in reversed(movements)}
    for hint in dict.fromkeys(hint for movement in firsts.values() for hint in hints_for(movement)):
        yield Callout("warn", "Hint.", str(hint))


def figures(movement: Movement, most: int) -> Iterator[Block]:
    """The figures that move, old beside new. If there are too many: each month, then the largest moves."""
    moved = [shift for shift in movement.shifts if shift.moved] or movement.day_shifts
    if len(moved) > most and movement.metric.grain in SHORT_GRAINS:
        yield shifts(movement, _months(movement))
    largest = set(sorted(moved, key=lambda shift: (shift.old is None, -_size(shift)))[:most])
    yield shifts(movement, [shift for shift in moved if shift in largest])
    if len(moved) > most:
        yield Aside(f"The {most} largest of {len(moved):,} moves.")
    if movement.cause == "both" and movement.comparison.replay and any(shift.data is None for shift in movement.shifts):
        yield Aside(UNSPLIT)


def _months(movement: Movement) -> list[Shift]:
    """A month that is restated is given as in the overview, so that it has one figure throughout."""
    lines = Headline(movement).periods if movement.period is None else []
    restated = {line.total.period: line for line in lines}
    return [
        replace(line.total, period=shift.period._replace(name=line.name))
        if (line := restated.get(shift.period))
        else shift
        for shift in movement.at("month")
        if not shift.segment
    ]


def shifts(movement: Movement, shown: Sequence[Shift]) -> TableBlock:
    metric = movement.metric
    judged_periods = {shift.period for shift in movement.shifts} if movement.period is None else set()
    rows = []
    for shift in shown:
        is_total_of_segments = bool(metric.by) and not shift.segment
        is_over = shift.period in judged_periods and shift.exceeds(metric.tolerance) and not is_total_of_segments
        segment = "(total)" if is_total_of_segments else words.segment(shift.segment)
        split = [signed(shift.data), signed(shift.logic)] if movement.cause == "both" else ["", ""]
        tolerance = f"over {metric.tolerance}" if is_over else ""
        rows.append([shift.period.name, segment, *amounts(shift), *split, tolerance])
    header = ["period", ", ".join(metric.by), "before", "after", "change", "%", "due to data", "due to logic"]
    return TableBlock([*header, "tolerance"], rows).trimmed()


def findings(all_findings: Sequence[Finding], traces: Sequence["Trace"] = ()) -> Iterator[Block]:
    """The findings that did not pass, the gravest first."""
    labels = {"fail": "Failed", "hold": "Held", "warn": "Warning"}
    notable = [finding for finding in all_findings if finding.status != "pass"]
    for finding in sorted(notable, key=lambda finding: (not finding.blocks, list(labels).index(finding.status))):
        state = finding.clearance if finding.cleared_by else labels[finding.status]
        if finding.status == "hold" and finding.owner and not finding.cleared_by:
            state += f" for {finding.owner}"
        about = ", ".join(filter(None, [finding.check, finding.metric or finding.table]))
        rows: list[Block] = [sample_table(finding.samples)] if finding.samples else []
        if trace := fault_sections.trace_of(finding, traces):
            rows = [sample_table(fault_sections.samples(trace))] if finding.samples else []
            rows += fault_sections.blocks(trace)
        yield Callout("pass" if finding.cleared_by else finding.status, f"{state} ({about}).", finding.message, rows)


def sample_table(rows: Sequence[dict[str, object]]) -> TableBlock:
    header = list(dict.fromkeys(name for row in rows for name in row))
    return TableBlock(header, [[cell(row.get(name)) for name in header] for row in rows])


def cell(value: object) -> str:
    text = "NULL" if value is None else str(value)
    is_number = text.removeprefix("-").replace(",", "").replace(".", "", 1).isdigit()
    if is_number:
        return Number(text)
    return text if len(text) <= 200 else f"{text[:200]}…"


def deliveries(
    timezone: str, files: Sequence[BatchChange], most: int, standings: Mapping[int, str] | None = None
) -> Iterator[Block]:
    """The files, or the largest of them. Those of which a failure has something to say come first, in that order."""
    standings = standings or {}
    ranks = {id: n for n, id in enumerate(standings)}
    ranked = sorted(files, key=lambda delivery: (ranks.get(delivery.batch.id, len(ranks)), -delivery.rows))
    chosen = {delivery.batch.id for delivery in ranked[:most]}
    rows = [
        [
            delivery.batch.path,
            standings.get(delivery.batch.id, ""),
            Number(delivery.batch.id),
            "taken out" if delivery.is_withdrawn else "",
            figure(delivery.rows),
            describe(delivery.days, 2) if delivery.days else "",
            words.moment(timezone, delivery.batch.landed_at),
        ]
        for delivery in sorted(files, key=lambda delivery: ranks.get(delivery.batch.id, len(ranks)))
        if delivery.batch.id in chosen
    ]
    if rows:
        yield TableBlock(["delivered file", "failure", "batch", "", "rows", "for days", "landed"], rows).trimmed()
    if len(files) > len(rows):
        total = count(sum(delivery.rows for delivery in files), "row")
        if standings:
            order = "Those that a failure leads to are first, and then the largest."
            yield Aside(f"{len(rows)} of {len(files):,} files, which have {total} in all. {order}")
        else:
            yield Aside(f"The {len(rows)} largest of {len(files):,} files, which have {total} in all.")


def patches(logic_changes: Sequence[LogicChange]) -> Iterator[Block]:
    for change in logic_changes:
        if change.new and (patch := change.patch):
            yield Aside(f"{change.table} ({change.new.file})")
            yield CodeBlock(patch, "diff")


def changed_tables(comparison: Comparison) -> TableBlock:
    rows = []
    for table in comparison.tables:
        if days := comparison.changed(table):
            is_kept = table in comparison.new.outline.logic
            rows.append([table, figure(len(days)), describe(days, 3)] if is_kept else [table, "", "removed"])
    return TableBlock(["table", "days changed", "which"], rows)


def amounts(shift: Shift) -> list[Number]:
    return [figure(shift.old), figure(shift.new), signed(shift.change), percent(shift.share)]


def _size(shift: Shift) -> Decimal:
    """A figure that vanishes or leaves zero has moved more than any other."""
    return Decimal("Infinity") if shift.share is None else abs(shift.share)
