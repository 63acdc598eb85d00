"""The restatement note: a release in the words of finance, for a reader who has never seen this tool."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Literal

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import count, dated, is_unpartitioned, month_end, runs
from backfill_assets.core.findings import BuiltIn
from backfill_assets.core.periods import Period
from backfill_assets.explain import causes, sections, words
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Aside, Block, Callout, CodeBlock, Heading, TableBlock, Text
from backfill_assets.explain.headline import SHORT_GRAINS, Headline, Line
from backfill_assets.explain.movement import Movement, Shift, largest_segments
from backfill_assets.explain.signatures import approvers, signatures
from backfill_assets.explain.words import figure, percent, sentence, signed
from backfill_assets.ledger import events

Effect = Literal["coverage", "correction", "definition", "rollback", "erasure", "no effect"]
MOST_ROWS, MOST_TOLD = 14, 3
TERMS_CHECKS = {BuiltIn.CONTRACT, BuiltIn.AGEING, BuiltIn.FORMULA, BuiltIn.CALENDAR, BuiltIn.UPGRADE}


def effect(comparison: Comparison, movements: Sequence[Movement]) -> Effect:
    """Judged by what the release does, whatever its request called it."""
    if comparison.backfill and comparison.backfill.kind in {"rollback", "erasure"}:
        return "rollback" if comparison.backfill.kind == "rollback" else "erasure"
    scopes = {change.scope for change in causes.logic_changes(comparison)}
    if scopes & {"from a date", "migration"} or any(movement.moves_by_definition for movement in movements):
        return "definition"
    if any(movement.is_restated for movement in movements) or (not movements and _restated_days(comparison)):
        return "correction"
    return "coverage" if comparison.new_days or any(movement.moved for movement in movements) else "no effect"


def title(comparison: Comparison, movements: Sequence[Movement]) -> str:
    kind = effect(comparison, movements)
    names = words.listed([_name(movement) for movement in _affected(comparison, kind, movements)], 4) or "records"
    said = {
        "coverage": f"{'Reported again' if comparison.has_returning_days else 'Newly reported'}: {names}",
        "correction": f"Restatement of {names}",
        "definition": f"New definition of {names}",
        "rollback": f"Reversal of changes to {names}",
        "erasure": "Erasure of personal data",
        "no effect": "No reported figure changes",
    }[kind]
    if kind == "no effect" and comparison.lost_metrics:
        said = f"No longer reported: {_lost(comparison)}"
    elif kind == "no effect" and (
        regrouped := [_name(movement) for movement in movements if movement.changes_partitioning]
    ):
        said = f"Reported for other periods: {words.listed(regrouped)}"
    elif kind == "no effect" and not comparison.is_complete:
        said = "Its effect on the figures is not known"
    return said if _is_published(comparison) else f"{said} (not published)"


def blocks(comparison: Comparison, movements: Sequence[Movement]) -> Iterator[Block]:
    """The note, without its title."""
    backfill, kind = comparison.backfill, effect(comparison, movements)
    assert backfill is not None
    if not backfill.release:
        states = {"held": "is waiting for a decision", "failed": "failed its checks, and was not published"}
        state = states.get(backfill.state, "was not published")
        yield Callout("warn", "Draft.", f"This change {state}. The figures in use are still the earlier ones.")
    if kind == "erasure":
        yield Text("Personal data is erased from all of history. The totals that were reported stay on record.")
        yield from sections.scope(comparison)
        yield from (Text(finding.message) for finding in backfill.findings if finding.check == BuiltIn.ERASURE)
        yield Heading("Who approved it" if backfill.release else "Who decides", 3)
        yield from map(Text, _approvals(comparison, backfill))
        return
    if comparison.where:
        yield Text(
            f"It covers only records where {words.listed(f'{name} is {value}' for name, value in comparison.where)}."
        )
    yield Text(" ".join(_opening(comparison, kind, movements)))
    if backfill.request.scope:
        yield Text(sections.confinement(backfill))
    if comparison.ended_days:
        are = "are now" if backfill.release else "would be"
        yield Text(f"The figures{_for_dates(comparison.ended_days)} {are} those of the whole day.")
    if incomplete := comparison.new.outline.incomplete:
        yield Text(f"The figures{_for_dates(incomplete)} are incomplete: more records may come.")

    if moved := [movement for movement in movements if movement.moved]:
        yield Heading("What changed" if backfill.release else "What would change", 3)
        for movement in moved:
            yield from _figures(movement, is_published=bool(backfill.release))
        if comparison.is_complete and (unaffected := [_name(movement) for movement in movements if not movement.moved]):
            yield Text(f"Not affected: {words.listed(unaffected, 12)}.")

    if new_terms := dict.fromkeys(finding.message for finding in backfill.findings if finding.check in TERMS_CHECKS):
        yield Heading("What changed in the rules" if backfill.release else "What would change in the rules", 3)
        yield from map(Text, new_terms)

    yield Heading("Why", 3)
    yield Text(" ".join(_why(comparison, backfill, kind, movements)))
    if backfill.request.note:
        yield Text(f"{backfill.request.by} adds: {backfill.request.note}")

    yield Heading("Who approved it" if backfill.release else "Who decides", 3)
    yield from map(Text, _approvals(comparison, backfill))

    if backfill.release and (earlier := comparison.old.release.number):
        names = [name for name, number in events.release_names(comparison.ws.ledger).items() if number == earlier]
        called = f" ({words.listed(names)})" if names else ""
        published = words.moment(comparison.timezone, comparison.old.release.summary.published_at)
        yield Heading("Where the earlier figures are", 3)
        yield Text(
            f"The earlier figures are kept as release {earlier}{called}, published {published}. "
            "Anyone who can query the warehouse can list them:"
        )
        yield CodeBlock(f"SELECT * FROM ops.metric_history WHERE release = {earlier}", "sql")


def _is_published(comparison: Comparison) -> bool:
    return bool(comparison.backfill and comparison.backfill.release)


def _opening(comparison: Comparison, kind: Effect, movements: Sequence[Movement]) -> Iterator[str]:
    affected, is_published = _affected(comparison, kind, movements), _is_published(comparison)
    names = words.listed(map(_name, affected)) or "the records"
    days = {day for movement in affected for day in movement.moved_days} - comparison.growing_days
    when = _for_dates(days or _restated_days(comparison))
    novelty = "with days that a reversal had taken out" if comparison.has_returning_days else "for the first time"
    returning = [finding.message for finding in comparison.findings if finding.check == BuiltIn.RETURNING]
    if kind == "coverage":
        added = _for_dates(comparison.growing_days)
        novelty = "with the records that have come so far" if comparison.old.outline.incomplete else novelty
        yield f"{'We now' if is_published else 'It would'} report {names}{added}{'' if returning else f', {novelty}'}."
        if comparison.is_complete and not (returning or comparison.has_returning_days):
            before = "as complete" if comparison.old.outline.incomplete else "before"
            yield f"No day that was reported {before} {'has changed' if is_published else 'would change'}."
    elif kind == "correction" and is_published:
        yield f"We have corrected {names}{when}. Use the new figures in place of the earlier ones."
    elif kind == "correction":
        yield f"It would restate {names}{when}. Keep using the figures that are published."
    elif kind == "rollback":
        restores = comparison.new.release.summary.restores
        yield f"We have withdrawn the changes made since release {restores}."
        yield f"The figures of {names}{when} are again as that release reported them."
        for finding in comparison.findings:
            if finding.check == BuiltIn.CLOSED:
                yield f"That includes {dates(finding.days)}, which had been closed."
    elif kind == "definition":
        yield from _definition(comparison, names, is_published)
    elif not comparison.is_complete:
        yield "It was not built in full, so its effect on the figures is not known."
    elif not (returning or comparison.lost_metrics or any(movement.changes_partitioning for movement in movements)):
        yield f"Every reported figure {'stays as it was' if is_published else 'would stay as it is'}."
    if kind != "coverage" and comparison.new_days:
        yield f"The figures {'' if is_published else 'would '}also include {dates(comparison.new_days)} {novelty}."
    yield from returning
    if comparison.lost_days:
        are_gone = "are no longer" if is_published else "would no longer be"
        yield f"There {are_gone} figures for {dates(comparison.lost_days)}."
    if comparison.lost_metrics:
        yield f"We {'' if is_published else 'would '}no longer report {_lost(comparison)}."
    verb = "is now" if is_published else "would be"
    for former, name in comparison.renamed_metrics.items():
        yield f"{former.replace('_', ' ').capitalize()} {verb} called {name.replace('_', ' ')}."
    for movement in movements:
        if movement.changes_partitioning:
            by_period, as_one = "by period", "as one total"
            now, before = (as_one, by_period) if is_unpartitioned(movement.new) else (by_period, as_one)
            yield f"{_name(movement).capitalize()} {verb} reported {now}, and not {before}."


def _lost(comparison: Comparison) -> str:
    return words.listed(name.replace("_", " ") for name in comparison.lost_metrics)


def _definition(comparison: Comparison, names: str, is_published: bool) -> Iterator[str]:
    logic_changes = causes.logic_changes(comparison)
    yield f"{'We have changed' if is_published else 'It would change'} how we define {names}."
    yield "This is a change of method, and does not mean that the earlier figures were wrong."
    if since := min((change.since for change in logic_changes if change.since), default=None):
        yield f"It {'applies' if is_published else 'would apply'} from {dates([since])}."
        yield "Earlier days keep the old definition, so figures before and after that date are not comparable."
    elif any(change.scope == "migration" for change in logic_changes):
        yield "The new definition is a separate series, calculated for all periods."
        yield "The old series continues beside it; do not mix the two."
    else:
        are = "are" if is_published else "would be"
        yield f"All periods {are} calculated the new way: they compare with each other, but not with earlier reports."


def _figures(movement: Movement, *, is_published: bool) -> Iterator[Block]:
    """By month, or by the metric's own periods if they are longer; and by those too, if they are shorter and few."""
    totals = [shift for shift in movement.shifts if not shift.segment]
    own = [shift for shift in totals if shift.moved]
    headline = Headline(movement)
    if movement.metric.grain in SHORT_GRAINS:
        months = [shift for shift in movement.at("month") if not shift.segment]
        is_few = movement.is_restated and len(own) + len(months) <= MOST_ROWS
        shown = months + [shift for shift in own if not shift.period.is_all_time] if is_few else months
    else:
        shown = own or totals
    is_series = movement.has_new_formula and movement.name not in movement.comparison.old.metrics
    sides = ["Reported before", "Reported now"] if is_published else ["Reported now", "If published"]
    sides = ["Old series", "New series"] if is_series else sides
    header = ["Period", *sides, "Change", "%", "From changed records", "From the calculation"]
    yield Text(" ".join(_headline(headline)))
    if movement.metric.description:
        yield Aside(movement.metric.description)
    rows = [_row(name, shift, is_split=movement.cause == "both") for name, shift in _named(headline, shown)]
    yield TableBlock(header, rows).trimmed()
    segments = largest_segments(headline.together.segments if headline.periods else movement.overall)
    if segments and movement.is_restated:
        said = (f"{words.segment(shift.segment)} {signed(shift.change)}" for shift in segments)
        yield Aside(f"By {words.listed(movement.metric.by)}: {words.listed(said)}.")


def _named(headline: Headline, shown: Sequence[Shift]) -> Iterator[tuple[str, Shift]]:
    """A restated period that also gains days has two rows: over the days that were reported, and with the new ones."""
    restated = {line.total.period: line for line in headline.periods}
    growing = headline.movement.comparison.growing_days
    for shift in shown:
        period, line = shift.period, restated.get(shift.period)
        if line:
            yield _line_name(line), line.total
        if shift.old is not None and any(period.first <= day <= period.last for day in growing):
            yield f"{period_name(period)}, with the new records", shift
        elif not line:
            yield period_name(period), shift


def _row(name: str, shift: Shift, *, is_split: bool) -> list[str]:
    if shift.old is None:
        return [name, "", figure(shift.new), "", "", "", ""]
    split = [signed(shift.data), signed(shift.logic)] if is_split else ["", ""]
    return [name, *sections.amounts(shift), *split]


def _headline(headline: Headline) -> Iterator[str]:
    movement, periods = headline.movement, headline.periods
    name, total = _name(movement).capitalize(), movement.total
    if len(periods) > MOST_TOLD:
        yield f"{name} for {dates(headline.together.days)}: {_difference(headline.together.total)}."
    elif periods:
        yield f"{name} " + "; ".join(f"for {_line_name(line)}: {_difference(line.total)}" for line in periods) + "."
    elif total is None or total.old is None:
        yield f"{name}:"
    else:
        yield f"{name}{_for_dates(movement.restated_days)}: {_difference(total)}."
    if (part := headline.moved_part) and part.total.change:
        yield f"For {dates(part.days)} alone: {_difference(part.total)}."


def _difference(total: Shift) -> str:
    if total.old is None or total.new is None:
        return f"from {figure(total.old)} to {figure(total.new)}"
    if not total.change:
        return "the same in total, but spread differently over days or segments"
    share = f" ({percent(total.share)})" if total.share else ""
    return f"{figure(abs(total.change))} {'higher' if total.change > 0 else 'lower'}{share}"


def _line_name(line: Line) -> str:
    """`January 2025`. Where only a part was reported, `1 to 10 January 2025` or `P1 (1 to 10 January 2025)`."""
    name = period_name(line.total.period)
    if line.is_whole:
        return name
    is_month = name == f"{line.total.period.first:%B %Y}"
    return dates(line.days) if is_month else f"{name} ({dates(line.days)})"


def _why(comparison: Comparison, backfill: Backfill, kind: Effect, movements: Sequence[Movement]) -> Iterator[str]:
    if backfill.request.reason:
        yield f"The reason given: {sentence(backfill.request.reason)}"
    files = causes.deliveries(comparison)
    takes = "We took" if backfill.release else "It would take"
    for is_withdrawn in (False, True):
        verb = f"{takes} out" if is_withdrawn else f"{takes} in"
        if own := [delivery for delivery in files if delivery.is_withdrawn == is_withdrawn]:
            sources = words.listed(sorted({delivery.batch.source.replace("_", " ") for delivery in own}))
            records = count(sum(delivery.rows for delivery in own), "record")
            yield f"{verb} {records} of {sources}, from {count(len(own), 'delivered file')}."
            if is_withdrawn:
                yield "Any earlier records that those had replaced count again."
    has_new_logic = any(change.scope not in {"new table", "removed"} for change in causes.logic_changes(comparison))
    if has_new_logic or any(movement.is_redefined for movement in movements):
        if kind in {"coverage", "no effect"}:
            harmless = ", in a way that moves no figure reported before" if comparison.is_complete else ""
            yield f"The calculation was edited{harmless}."
        elif kind == "rollback":
            yield "The calculation is again the earlier one."
        elif not backfill.release:
            yield "The calculation would change."
        else:
            yield f"The calculation {'was corrected, for all periods' if kind == 'correction' else 'changed'}."
        if not files:
            yield "The underlying records are the same."
    elif comparison.old.release.number:
        yield "The way the figures are calculated has not changed."


def _approvals(comparison: Comparison, backfill: Backfill) -> Iterator[str]:
    by = backfill.request.by
    origin = "Made by the daily run" if by == "schedule" else f"Requested by {by}"
    yield f"{origin}, {words.moment(comparison.timezone, backfill.created_at)}."
    given = signatures(comparison.ws.ledger, backfill)
    for signature in given:
        did = "Approved" if signature.action == "approved" else f"The check {signature.check} failed, and was waived"
        yield sentence(f"{did} by {signature.describe(comparison.timezone)}")
    if backfill.waits_for:
        yield f"Still to approve: {words.listed(backfill.waits_for)}."
    if backfill.release:
        if not approvers(given):
            is_reversal = backfill.kind == "rollback"
            yield "A reversal needs no approval." if is_reversal else "The agreed limits required no approval."
        published = words.moment(comparison.timezone, comparison.new.release.summary.published_at)
        yield f"Published as release {backfill.release}, {published}."


def dates(days: Iterable[date]) -> str:
    """`14 to 15 January 2025`, or `March 2025`."""
    day_runs = runs(days)
    if len(day_runs) > 3:
        n = sum((last - first).days + 1 for first, last in day_runs)
        return f"{count(n, 'day')} in {_date_range(day_runs[0][0], day_runs[-1][1])}"
    return words.listed(_date_range(first, last) for first, last in day_runs)


def _for_dates(partitions: Iterable[date]) -> str:
    days = dated(partitions)
    return f" for {dates(days)}" if days else ""


def period_name(period: Period) -> str:
    if period.is_all_time:
        return "All"
    is_plain = period.name in {f"{period.first}", f"{period.first:%Y-%m}", f"{period.first:%G-W%V}"}
    return _date_range(period.first, period.last) if is_plain else period.name


def _date_range(first: date, last: date) -> str:
    if first.day == 1 and last == month_end(last):
        year = f" {first.year}" if first.year != last.year else ""
        return f"{first:%B %Y}" if last == month_end(first) else f"{first:%B}{year} to {last:%B %Y}"
    end = f"{last.day} {last:%B %Y}"
    rest = f" {first:%B %Y}" if first.year != last.year else f" {first:%B}" if first.month != last.month else ""
    return end if first == last else f"{first.day}{rest} to {end}"


def _affected(comparison: Comparison, kind: Effect, movements: Sequence[Movement]) -> list[Movement]:
    if kind == "definition":
        tables = (
            change.table for change in causes.logic_changes(comparison) if change.scope in {"from a date", "migration"}
        )
        redefined = comparison.new.graph.downstream(tables)
        return [
            movement for movement in movements if movement.moves_by_definition or movement.metric.model in redefined
        ]
    return [movement for movement in movements if (movement.is_restated if kind == "correction" else movement.moved)]


def _restated_days(comparison: Comparison) -> frozenset[date]:
    kept = comparison.old.outline.logic.keys() & comparison.new.outline.logic.keys()
    tables = (table for table in kept if not table.startswith("raw."))
    return frozenset[date]().union(*map(comparison.changed, tables)) - comparison.growing_days


def _name(movement: Movement) -> str:
    return movement.name.replace("_", " ")
