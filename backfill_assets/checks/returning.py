"""A protected figure that was reported, and then went, returns as it was.

The other checks compare with the live release, to which such a figure is new. So a rollback, a rename or another grain,
and then the way back, could give it any value.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from backfill_assets.checks.anchors import less_drifts
from backfill_assets.checks.contracts import Contract
from backfill_assets.core import figures
from backfill_assets.core.ageing import Ages
from backfill_assets.core.amendments import Amendment
from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import UNPARTITIONED, dated, describe, is_unpartitioned
from backfill_assets.core.findings import Finding, Status
from backfill_assets.core.graph import Graph
from backfill_assets.core.periods import Period, periods_of
from backfill_assets.core.terms import claim_former_name
from backfill_assets.core.versions import Versions
from backfill_assets.ledger import events, releases, schema, versions
from backfill_assets.ledger.releases import StoredRelease


def check_returning(contract: Contract, loosened: Status, made: Sequence[Amendment]) -> Iterator[Finding]:
    ledger = contract.review.ledger
    periods = contract.periods(contract.new.keys() & contract.review.judged(contract.metric.model))
    ended_by = releases.last_ended(ledger, contract.name, _names(periods) - _reported_periods(contract))
    added = set(dated(periods.keys() - (contract.old.keys() - contract.review.candidate.ending)))
    added.update(dated(_filled(contract, periods)))
    rollbacks = {event.release for event in events.log(ledger, ["rolled back"]) if event.release} if added else set()
    for number in sorted({*ended_by.values(), *rollbacks}, reverse=True):
        last, ending = StoredRelease(ledger, number - 1), StoredRelease(ledger, number)
        if name := _name_in(last, contract):
            lost = {period for period, release in ended_by.items() if release == number}
            absence = _Absence(contract, periods, name, last, ending, lost, added if number in rollbacks else set())
            yield from absence.findings(loosened, made)
            added = added - absence.removed_days


@dataclass
class _Absence:
    """The figures of one metric that one release took away, and that the candidate reports again."""

    contract: Contract
    periods: dict[date, Period]
    """The candidate's days, each with its period."""
    name: str
    last: StoredRelease
    """The last release to report them, under that `name`."""
    ending: StoredRelease
    lost_periods: Set[str]
    added_days: Set[date]

    @property
    def metric(self) -> Metric:
        return self.last.summary.metrics[self.name]

    @cached_property
    def rows(self) -> Versions:
        return self.last.table(self.metric.model) if self.lost_periods or self.removed_days else {}

    @cached_property
    def removed_days(self) -> set[date]:
        if not self.added_days:
            return set()
        # A rollback that makes a day incomplete again has taken its figure away, too.
        before, after = (release.table(self.metric.model, self.added_days) for release in (self.last, self.ending))
        had = (before.keys() & self.added_days) - self.last.summary.outline.incomplete
        kept = after.keys() - self.ending.summary.outline.incomplete
        emptied = {self.periods[day] for day in had & kept if before[day].rows and not after[day].rows}
        return {day for day in had if day not in kept or self.periods[day] in emptied}

    @cached_property
    def kept_rows(self) -> Versions:
        """The days that a rollback kept are as it left them."""
        left = self.ending.table(self.metric.model) if self.ending.summary.restores else {}
        return {day: version for day, version in left.items() if version.rows or day not in self.removed_days}

    def findings(self, loosened: Status, made: Sequence[Amendment]) -> Iterator[Finding]:
        contract, review = self.contract, self.contract.review
        before, after = self._cuts()
        if not before:
            return
        reported = review.calculator.compute(self._comparable_metric(), self._anchored_rows(), before)
        # A drift is a whole period's, so it says nothing of the part that a rollback took.
        kept = set(contract.periods(self.kept_rows).values())
        drifts = {key: drift for (name, key), drift in self.last.entries(schema.drifts).items() if name == self.name}
        reported |= less_drifts(
            {period: reported[period] for period in reported.keys() - kept}, drifts, contract.metric
        )
        returning = review.calculator.compute(contract.metric, contract.new, after)
        if not (moves := list(figures.moves(reported, returning))):
            return
        moved = {move.period for move in moves}
        days = {day for cut in (before, after) for day, period in cut.items() if period in moved}
        status = "hold" if any(map(review.is_closed, days)) else loosened
        message = (
            f"{contract.name} was reported for {describe(days)} until release {self.ending.number}, "
            "and returns with other figures:"
        )
        causes = {("metrics", contract.name), ("metrics", contract.name, "grain"), ("calendars", contract.metric.grain)}
        term = next((amendment.key for amendment in made if amendment.path in causes and self.lost_periods), None)
        owner = (contract.published if contract.published and not contract.former else self.metric).owner
        shown = contract.marked_if_partial(moves, after, "settled" if self.lost_periods else "returning")
        finding = contract.finding("returning", status, days, message, shown)
        yield finding.but(term=term, owner=owner) if status == "hold" else finding

    def _cuts(self) -> tuple[dict[date, Period], dict[date, Period]]:
        """The days to compare, each under the period that it had, and under the one that it gets."""
        lost = {period.name: period for period in self.periods.values() if period.name in self.lost_periods}
        calendars = self.contract.review.terms_of(self.last).calendars
        had = periods_of(self.rows, self.metric.grain, calendars)
        days = self.removed_days | {
            day
            for day, period in had.items()
            if period.name in lost or (day in self.periods and self.periods[day].name in lost)
        }
        if self.metric.grain in calendars:
            # A month only stands in for days outside the calendar, and loses them when the calendar grows.
            named = calendars[self.metric.grain].periods
            days = {day for day in days if had[day].name in named or self.periods.get(day, had[day]) == had[day]}
            days |= self.removed_days
        reported = {period for day, period in had.items() if self.rows[day].rows}
        protected = self._protected({day for day in days if had[day] in reported})
        before = {day: lost[had[day].name] for day in protected if had[day].name in lost}
        before = {day: self.periods[day] for day in protected & self.removed_days} | before
        compared = set(before.values())
        # A day that joins a protected period moves it, however young the day is.
        joining = {day for day in days & self.periods.keys() if had[day].name != self.periods[day].name}
        after = {day: self.periods[day] for day in (protected | joining) & self.periods.keys()}
        return before, {day: period for day, period in after.items() if period in compared}

    def _protected(self, days: Set[date]) -> set[date]:
        """Those that had settled when they went, or are closed."""
        review, metric = self.contract.review, self.contract.metric
        if is_unpartitioned(days):  # It has moved with each day since, so only another formula can be told apart.
            return {UNPARTITIONED} if metric.formula != self.metric.formula else set()
        today = review.terms_of(self.ending).today
        then = replace(review, terms=review.terms.model_copy(update={"today": today}))
        whole = days - self.last.summary.outline.incomplete
        protected = {
            day for day in whole if then.is_old_enough(metric.model, day, metric.settle_days) or review.is_closed(day)
        }
        if others := whole - protected:  # No one signs for the settling or the windows with which a figure returns.
            ages = Ages(Graph(self.last.recipe), self.last.summary.aged_through)
            limit = self.metric.settle_days
            limit = review.terms_of(self.last).history.settle_days if limit is None else limit
            protected |= {day for day in others if (today - ages.begins(self.metric.model, day)).days > limit}
        return protected

    def _anchored_rows(self) -> Versions:
        """With the anchors, which went too. The tolerance would otherwise start afresh."""
        review = self.contract.review
        ids = [id for (name, _), id in self.last.entries(schema.anchors).items() if name == self.name]
        rows = dict(self.rows) | {version.day: version for version in versions.by_id(review.ledger, ids).values()}
        rows |= self.kept_rows
        return self.rows if review.calculator.problem(self.metric, rows) else rows

    def _comparable_metric(self) -> Metric:
        """The formula of that time, by today's segments if its table has them."""
        segmented = self.metric.model_copy(update={"by": self.contract.metric.by})
        has_segments = not self.contract.review.calculator.problem(segmented, self.rows)
        return segmented if has_segments else self.metric.model_copy(update={"by": ()})


def _name_in(release: StoredRelease, contract: Contract) -> str | None:
    metrics = release.summary.metrics
    names = (name for name in (contract.name, contract.published_name) if name in metrics)
    renamed = {name: metric for name, metric in metrics.items() if name not in contract.review.terms.metrics}
    return next(names, None) or claim_former_name(renamed, contract.as_published)


def _filled(contract: Contract, periods: dict[date, Period]) -> set[date]:
    """The days of the periods that are published with no rows, and get some. To the tolerance, those are new."""
    old, new = contract.old, contract.new
    filled = {period for day, period in periods.items() if day in old and new[day].rows and not old[day].rows}
    filled -= {period for day, period in periods.items() if day in old and old[day].rows} if filled else set()
    return {day for day, period in periods.items() if period in filled}


def _reported_periods(contract: Contract) -> set[str]:
    """Those that the live release has under this metric's name."""
    if contract.former or not contract.published:
        return set()
    calendars = contract.review.terms_of(contract.review.candidate.base).calendars
    return _names(periods_of(contract.old, contract.published.grain, calendars))


def _names(periods: dict[date, Period]) -> set[str]:
    return {period.name for period in periods.values()}
