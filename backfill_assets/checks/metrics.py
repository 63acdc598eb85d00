"""Metric contracts: a settled figure moves only within its tolerance, or with its owner's approval."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from backfill_assets.checks import figures
from backfill_assets.checks.figures import Move
from backfill_assets.checks.review import Review, finding
from backfill_assets.days import count
from backfill_assets.ledger import backfills, schema, versions
from backfill_assets.ledger.findings import Finding, Status
from backfill_assets.ledger.releases import Entries
from backfill_assets.ledger.versions import Days
from backfill_assets.plan import edits
from backfill_assets.plan.backlog import backlog
from backfill_assets.project.base import allowed
from backfill_assets.project.contracts import Metric
from backfill_assets.project.periods import Period


@dataclass
class Contract:
    """One metric of a candidate."""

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
    def new(self) -> Days:
        return self.review.candidate.tables[self.metric.model]

    @cached_property
    def as_published(self) -> Metric:
        """The metric as the release computes it. Grain and segments are today's, where its table allows."""
        if (published := self.published) is None:
            return self.metric
        alike = self.metric.model_copy(update=published.formula._asdict())
        old = self.review.candidate.published(alike.model)
        return alike if old and not figures.problem(self.review.ws, alike, old) else published

    @property
    def old(self) -> Days:
        return self.review.candidate.published(self.as_published.model)

    @property
    def is_redefined(self) -> bool:
        return self.as_published.formula != self.metric.formula

    @cached_property
    def changed(self) -> frozenset[date]:
        """The days whose rows change, and under a new formula those whose figures do."""
        days = self.review.changed(self.metric.model)
        if not self.is_redefined:
            return days
        if self.as_published.model != self.metric.model:
            days = frozenset(self.new.keys() ^ self.old.keys())  # a renamed table is new on every day
        periods = self.periods(self.old.keys() & self.review.judged(self.metric.model))
        moved = {move.period for move in self.compare(periods)}
        return days.union(day for day, period in periods.items() if period in moved)

    def periods(self, days: Iterable[date]) -> dict[date, Period]:
        return figures.periods_of(self.review.ws, self.metric.grain, days)

    def around(self, days: Iterable[date], among: Iterable[date]) -> dict[date, Period]:
        return figures.around(self.review.ws, self.metric.grain, days, among)

    @cached_property
    def protected(self) -> dict[date, Period]:
        """The published, settled days of each period in which such a day changes. Both sides are read over these."""
        settled = {day for day in self.old if self.review.is_settled(self.metric.model, day, self.metric.settle_days)}
        published = self.around(self.changed & settled, self.old)
        reported = {period for day, period in published.items() if self.old[day].rows}
        return {day: period for day, period in published.items() if day in settled and period in reported}

    @cached_property
    def anchors(self) -> Days:
        """The versions last approved or first settled, on the days that have drifted, if the formula can read them."""
        ws, metric = self.review.ws, self.as_published
        entries = self.review.candidate.base.entries(schema.anchors)
        ids = (id for (name, _), id in entries.items() if name == self.published_name)
        found = versions.by_id(ws.ledger, ids).values()
        shapes = {each.shape_json: each for each in found}
        fit = {shape for shape, each in shapes.items() if not figures.problem(ws, metric, {each.day: each})}
        return {each.day: each for each in found if each.shape_json in fit}

    def compare(self, periods: dict[date, Period], baseline: Days | None = None) -> list[Move]:
        ws, where, old = self.review.ws, self.review.request.where, self.old if baseline is None else baseline
        readable = old and not figures.problem(ws, self.as_published, old)
        before = figures.compute(ws, self.as_published, old, periods, where) if readable else {}
        return list(figures.moves(before, figures.compute(ws, self.metric, self.new, periods, where)))

    def finding(
        self, check: str, status: Status, days: Iterable[date], message: str, moves: Sequence[Move] = (), **more: object
    ) -> Finding:
        worst = sorted(moves, key=_size, reverse=True)
        samples = [
            {
                "period": each.place,
                "before": figures.number(each.old),
                "after": figures.number(each.new),
                "change": figures.number(each.change),
            }
            for each in worst[:5]
        ]
        if worst:
            others = f", and {count(len(worst) - 1, 'more figure')}" if len(worst) > 1 else ""
            message += f" {worst[0]}{others}."
        owner = self.metric.owner if status == "hold" else None
        return finding(
            check, status, self.metric.model, days, message, metric=self.name, owner=owner, samples=samples, **more
        )


def contracts(review: Review) -> tuple[list[Contract], list[Finding]]:
    """The metrics that can be computed from the candidate, and a finding for each that cannot."""
    ws, published = review.ws, review.candidate.base.summary.metrics
    usable, unusable = [], []
    series = figures.series(ws, review.candidate.recipe, published)
    gone = {name: metric for name, metric in published.items() if name not in series}
    for name, metric in series.items():
        table = review.candidate.tables[metric.model]
        if not table:
            continue
        problem = figures.problem(ws, metric, table)
        declared = ws.settings.metrics.get(name, metric)
        if problem and (review.is_waiting(metric.model) or metric.formula != declared.formula):
            # Its segments may have been written for the edit that waits.
            if name not in published:
                continue
            metric = figures.redefined(metric, published[name])
            problem = figures.problem(ws, metric, table)
        if problem:
            error = ws.project.document.error(["metrics", name], f"{problem}. Correct the metric.")
            unusable.append(finding("compile", "fail", None, (), str(error), metric=name))
        else:
            usable.append(Contract(review, name, metric, None if name in published else _claim(gone, metric)))
    for name, metric in gone.items():
        if (rows := review.candidate.tables.get(metric.model)) and not figures.problem(ws, metric, rows):
            usable.append(Contract(review, name, metric, is_leaving=not _leaves_work_waiting(review)))
    return usable, unusable


def _claim(gone: dict[str, Metric], metric: Metric) -> str | None:
    """Take from `gone` the metric that this one is under another name, if there is one."""
    alike = [name for name, old in gone.items() if old.formula == metric.formula]
    name = max(alike, key=lambda each: gone[each].definition == metric.definition, default=None)
    gone.pop(name or "", None)
    return name


def _leaves_work_waiting(review: Review) -> bool:
    """Whether something is still held or pending after this candidate, which a removed metric has yet to judge."""
    ws, recipe, rules = review.ws, review.candidate.recipe, review.rules
    return any(edits.remaining(each.edit, recipe, rules) for each in backfills.in_state(ws.ledger, "held")) or any(
        backlog(ws, source, recipe, rules).pending for source in review.candidate.sources.values()
    )


def check_tolerance(contract: Contract) -> Iterator[Finding]:
    metric, periods = contract.metric, contract.protected
    if not periods:
        yield contract.finding("tolerance", "pass", (), "No settled figure moves.", numbers={"largest_move_percent": 0})
        return
    drifted = {day: each for day, each in contract.anchors.items() if day in periods}
    moves = contract.compare(periods, {**contract.old, **drifted})
    breaches = [move for move in moves if (move.segment or not metric.by) and _breaches(metric, move)]
    if metric.by and metric.tolerance.endswith("%"):
        # A ratio's total can move while no segment's does.
        known = {move.period for move in breaches}
        breaches += [
            move for move in moves if not move.segment and move.period not in known and _breaches(metric, move)
        ]
    if metric.direction:
        # Judged on this step alone: a fall is a fall even where the figure stays above its anchor.
        steps = contract.compare(periods) if drifted else moves
        wrong = [move for move in steps if move.change and (move.change > 0) != (metric.direction == "up")]
        breaches += [move for move in wrong if move not in breaches]
    numbers = {
        "largest_move_percent": max(
            (_size(move) * 100 for move in moves if move.old and move.new is not None), default=0
        )
    }
    limit = metric.tolerance + (f", {metric.direction} only" if metric.direction else "")
    if breaches:
        breached = {move.period for move in breaches}
        days = [day for day in contract.changed if periods.get(day) in breached]
        since = ", counting earlier corrections" if any(periods[day] in breached for day in drifted) else ""
        yield contract.finding(
            "tolerance",
            "hold",
            days,
            f"{contract.name} moves past its tolerance ({limit}{since}):",
            breaches,
            numbers=numbers,
        )
    else:
        message = f"{contract.name} stays within its tolerance ({limit}){':' if moves else '.'}"
        yield contract.finding("tolerance", "pass", contract.changed & periods.keys(), message, moves, numbers=numbers)


def anchor_edits(contract: Contract, findings: Iterable[Finding]) -> Entries:
    """On publishing: a day that drifts within tolerance keeps its anchor; one approved or moving freely has none."""
    signed = [day for each in findings if each.metric == contract.name and each.cleared_by for day in each.days]
    reset = contract.around(signed, contract.anchors.keys() | contract.changed)
    kept: dict[date, str | None] = {day: each.id for day, each in contract.anchors.items() if contract.former}
    for day in contract.changed | reset.keys():
        if day in reset or day not in contract.protected:
            if day in contract.anchors:
                kept[day] = None
        elif day not in contract.anchors:
            kept[day] = contract.old[day].id
    return {(contract.name, str(day)): id for day, id in kept.items()}


def _breaches(metric: Metric, move: Move) -> bool:
    return move.old is None or move.new is None or abs(move.change) > allowed(metric.tolerance, move.old)


def _size(move: Move) -> float:
    return float(abs(move.change / move.old)) if move.old and move.new is not None else float("inf")
