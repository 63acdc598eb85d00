"""Erasures in a random history. After one, every release is audited again, against a reference that lacks the order."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from backfill_assets import sql
from backfill_assets.ledger import backfills, erasures, schema
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.workflow.erasure import requests
from backfill_assets_tests.promises import deliveries
from backfill_assets_tests.promises.audit import tally
from backfill_assets_tests.promises.reference import date_of

keys = st.sampled_from("abcd")
decisions = st.sampled_from(["approve", "wait", "approve", "reject"])


class Erasing:
    """Mixed into a `History`."""

    def __init__(self):
        super().__init__()
        self.ws.is_scratch = False  # a scratch workspace carries out no erasure
        self.asked, self.certified, self.reported = {}, 0, {}

    @rule(key=keys, decision=decisions)
    def erase(self, key, decision):
        request = requests.request_for(self.ws, "orders", ("id", [key]), (), "ana", "on request")
        self.asked[request.erasure.hashes] = key
        for backfill in (result.backfill for result in self._do(requests.erase, [request]).results):
            if backfill.state == "held" and decision == "approve":
                self._approve_for_all(backfill)
            elif backfill.state in {"held", "failed"} and decision == "reject":
                self._reject(backfill)

    @rule(key=keys, rows=deliveries.order_files, then=st.sampled_from(["approve", "run", "reject", "wait"]))
    def deliver_and_erase(self, key, rows, then):
        """So that the order is also in what is pending, held or declined."""
        self._deliver("orders", [rows[0]._replace(id=key), *rows[1:]], then=then)
        self.erase(key, "approve")

    def _settle(self):
        """Every history has an erasure, whichever steps were drawn."""
        if not self.certified:
            self.erase("a", "approve")
        super()._settle()

    def _check_old_releases(self):
        for certificate in erasures.certificates(self.ws.ledger)[self.certified :]:
            self.certified += 1
            self.reference.erased.add(self.asked[certificate.erasure.hashes])
            self._check_anew(backfills.get(self.ws.ledger, certificate.backfill).number)
        super()._check_old_releases()
        for number in range(1, self.ws.ledger.head()[0] + 1):
            figures = StoredRelease(self.ws.ledger, number).entries(schema.figures)
            assert self.reported.setdefault(number, figures) == figures, "what was reported did not stay on record"
        self._check_the_store()

    def _check_anew(self, erasure):
        self.stored.clear()
        left = {part for source in deliveries.COLUMNS for part, _ in self.reference.slices(source)}
        for number in range(1, self.live + 1):
            release, was, read = StoredRelease(self.ws.ledger, number), self.recipes[number], self.read[number]
            recipe = self._recipe(release)
            assert recipe.admitted & left == was.admitted & left, "an erasure changed a recipe"
            series = self._report(release, self._check_rows(release, recipe)).series
            self.referee.judge_erasure(erasure, number, series, (self.ws.today - date_of(0)).days)
            tally["releases changed by erasure"] += self.read[number] != read

    def _check_the_store(self):
        """No file has the order, whether or not a release names the file."""
        names = [name for name, _ in self.ws.store.listing() if name.endswith(".parquet")]
        of_orders = [name for name in names if name.startswith(("landed/orders", "tables/")) and "orders" in name]
        if self.reference.erased and of_orders:
            rows = f"read_parquet({sql.files(self.ws.store.paths(of_orders))}, union_by_name = true)"
            found = {id for (id,) in self.ws.engine.db.execute(f"SELECT DISTINCT id FROM {rows}").fetchall()}
            assert not found & self.reference.erased, "an erased order is still stored"
