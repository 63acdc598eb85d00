"""Random histories of one small project, each step of which is checked against `reference.py`.

The long mode: python -m backfill_assets_tests.promises.histories 2000
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import count

from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from backfill_assets.days import span
from backfill_assets.errors import UsageError
from backfill_assets.ledger import backfills, batches, events, versions
from backfill_assets.ledger.backfills import OPEN, Request
from backfill_assets.project.loader import load
from backfill_assets.release import decisions, launches, recovery, targets
from backfill_assets.upkeep import gc
from backfill_assets_tests.promises import deliveries
from backfill_assets_tests.promises.audit import COLUMNS, SETTLE_DAYS, TOLERANCE, Audit, counted, tally
from backfill_assets_tests.promises.reference import Delivery, Order, Rate, Reference, Slice, date_of
from backfill_assets_tests.sandbox import Sandbox, january

PROJECT = f"""
    name: histories
    start: 2025-01-01
    sources:
      orders:
        kind: changes
        path: landing/orders
        key: [id]
        day: ordered_on
        authority: [version]
        deleted_when: deleted
        columns: {{ordered_on: date, id: text, amount: integer, version: integer, deleted: boolean}}
      rates:
        kind: dimension
        path: landing/rates
        key: [currency]
        valid_from: valid_from
        columns: {{valid_from: date, rate: integer, currency: text}}
      books: {{kind: extracts, path: landing/books, day: booked_on, columns: {{booked_on: date, amount: integer}}}}
    models:
      mart.orders: {{key: [id], not_null: [usd]}}
      mart.daily: {{lookback: 1}}
    history: {{settle_days: {SETTLE_DAYS}}}
    metrics:
      revenue: {{model: mart.daily, value: sum(revenue), grain: day, tolerance: {TOLERANCE:.0%}, owner: finance}}
"""
ORDERS_SQL = """
    SELECT o.day, o.id, o.amount * r.rate + {fee} AS usd
    FROM staging.orders o ASOF LEFT JOIN staging.rates r ON o.day >= r.valid_from"""
DAILY_SQL = """
    SELECT d.day, coalesce(sum(usd) FILTER (o.day = d.day), 0) AS revenue, coalesce(sum(usd), 0) AS two_days
    FROM days d LEFT JOIN mart.orders o ON o.day IN (d.day, d.day - 1) GROUP BY d.day"""
ranges = st.tuples(deliveries.past_days, deliveries.past_days).map(sorted)
picks = st.integers(0, 7)
next_steps = st.sampled_from(["run", "wait", "approve", "reject", "run"])
"""What follows a delivery or an edit: nothing yet, a run, or a run and a decision on what it holds."""


class History(Audit, RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.box = Sandbox(tempfile.mkdtemp(prefix="backfill-history-"), today="2025-01-06")
        self.box.write("backfill.yaml", PROJECT)
        self.box.model("mart.orders", ORDERS_SQL.format(fee=0))
        self.box.model("mart.daily", DAILY_SQL)
        self.ws = self.box.open()
        # Two fixed costs, each tested elsewhere, are left out: the window probe, and warehouse.duckdb until the end.
        self.ws.is_scratch = True
        self.ws.db.execute("SET threads = 1")
        self._trust_windows()
        self.reference, self.files, self.fee, self.launches = Reference(), [], 0, count()

    @initialize(first=st.none() | ranges, more=st.lists(deliveries.dated_orders, max_size=2), partial=st.booleans())
    def start(self, first, more, partial):
        if partial:
            self.box.configure(sources={"orders": {"partial_updates": True}})
            self.ws.project = load(self.box.root)
            self.reference.has_partial_updates = True
        self._deliver("rates", [Rate(0, 100)])
        self._deliver("orders", [Order(1, "a", 100, 1), Order(2, "b", 100, 1), Order(4, "c", 100, 1), *more])
        self._run(days=_days(first))

    @rule(rows=deliveries.order_files, then=next_steps)
    def deliver_orders(self, rows, then):
        self._deliver("orders", rows, then=then)

    @rule(pick=picks, change=st.sampled_from(["amount", "day", "deleted"]), other=deliveries.orders(), then=next_steps)
    def deliver_a_tie(self, pick, change, other, then):
        order = _pick([row for _, row in self.reference.slices("orders")], pick)
        self._deliver("orders", [deliveries.tied_with(order, other, change)], then=then)

    @rule(pick=picks, how=st.sampled_from(list(deliveries.REPLAYS)), then=next_steps)
    def deliver_again(self, pick, how, then):
        source, rows, dated = _pick(list(self.reference.deliveries.values()), pick)
        self._deliver(source, rows if source == "books" else deliveries.REPLAYS[how](rows), dated, then)

    @rule(rows=st.lists(deliveries.rates, min_size=1, max_size=2), then=next_steps)
    def deliver_rates(self, rows, then):
        self._deliver("rates", rows, then=then)

    @rule(rows=st.lists(deliveries.entries, min_size=1, max_size=3), dated=st.integers(5, 6), then=next_steps)
    def deliver_an_extract(self, rows, dated, then):
        self._deliver("books", rows, dated, then)

    @rule(fee=st.sampled_from([1, 900, 0]), since=st.none() | st.integers(2, 5), then=next_steps)
    def edit_the_model(self, fee, since, then):
        self.fee = fee
        self.box.model("mart.orders", ORDERS_SQL.format(fee=fee))
        self.ws.project = load(self.box.root)
        self._trust_windows()
        self._follow(then, kind="correction", from_date=since and date_of(since))

    @rule(overnight=st.booleans())
    def run_daily(self, overnight):
        self.box.next_day(overnight)
        self.ws.today = self.box.today
        self._run()

    @rule(over=ranges, hold=st.booleans())
    def run_a_range(self, over, hold):
        self._run(days=_days(over), hold=hold)

    @rule(over=ranges)
    def launch_and_walk_away(self, over):
        """As from the Dagster UI: pinned and partly built now, and finished when other things have happened."""
        backfill = launches.launch(self.ws, Request(days=_days(over), by="ana"), f"launch{next(self.launches)}")
        launches.build_part(self.ws, backfill, {"mart.orders": [date_of(over[0])]})

    @precondition(lambda self: self._waiting("building", "failed"))
    @rule(pick=picks)
    def resume(self, pick):
        self._do(decisions.resume, _pick(self._waiting("building", "failed"), pick).id)

    @precondition(lambda self: self._waiting("held"))
    @rule(pick=picks)
    def approve(self, pick):
        self._approve(_pick(self._waiting("held"), pick))

    @precondition(lambda self: self._waiting(*OPEN))
    @rule(pick=picks)
    def reject(self, pick):
        backfill = _pick(self._waiting(*OPEN), pick)
        self._do(decisions.reject, backfill.id, "ana")
        offered = self._slices(backfill.edit.admit) - self.recipes[self.live].admitted
        if backfill.edit.logic and not backfill.request.days:  # the new days that it took along are not rejected
            offered = {each for each in offered if date_of(each.day) not in backfill.edit.days}
        self.unwanted |= offered
        self.unwanted -= self._whole_files(self._slices(backfill.edit.retract))

    @precondition(lambda self: self.live > 1)
    @rule(pick=picks)
    def roll_back(self, pick):
        before, target = self.recipes[self.live], _pick(range(1, self.live), pick)
        wanted_again = self._whole_files(self.recipes[target].admitted - before.admitted)
        self.unwanted = (self.unwanted - wanted_again) | (before.admitted - self.recipes[target].admitted)
        self._do(recovery.rollback, "ana", "undo", target)
        assert self.recipes[self.live] == self.recipes[target], "a rollback restored another recipe"

    @precondition(lambda self: len(self.files) > 2)
    @rule(pick=picks)
    def retract(self, pick):
        path = _pick([each.path for each in batches.all_batches(self.ws.ledger).values() if not each.repeats], pick)
        self.unwanted |= self._whole_files([Slice(path, 0)])
        outcome = self._do(recovery.retract, path, "ana", "a bad file")
        if outcome.status == "published":
            assert path not in {each.path for each in self.recipes[self.live].admitted}

    @precondition(lambda self: self.unwanted)
    @rule()
    def readmit_all(self):
        self.unwanted.clear()
        rules = events.rules(self.ws.ledger)
        for batch in {*rules.batches, *map(batches.batch_of, rules.slices)}:
            recovery.readmit(self.ws, str(batch), "ana")
        for number in {event.backfill for event in rules.logic.values()}:
            recovery.readmit(self.ws, f"b{number}", "ana")

    @precondition(lambda self: len(self.files) > 2)
    @rule()
    def collect_garbage(self):
        tally["freed files"] += len(gc.collect(self.ws, apply=True).files)
        self._check_old_releases()

    def teardown(self):
        try:
            if self.files and sys.exc_info()[0] is None:
                self._settle()
                tally["histories"] += 1
        finally:
            self.ws.__exit__()
            shutil.rmtree(self.box.root)

    def _settle(self):
        """Say yes to everything. The tables must then be what the files alone give, whatever came before."""
        note("settling")
        for backfill in self._waiting(*OPEN):
            if backfill.kind == "retraction" or backfill.request.hold:
                self._do(decisions.reject, backfill.id, "ana")
        self.readmit_all()
        last = (self.box.today - date_of(1)).days
        fixes = [each for each in self.reference.orders(self.reference.everything(last, ())) if each.amount is None]
        if fixes:
            self._deliver("orders", [each._replace(amount=100, version=9) for each in fixes])
        for _ in range(6):
            is_edited = self.live and self.recipes[self.live].fees[-1][1] != self.fee
            outcome = self._run(kind="correction" if is_edited else None)
            if outcome.status in {"unchanged", "published"} and not is_edited:
                break
            for backfill in self._waiting("held"):
                if backfills.get(self.ws.ledger, backfill.id).state == "held":
                    self._approve(backfill)
        else:
            raise AssertionError(f"approving everything does not bring it to rest: {outcome.to_json()}")

        fees = self.recipes[self.live].fees
        assert fees[-1][1] == self.fee
        self.ws.is_scratch = False
        targets.catch_up(self.ws)
        self.ws.db.execute(f"ATTACH '{self.ws.warehouse}' AS published (READ_ONLY)")
        published = self._rows({table: f"FROM published.{table}" for table in COLUMNS})
        assert published == counted(self.reference.tables(self.reference.everything(last, fees)))

    def _deliver(self, source, rows, dated=None, then="wait"):
        suffix, text = deliveries.file_of(source, rows, self.reference.has_partial_updates)
        path = f"landing/{source}/{f'{january(dated)}/' if dated else ''}{len(self.files):03}.{suffix}"
        self.files.append(self.box.write(path, text))
        self.reference.deliver(path, Delivery(source, tuple(rows), dated))
        self._follow(then)

    def _follow(self, then, **terms):
        if then != "wait":
            self._run(**terms)
        if then == "approve" and self._waiting("held"):
            self.approve(0)
        if then == "reject" and self._waiting(*OPEN):
            self.reject(0)

    def _run(self, **terms):
        request, before = Request(by="ana", **terms), self.recipes[self.live]
        with suppress(*[UsageError] if request.from_date else []):  # a from-date needs an edit that is not declined
            outcome = self._do(launches.run, request)
            after = self.recipes[self.live]
            if request.is_daily and before.fees:
                assert after.fees == before.fees, "the daily run changed the logic"
            assert after.admitted >= before.admitted and after.days >= before.days, "a run lost an update"
            return outcome

    def _approve(self, backfill):
        shown = self._slices(backfill.edit.admit)
        before = self.recipes[self.live].admitted
        tally["approved"] += 1
        self._do(decisions.approve, backfill.id, "finance")
        after = self.recipes[self.live].admitted
        assert after - before <= shown, "an approval published what was not shown"
        assert before - after <= self._slices(backfill.edit.retract), "an approval undid newer work"

    def _whole_files(self, slices):
        paths = {each.path for each in slices}
        return {
            each for source in deliveries.COLUMNS for each, _ in self.reference.slices(source) if each.path in paths
        }

    def _waiting(self, *states):
        return backfills.in_state(self.ws.ledger, *states)

    def _trust_windows(self):
        for table in ("mart.orders", "mart.daily"):
            versions.add_proof(self.ws.ledger, self.ws.project.logic[table].version, days=45)


def explore(histories, *, random_seed=0, steps=8, shrink=True):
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
    run_state_machine_as_test(seed(random_seed)(lambda: History()), settings=limits)
    return tally - before


def _pick(choices, pick):
    """One of the choices, counting back from the newest."""
    return choices[-1 - pick % len(choices)]


def _days(over):
    return frozenset(span(*map(date_of, over)) if over else ())


if __name__ == "__main__":
    wanted, batch = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    while tally["histories"] < wanted:
        explore(min(100, wanted - tally["histories"]), random_seed=batch, shrink=False)
        print(f"after seed {batch}: {dict(tally)}", flush=True)
        batch += 1
