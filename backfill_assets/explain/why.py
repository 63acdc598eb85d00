"""Why a figure is what it is: each revision of it, and what lay behind each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

from backfill_assets.core.days import UNPARTITIONED, count, describe, is_unpartitioned
from backfill_assets.core.figures import formula_text
from backfill_assets.core.periods import ALL_TIME, Period
from backfill_assets.core.releases import Summary
from backfill_assets.core.terms import Terms
from backfill_assets.errors import UsageError, suggest
from backfill_assets.explain import causes, diff, sections, words
from backfill_assets.explain.causes import Rewrite
from backfill_assets.explain.comparison import Comparison, Side
from backfill_assets.explain.document import Aside, Block, Callout, Facts, Heading, Number, Table, Text
from backfill_assets.explain.hints import hints_for
from backfill_assets.explain.movement import Movement, Shift
from backfill_assets.explain.words import figure, percent, signed
from backfill_assets.ledger import backfills, releases
from backfill_assets.project.ranges import parse_period
from backfill_assets.store import views
from backfill_assets.workspace import Workspace

RECENT = 10
"""The newest revisions always have a line each. Before them, an unbroken run of routine ones shares a line."""
DETAILED = 3


@dataclass
class Revision:
    movement: Movement
    releases: Sequence[Summary]
    """One, or a run of daily releases that needed no approval. A candidate that waits has none."""
    is_routine: bool = False
    is_detailed: bool = False

    @property
    def total(self) -> Shift:
        assert self.movement.period is not None
        return self.movement.total or Shift(self.movement.period, (), None, None)

    @property
    def label(self) -> str:
        if backfill := None if self.releases else self.movement.comparison.backfill:
            return backfill.id
        return "..".join(dict.fromkeys(str(each.number) for each in (self.releases[0], self.releases[-1])))

    @property
    def first_day(self) -> date | None:
        """The first day on which the two sides diverge."""
        return min((each.period.first for each in self.movement.daily if not each.period.is_all_time), default=None)

    @cached_property
    def approved_by(self) -> list[str]:
        comparison = self.movement.comparison
        return (
            words.approvers(causes.signatures(comparison.ws.ledger, comparison.backfill)) if comparison.backfill else []
        )

    @property
    def rewrites(self) -> list[Rewrite]:
        comparison = self.movement.comparison
        return causes.rewrites(comparison, comparison.new.upstream(self.movement.metric.model))


@dataclass(frozen=True)
class Story:
    name: str
    period: Period
    where: tuple[tuple[str, str], ...]
    revisions: list[Revision]
    waiting: list[Revision]
    """What each held backfill would do to the figure."""
    ended: int | None
    """The first release without the metric, if the live one lacks it."""


def story(
    ws: Workspace,
    name: str,
    period: str | None = None,
    *,
    where: tuple[tuple[str, str], ...] = (),
    release: int | None = None,
    every: bool = False,
) -> Story:
    """`release` picks the revision to explain in detail. `every` folds none and explains all."""
    summaries = releases.summaries(ws.ledger)
    chosen = _period(ws, summaries, name, period, where)
    routine = {
        each["release"]
        for each in backfills.headlines(ws.ledger)
        if each["kind"] == "daily" and not each["approved_by"]
    }
    touching = [new for old, new in pairwise([Summary(), *summaries]) if _touches(old, new, name, chosen)]
    foldable = set() if every else routine.intersection(each.number for each in touching[1:-RECENT]) - {release}
    revisions = []
    for _, group in groupby(touching, lambda each: each.number in foldable or -each.number):
        run = list(group)
        movement = _movement(Comparison.between(ws, run[0].number - 1, run[-1].number), name, chosen, where)
        if movement and movement.moved:
            revisions.append(Revision(movement, run, run[0].number in routine))
    held = (_movement(Comparison.of(ws, each), name, chosen, where) for each in backfills.in_state(ws.ledger, "held"))
    waiting = [Revision(each, (), is_detailed=release is None) for each in held if each and each.moved]
    for each in _to_detail(revisions, release, every):
        each.is_detailed = True
    last = max(each.number for each in summaries if name in each.metrics)
    return Story(name, chosen, where, revisions, waiting, None if last == summaries[-1].number else last + 1)


def blocks(ws: Workspace, story: Story) -> Iterator[Block]:
    where = f" where {words.listed(f'{name} = {value}' for name, value in story.where)}" if story.where else ""
    subject = story.name + ("" if story.period.is_all_time else f" for {story.period.name}") + where
    if not story.revisions:
        yield Callout("info", f"No release has reported {subject}.")
    else:
        first, last = story.revisions[0], story.revisions[-1]
        since = f"It has not changed since release {first.label} first reported it."
        if later := [each.total for each in story.revisions[1:]]:
            since = f"Release {first.label} first reported {figure(first.total.new)}. Since then: {_sum(later)}."
        ended = f", until release {story.ended} stopped reporting it" if story.ended else ""
        yield Callout("info", f"{subject} {'was' if ended else 'is'} {figure(last.total.new)}{ended}.", since)
    if shown := [*story.revisions, *story.waiting]:
        header = [
            "release",
            "published",
            "figure",
            "change",
            "due to data",
            "due to logic",
            "kind",
            "by",
            "approved by",
        ]
        yield Table(header, [_line(ws, each) for each in shown]).trimmed()
    for each in shown:
        if each.is_detailed:
            yield from _detail(ws, each)
    if any(len(each.releases) > 1 or not each.is_detailed for each in story.revisions[1:]):
        yield Aside("For the detail of another release, add --release N; for all of them, --all.")


def to_json(story: Story) -> dict[str, Any]:
    return {
        "metric": story.name,
        "period": story.period.name,
        "where": dict(story.where),
        "value": story.revisions[-1].total.new if story.revisions and not story.ended else None,
        "ended_in_release": story.ended,
        "revisions": [_to_json(each) for each in story.revisions],
        "waiting": [_to_json(each) for each in story.waiting],
    }


def _period(
    ws: Workspace, summaries: Sequence[Summary], name: str, text: str | None, where: tuple[tuple[str, str], ...]
) -> Period:
    """The period asked for, or else all days. Refuses what the metric cannot be cut by."""
    having = [each for each in summaries if name in each.metrics]
    if not having:
        known = {*ws.settings.metrics, *(metric for each in summaries for metric in each.metrics)}
        if name in known:
            raise UsageError(f"No release has {name} yet. It is reported from the next one on: `backfill run`.")
        aside = f" For one row of the source {name}, add --key VALUE." if name in ws.settings.sources else ""
        raise UsageError(f"There is no metric {name}. {suggest(name, known)}{aside}")
    model = having[-1].metrics[name].model
    versions = Side.of(ws, having[-1].number).versions(model)
    for column, _ in where:
        if column not in (columns := views.columns(versions)):
            raise UsageError(f"{model} has no column {column}. {suggest(column, columns)}")
    if is_unpartitioned(versions) and text:
        raise UsageError(f"{model} has no days, so {name} has no periods. Leave out {text}.")
    if text:
        calendars = ws.settings.calendars | ws.terms_of(ws.release()).calendars
        return parse_period(text, calendars, ws.settings.limits)
    days = frozenset[date]().union(*(each.outline.days for each in having))
    if is_unpartitioned(versions) or not days:
        return ALL_TIME
    return Period(min(days), max(days), f"{min(days)}..{max(days)}")


def _touches(old: Summary, new: Summary, name: str, period: Period) -> bool:
    if name not in new.metrics:
        return False
    if name not in old.metrics or old.metrics[name].definition != new.metrics[name].definition:
        return True
    then, now = (_as_cut_by(summary.terms, period) for summary in (old, new))
    has_other_days = then != now or (
        old.terms is None and new.terms is not None and _is_of_a_calendar(new.terms, period)
    )
    return has_other_days or any(now.first <= day <= now.last for day in new.changed.get(new.metrics[name].model, ()))


def _is_of_a_calendar(terms: Terms, period: Period) -> bool:
    return any(period.name in calendar.periods for calendar in terms.calendars.values())


def _as_cut_by(terms: Terms | None, period: Period) -> Period:
    """A calendar's period has the days that each release gave it."""
    return parse_period(period.name, terms.calendars) if terms and _is_of_a_calendar(terms, period) else period


def _movement(comparison: Comparison, name: str, period: Period, where: tuple[tuple[str, str], ...]) -> Movement | None:
    if name not in comparison.new.metrics:
        return None
    new, old = comparison.new.metrics[name], comparison.old.metrics.get(name)
    return Movement(replace(comparison, where=where), name, new, old, _as_cut_by(comparison.new.terms, period))


def _to_detail(revisions: Sequence[Revision], release: int | None, every: bool) -> Sequence[Revision]:
    """By default: the latest restatements that a person launched or approved, or else the latest revision."""
    if release is not None:
        if found := [each for each in revisions if each.label == str(release)]:
            return found
        others = f" Those that did: {words.listed([each.label for each in revisions], 12)}." if revisions else ""
        raise UsageError(f"Release {release} did not change this figure.{others}")
    notable = [each for each in revisions[1:] if not each.is_routine and each.movement.is_restated]
    return revisions[1:] if every else notable[-DETAILED:] or revisions[1:][-1:]


def _sum(totals: Sequence[Shift]) -> str:
    change = signed(sum(each.change for each in totals))
    if any(each.data is None for each in totals):
        return change
    data, logic = (sum(getattr(each, part) for each in totals) for part in ("data", "logic"))
    return f"{change}, of which {signed(data)} is due to data and {signed(logic)} to logic"


def _line(ws: Workspace, revision: Revision) -> list[str]:
    total, backfill = revision.total, revision.movement.comparison.backfill
    amounts = (total.change, total.data, total.logic) if total.old is not None else (None, None, None)
    return [
        Number(revision.label),
        words.moment(ws, revision.releases[-1].published_at) if revision.releases else "not yet: it is held",
        figure(total.new),
        *map(signed, amounts),
        backfill.kind if backfill else count(len(revision.releases), "daily run"),
        backfill.request.by if backfill else "",
        ", ".join(revision.approved_by),
    ]


def _detail(ws: Workspace, revision: Revision) -> Iterator[Block]:
    movement, total, backfill = revision.movement, revision.total, revision.movement.comparison.backfill
    subject = f"Release {revision.label}" if revision.releases else f"If {revision.label} is approved"
    share = f", {percent(total.share)}" if total.share else ""
    yield Heading(f"{subject}: {figure(total.old)} → {figure(total.new)} ({signed(total.change)}{share})")
    days = {each.period.first for each in movement.daily} - {UNPARTITIONED}
    added = days & movement.comparison.new_days
    pairs = [
        ("Reason", (backfill and backfill.request.reason) or ""),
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
    segments = sorted(
        (each for each in movement.shifts if each.segment and each.moved), key=lambda each: -abs(each.change)
    )
    yield sections.shifts(movement, segments[:10])
    if len(segments) > 10:
        yield Aside(f"The 10 largest of {len(segments):,} segments that move.")
    yield from sections.deliveries(ws, causes.deliveries_behind(movement), 8)
    if movement.before and movement.has_new_formula:
        yield Text(f"The formula was {formula_text(movement.before)}, and is now {formula_text(movement.metric)}.")
    if was := movement.recut.get(total.period):
        now = total.period
        yield Text(f"{now.name} ran from {was.first} to {was.last}, and now runs from {now.first} to {now.last}.")
    if revision.rewrites:
        yield Text(" ".join(map(str, revision.rewrites)))
        yield from sections.patches(revision.rewrites)


def _to_json(revision: Revision) -> dict[str, Any]:
    movement, backfill = revision.movement, revision.movement.comparison.backfill
    last = revision.releases[-1] if revision.releases else None
    amounts = diff.shift_to_json(movement, revision.total)
    return {
        "release": last and last.number,
        "releases": [each.number for each in revision.releases],
        "published_at": last and last.published_at,
        "backfill": backfill and backfill.id,
        "kind": backfill.kind if backfill else "daily",
        "requested_by": backfill and backfill.request.by,
        "reason": backfill and backfill.request.reason,
        "approved_by": revision.approved_by,
        **{name: amounts[name] for name in ("before", "after", "change", "data", "logic")},
        "first_diverging_day": revision.first_day,
        "segments": [diff.shift_to_json(movement, each) for each in movement.shifts if each.segment and each.moved],
        "batches": [diff.delivery_to_json(each) for each in causes.deliveries_behind(movement)],
        "logic_changes": [diff.rewrite_to_json(each) for each in revision.rewrites],
        "hints": [vars(each) for each in hints_for(movement)] if revision.is_detailed else None,
    }
