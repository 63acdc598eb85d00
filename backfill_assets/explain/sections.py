"""The parts that the report, its short form, the diff and the pull request comment are put together from."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count, describe, is_unpartitioned
from backfill_assets.core.findings import Finding
from backfill_assets.explain import causes, words
from backfill_assets.explain.causes import Delivery, Rewrite
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Aside, Block, Callout, Code, Facts, Number, Table, Text, Tone
from backfill_assets.explain.hints import hints_for
from backfill_assets.explain.movement import Movement, Shift
from backfill_assets.explain.status import next_step, state_of
from backfill_assets.explain.words import figure, percent, signed
from backfill_assets.workspace import Workspace

UNSPLIT = "The old logic fails on the new data, so this change cannot be split into the two."


def verdict(ws: Workspace, backfill: Backfill) -> Callout:
    """What became of a backfill, who must act, and how."""
    tones: dict[str, Tone] = {"published": "pass", "unchanged": "pass", "held": "hold", "failed": "fail"}
    live = ws.ledger.head()[0]
    readers = f"Readers see release {live}." if live else "Readers have nothing yet."
    if backfill.state == "published":
        approvers = words.approvers(causes.signatures(ws.ledger, backfill))
        how = f"Approved by {words.listed(approvers)}." if approvers else "It needed no approval."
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
    if any(each.status == "fail" for each in backfill.blocking):
        return "fail its checks"
    owners = words.listed(sorted({each.owner for each in backfill.blocking if each.owner}))
    return "pass the gate" if not backfill.blocking else f"be held for {owners}" if owners else "be held"


def request(ws: Workspace, backfill: Backfill) -> Facts:
    asked = backfill.request
    pairs = [
        ("Request", f"{backfill.kind} by {asked.by}, {words.moment(ws, backfill.created_at)}"),
        ("Range", describe(asked.days) if asked.days else ""),
        ("Reason", asked.reason or ""),
        ("Note", asked.note or ""),
        ("Expected", "; ".join(asked.expect)),
    ]
    for each in causes.signatures(ws.ledger, backfill):
        what = f"{each.check}, by " if each.action == "waived" else ""
        said = f": {each.note}" if each.note else ""
        pairs.append((each.action.capitalize(), f"{what}{words.signer(each)}, {words.moment(ws, each.at)}{said}"))
    return Facts([pair for pair in pairs if pair[1]])


def scope(comparison: Comparison) -> Iterator[Block]:
    """What the figures below do and do not cover, and how far a change of logic reaches."""
    backfill = comparison.backfill
    if backfill and backfill.request.mode == "preview":
        asked = backfill.request
        limits = [f"rows where {name} = {value}, in the tables that have that column" for name, value in asked.where]
        limits += [f"{words.listed(asked.select)} and what feeds it"] * bool(asked.select)
        limits += [f"the one day {describe(asked.days)}"] * asked.trial
        yield Callout("info", "Preview.", f"Everything here is limited to {'; and to '.join(limits)}.")
    elif backfill and not backfill.change:
        yield Text("It has not been built, so there is nothing to compare yet.")
    elif not comparison.is_whole:
        yield Callout("warn", "Incomplete.", "Some days could not be built. They are shown as they are published.")
    if backfill and backfill.state in OPEN and comparison.old.release.number != comparison.ws.ledger.head()[0]:
        yield Text(
            f"It was last built on release {comparison.old.release.number}. It is rebased before it is published."
        )
    if restores := comparison.new.release.summary.restores if not comparison.new.change else None:
        yield Text(f"Release {comparison.new.release.number} restores release {restores}.")
    said = [str(each) for each in causes.rewrites(comparison)]
    said += [f"It adds {count(len(days), 'day')}: {describe(days)}." for days in [comparison.new_days] if days]
    said += [f"It takes out {count(len(days), 'day')}: {describe(days)}." for days in [comparison.lost_days] if days]
    said += [f"{name} is no longer reported." for name in comparison.lost_metrics]
    said += [f"{former} is renamed to {name}." for former, name in comparison.renamed_metrics.items()]
    if said:
        yield Text(" ".join(said))


def overview(comparison: Comparison, movements: Sequence[Movement]) -> Iterator[Block]:
    """One line for each metric that moves."""
    moved = [(each, total) for each in movements if each.moved and (total := each.total)]
    is_split = any(each.cause == "both" and total.data is not None for each, total in moved)
    rows = []
    for each, total in moved:
        why = [signed(total.data), signed(total.logic)] if is_split else [each.cause.replace("both", "data and logic")]
        rows.append([each.name, total.period.name, *_amounts(total), *why])
    if rows:
        due = ["due to data", "due to logic"] if is_split else ["due to"]
        yield Table(["metric", "over", "before", "after", "change", "%", *due], rows).trimmed()
    for each, _ in moved:
        yield from offsetting(each)
    if comparison.is_whole and (still := [each.name for each in movements if not each.moved]):
        yield (
            Aside(f"Unchanged: {words.listed(still, 12)}.")
            if rows
            else Text(f"No figure moves: {words.listed(still, 12)}.")
        )


def offsetting(movement: Movement) -> Iterator[Block]:
    """Moves that cancel, which a look at the total would miss."""
    total = movement.total
    if total and total.old == total.new and movement.daily:
        days = {each.period.first for each in movement.daily}
        between = "days" if any(not each.segment for each in movement.daily) else "segments"
        on = "" if is_unpartitioned(days) else f" on {describe(days)}"
        text = (
            f"{movement.name} holds at {figure(total.new)} over {total.period.name}, but moves between {between}{on}."
        )
        yield Callout("warn", "Offsetting changes.", text)


def hints(movements: Sequence[Movement]) -> Iterator[Block]:
    """Metrics of one model would each give the same hints, so the first speaks for all."""
    firsts = {each.metric.model: each for each in reversed(movements)}
    for hint in dict.fromkeys(hint for each in firsts.values() for hint in hints_for(each)):
        yield Callout("warn", "Hint.", str(hint))


def figures(movement: Movement, most: int) -> Iterator[Block]:
    """The figures that move, old beside new. If there are too many: each month, then the largest moves."""
    moved = [each for each in movement.shifts if each.moved] or movement.daily
    if len(moved) > most and movement.metric.grain in {"day", "week"}:
        yield shifts(movement, [each for each in movement.at("month") if not each.segment])
    largest = set(sorted(moved, key=lambda each: (each.old is None, -_size(each)))[:most])
    yield shifts(movement, [each for each in moved if each in largest])
    if len(moved) > most:
        yield Aside(f"The {most} largest of {len(moved):,} moves.")
    if movement.cause == "both" and movement.rebuild and any(each.data is None for each in movement.shifts):
        yield Aside(UNSPLIT)


def shifts(movement: Movement, shown: Sequence[Shift]) -> Table:
    metric, is_split = movement.metric, movement.cause == "both"
    own = {each.period for each in movement.shifts} if movement.period is None else set()
    rows = [
        [
            each.period.name,
            words.segment(each.segment) or "(total)" * bool(metric.by),
            *_amounts(each),
            *(signed(part if is_split else None) for part in (each.data, each.logic)),
            f"over {metric.tolerance}"
            * (each.period in own and each.exceeds(metric.tolerance) and bool(each.segment or not metric.by)),
        ]
        for each in shown
    ]
    header = [
        "period",
        ", ".join(metric.by),
        "before",
        "after",
        "change",
        "%",
        "due to data",
        "due to logic",
        "tolerance",
    ]
    return Table(header, rows).trimmed()


def findings(found: Sequence[Finding]) -> Iterator[Block]:
    """The findings that did not pass, the gravest first."""
    order = ["fail", "hold", "warn"]
    notable = [each for each in found if each.status != "pass"]
    for each in sorted(notable, key=lambda each: (not each.blocks, order.index(each.status))):
        state = {"fail": "Failed", "hold": f"Held for {each.owner}" if each.owner else "Held", "warn": "Warning"}[
            each.status
        ]
        if each.cleared_by:
            state = each.clearance
        about = ", ".join(filter(None, [each.check, each.metric or each.table]))
        rows = [sample_table(each.samples)] if each.samples else []
        yield Callout("pass" if each.cleared_by else each.status, f"{state} ({about}).", each.message, rows)


def sample_table(rows: Sequence[dict[str, object]]) -> Table:
    header = list(dict.fromkeys(name for row in rows for name in row))
    return Table(header, [[cell(row.get(name)) for name in header] for row in rows])


def cell(value: object) -> str:
    text = "NULL" if value is None else str(value)
    is_number = text.removeprefix("-").replace(",", "").replace(".", "", 1).isdigit()
    return Number(text) if is_number else text if len(text) <= 200 else f"{text[:200]}…"


def deliveries(ws: Workspace, found: Sequence[Delivery], most: int) -> Iterator[Block]:
    """The files, or the largest of them."""
    largest = {each.batch.id for each in sorted(found, key=lambda each: -each.rows)[:most]}
    rows = [
        [
            each.batch.path,
            Number(each.batch.id),
            "taken out" * each.is_withdrawn,
            figure(each.rows),
            describe(each.days, 2),
            words.moment(ws, each.batch.landed_at),
        ]
        for each in found
        if each.batch.id in largest
    ]
    if rows:
        yield Table(["delivered file", "batch", "", "rows", "for days", "landed"], rows).trimmed()
    if len(found) > len(rows):
        total = count(sum(each.rows for each in found), "row")
        yield Aside(f"The {len(rows)} largest of {len(found):,} files, which have {total} in all.")


def patches(found: Sequence[Rewrite]) -> Iterator[Block]:
    for each in found:
        if each.new and (patch := each.patch):
            yield Aside(f"{each.table} ({each.new.file})")
            yield Code(patch, "diff")


def changed_tables(comparison: Comparison) -> Table:
    changed = {table: comparison.changed(table) for table in comparison.tables}
    rows = [
        [table, figure(len(days)), describe(days, 3)]
        if table in comparison.new.outline.logic
        else [table, "", "removed"]
        for table, days in changed.items()
        if days
    ]
    return Table(["table", "days changed", "which"], rows)


def _amounts(shift: Shift) -> list[Number]:
    return [figure(shift.old), figure(shift.new), signed(shift.change), percent(shift.share)]


def _size(shift: Shift) -> Decimal:
    """A figure that vanishes or leaves zero has moved more than any other."""
    return Decimal("Infinity") if shift.share is None else abs(shift.share)
