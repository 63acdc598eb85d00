"""The restatement note: a release in the words of finance, for a reader who has never seen this tool."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Literal

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import UNPARTITIONED, count, is_unpartitioned, month_end, runs
from backfill_assets.core.findings import BuiltIn
from backfill_assets.core.periods import Period
from backfill_assets.explain import causes, words
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Aside, Block, Callout, Code, Heading, Table, Text
from backfill_assets.explain.movement import Movement, Shift
from backfill_assets.explain.words import figure, percent, sentence, signed
from backfill_assets.ledger import events

Effect = Literal["coverage", "correction", "definition", "rollback", "no effect"]
MOST_ROWS = 14
TERMS_CHECKS = {"contract", "ageing", "formula", "calendar", "upgrade"}


def effect(comparison: Comparison, moving: Sequence[Movement]) -> Effect:
    """Judged by what the release does, whatever its request called it."""
    if comparison.backfill and comparison.backfill.kind == "rollback":
        return "rollback"
    scopes = {each.scope for each in causes.rewrites(comparison)}
    if scopes & {"from a date", "migration"} or any(movement.moves_by_definition for movement in moving):
        return "definition"
    if any(each.is_restated for each in moving) or (not moving and _restated_days(comparison)):
        return "correction"
    return "coverage" if comparison.new_days or any(each.moved for each in moving) else "no effect"


def title(comparison: Comparison, moving: Sequence[Movement]) -> str:
    which = effect(comparison, moving)
    names = words.listed([_name(each) for each in _concerned(comparison, which, moving)], 4) or "records"
    said = {
        "coverage": f"{'Reported again' if comparison.has_returning_days else 'Newly reported'}: {names}",
        "correction": f"Restatement of {names}",
        "definition": f"New definition of {names}",
        "rollback": f"Reversal of changes to {names}",
        "no effect": "No reported figure changes",
    }[which]
    if which == "no effect" and comparison.lost_metrics:
        said = f"No longer reported: {_lost(comparison)}"
    elif which == "no effect" and (regrouped := [_name(each) for each in moving if each.gains_or_loses_days]):
        said = f"Reported for other periods: {words.listed(regrouped)}"
    elif which == "no effect" and not comparison.is_whole:
        said = "Its effect on the figures is not known"
    return said if _is_published(comparison) else f"{said} (not published)"


def blocks(comparison: Comparison, moving: Sequence[Movement]) -> Iterator[Block]:
    """The note, without its title."""
    backfill, which = comparison.backfill, effect(comparison, moving)
    assert backfill is not None
    if not backfill.release:
        states = {"held": "is waiting for a decision", "failed": "failed its checks, and was not published"}
        state = states.get(backfill.state, "was not published")
        yield Callout("warn", "Draft.", f"This change {state}. The figures in use are still the earlier ones.")
    if comparison.where:
        yield Text(
            f"It covers only records where {words.listed(f'{name} is {value}' for name, value in comparison.where)}."
        )
    yield Text(" ".join(_lead(comparison, which, moving)))

    if moved := [each for each in moving if each.moved]:
        yield Heading("What changed" if backfill.release else "What would change", 3)
        for each in moved:
            yield from _figures(each, is_published=bool(backfill.release))
        if comparison.is_whole and (still := [_name(each) for each in moving if not each.moved]):
            yield Text(f"Not affected: {words.listed(still, 12)}.")

    if new_terms := dict.fromkeys(found.message for found in backfill.findings if found.check in TERMS_CHECKS):
        yield Heading("What changed in the rules" if backfill.release else "What would change in the rules", 3)
        yield from map(Text, new_terms)

    yield Heading("Why", 3)
    yield Text(" ".join(_why(comparison, backfill, which, moving)))
    if backfill.request.note:
        yield Text(f"{backfill.request.by} adds: {backfill.request.note}")

    yield Heading("Who approved it" if backfill.release else "Who decides", 3)
    yield from map(Text, _approvals(comparison, backfill))

    if backfill.release and (earlier := comparison.old.release.number):
        names = [name for name, number in events.release_names(comparison.ws.ledger).items() if number == earlier]
        called = f" ({words.listed(names)})" if names else ""
        published = words.moment(comparison.ws, comparison.old.release.summary.published_at)
        yield Heading("Where the earlier figures are", 3)
        yield Text(
            f"Nothing was erased. The earlier figures are kept as release {earlier}{called}, published {published}. "
            "Anyone who can query the warehouse can list them:"
        )
        yield Code(f"SELECT * FROM ops.metric_history WHERE release = {earlier}", "sql")


def _is_published(comparison: Comparison) -> bool:
    return bool(comparison.backfill and comparison.backfill.release)


def _lead(comparison: Comparison, which: Effect, moving: Sequence[Movement]) -> Iterator[str]:
    concerned, is_done = _concerned(comparison, which, moving), _is_published(comparison)
    names = words.listed(map(_name, concerned)) or "the records"
    days = {each.period.first for movement in concerned for each in movement.daily} - comparison.new_days
    when = f" for {dates(restated)}" if (restated := (days or _restated_days(comparison)) - {UNPARTITIONED}) else ""
    novelty = "with days that a reversal had taken out" if comparison.has_returning_days else "for the first time"
    findings = comparison.backfill.findings if comparison.backfill else []
    returning = [found.message for found in findings if found.check == BuiltIn.RETURNING]
    if which == "coverage":
        added = f" for {dates(comparison.new_days)}" if comparison.new_days else ""
        yield f"{'We now' if is_done else 'It would'} report {names}{added}{'' if returning else f', {novelty}'}."
        if comparison.is_whole and not (returning or comparison.has_returning_days):
            yield f"No day that was reported before {'has changed' if is_done else 'would change'}."
    elif which == "correction" and is_done:
        yield f"We have corrected {names}{when}. Use the new figures in place of the earlier ones."
    elif which == "correction":
        yield f"It would restate {names}{when}. Keep using the figures that are published."
    elif which == "rollback":
        restores = comparison.new.release.summary.restores
        yield f"We have withdrawn the changes made since release {restores}."
        yield f"The figures of {names}{when} are again as that release reported them."
        for each in findings:
            if each.check == BuiltIn.CLOSED:
                yield f"That includes {dates(each.days)}, which had been closed."
    elif which == "definition":
        yield from _definition(comparison, names, is_done)
    elif not comparison.is_whole:
        yield "It was not built in full, so its effect on the figures is not known."
    elif not (returning or comparison.lost_metrics or any(movement.gains_or_loses_days for movement in moving)):
        yield f"Every reported figure {'stays as it was' if is_done else 'would stay as it is'}."
    if which != "coverage" and comparison.new_days:
        yield f"The figures {'' if is_done else 'would '}also include {dates(comparison.new_days)} {novelty}."
    yield from returning
    if comparison.lost_days:
        yield f"There {'are no longer' if is_done else 'would no longer be'} figures for {dates(comparison.lost_days)}."
    if comparison.lost_metrics:
        yield f"We {'' if is_done else 'would '}no longer report {_lost(comparison)}."
    verb = "is now" if is_done else "would be"
    for former, name in comparison.renamed_metrics.items():
        yield f"{former.replace('_', ' ').capitalize()} {verb} called {name.replace('_', ' ')}."
    for movement in moving:
        if movement.gains_or_loses_days:
            how = (
                "as one total, and not by period"
                if is_unpartitioned(movement.new)
                else "by period, and not as one total"
            )
            yield f"{_name(movement).capitalize()} {verb} reported {how}."


def _lost(comparison: Comparison) -> str:
    return words.listed(name.replace("_", " ") for name in comparison.lost_metrics)


def _definition(comparison: Comparison, names: str, is_done: bool) -> Iterator[str]:
    rewrites = causes.rewrites(comparison)
    yield f"{'We have changed' if is_done else 'It would change'} how we define {names}."
    yield "This is a change of method, and does not mean that the earlier figures were wrong."
    if since := min((each.since for each in rewrites if each.since), default=None):
        yield f"It {'applies' if is_done else 'would apply'} from {dates([since])}."
        yield "Earlier days keep the old definition, so figures before and after that date are not comparable."
    elif any(each.scope == "migration" for each in rewrites):
        yield "The new definition is a separate series, calculated for all periods."
        yield "The old series continues beside it; do not mix the two."
    else:
        are = "are" if is_done else "would be"
        yield f"All periods {are} calculated the new way: they compare with each other, but not with earlier reports."


def _figures(movement: Movement, *, is_published: bool) -> Iterator[Block]:
    """By month, or by the metric's own periods if they are longer; and by those too, if they are shorter and few."""
    totals = [each for each in movement.shifts if not each.segment]
    own = [each for each in totals if each.moved]
    if movement.metric.grain in {"day", "week"}:
        months = [each for each in movement.at("month") if not each.segment]
        is_few = movement.is_restated and len(own) + len(months) <= MOST_ROWS
        shown = months + [each for each in own if is_few and not each.period.is_all_time]
    else:
        shown = own or totals
    is_series = (
        movement.before is not None
        and movement.name not in movement.comparison.old.metrics
        and movement.has_new_formula
    )
    sides = ["Reported before", "Reported now"] if is_published else ["Reported now", "If published"]
    sides = ["Old series", "New series"] if is_series else sides
    header = ["Period", *sides, "Change", "%", "From changed records", "From the calculation"]
    yield Text(_headline(movement))
    if movement.metric.description:
        yield Aside(movement.metric.description)
    yield Table(header, [_row(each, is_split=movement.cause == "both") for each in shown]).trimmed()
    segments = [each for each in movement.overall if each.segment and each.moved]
    if segments and movement.is_restated:
        largest = sorted(segments, key=lambda each: -abs(each.change))
        said = (f"{words.segment(each.segment)} {signed(each.change)}" for each in largest)
        yield Aside(f"By {words.listed(movement.metric.by)}: {words.listed(said)}.")


def _row(shift: Shift, *, is_split: bool) -> list[str]:
    if shift.old is None:
        return [period_name(shift.period), "", figure(shift.new), "", "", "", ""]
    amounts = [figure(shift.old), figure(shift.new), signed(shift.change), percent(shift.share)]
    return [
        period_name(shift.period),
        *amounts,
        *(signed(each if is_split else None) for each in (shift.data, shift.logic)),
    ]


def _headline(movement: Movement) -> str:
    name, total = _name(movement).capitalize(), movement.total
    if total is None or total.old is None:
        return f"{name}:"
    days = [day for day in movement.restated_days if day != UNPARTITIONED]
    when = f" for {dates(days)}" if days else ""
    if not total.change:
        return f"{name}{when}: the same in total, but spread differently over days or segments."
    share = f" ({percent(total.share)})" if total.share else ""
    return f"{name}{when}: {figure(abs(total.change))} {'higher' if total.change > 0 else 'lower'}{share}."


def _why(comparison: Comparison, backfill: Backfill, which: Effect, moving: Sequence[Movement]) -> Iterator[str]:
    if backfill.request.reason:
        yield f"The reason given: {sentence(backfill.request.reason)}"
    files = causes.deliveries(comparison)
    takes = "We took" if backfill.release else "It would take"
    for is_withdrawn, verb in ((False, f"{takes} in"), (True, f"{takes} out")):
        if own := [each for each in files if each.is_withdrawn == is_withdrawn]:
            sources = words.listed(sorted({each.batch.source.replace("_", " ") for each in own}))
            records = count(sum(each.rows for each in own), "record")
            yield f"{verb} {records} of {sources}, from {count(len(own), 'delivered file')}."
            if is_withdrawn:
                yield "Any earlier records that those had replaced count again."
    is_rewritten = any(each.scope not in {"new table", "removed"} for each in causes.rewrites(comparison))
    if is_rewritten or any(movement.is_redefined for movement in moving):
        if which in {"coverage", "no effect"}:
            yield (
                "The calculation was edited, in a way that moves no figure reported before."
                if comparison.is_whole
                else "The calculation was edited."
            )
        elif which == "rollback":
            yield "The calculation is again the earlier one."
        elif not backfill.release:
            yield "The calculation would change."
        else:
            yield f"The calculation {'was corrected, for all periods' if which == 'correction' else 'changed'}."
        if not files:
            yield "The underlying records are the same."
    elif comparison.old.release.number:
        yield "The way the figures are calculated has not changed."


def _approvals(comparison: Comparison, backfill: Backfill) -> Iterator[str]:
    ws, by = comparison.ws, backfill.request.by
    origin = "Made by the daily run" if by == "schedule" else f"Requested by {by}"
    yield f"{origin}, {words.moment(ws, backfill.created_at)}."
    signatures = causes.signatures(ws.ledger, backfill)
    for each in signatures:
        did = "Approved" if each.action == "approved" else f"The check {each.check} failed, and was waived"
        said = f": {each.note}" if each.note else ""
        yield sentence(f"{did} by {words.signer(each)}, {words.moment(ws, each.at)}{said}")
    if backfill.waits_for:
        yield f"Still to approve: {words.listed(backfill.waits_for)}."
    if backfill.release:
        if not words.approvers(signatures):
            is_reversal = backfill.kind == "rollback"
            yield "A reversal needs no approval." if is_reversal else "The agreed limits required no approval."
        published = words.moment(ws, comparison.new.release.summary.published_at)
        yield f"Published as release {backfill.release}, {published}."


def dates(days: Iterable[date]) -> str:
    """`14 to 15 January 2025`, or `March 2025`."""
    found = runs(days)
    if len(found) > 3:
        n = sum((last - first).days + 1 for first, last in found)
        return f"{count(n, 'day')} in {_run(found[0][0], found[-1][1])}"
    return words.listed(_run(first, last) for first, last in found)


def period_name(period: Period) -> str:
    if period.is_all_time:
        return "All"
    is_plain = period.name in {f"{period.first}", f"{period.first:%Y-%m}", f"{period.first:%G-W%V}"}
    return _run(period.first, period.last) if is_plain else period.name


def _run(first: date, last: date) -> str:
    if first.day == 1 and last == month_end(last):
        year = f" {first.year}" * (first.year != last.year)
        return f"{first:%B %Y}" if last == month_end(first) else f"{first:%B}{year} to {last:%B %Y}"
    end = f"{last.day} {last:%B %Y}"
    rest = f" {first:%B %Y}" if first.year != last.year else f" {first:%B}" if first.month != last.month else ""
    return end if first == last else f"{first.day}{rest} to {end}"


def _concerned(comparison: Comparison, which: Effect, moving: Sequence[Movement]) -> list[Movement]:
    if which == "definition":
        tables = (
            rewrite.table for rewrite in causes.rewrites(comparison) if rewrite.scope in {"from a date", "migration"}
        )
        redefined = comparison.new.graph.downstream(tables)
        return [movement for movement in moving if movement.moves_by_definition or movement.metric.model in redefined]
    return [each for each in moving if (each.is_restated if which == "correction" else each.moved)]


def _restated_days(comparison: Comparison) -> frozenset[date]:
    kept = comparison.old.outline.logic.keys() & comparison.new.outline.logic.keys()
    tables = (table for table in kept if not table.startswith("raw."))
    return frozenset[date]().union(*map(comparison.changed, tables)) - comparison.new_days


def _name(movement: Movement) -> str:
    return movement.name.replace("_", " ")
