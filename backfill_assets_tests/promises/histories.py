"""Random histories of one small project. `reference.py` checks each release's rows, and `referee.py` its signatures.

The long mode: python -m backfill_assets_tests.promises.histories 2000 [FIRST_SEED]
Those of an even seed have scopes. Those of seeds 3 and 4, 7 and 8, and so on have erasures.
"""

import sys
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from backfill_assets.build import restaging
from backfill_assets.core.backfills import OPEN
from backfill_assets.core.days import span
from backfill_assets.core.requests import Request
from backfill_assets.ledger import batches, events
from backfill_assets.upkeep import gc
from backfill_assets.workflow import decisions, launches, recovery, rollback
from backfill_assets_tests.promises import deliveries, referee
from backfill_assets_tests.promises.audit import tally
from backfill_assets_tests.promises.driver import Driver
from backfill_assets_tests.promises.erasing import Erasing
from backfill_assets_tests.promises.reference import Order, Rate, Slice, date_of

ranges = st.tuples(deliveries.past_days, deliveries.past_days).map(sorted)
picks = st.integers(0, 7)
next_steps = st.sampled_from(["run", "wait", "approve", "reject", "run"])
"""What follows a delivery or an edit: nothing yet, a run, or a run and a decision on what it holds."""
restated_amounts = st.sampled_from([150, 101, 98, 103, None])
"""For the first order, delivered along with another step to see whether that lets it through. None leaves it."""
term_edits = st.one_of(
    st.tuples(st.just(term), st.sampled_from(values)) for term, values in (referee.RANKED | referee.UNRANKED).items()
)
conditions = st.sampled_from([{"hold": True}, {"expect": ("revenue unchanged",)}, {"canary": True}])
logic_changes = st.one_of(
    st.just({"kind": "correction"}),
    st.integers(2, 5).map(lambda since: {"kind": "correction", "from_date": date_of(since)}),
    st.sampled_from(["v2", "v3"]).map(lambda series: {"kind": "migration", "series": series}),
)


class History(Driver, RuleBasedStateMachine):
    first_orders = Order(1, "a", 100, 1), Order(2, "b", 100, 1), Order(4, "c", 100, 1)

    def __init__(self):
        super().__init__()
        self.launches, self.restatements = count(), count(3)
        self.patch = pytest.MonkeyPatch()

    @initialize(
        first=st.none() | ranges,
        more=st.lists(deliveries.dated_orders, max_size=2),
        partial=st.booleans(),
        guard=st.booleans(),
        grain=st.sampled_from(["day", "fiscal", "day", "month"]),
        as_large=st.sampled_from([True, False]),
    )
    def start(self, first, more, partial, guard, grain, as_large):
        self.patch.setattr(restaging, "is_quicker", lambda *_: as_large)
        self.reference.has_partial_updates = partial
        self.terms |= {referee.GUARD: guard, referee.GRAIN: grain}
        self._save()
        self._deliver("rates", [Rate(0, 100)])
        self._deliver("orders", [*self.first_orders, *more])
        self._begin(first)

    def _begin(self, first):
        self._run(days=_days(first))

    def teardown(self):
        try:
            if self.files and sys.exc_info()[0] is None:
                self._settle()
                tally["histories"] += 1
        finally:
            self.patch.undo()
            self._close()

    # Deliveries

    @rule(rows=deliveries.order_files, then=next_steps)
    def deliver_orders(self, rows, then):
        self._deliver("orders", rows, then=then)

    @rule(pick=picks, change=st.sampled_from(["amount", "day", "deleted"]), other=deliveries.orders(), then=next_steps)
    def deliver_a_tie(self, pick, change, other, then):
        order = _pick([row for _, row in self.reference.slices("orders")] or self.first_orders, pick)
        self._deliver("orders", [deliveries.tied_with(order, other, change)], then=then)

    @rule(pick=picks, how=st.sampled_from(list(deliveries.REPLAYS)), then=next_steps)
    def deliver_again(self, pick, how, then):
        source, rows, dated = _pick(list(self.reference.deliveries.values()), pick)
        self._deliver(source, rows if source == "books" else deliveries.REPLAYS[how](rows), dated, then)

    @rule(rows=st.lists(deliveries.rates, min_size=1, max_size=2), then=next_steps)
    def deliver_rates(self, rows, then):
        self._deliver("rates", rows, then=then)

    @rule(rows=st.lists(deliveries.entries(), min_size=1, max_size=3), dated=st.integers(5, 6), then=next_steps)
    def deliver_an_extract(self, rows, dated, then):
        self._deliver("books", rows, dated, then)

    def _restate(self, amount):
        if amount:
            self._deliver("orders", [Order(1, "a", amount, min(next(self.restatements), 8))])

    # Edits to the project's files

    @rule(fee=st.sampled_from([900, 1, 0]), ahead=st.sampled_from([0, 60, 1]), how=logic_changes, then=next_steps)
    def edit_the_model(self, fee, ahead, how, then):
        self.fee = fee
        if how == {"kind": "correction"}:
            self.ahead = ahead
        self._save()
        self._follow(then, **how)

    @rule(thens=st.lists(next_steps, min_size=1, max_size=3))
    def shave_the_formula(self, thens):
        for then in thens:
            self.factor -= Decimal("0.015")
            self._save()
            self._follow(then, kind="correction")

    @rule(edits=st.lists(term_edits, min_size=1, max_size=4), amount=restated_amounts, then=next_steps)
    def edit_the_terms(self, edits, amount, then):
        self.terms |= edits
        self._save()
        self._restate(amount)
        self._follow(then)

    # Runs

    @rule(days=st.sampled_from([1, -3, 0, 30, -30, -1]), amount=restated_amounts, then=next_steps)
    def move_the_clock(self, days, amount, then):
        self._set_clock(max(date_of(3), self.ws.today + timedelta(days)))
        self._restate(amount)
        self._follow(then)

    @rule(over=ranges)
    def run_a_range(self, over):
        self._run(days=_days(over))

    @rule(over=st.none() | ranges, condition=conditions, rows=st.none() | deliveries.order_files, then=next_steps)
    def run_on_a_condition(self, over, condition, rows, then):
        if rows:
            self._deliver("orders", rows)
        self._run(days=_days(over), **condition)
        self._follow(then)

    @rule(over=ranges)
    def launch_and_walk_away(self, over):
        """As from the Dagster UI: pinned and partly built now, and finished when other things have happened."""
        request = Request(days=_days(over), by="ana")
        with self._unless_refused(request):
            backfill = launches.launch(self.ws, request, f"launch{next(self.launches)}")
            launches.build_part(self.ws, backfill, {"mart.orders": [date_of(over[0])]})

    # Decisions

    @precondition(lambda self: self._waiting("building", "failed"))
    @rule(pick=picks)
    def resume(self, pick):
        self._do(decisions.resume, _pick(self._waiting("building", "failed"), pick).id)

    @precondition(lambda self: self._waiting("held"))
    @rule(pick=picks, by=st.sampled_from(["finance", "ana", "fay", "ops"]))
    def approve(self, pick, by):
        self._approve(_pick(self._waiting("held"), pick), by)

    @precondition(lambda self: self._waiting("failed"))
    @rule(pick=picks)
    def waive(self, pick):
        self._waive(_pick(self._waiting("failed"), pick))

    @precondition(lambda self: self._waiting(*OPEN))
    @rule(pick=picks)
    def reject(self, pick):
        self._reject(_pick(self._waiting(*OPEN), pick))

    @rule(last=st.integers(1, 5), amount=restated_amounts, then=next_steps)
    def close(self, last, amount, then):
        last = min(last, (self.ws.today - date_of(1)).days)
        self._do(decisions.close, f"{date_of(1)}..{date_of(last)}", "finance")
        self.referee.closed |= set(range(1, last + 1))
        self._restate(amount)
        self._follow(then)

    @precondition(lambda self: self.referee.frozen or self.terms[referee.METRIC])
    @rule(amount=restated_amounts, then=next_steps)
    def freeze_or_unfreeze(self, amount, then):
        if self.referee.frozen:
            self._unfreeze()
        else:
            self._do(decisions.freeze, "revenue", "ana", "an audit")
            self.referee.frozen.add("revenue")
        self._restate(amount)
        self._follow(then)

    @precondition(lambda self: self.live and date_of(self.referee.live.today) > self.ws.today)
    @rule(is_approved=st.booleans())
    def rewind(self, is_approved):
        outcome = self._do(recovery.rewind, "ana", "a mistyped date")
        if is_approved:
            self._approve_for_all(outcome.results[-1].backfill)

    @precondition(lambda self: self.live > 1)
    @rule(pick=picks)
    def roll_back(self, pick):
        before, target = self.recipes[self.live], _pick(range(1, self.live), pick)
        wanted_again = self._whole_files(self.recipes[target].admitted - before.admitted)
        self.unwanted = (self.unwanted - wanted_again) | (before.admitted - self.recipes[target].admitted)
        self._do(rollback.roll_back, "ana", "undo", target)
        assert self.recipes[self.live] == self.recipes[target], "a rollback restored another recipe"

    @precondition(lambda self: len(self.files) > 2)
    @rule(pick=picks)
    def retract(self, pick):
        path = _pick([batch.path for batch in batches.all_batches(self.ws.ledger).values() if not batch.repeats], pick)
        self.unwanted |= self._whole_files([Slice(path, 0)])
        outcome = self._do(recovery.retract, path, "ana", "a bad file")
        if outcome.status == "published":
            assert path not in {slice.path for slice in self.recipes[self.live].admitted}

    @precondition(lambda self: self.unwanted)
    @rule()
    def readmit_all(self):
        self._readmit_all()

    @precondition(lambda self: len(self.files) > 2)
    @rule()
    def collect_garbage(self):
        tally["freed files"] += len(gc.collect(self.ws, apply=True).files)
        self._check_old_releases()


class ScopedHistory(History):
    """The same, with orders and books that are admitted by region."""

    first_orders = *History.first_orders[::2], Order(2, "b", 100, 1, region="us"), Order(2, "d", 100, 1, region="jp")

    def __init__(self):
        super().__init__()
        self.reference.has_scopes = True

    def _begin(self, first):
        """With a file that is admitted in part, so that every other step meets one."""
        super()._begin(first)
        rows = [Order(4, "c", 101, 2), Order(4, "e", 1, 1, region="us"), Order(4, "f", 1, 1, region="jp")]
        self.run_in_a_scope(over=(4, 4), region="eu", rows=rows, entries=[], edit=0, then="wait")

    @rule(day=deliveries.past_days, amounts=st.permutations([100, 101, 150, None]), then=next_steps)
    def correct_each_region(self, day, amounts, then):
        version, homes = min(next(self.restatements), 8), deliveries.HOMES.items()
        rows = [Order(day, id, amount, version, region=home) for (id, home), amount in zip(homes, amounts, strict=True)]
        self._deliver("orders", rows, then=then)

    @rule(
        over=st.none() | ranges | st.just((1, 5)),
        region=deliveries.regions,
        rows=st.lists(deliveries.orders(), max_size=5),
        entries=st.lists(deliveries.entries(), max_size=3),
        edit=st.sampled_from([0, 0, 1]),
        then=next_steps,
    )
    def run_in_a_scope(self, over, region, rows, entries, edit, then):
        if rows:
            self._deliver("orders", rows)
        if entries:
            self._deliver("books", entries, 6)
        self.fee += edit
        self._save()
        before, is_all_wanted = self.recipes[self.live], not events.decisions(self.ws.ledger).declines_rows
        outcome = self._run(days=_days(over), scope=(("region", region),))
        after = self.recipes[self.live]
        assert all(region in part.regions for part in after.admitted - before.admitted if part.regions)
        if outcome and outcome.status == "published" and outcome.backfill.request.scope:
            tally["published in a scope"] += 1
            assert self._outside(before, region) == self._outside(after, region), "a row outside the scope changed"
            asked = {day for day in after.days if not over or over[0] <= day <= over[1]}
            own = {part for source in ("orders", "books") for part, _ in self.reference.slices(source)}
            left = {part for part in own - after.admitted if region in part.regions and part.day in asked}
            assert not (left and is_all_wanted), "rows in the scope were left pending"
        self._follow(then)

    def _outside(self, recipe, region):
        tables = self.reference.tables(recipe)
        rows = [*tables["staging.orders"], *tables["staging.books"]]
        return Counter(row for row in rows if row.region != region) + Counter(
            row for row in tables["mart.orders"] if row[2] != region
        )


class ErasingHistory(Erasing, History):
    """The same, with orders that are erased."""


class ScopedErasingHistory(Erasing, ScopedHistory):
    """With both."""


def explore(histories, *, random_seed=0, steps=8, shrink=True, only=(), kind=History):
    """Run random histories. Returns what happened in them; raises with the steps of the first that goes wrong."""
    before = tally.copy()
    limits = settings(
        max_examples=histories,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, *[Phase.shrink] * shrink],
    )
    left_out = {step.function.__name__ for step in kind.setup_state().rules} - {*only} if only else ()
    machine = type("History", (kind,), dict.fromkeys(left_out))
    run_state_machine_as_test(seed(random_seed)(lambda: machine()), settings=limits)
    return tally - before


def _pick(choices, pick):
    """One of the choices, counting back from the newest."""
    return choices[-1 - pick % len(choices)]


def _days(over):
    return frozenset(span(*map(date_of, over)) if over else ())


if __name__ == "__main__":
    wanted, batch = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    while tally["histories"] < wanted:
        kind = (ScopedErasingHistory, History, ScopedHistory, ErasingHistory)[batch % 4]
        explore(min(100, wanted - tally["histories"]), random_seed=batch, shrink=False, kind=kind)
        print(f"after seed {batch}: {dict(tally)}", flush=True)
        batch += 1
