"""Promise 4 in plain Python: no protected figure moves beyond its published terms without that owner's signature.

Like `reference.py`, it imports nothing from the engine, and days are days of 2025. It never sees a finding. It is told
what each release reports, and who signed, and it keeps its own record of ages, anchors and closed days.
"""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

GUARD, SETTLE, CLOSE = "history.guard_terms", "history.settle_days", "history.close_after_days"
METRIC, OWNER, SIGNERS = "metrics.revenue", "metrics.revenue.owner", "owners.finance"
TOLERANCE, DIRECTION, OWN_SETTLE = f"{METRIC}.tolerance", f"{METRIC}.direction", f"{METRIC}.settle_days"
GRAIN, P2_START, HISTORY_OWNER = f"{METRIC}.grain", "calendars.fiscal.periods.P2", "history.owner"
CHECK, SEVERITY, CANARY = "checks.small", "checks.small.severity", "canary.queries.has_rows"
ROW_TOLERANCE, LARGEST_BACKFILL = "models.mart_orders.row_tolerance", "backfills.approve_over_days"
BLOCKS = {METRIC, CHECK, CANARY}

RANKED = {
    GUARD: [True, False],
    SETTLE: [1, 2, 60],
    CLOSE: [0, 3, None],
    HISTORY_OWNER: ["ops", None],
    METRIC: [True, None],
    TOLERANCE: ["1%", "2%", "60%"],
    DIRECTION: ["up", None],
    SIGNERS: [None, ("fay",)],
    CHECK: [True, None],
    SEVERITY: ["fail", "warn"],
    CANARY: [True, None],
    "models.mart_orders.key": [("id",), None],
    "models.mart_orders.not_null": [("usd",), None],
    ROW_TOLERANCE: ["10%", None, "100%"],
    LARGEST_BACKFILL: [3, None],
}
"""The values that each term can have, the strictest first. True stands for a whole block that is there."""
UNRANKED = {OWN_SETTLE: [None, 1, 60], OWNER: ["finance", "ana"], GRAIN: ["day", "fiscal", "month"], P2_START: [3, 4]}
END_OF_JANUARY = 31


class Series(NamedTuple):
    """What a release reports of one metric."""

    factor: Decimal
    ahead: int
    figures: dict[int, Decimal]
    periods: dict[int, str]

    def days_of(self, period):
        return {day for day, name in self.periods.items() if name == period}

    def total(self, days):
        return sum(self.figures.get(day, 0) for day in days)

    def by_period(self):
        return {period: self.total(self.days_of(period)) for period in self.periods.values()}


class Report(NamedTuple):
    terms: dict
    today: int
    """The date by which the release says that days age."""
    series: dict[str, Series]


class Referee:
    def __init__(self):
        self.live = None
        self.closed, self.frozen = set(), set()
        self.signatures = defaultdict(set)
        """For each backfill: who has approved it, and the owners for whom they might."""
        self._begins = defaultdict(dict)
        self._anchors = {}
        """For each metric, the release in which each day settled, and again that of each approval since."""
        self._anchors_of_release = {}
        self.series = {}
        """What each release's rows give. An erasure changes that, and so the anchors."""

    def note_approval(self, backfill, name, files):
        terms = self.live.terms if self.is_guarded else files
        self.signatures[backfill] |= {name, *(["finance"] if name in (terms[SIGNERS] or ()) else [])}

    @property
    def is_guarded(self):
        return bool(self.live and self.live.terms[GUARD])

    def judge(self, number, backfill, report, files, clock, restores=None):
        signed = self.signatures[backfill]
        assert report.today >= clock, "a release recorded an earlier date than its own"
        if self.live:
            self._check_date(report, signed)
            self._check_terms(report, files, signed, restores)
        self.series[number] = report.series
        if restores:
            self._anchors = self._anchors_of_release[restores]
        else:
            self._anchors = {name: self._check_figures(number, name, report, signed) for name in report.series}
        for name, series in report.series.items():
            self._age(name, series, report, signed)
        self.live, self._anchors_of_release[number] = report, self._anchors

    def judge_erasure(self, backfill, release, left, clock):
        """`left` is what a release's rows give now. Not even a tolerance lets a protected figure move."""
        terms, today = self.live.terms, max(self.live.today, clock)
        before, self.series[release] = self.series[release], left
        for name in left.keys() & self.live.series.keys():
            old, new, live = before[name], left[name], self.live.series[name]
            assert name not in self.frozen or new.by_period() == old.by_period(), "an erasure moved a frozen figure"
            if terms[METRIC] and terms[OWNER] not in self.signatures[backfill]:
                protected = self._settled(name, live, live, terms, today) | self._closed(live, terms, today)
                for days in (new.days_of(period) & protected for period in new.periods.values()):
                    assert new.total(days) == old.total(days), "an erasure moved a protected figure with no signature"

    def _check_date(self, report, signed):
        if report.today < self.live.today:
            assert _has_signed(signed, _all_owners(self.live.terms)), "days got younger with no signature"

    def _check_terms(self, report, files, signed, restores):
        old, new = self.live.terms, report.terms
        for term in new:
            block = term.rpartition(".")[0]
            if block in BLOCKS and not (new[block] and old[block]):
                continue  # the block is judged whole
            if not restores:
                assert new[term] in (old[term], files[term]), f"{term} is neither as published nor as asked for"
            # A rollback brings back the calendar by which its figures were cut.
            if self.is_guarded and _loosens(term, old, new) and not (restores and term == P2_START):
                assert _has_signed(signed, _owners_of(term, old)), f"{term} was loosened with no signature"

    def _check_figures(self, number, name, report, signed):
        """Returns the metric's anchors from now on."""
        new, old = report.series[name], self.live and self.live.series.get(name)
        own = dict.fromkeys(new.figures, number)
        if not old:
            return [own]
        if name in self.frozen:
            was, becomes = old.by_period(), new.by_period()
            assert all(becomes[period] == was[period] for period in was.keys() & becomes), "a frozen figure moved"
        judges = [
            terms for terms in (self.live.terms if self.is_guarded else None, report.terms) if terms and terms[METRIC]
        ]
        anchors = self._anchors[name]
        for terms in judges:
            if terms[OWNER] not in signed:
                self._check_unsigned(name, old, new, terms, report.today, anchors)
        settled = self._settled(name, old, new, report.terms, report.today) if report.terms[METRIC] else old.figures
        anchors = [own | {day: anchor[day] for day in settled} for anchor in anchors]
        is_approved = any(terms[OWNER] in signed for terms in judges)
        is_measured_anew = not judges or report.terms[GRAIN] != self.live.terms[GRAIN]
        return [*anchors, own] if is_approved or is_measured_anew else anchors

    def _check_unsigned(self, name, old, new, terms, today, anchors):
        settled, closed = self._settled(name, old, new, terms, today), self._closed(new, terms, today)
        for day in closed:
            assert new.total([day]) == old.total([day]), f"closed day {day} moved with no signature"
        for period in set(new.periods.values()):
            if had := old.days_of(period):
                regrouped = (had ^ new.days_of(period)) & old.figures.keys() & (settled | closed)
                assert not regrouped, f"{period} got other days with no signature"
            days = new.days_of(period) & settled
            if (step := new.total(days) - old.total(days)) == 0:
                continue
            assert step > 0 or not terms[DIRECTION], f"{period} fell with no signature"
            share = Decimal(terms[TOLERANCE].rstrip("%")) / 100
            bases = [sum(self.series[anchor[day]][name].figures[day] for day in days) for anchor in anchors]
            is_near = any(abs(new.total(days) - base) <= base * share for base in bases)
            assert is_near, f"{period} moved past its tolerance with no signature{self._how(name, old, new, days)}"
        if self.is_guarded:
            assert new.factor == old.factor, "the formula changed with no signature"

    def _closed(self, series, terms, today):
        is_month_closed = terms[CLOSE] is not None and today - END_OF_JANUARY > terms[CLOSE]
        return set(series.figures) if is_month_closed else self.closed

    def _settled(self, name, old, new, terms, today):
        begins = self._begins[name]
        return {day for day in old.figures if today - min(begins[day], day + new.ahead) > _settle_days(terms)}

    def _age(self, name, series, report, signed):
        """A day starts to age when its window ends. Once it has, only its owner can stop that."""
        begins = self._begins[name]
        old = self.live and self.live.series.get(name)
        is_signed = old and series.ahead > old.ahead and report.terms[OWNER] in signed
        self._begins[name] = {
            day: min(begins[day], day + series.ahead)
            if begins.get(day, report.today) < report.today and not is_signed
            else day + series.ahead
            for day in series.figures
        }

    def _how(self, name, old, new, days):
        if new.factor != old.factor:
            return ", by a new formula"
        # The window may have been widened by an earlier release.
        began_sooner = any(self._begins[name][day] < day + new.ahead for day in days)
        return ", behind a wider window" if began_sooner or new.ahead > old.ahead else ""


def _settle_days(terms):
    return terms[SETTLE] if terms[OWN_SETTLE] is None else terms[OWN_SETTLE]


def _loosens(term, old, new):
    if old[term] == new[term]:
        return False
    if term == OWN_SETTLE:
        return _settle_days(new) > _settle_days(old)
    if term == SIGNERS and old[OWNER] != "finance":
        return False
    if term == HISTORY_OWNER and not old[term]:
        return bool(_all_owners(old) - {new[term]})
    if term == P2_START:
        return old[GRAIN] == "fiscal"
    return term in UNRANKED or RANKED[term].index(new[term]) > RANKED[term].index(old[term])


def _all_owners(terms):
    return {terms[OWNER], terms[HISTORY_OWNER]} - {None}


def _owners_of(term, terms):
    if term.startswith(METRIC) or term in {SIGNERS, P2_START}:
        return {terms[OWNER]}
    if term in {GUARD, SETTLE, CLOSE} or not terms[HISTORY_OWNER]:
        return _all_owners(terms)
    return {terms[HISTORY_OWNER]}


def _has_signed(signed, owners):
    return bool(signed) and owners <= signed
