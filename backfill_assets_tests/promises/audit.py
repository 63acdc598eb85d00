"""What must hold after each command of a random history, whatever the command was."""

import json
from collections import Counter
from dataclasses import replace
from decimal import Decimal

from hypothesis import note

from backfill_assets.core.deliveries import batch_of, day_of, is_moved
from backfill_assets.core.parts import tag_of, value_digest
from backfill_assets.core.portions import portions, slice_of
from backfill_assets.ledger import batches, schema
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.store import views
from backfill_assets.store.files import sha256
from backfill_assets_tests.promises import project
from backfill_assets_tests.promises.referee import P2_START, Referee, Report, Series
from backfill_assets_tests.promises.reference import Recipe, Slice, date_of

COLUMNS = {
    "raw.orders": "id, amount, version, deleted, region",
    "staging.orders": "id, amount, version, deleted, region",
    "staging.books": "amount, region",
    "mart.orders": "id, region, usd",
    "mart.daily": "revenue, two_days",
}

tally = Counter()
"""What has really happened in this process, so that a run in which nothing did cannot pass."""


class Audit:
    """Needs `ws`, `reference`, and `terms` as the project's files have them."""

    def __init__(self):
        super().__init__()
        self.recipes = {0: Recipe(frozenset(), frozenset(), ())}
        """Of each release, with the logic of the series that the project's files describe."""
        self.read, self.stored = {}, {}
        self.referee = Referee()
        self.unwanted = set()
        """Slices that someone rejected, rolled back or retracted, and no one has asked for since."""

    @property
    def live(self):
        return max(self.recipes)

    def _do(self, action, *arguments):
        """Run a command, and check what it published and all that was published before."""
        outcome = action(self.ws, *arguments)
        note(f"  {action.__name__}: {[_told(step.backfill) for step in outcome.results]} {outcome.status}")
        for backfill in (step.backfill for step in outcome.results if step.is_news):
            tally[backfill.state] += 1
            tally.update({f"stopped by {finding.check}" for finding in backfill.blocking})
            if backfill.state == "published":
                tally[f"published {backfill.kind}"] += 1
        self._check_old_releases()
        for number in range(self.live + 1, outcome.release + 1):
            self._check_release(StoredRelease(self.ws.ledger, number))
        return outcome

    def _check_release(self, release):
        before, recipe = self.recipes[self.live], self._recipe(release)
        report = self._report(release, self._check_rows(release, recipe))
        reported = {
            key: Decimal(json.loads(text)["values"][0][1]) for key, text in release.entries(schema.figures).items()
        }
        wanted = {(name, period): n for name, own in report.series.items() for period, n in own.by_period().items()}
        assert reported == wanted, f"release {release.number} reports figures that its rows do not give"
        assert not (recipe.admitted - before.admitted) & self.unwanted, "what was declined came back"
        summary = release.summary
        self.referee.judge(
            summary.number, summary.backfill, report, self.terms, _number(self.ws.today), summary.restores
        )

    def _check_rows(self, release, recipe):
        """Returns each series' revenue by day."""
        queries, revenue = self._queries(release), {}
        for names in _series(release):
            rows = self._rows(queries, names)
            wanted = self.reference.tables(replace(recipe, fees=_fees(release, names["mart.orders"])))
            assert {names.get(table, table) for table in wanted} <= release.recipe.logic.keys(), "a table is missing"
            assert rows == counted(wanted), f"release {release.number} is not its recipe"
            revenue[names["mart.daily"]] = {day: amount for day, amount, _ in wanted["mart.daily"]}
        self.recipes[release.number], self.read[release.number] = recipe, queries
        for version in (version for table in release.tables.values() for version in table.values()):
            self.stored |= version.detail.get("files", {})
        return revenue

    def _check_old_releases(self):
        """The same SQL over the same bytes reads the same, and costs far less than running every query again."""
        for number, queries in self.read.items():
            assert self._queries(StoredRelease(self.ws.ledger, number)) == queries, f"release {number} has changed"
        for name, digest in self.stored.items():
            assert sha256(self.ws.store.path(name)) == digest

    def _report(self, release, revenue):
        """The figures that a release should report."""
        terms, series = project.recorded_terms(release), {}
        for name, metric in release.summary.metrics.items():
            factor = project.factor_of(metric)
            ahead = release.recipe.logic[metric.model][-1].logic.inputs["mart.orders"].window.ahead
            figures = {day: amount * factor for day, amount in revenue[metric.model].items()}
            periods = {day: _period(day, metric.grain, terms[P2_START]) for day in figures}
            series[name] = Series(factor, ahead, figures, periods)
        return Report(terms, _number(release.summary.terms.today), series)

    def _recipe(self, release):
        recipe = release.recipe
        fees = _fees(release, recipe.series.get("mart.orders", "mart.orders"))
        covered, withheld = (frozenset(map(_number, days)) for days in (recipe.days, recipe.withheld))
        return Recipe(covered, self._slices(recipe.admitted), fees, withheld)

    def _slices(self, ids):
        known = batches.all_batches(self.ws.ledger)
        slices = {Slice(known[batch_of(id)].path, _number(day_of(id)), is_moved(id)): slice_of(id) for id in ids}
        if not self.reference.has_scopes:
            return frozenset(slices)
        partial = portions(ids)
        tally["slices in part"] += len(partial)
        return frozenset(
            part
            for source in ("orders", "rates", "books")
            for part, _ in self.reference.slices(source)
            if (id := slices.get(part._replace(regions=frozenset())))
            and (id not in partial or _tag(source, part.regions) in partial[id])
        )

    def _queries(self, release):
        names = {series.get(table, table) for series in _series(release) for table in COLUMNS}
        tables = {table: dict(sorted(release.tables.get(table, {}).items())) for table in names}
        return {table: views.select(self.ws.store, versions) for table, versions in tables.items() if versions}

    def _rows(self, queries, names):
        rows = {table: [] for table in COLUMNS}
        for table, columns in COLUMNS.items():
            if query := queries.get(names.get(table, table)):
                rows[table] = self.ws.engine.db.execute(f"SELECT day(day), {columns} FROM ({query})").fetchall()
        return counted(rows)


def _tag(source, regions):
    return tag_of(" ".join(sorted(map(value_digest, regions))) if source == "orders" else min(regions))


def _series(release):
    """The marts' names in the first series, and in each migration. One that edits only `mart.daily` shares orders."""
    series = {}
    for table in release.tables:
        if table.startswith("mart.orders"):
            series[table.replace("orders", "daily")] = table
    for table in release.tables.keys() - series.keys():
        if table.startswith("mart.daily"):
            series[table] = release.recipe.logic[table][-1].logic.inputs["mart.orders"].table
    series = {"mart.daily": "mart.orders"} | series
    return [{"mart.daily": daily, "mart.orders": orders} for daily, orders in series.items()]


def _fees(release, table):
    start, timeline = release.recipe.start, release.recipe.logic.get(table, ())
    return tuple((_number(max(since, start)), project.fee_of(logic)) for since, logic in timeline)


def _period(day, grain, second_start):
    return {"day": str(date_of(day)), "month": "2025-01", "fiscal": "P1" if day < second_start else "P2"}[grain]


def _told(backfill):
    return " ".join([backfill.id, backfill.state, *(finding.check for finding in backfill.blocking)])


def _number(day):
    return (day - date_of(0)).days


def counted(tables):
    return {table: Counter(map(tuple, rows)) for table, rows in tables.items()}
