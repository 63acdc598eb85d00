"""A child's staging: each key's winning row, on the day that its parent has in the same recipe.

A day is built from the parent's rows for that day, and from every version of each key that has ever named one of
them. The slices that hold those versions are searched for, since a slice's own day is only what was known at landing.
"""

from collections.abc import Collection, Mapping, Set
from datetime import date

from backfill_assets import sql
from backfill_assets.build import staging
from backfill_assets.build.faults import DataError
from backfill_assets.build.writer import Output
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import batch_of, ids_of
from backfill_assets.core.footprint import Stale
from backfill_assets.core.logic import Logic
from backfill_assets.core.plans import Plan
from backfill_assets.core.portions import as_in, joined, without
from backfill_assets.core.versions import Detail
from backfill_assets.store import landed, views
from backfill_assets.store.engine import QueryEngine


class Child:
    """One child in a candidate, whose parent's staging has been built."""

    def __init__(self, engine: QueryEngine, candidate: Candidate, logic: Logic) -> None:
        assert logic.parent and logic.parent.reading
        self.engine, self.candidate, self.logic, self.zone = engine, candidate, logic, logic.timezone
        self.source = candidate.sources[logic.source]
        self.key, self.parent_columns = self.source.reading.key, self.source.reading.parent_columns
        self.parents, self.parent_key = candidate.tables[logic.parent.table], logic.parent.reading.key
        self.slices: dict[date, list[int]] = {}

    def days_reached(self) -> Stale:
        """The published days that are built from a slice which the edit admits or retracts."""
        before, after = self.candidate.base.recipe.admitted, self.candidate.recipe.admitted
        stale: Stale = {}
        if self.candidate.published(self.logic.table):
            stale |= dict.fromkeys(self._days_of(without(before, after), before), "retracted")
            stale |= dict.fromkeys(self._days_of(without(after, before), after), "late data")
        return stale

    def inputs(self, days: Collection[date]) -> dict[date, object]:
        """All that each day is built from. `stage` can then build any of these days."""
        db, admitted = self.engine.db, self.candidate.recipe.admitted
        sql.use_zone(db, self.zone)
        self._load_parents(days)
        rows = landed.with_parents(self.engine, self.source, admitted, "parents", self.zone)
        db.execute(f"""
            CREATE OR REPLACE TEMP TABLE children AS
            SELECT _parent_day, _slice AS _naming_slice, {landed.as_keys(self.key)}
            FROM {rows} JOIN parents ON {landed.matches(self.parent_columns)}""")
        versions = landed.with_keys(self.engine, self.source, admitted, "children", self.zone)
        self.slices = {day: [] for day in days}
        for day, id in db.execute(f"""
            SELECT _parent_day, _naming_slice FROM children UNION
            SELECT _parent_day, _slice FROM {versions} JOIN children ON {landed.matches(self.key)}
            ORDER BY ALL""").fetchall():
            self.slices[day].append(id)
        self.slices = {day: sorted(as_in(admitted, ids)) for day, ids in self.slices.items()}
        return {day: (self.parents[day].fingerprint, ids) for day, ids in self.slices.items()}

    def stage(self, days: Collection[date]) -> Output:
        source, is_child = self.source, landed.matches(self.parent_columns)
        ids = {id for day in days for id in self.slices[day]}
        rows = landed.scan(self.engine, source, ids, self.zone)
        if sql.value(self.engine.db, f"SELECT count(*) FROM {rows}") != sum(slice.rows for slice in source.among(ids)):
            raise DataError("Landed rows are unaccounted for. Run `backfill verify` to find the damage.")
        self._load_parents(days)
        key = f"hash({sql.names(self.key)})"  # also of a null, and a collision only judges one key more
        named = f"SELECT {key} FROM {rows} JOIN parents ON {is_child}"
        slices = {UNPARTITIONED: source.among(ids)}
        judged = staging.judge(self.engine, self.logic, source, slices, (), UNPARTITIONED, f"{key} IN ({named})")
        replayed = set(judged[UNPARTITIONED].get("replayed", ()))
        details = {
            day: Detail(
                slices=self.slices[day], replayed=sorted(replayed.intersection(map(batch_of, self.slices[day])))
            )
            for day in days
        }
        placed = f"SELECT * REPLACE (_parent_day AS _day) FROM ({staging.winners(source)}) JOIN parents ON {is_child}"
        return staging.output(self.logic, source, placed, details)

    def _days_of(self, ids: Set[int], admitted: Set[int]) -> list[date]:
        """The days of all the parents that any version of these slices' keys names."""
        if not (own := self.source.own(ids)):
            return []
        engine = self.engine
        sql.use_zone(engine.db, self.zone)
        _keep_keys(engine, "children", self.key, landed.scan(engine, self.source, own, self.zone))
        versions = landed.with_keys(engine, self.source, admitted, "children", self.zone)
        _keep_keys(
            engine, "parents", self.parent_columns, f"{versions} SEMI JOIN children ON {landed.matches(self.key)}"
        )
        ranges = {day: version.key_range(self.parent_key[0]) for day, version in self.parents.items() if version.rows}
        if not (days := landed.near(engine, ranges, "parents")):
            return []
        rows = views.select(engine.store, self.parents, days)
        query = f"SELECT DISTINCT day FROM ({rows}) SEMI JOIN parents ON {landed.matches(self.parent_key)}"
        return [day for (day,) in engine.db.execute(query).fetchall()]

    def _load_parents(self, days: Collection[date]) -> None:
        self.engine.db.execute(f"""
            CREATE OR REPLACE TEMP TABLE parents AS
            SELECT day AS _parent_day, {landed.as_keys(self.parent_key)}
            FROM ({views.select(self.engine.store, self.parents, days)})""")


def waiting_for(engine: QueryEngine, plan: Plan, days: Set[date], waiting: Mapping[str, Set[int]]) -> set[int]:
    """Those of each child's `waiting` slices that may have rows for these days, whatever their own day is."""
    if not (days and any(waiting.values())):
        return set()
    zone = plan.graph.timezone
    sql.use_zone(engine.db, zone)

    def rows_on_the_days(source: Catalog) -> str:
        admitted, reading = plan.recipe.admitted, source.reading
        if not reading.parent:
            on_days = source.by_day(admitted, plan.graph.first, days).values()
            return landed.scan(engine, source, (id for slices in on_days for id in ids_of(slices)), zone)
        parent = plan.sources[reading.parent.source]
        _keep_keys(engine, "parents", parent.reading.key, rows_on_the_days(parent))
        rows = landed.with_parents(engine, source, joined(admitted, waiting[source.source]), "parents", zone)
        return f"{rows} SEMI JOIN parents ON {landed.matches(reading.parent_columns)}"

    wanted: set[int] = set()
    for name, ids in waiting.items():
        if ids:
            query = f"SELECT DISTINCT _slice FROM {rows_on_the_days(plan.sources[name])}"
            wanted |= as_in(ids, (id for (id,) in engine.db.execute(query).fetchall()))
    return wanted


def _keep_keys(engine: QueryEngine, table: str, columns: tuple[str, ...], rows: str) -> None:
    engine.db.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS SELECT DISTINCT {landed.as_keys(columns)} FROM {rows}")
