"""What must hold after each command of a random history, whatever the command was."""

import re
from collections import Counter

from hypothesis import note

from backfill_assets.ledger import batches, events
from backfill_assets.ledger.releases import Release
from backfill_assets.store import views
from backfill_assets.store.files import sha256
from backfill_assets_tests.promises.reference import Recipe, Slice, date_of

SETTLE_DAYS, TOLERANCE = 2, 0.02
COLUMNS = {
    "raw.orders": "id, amount, version, deleted",
    "staging.orders": "id, amount, version, deleted",
    "staging.books": "amount",
    "mart.orders": "id, usd",
    "mart.daily": "revenue, two_days",
}

tally = Counter()
"""What has really happened in this process, so that a run in which nothing did cannot pass."""


class Audit:
    """Needs `ws`, `box` and `reference`."""

    def __init__(self):
        super().__init__()
        self.recipes = {0: Recipe(frozenset(), frozenset(), ())}
        self.read, self.stored = {}, {}
        self.baselines = {0: {}}
        self.unwanted = set()
        """Slices that someone rejected, rolled back or retracted, and no one has asked for since."""

    @property
    def live(self):
        return max(self.recipes)

    def _do(self, action, *arguments):
        """Run a command, and check what it published and all that was published before."""
        outcome = action(self.ws, *arguments)
        note(f"  {action.__name__}: {[(s.backfill.id, s.backfill.state) for s in outcome.steps]} {outcome.status}")
        tally.update(
            step.backfill.kind if step.backfill.kind in {"rollback", "retraction"} else step.backfill.state
            for step in outcome.steps
            if step.is_news
        )
        self._check_old_releases()
        for number in range(self.live + 1, outcome.release + 1):
            self._check_release(Release(self.ws.ledger, number))
        return outcome

    def _check_release(self, release):
        before, recipe = self.recipes[self.live], self._recipe(release)
        queries = self._queries(release)
        rows = self._rows(queries)
        assert rows == counted(self.reference.tables(recipe)), f"release {release.number} is not its recipe"
        assert not (recipe.admitted - before.admitted) & self.unwanted, "what was declined came back"
        self._check_contract(release, {day: revenue for day, revenue, _ in rows["mart.daily"]})
        self.recipes[release.number], self.read[release.number] = recipe, queries
        for version in (each for table in release.tables.values() for each in table.values()):
            self.stored |= version.detail.get("files", {})

    def _check_old_releases(self):
        """The same SQL over the same bytes reads the same, and costs far less than running every query again."""
        for number, queries in self.read.items():
            assert self._queries(Release(self.ws.ledger, number)) == queries, f"release {number} has changed"
        for name, digest in self.stored.items():
            assert sha256(self.ws.store.path(name)) == digest

    def _check_contract(self, release, revenue):
        """Unless finance signed, a settled day stays near a figure that was approved, or that it settled with."""
        if release.summary.restores:
            self.baselines[release.number] = self.baselines[release.summary.restores]
            return
        approvals = events.log(self.ws.ledger, ["approved"], release.summary.backfill)
        old, new = self.baselines[release.number - 1], {}
        for day, figure in revenue.items():
            is_settled = (self.box.today - date_of(day)).days > SETTLE_DAYS
            if day not in old or not is_settled:
                new[day] = {figure}
            elif approvals:
                new[day] = old[day] | {figure}
            else:
                assert any(abs(figure - each) <= each * TOLERANCE for each in old[day]), f"day {day} moved unapproved"
                new[day] = old[day]
        self.baselines[release.number] = new

    def _recipe(self, release):
        recipe = release.recipe
        fees = tuple(
            (_number(max(since, recipe.start)), int(re.search(r"\+ (\d+)", logic.text)[1]))
            for since, logic in recipe.logic["mart.orders"]
        )
        covered, withheld = (frozenset(map(_number, each)) for each in (recipe.days, recipe.withheld))
        return Recipe(covered, self._slices(recipe.admitted), fees, withheld)

    def _slices(self, ids):
        known = batches.all_batches(self.ws.ledger)
        return frozenset(
            Slice(known[batches.batch_of(id)].path, _number(batches.day_of(id)), batches.is_moved(id)) for id in ids
        )

    def _queries(self, release):
        tables = {table: dict(sorted(release.tables[table].items())) for table in COLUMNS}
        return {table: views.select(self.ws.store, versions) for table, versions in tables.items() if versions}

    def _rows(self, queries):
        found = {table: [] for table in COLUMNS}
        for table, query in queries.items():
            found[table] = self.ws.db.execute(f"SELECT day(day), {COLUMNS[table]} FROM ({query})").fetchall()
        return counted(found)


def _number(day):
    return (day - date_of(0)).days


def counted(tables):
    return {table: Counter(map(tuple, rows)) for table, rows in tables.items()}
