"""A contract: one metric of a candidate, beside the same metric as it is published."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from backfill_assets.checks.review import Review
from backfill_assets.core import figures
from backfill_assets.core.backlog import backlog
from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import UNPARTITIONED, count
from backfill_assets.core.figures import Figures, Move
from backfill_assets.core.findings import Finding, Status, finding
from backfill_assets.core.periods import Period, around, periods_of
from backfill_assets.core.plans import remaining
from backfill_assets.core.terms import claim_former_name
from backfill_assets.core.versions import Versions
from backfill_assets.ledger import backfills


@dataclass
class Contract:
    review: Review
    name: str
    metric: Metric
    former: str | None = None
    """The name that it is published under, if it has been renamed."""
    is_leaving: bool = False
    """It has left the project's files, and this release drops it. It still judges this one."""

    @property
    def published_name(self) -> str:
        return self.former or self.name

    @property
    def published(self) -> Metric | None:
        return self.review.candidate.base.summary.metrics.get(self.published_name)

    @property
    def new(self) -> Versions:
        return self.review.candidate.tables[self.metric.model]

    @cached_property
    def as_published(self) -> Metric:
        """The metric as the release computes it. Grain and segments are today's, where its table allows."""
        if (published := self.published) is None:
            return self.metric
        alike = self.metric.model_copy(update=published.formula._asdict())
        old = self.review.candidate.published(alike.model)
        return alike if old and not self.review.calculator.problem(alike, old) else published

    @property
    def old(self) -> Versions:
        return self.review.candidate.published(self.as_published.model)

    @property
    def has_new_formula(self) -> bool:
        return self.as_published.formula != self.metric.formula

    @property
    def replaces_table(self) -> bool:
        """Whether it now reads another table, and the one that it read is dropped."""
        return self.as_published.model not in self.review.candidate.recipe.logic

    @cached_property
    def is_redefined(self) -> bool:
        """Whether the same rows may give other figures: by a new formula, or in another time zone."""
        zones = {self.review.calculator.zone_of(versions) for versions in (self.old, self.new) if versions}
        return self.has_new_formula or len(zones) > 1

    @cached_property
    def changed(self) -> frozenset[date]:
        """The days whose rows change, and under a new formula those whose figures do."""
        days = self.review.changed(self.metric.model)
        if not self.is_redefined:
            return days
        if self.as_published.model != self.metric.model:
            days = frozenset(self.new.keys() ^ self.old.keys())  # a renamed table is new on every day
        # The settled days are compared by themselves too: a later day could make up for what they lose.
        judged = self.old.keys() & self.review.judged(self.metric.model)
        for periods in (self.periods(judged), self.periods(judged & self.settled)):
            moved = {move.period for move in self.compare(periods)}
            days = days.union(day for day, period in periods.items() if period in moved)
        return days

    @cached_property
    def settled(self) -> frozenset[date]:
        """The published days that may not move freely."""
        tables, limit = {self.metric.model, self.as_published.model}, self.metric.settle_days
        return frozenset(
            day
            for day in self.old
            if (day == UNPARTITIONED and self.is_redefined)
            or any(self.review.is_settled(table, day, limit) for table in tables)
        )

    @cached_property
    def protected(self) -> dict[date, Period]:
        """The settled days of each period in which such a day changes. Both sides are read over these."""
        return self.settled_around(self.changed & self.settled) if self.changed else {}

    def settled_around(self, days: Iterable[date]) -> dict[date, Period]:
        """The settled days of those of these days' periods that have been reported."""
        published = self.around(days, self.old)
        reported = {period for day, period in published.items() if self.old[day].rows}
        return {day: period for day, period in published.items() if day in self.settled and period in reported}

    def periods(self, days: Iterable[date]) -> dict[date, Period]:
        return periods_of(days, self.metric.grain, self.review.terms.calendars)

    def around(self, days: Iterable[date], among: Iterable[date]) -> dict[date, Period]:
        return around(days, among, self.metric.grain, self.review.terms.calendars)

    def before(self, periods: dict[date, Period], versions: Versions | None = None) -> Figures:
        """The published formula's figures, from the published rows unless others are given."""
        review, old = self.review, self.old if versions is None else versions
        if not old or review.calculator.problem(self.as_published, old):
            return {}
        return review.calculator.compute(self.as_published, old, periods, self.review.request.where)

    def after(self, periods: dict[date, Period]) -> Figures:
        return self.review.calculator.compute(self.metric, self.new, periods, self.review.request.where)

    def compare(self, periods: dict[date, Period]) -> list[Move]:
        return list(figures.moves(self.before(periods), self.after(periods)))

    def marked_if_partial(self, moves: Iterable[Move], periods: dict[date, Period], which: str) -> list[Move]:
        """Say so of each figure that is over only `which` days of its period, since reports show the full one too."""
        every = self.around(periods, self.old.keys() | self.new.keys())
        partial = {period for day, period in every.items() if day not in periods}
        return [replace(move, over=f"{which} days only") if move.period in partial else move for move in moves]

    def finding(
        self, check: str, status: Status, days: Iterable[date], message: str, moves: Sequence[Move] = (), **more: object
    ) -> Finding:
        worst = sorted(moves, key=lambda move: move.size, reverse=True)
        samples = [
            {
                "period": move.place,
                "before": figures.number(move.old),
                "after": figures.number(move.new),
                "change": figures.number(move.change),
            }
            for move in worst[:5]
        ]
        if worst:
            others = f", and {count(len(worst) - 1, 'more figure')}" if len(worst) > 1 else ""
            message += f" {worst[0]}{others}."
        owner = self.metric.owner if status == "hold" else None
        return finding(
            check, status, self.metric.model, days, message, metric=self.name, owner=owner, samples=samples, **more
        )


def contracts_of(review: Review) -> tuple[list[Contract], list[Finding]]:
    """The metrics that can be computed from the candidate, and a finding for each that cannot."""
    base = review.candidate.base
    published = base.summary.metrics
    usable, unusable = [], []
    series = figures.series(review.terms.metrics, review.candidate.recipe, published, review.project.logic)
    gone = {name: metric for name, metric in published.items() if name not in series}
    for name, metric in series.items():
        table = review.candidate.tables[metric.model]
        if not table:
            continue
        problem = review.calculator.problem(metric, table)
        declared = review.terms.metrics.get(name, metric)
        own = review.project.settings.metrics.get(name)
        is_in_the_files = name not in review.terms.metrics or (own and own.by == declared.by)
        if problem and (review.is_waiting(metric.model) or metric.formula != declared.formula or not is_in_the_files):
            # Its segments may have been written for an edit that waits, or that was rolled back.
            if name not in published:
                continue
            metric = figures.redefined(metric, published[name])
            problem = review.calculator.problem(metric, table)
        if problem:
            error = review.project.document.error(["metrics", name], f"{problem}. Correct the metric.")
            unusable.append(finding("compile", "fail", None, (), str(error), metric=name))
        else:
            # A rollback can bring back the name that it had before the terms renamed it.
            agreed = (base.summary.terms.metrics if base.summary.terms else {}).get(name, metric)
            former = None if name in published else claim_former_name(gone, metric) or claim_former_name(gone, agreed)
            usable.append(Contract(review, name, metric, former))
    for name, metric in gone.items():
        if (rows := review.candidate.tables.get(metric.model)) and not review.calculator.problem(metric, rows):
            usable.append(Contract(review, name, metric, is_leaving=not _leaves_work_waiting(review)))
    return usable, unusable


def _leaves_work_waiting(review: Review) -> bool:
    """Whether something is still held or pending after this candidate, which a removed metric has yet to judge."""
    recipe = review.candidate.recipe
    held = backfills.in_state(review.ledger, "held")
    return any(remaining(backfill.edit, recipe, review.decisions) for backfill in held) or any(
        backlog(review.head, source, recipe).pending for source in review.candidate.sources.values()
    )
