"""Why a figure is what it is: each revision of it, and what lay behind each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import count, dated, describe, is_unpartitioned, span
from backfill_assets.core.figures import formula_text
from backfill_assets.core.open_day import incomplete_behind
from backfill_assets.core.periods import ALL_TIME, Period
from backfill_assets.core.releases import Summary
from backfill_assets.core.scopes import by_column, described
from backfill_assets.core.terms import Terms, claim_former_name
from backfill_assets.errors import UsageError, suggest
from backfill_assets.explain import causes, diff, erasing, sections, words
from backfill_assets.explain.causes import LogicChange
from backfill_assets.explain.comparison import Comparison, Replay, Side, backfill_of
from backfill_assets.explain.document import Aside, Block, Callout, Facts, Heading, Number, TableBlock, Text
from backfill_assets.explain.hints import hints_for
from backfill_assets.explain.movement import Movement, Shift, largest_segments
from backfill_assets.explain.signatures import approvers, signatures
from backfill_assets.explain.words import figure, percent, signed
from backfill_assets.ledger import backfills, releases
from backfill_assets.project.ranges import parse_period
from backfill_assets.store import views
from backfill_assets.workspace import Workspace

RECENT = 10
"""The newest revisions always have a line each. Before them, an unbroken run of routine ones shares a line."""
DETAILED = 3
HEADER = ["release", "published", "figure", "change", "due to data", "due to logic", "kind", "by", "approved by"]


@dataclass
class Revision:
    movement: Movement
    releases: Sequence[Summary]
    """One, or a run of scheduled releases that needed no approval. A candidate that waits has none."""
    is_routine: bool = False
    is_detailed: bool = False

    @property
    def comparison(self) -> Comparison:
        return self.movement.comparison

    @cached_property
    def backfill(self) -> Backfill | None:
        """None for a run of releases."""
        if self.comparison.backfill or len(self.releases) != 1:
            return self.comparison.backfill
        return backfill_of(self.comparison.ws.ledger, self.releases[0].number)

    @property
    def total(self) -> Shift:
        assert self.movement.period is not None
        return self.movement.total or Shift(self.movement.period, (), None, None)

    @property
    def label(self) -> str:
        if not self.releases and self.backfill:
            return self.backfill.id
        first, last = self.releases[0].number, self.releases[-1].number
        return str(first) if first == last else f"{first}..{last}"

    @property
    def first_day(self) -> date | None:
        """The first day on which the two sides diverge."""
        return min(dated(self.movement.moved_days), default=None)

    @cached_property
    def approved_by(self) -> list[str]:
        return approvers(signatures(self.comparison.ws.ledger, self.backfill)) if self.backfill else []

    @property
    def logic_changes(self) -> list[LogicChange]:
        return causes.logic_changes(self.comparison, self.comparison.new.upstream(self.movement.metric.model))


@dataclass(frozen=True)
class FigureHistory:
    name: str
    period: Period
    where: tuple[tuple[str, str], ...]
    revisions: list[Revision]
    waiting: list[Revision]
    """What each held backfill would do to the figure."""
    ended: int | None
    """The first release without the metric, if the live one lacks it."""
    incomplete: frozenset[date]
    """The incomplete days behind the figure, in the last release that has the metric."""
    whole_in: int
    """The first release that had all of the period's days, or 0."""
    first_whole: Revision | None
    """The revision that stood then, if there was a figure."""
    former_names: set[str]
    erasures: list[Block]
    """What was reported with rows that have been erased since."""


def history(
    ws: Workspace,
    name: str,
    period: str | None,
    replay: Replay,
    *,
    where: tuple[tuple[str, str], ...] = (),
    release: int | None = None,
    every: bool = False,
) -> FigureHistory:
    """`release` picks the revision to explain in detail. `every` folds none and explains all."""
    summaries = releases.summaries(ws.ledger)
    chosen = _period(ws, summaries, name, period, where)
    routine = {
        headline["release"]
        for headline in backfills.headlines(ws.ledger)
        if headline["kind"] == "daily" and not headline["approved_by"]
    }
    names = _names(summaries, name)
    touching = [new for old, new in pairwise([Summary(), *summaries]) if _touches(old, new, names, chosen)]
    foldable = set() if every else routine.intersection(summary.number for summary in touching[1:-RECENT]) - {release}
    whole_in = next((summary.number for summary in summaries if _has_whole(summary, names[summary.number], chosen)), 0)
    foldable -= {max((summary.number for summary in touching if summary.number <= whole_in), default=0)}
    reporting = [summary.number for summary in summaries if names[summary.number] in summary.metrics]
    # A metric that returns is set against the last release that had it, or all of it would count as a change.
    revisions, last_before = [], {new: old for old, new in pairwise(reporting)}
    for run in _fold(touching, foldable):
        before, after = last_before.get(run[0].number, run[0].number - 1), run[-1].number
        movement = _movement(Comparison.between(ws, before, after, replay), names[before], names[after], chosen, where)
        if movement and movement.moved:
            revisions.append(Revision(movement, run, run[0].number in routine))
    held = (
        _movement(Comparison.of(ws, backfill, replay), name, name, chosen, where)
        for backfill in backfills.in_state(ws.ledger, "held")
        if _may_move(backfill, chosen)
    )
    waiting = [Revision(movement, (), is_detailed=release is None) for movement in held if movement and movement.moved]
    for revision in _to_detail(revisions, release, every):
        revision.is_detailed = True
    last = max(summary.number for summary in summaries if name in summary.metrics)
    ended = None if last == summaries[-1].number else last + 1
    incomplete = _incomplete(Side.of(ws, last), name, chosen)
    first_whole = next((revision for revision in revisions[::-1] if revision.releases[-1].number <= whole_in), None)
    return FigureHistory(
        name,
        chosen,
        where,
        revisions,
        waiting,
        ended,
        incomplete,
        whole_in,
        first_whole,
        {*names.values()} - {name},
        list(erasing.behind(ws.ledger, names.values(), chosen)),
    )


def blocks(history: FigureHistory) -> Iterator[Block]:
    where = f" where {words.listed(f'{name} = {value}' for name, value in history.where)}" if history.where else ""
    subject = history.name + ("" if history.period.is_all_time else f" for {history.period.name}") + where
    if not history.revisions:
        yield Callout("info", f"No release has reported {subject}.")
    else:
        first, last = history.revisions[0], history.revisions[-1]
        since = f"It has not changed since release {first.label} first reported it."
        if later := [revision.total for revision in history.revisions[1:]]:
            since = f"Release {first.label} first reported {figure(first.total.new)}. Since then: {_sum(later)}."
        ended = f", until release {history.ended} stopped reporting it" if history.ended else ""
        yield Callout("info", f"{subject} {'was' if ended else 'is'} {figure(last.total.new)}{ended}.", since)
    yield from sections.incomplete(history.incomplete)
    yield from history.erasures
    if shown := [*history.revisions, *history.waiting]:
        yield TableBlock(HEADER, [_line(revision) for revision in shown]).trimmed()
    for revision in shown:
        if revision.is_detailed:
            yield from _detail(revision)
    if any(len(revision.releases) > 1 or not revision.is_detailed for revision in history.revisions[1:]):
        yield Aside("For the detail of another release, add --release N; for all of them, --all.")


def to_json(history: FigureHistory) -> dict[str, Any]:
    return {
        "metric": history.name,
        "period": history.period.name,
        "where": dict(history.where),
        "value": history.revisions[-1].total.new if history.revisions and not history.ended else None,
        "ended_in_release": history.ended,
        "incomplete": sorted(history.incomplete),
        "revisions": [_to_json(revision) for revision in history.revisions],
        "waiting": [_to_json(revision) for revision in history.waiting],
    }


def _period(
    ws: Workspace, summaries: Sequence[Summary], name: str, text: str | None, where: tuple[tuple[str, str], ...]
) -> Period:
    """The period asked for, or else all days. Refuses what the metric cannot be cut by."""
    reporting = [summary for summary in summaries if name in summary.metrics]
    if not reporting:
        known = {*ws.settings.metrics, *(metric for summary in summaries for metric in summary.metrics)}
        if name in known:
            raise UsageError(f"No release has {name} yet. It is reported from the next one on: `backfill run`.")
        aside = f" For one row of the source {name}, add --key VALUE." if name in ws.settings.sources else ""
        raise UsageError(f"There is no metric {name}. {suggest(name, known)}{aside}")
    model = reporting[-1].metrics[name].model
    versions = Side.of(ws, reporting[-1].number).versions(model)
    for column, _ in where:
        if column not in (columns := views.columns(versions)):
            raise UsageError(f"{model} has no column {column}. {suggest(column, columns)}")
    if is_unpartitioned(versions) and text:
        raise UsageError(f"{model} has no days, so {name} has no periods. Leave out {text}.")
    if text:
        calendars = ws.settings.calendars | ws.terms_of(ws.release()).calendars
        return parse_period(text, calendars, ws.settings.limits)
    days = frozenset[date]().union(*(summary.outline.days for summary in reporting))
    if is_unpartitioned(versions) or not days:
        return ALL_TIME
    return Period(min(days), max(days), f"{min(days)}..{max(days)}")


def _incomplete(side: Side, name: str, period: Period) -> frozenset[date]:
    if not side.outline.incomplete:
        return frozenset()
    model = side.metrics[name].model
    days = (day for day in side.graph.days(model) if period.is_all_time or period.first <= day <= period.last)
    return incomplete_behind(side.graph, model, days)


def _fold(summaries: Sequence[Summary], foldable: set[int]) -> list[list[Summary]]:
    """Each release on its own, except that foldable ones which follow each other go together."""
    runs: list[list[Summary]] = []
    for summary in summaries:
        if runs and summary.number in foldable and runs[-1][-1].number in foldable:
            runs[-1].append(summary)
        else:
            runs.append([summary])
    return runs


def _names(summaries: Sequence[Summary], name: str) -> dict[int, str]:
    """What each release, and the nothing before the first, called a metric."""
    names = {}
    for new, old in pairwise([*reversed(summaries), Summary()]):
        names[new.number] = name
        if name in new.metrics and name not in old.metrics:
            gone = {former: metric for former, metric in old.metrics.items() if former not in new.metrics}
            name = claim_former_name(gone, new.metrics[name]) or name
    return names | {0: name}


def _touches(old: Summary, new: Summary, names: Mapping[int, str], period: Period) -> bool:
    former, name = names[old.number], names[new.number]
    if name not in new.metrics:
        return False
    if former not in old.metrics or old.metrics[former].definition != new.metrics[name].definition:
        return True
    then, now = (_as_defined_by(summary.terms, period) for summary in (old, new))
    has_other_days = then != now or (
        old.terms is None and new.terms is not None and _is_calendar_period(new.terms, period)
    )
    return has_other_days or any(now.first <= day <= now.last for day in new.changed.get(new.metrics[name].model, ()))


def _has_whole(summary: Summary, name: str, period: Period) -> bool:
    if name not in summary.metrics or period.is_all_time:
        return name in summary.metrics
    outline, period = summary.outline, _as_defined_by(summary.terms, period)
    if period.last not in outline.days:
        return False
    days = span(max(period.first, outline.start), period.last)
    return outline.days.issuperset(days) and outline.incomplete.isdisjoint(days)


def _may_move(backfill: Backfill, period: Period) -> bool:
    changed = backfill.change.changed.values() if backfill.change else ()
    redefines = backfill.edit.logic or backfill.edit.formulas or backfill.edit.terms
    return bool(redefines) or any(period.first <= day <= period.last for days in changed for day in days)


def _is_calendar_period(terms: Terms, period: Period) -> bool:
    return any(period.name in calendar.periods for calendar in terms.calendars.values())


def _as_defined_by(terms: Terms | None, period: Period) -> Period:
    """A calendar's period has the days that each release gave it."""
    return parse_period(period.name, terms.calendars) if terms and _is_calendar_period(terms, period) else period


def _movement(
    comparison: Comparison, former: str, name: str, period: Period, where: tuple[tuple[str, str], ...]
) -> Movement | None:
    if name not in comparison.new.metrics:
        return None
    new, old = comparison.new.metrics[name], comparison.old.metrics.get(former)
    return Movement(replace(comparison, where=where), name, new, old, _as_defined_by(comparison.new.terms, period))


def _to_detail(revisions: Sequence[Revision], release: int | None, every: bool) -> Sequence[Revision]:
    """By default: the latest restatements that a person launched or approved, or else the latest revision."""
    if release is not None:
        if chosen := [revision for revision in revisions if revision.label == str(release)]:
            return chosen
        labels = words.listed((revision.label for revision in revisions), 12)
        others = f" Those that did: {labels}." if revisions else ""
        raise UsageError(f"Release {release} did not change this figure.{others}")
    notable = [revision for revision in revisions[1:] if not revision.is_routine and revision.movement.is_restated]
    return revisions[1:] if every else notable[-DETAILED:] or revisions[1:][-1:]


def _sum(totals: Sequence[Shift]) -> str:
    change = signed(sum(total.change for total in totals))
    if any(total.data is None for total in totals):
        return change
    data, logic = sum(total.data or 0 for total in totals), sum(total.logic or 0 for total in totals)
    return f"{change}, of which {signed(data)} is due to data and {signed(logic)} to logic"


def _line(revision: Revision) -> list[str]:
    total, backfill, timezone = revision.total, revision.backfill, revision.comparison.timezone
    amounts = (total.change, total.data, total.logic) if total.old is not None else (None, None, None)
    return [
        Number(revision.label),
        words.moment(timezone, revision.releases[-1].published_at) if revision.releases else "not yet: it is held",
        figure(total.new),
        *map(signed, amounts),
        _kind(backfill) if backfill else count(len(revision.releases), "daily run"),
        backfill.request.by if backfill else "",
        ", ".join(revision.approved_by),
    ]


def _kind(backfill: Backfill) -> str:
    return f"{backfill.kind} of {described(scope)}" if (scope := backfill.request.scope) else backfill.kind


def _detail(revision: Revision) -> Iterator[Block]:
    movement, total, backfill = revision.movement, revision.total, revision.backfill
    subject = f"Release {revision.label}" if revision.releases else f"If {revision.label} is approved"
    share = f", {percent(total.share)}" if total.share else ""
    yield Heading(f"{subject}: {figure(total.old)} → {figure(total.new)} ({signed(total.change)}{share})")
    days = dated(movement.moved_days)
    added = days & movement.comparison.new_days
    pairs = [
        ("Reason", (backfill and backfill.request.reason) or ""),
        ("Scope", described(backfill.request.scope) if backfill else ""),
        ("Due to data", signed(total.data)),
        ("Due to logic", signed(total.logic)),
        ("First diverges", f"{revision.first_day}; {count(len(days), 'day')} in all: {describe(days)}" if days else ""),
        ("New days", describe(added) if added else ""),
    ]
    yield Facts([pair for pair in pairs if pair[1]])
    if total.data is None:
        yield Aside(sections.UNSPLIT)
    yield from sections.offsetting(movement)
    yield from sections.hints([movement])
    segments = largest_segments(movement.shifts)
    yield sections.shifts(movement, segments[:10])
    if len(segments) > 10:
        yield Aside(f"The 10 largest of {len(segments):,} segments that move.")
    yield from sections.deliveries(movement.comparison.timezone, causes.deliveries_behind(movement), 8)
    if movement.before and movement.has_new_formula:
        yield Text(f"The formula was {formula_text(movement.before)}, and is now {formula_text(movement.metric)}.")
    if was := movement.redated_periods.get(total.period):
        now = total.period
        yield Text(f"{now.name} ran from {was.first} to {was.last}, and now runs from {now.first} to {now.last}.")
    if revision.logic_changes:
        yield Text(" ".join(map(str, revision.logic_changes)))
        yield from sections.patches(revision.logic_changes)


def _to_json(revision: Revision) -> dict[str, Any]:
    movement, backfill = revision.movement, revision.backfill
    last = revision.releases[-1] if revision.releases else None
    amounts = diff.shift_to_json(movement, revision.total)
    return {
        "release": last and last.number,
        "releases": [summary.number for summary in revision.releases],
        "published_at": last and last.published_at,
        "backfill": backfill and backfill.id,
        "kind": backfill.kind if backfill else "daily",
        "requested_by": backfill and backfill.request.by,
        "reason": backfill and backfill.request.reason,
        "scope": by_column(backfill.request.scope) if backfill else {},
        "approved_by": revision.approved_by,
        **{name: amounts[name] for name in ("before", "after", "change", "data", "logic")},
        "first_diverging_day": revision.first_day,
        "segments": [diff.shift_to_json(movement, shift) for shift in movement.shifts if shift.segment and shift.moved],
        "batches": [diff.batch_change_to_json(delivery) for delivery in causes.deliveries_behind(movement)],
        "logic_changes": [diff.logic_change_to_json(change) for change in revision.logic_changes],
        "hints": [vars(hint) for hint in hints_for(movement)] if revision.is_detailed else None,
    }
