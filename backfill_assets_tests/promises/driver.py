"""The project of a random history, and the things that people do to it. Each is audited."""

import shutil
import tempfile
from contextlib import nullcontext, suppress
from decimal import Decimal

from hypothesis import note

from backfill_assets.core.backfills import OPEN
from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.requests import Request
from backfill_assets.errors import UsageError
from backfill_assets.ledger import backfills, events, versions
from backfill_assets.project.loader import load
from backfill_assets.workflow import decisions, followers, recovery, runs
from backfill_assets_tests.promises import deliveries, project
from backfill_assets_tests.promises.audit import COLUMNS, Audit, counted, tally
from backfill_assets_tests.promises.reference import Delivery, Reference, date_of
from backfill_assets_tests.sandbox import Sandbox, january


class Driver(Audit):
    def __init__(self):
        super().__init__()
        self.box = Sandbox(tempfile.mkdtemp(prefix="backfill-history-"), today="2025-01-06")
        self.reference, self.files, self.latest = Reference(), [], self.box.today
        self.terms, self.fee, self.factor, self.ahead = dict(project.FIRST_TERMS), 0, Decimal(1), 0
        self._write()
        self.ws = self.box.open()
        # Two fixed costs, each tested elsewhere, are left out: the window probe, and warehouse.duckdb until the end.
        self.ws.is_scratch = True
        self.ws.engine.db.execute("SET threads = 1")

    def _close(self):
        self.ws.__exit__()
        shutil.rmtree(self.box.root)

    def _write(self):
        project.write(self.box, self.terms, self.fee, self.factor, self.ahead, self.reference)

    def _save(self):
        """Make the edits to the project's files."""
        self._write()
        self.ws.project = load(self.box.root)
        for table in ("mart.orders", "mart.daily"):
            versions.add_proof(self.ws.ledger, self.ws.project.logic[table].version, days=45)

    def _set_clock(self, today):
        self.box.today = self.ws.today = today
        self.latest = max(self.latest, today)

    def _deliver(self, source, rows, dated=None, then="wait"):
        suffix, text = deliveries.file_of(source, rows, self.reference.has_partial_updates)
        path = f"landing/{source}/{f'{january(dated)}/' if dated else ''}{len(self.files):03}.{suffix}"
        self.files.append(self.box.write(path, text))
        self.reference.deliver(path, Delivery(source, tuple(rows), dated))
        self._follow(then)

    def _follow(self, then, **options):
        if then != "wait":
            self._run(**options)
        if then == "approve" and (held := self._waiting("held")):
            self._approve_for_all(held[-1])
        if then == "reject" and (waiting := self._waiting(*OPEN)):
            self._reject(waiting[-1])

    def _run(self, **options):
        request, before = Request(by="ana", **options), self.recipes[self.live]
        set_aside = self._held_on_request() if request.is_routine and not request.has_conditions else {}
        with self._unless_refused(request):
            outcome = self._do(runs.run, request)
            after = self.recipes[self.live]
            if request.is_routine and before.fees:
                assert after.fees == before.fees, "the daily run changed the logic"
            assert after.admitted >= before.admitted and after.days >= before.days, "a run lost an update"
            for id, slices in set_aside.items():
                is_met = backfills.get(self.ws.ledger, id).state == "published"
                assert is_met or not slices & (after.admitted - before.admitted), "a condition's hold was bypassed"
            return outcome

    def _unless_refused(self, request):
        """A from-date or a migration needs an edit that suits it, an expectation its metric, a range past days,
        and a first release some rows in its scope."""
        may_be_refused = (
            request.from_date
            or request.kind == "migration"
            or request.expect
            or (request.scope and not self.live)
            or any(day >= self.ws.today for day in request.days)
        )
        return suppress(UsageError) if may_be_refused else nullcontext()

    def _held_on_request(self):
        held = (backfill for backfill in self._waiting("held") if backfill.request.has_conditions)
        asked = {"expected", "requested", "scope"}
        # The days of a first release have no rates but those that the held days came with.
        needed = set() if self.live else {slice for slice, _ in self.reference.slices("rates")}
        return {
            backfill.id: self._slices(backfill.edit.admit) - needed
            for backfill in held
            if any(finding.check in asked for finding in backfill.blocking)
        }

    def _approve(self, backfill, by):
        live, waiting = self.live, self._waiting("held", "failed") if backfill.kind == "erasure" else []
        tally["approved"] += 1
        self.referee.note_approval(backfill.number, by, self.terms)
        self._do(decisions.approve, backfill.id, by)
        # After an erasure the others are judged again, and each that now passes is a release of its own.
        edits = {backfills.get(self.ws.ledger, other.id).release: other.edit for other in waiting}
        for number in range(live + 1, self.live + 1):
            before, after = self.recipes[number - 1].admitted, self.recipes[number].admitted
            shown = edits.get(number, backfill.edit)
            assert after - before <= self._slices(shown.admit), "an approval published what was not shown"
            assert before - after <= self._slices(shown.retract), "an approval undid newer work"

    def _approve_for_all(self, backfill):
        for owner in backfill.waits_for or ["ana"]:
            if (backfill := backfills.get(self.ws.ledger, backfill.id)).state == "held":
                self._approve(backfill, owner)

    def _waive(self, backfill):
        if failed := decisions.waivable(self.ws, backfill):
            tally["waived"] += 1
            self._do(decisions.waive, backfill.id, failed[0], "ana", "it is right")

    def _reject(self, backfill):
        self._do(decisions.reject, backfill.id, "ana")
        offered = self._slices(backfill.edit.admit) - self.recipes[self.live].admitted
        if (backfill.edit.logic or backfill.edit.formulas) and not backfill.request.days:
            # The new days that it took along are not rejected.
            offered = {slice for slice in offered if date_of(slice.day) not in backfill.edit.days}
        self.unwanted |= offered
        self.unwanted -= self._whole_files(self._slices(backfill.edit.retract))

    def _readmit_all(self):
        self.unwanted.clear()
        rules = events.decisions(self.ws.ledger)
        for batch in {
            *rules.batches,
            *map(batch_of, rules.slices),
            *(batch_of(id) for ids, _ in rules.parts for id in ids),
        }:
            recovery.readmit(self.ws, str(batch), "ana")
        for number in {event.backfill for event in rules.logic.values()}:
            recovery.readmit(self.ws, f"b{number}", "ana")

    def _unfreeze(self):
        for metric in sorted(self.referee.frozen):
            self._do(decisions.unfreeze, metric, "ana")
        self.referee.frozen.clear()

    def _settle(self):
        """Say yes to everything. The tables must then be what the files alone give, whatever came before."""
        note("settling")
        self._set_clock(self.latest)
        self._unfreeze()
        for backfill in self._waiting(*OPEN):
            if backfill.kind in {"retraction", "migration"} or backfill.request.has_conditions:
                self._do(decisions.reject, backfill.id, "ana")
        self._readmit_all()
        last = min((self.latest - date_of(1)).days, project.LAST_DAY)
        orders = self.reference.orders(self.reference.everything(last, ()))
        if fixes := [order._replace(amount=100, version=9) for order in orders if order.amount is None]:
            self._deliver("orders", fixes)
        for _ in range(8):
            is_edited = any(fee != self.fee for _, fee in self.recipes[self.live].fees[-1:])
            outcome = self._run(kind="correction" if is_edited else None)
            if outcome.status in {"unchanged", "published"} and not is_edited:
                break
            for waiting in self._waiting("failed", "held"):
                backfill = backfills.get(self.ws.ledger, waiting.id)
                if backfill.state == "held":
                    self._approve_for_all(backfill)
                elif backfill.state == "failed":
                    self._waive(backfill)
        else:
            raise AssertionError(f"approving everything does not bring it to rest: {outcome.to_json()}")

        fees = self.recipes[self.live].fees
        assert fees[-1][1] == self.fee
        self.ws.is_scratch = False
        followers.catch_up(self.ws)
        self.ws.engine.db.execute(f"ATTACH '{self.ws.warehouse}' AS published (READ_ONLY)")
        series = self.ws.release().recipe.series
        published = self._rows({table: f"FROM published.{series.get(table, table)}" for table in COLUMNS}, {})
        assert published == counted(self.reference.tables(self.reference.everything(last, fees)))

    def _whole_files(self, slices):
        paths = {slice.path for slice in slices}
        delivered = (slice for source in deliveries.COLUMNS for slice, _ in self.reference.slices(source))
        return {slice for slice in delivered if slice.path in paths}

    def _waiting(self, *states):
        return backfills.in_state(self.ws.ledger, *states)
