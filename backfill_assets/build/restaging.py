"""Staging published days again, when a few of their keys have new versions.

Which version of a key wins depends on that key alone. So only the keys in slices that come or go are judged, and each
day keeps its other rows. A day of late events then costs little more than copying the days that it reaches.
"""

from collections.abc import Collection, Set

from backfill_assets import sql
from backfill_assets.build import staging
from backfill_assets.build.writer import Output
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.logic import Logic
from backfill_assets.core.plans import Plan
from backfill_assets.core.portions import portions
from backfill_assets.core.versions import Version, Versions
from backfill_assets.store import landed, views
from backfill_assets.store.damage import are_intact
from backfill_assets.store.engine import QueryEngine


def stage(engine: QueryEngine, logic: Logic, plan: Plan, slices: staging.Slices, linked: Set[int]) -> Output | None:
    """What `staging.stage` gives, unless judging every key is as quick or the only way."""
    source, start, admitted = plan.sources[logic.source], plan.graph.first, plan.base.recipe.admitted
    if source.reading.replaces or plan.edit.rebuild or start != plan.base.recipe.start:
        return None
    published = plan.published(logic.table)
    kept = {day: published[day] for day in slices if day in published and _can_be_kept(published[day], logic)}
    by_day = source.by_day(admitted, start, kept)
    old_slices = {day: by_day[day] for day in kept}
    old_linked = source.linked(staging.slice_ids(old_slices), admitted)
    before, after = staging.slice_ids(old_slices) | old_linked, staging.slice_ids(slices) | linked
    if not kept or portions(before) or portions(after):
        return None
    differing = (before - plan.recipe.admitted) | (after - admitted)
    differing |= staging.slice_ids({day: slices[day] for day in slices.keys() - kept.keys()})
    if not is_quicker(_rows(source, differing), _rows(source, after)) or not are_intact(engine.store, kept.values()):
        return None

    key, zone = _key_hash(logic, source), logic.timezone
    scan = landed.scan(engine, source, differing, zone)
    engine.db.execute(f"CREATE OR REPLACE TEMP TABLE touched AS SELECT DISTINCT {key} FROM {scan}")
    is_touched = f"{key} IN (FROM touched)"
    replaced = staging.judge(engine, logic, source, old_slices, old_linked, start, is_touched)
    details = staging.judge(engine, logic, source, slices, linked, start, is_touched)
    for day, version in kept.items():
        account, gone = details[day].get("account", {}), replaced[day].get("account", {})
        for fate, rows in version.detail.get("account", {}).items():
            account[fate] = account.get(fate, 0) + rows - gone.get(fate, 0)
        details[day]["account"] = account if any(slice.rows for slice in slices[day]) else {}
    judged = staging.output(logic, source, staging.winners(source), details)
    if not (others := _stored_rows(engine, logic, source, kept)):
        return judged
    return Output(f"{judged.query} UNION ALL BY NAME FROM ({others}) WHERE NOT {is_touched}", judged.shape, details)


def is_quicker(differing_rows: int, all_rows: int) -> bool:
    """The keys are judged twice, which pays only if they are a small part of many."""
    return all_rows > 20_000 + 5 * differing_rows


def _can_be_kept(version: Version, logic: Logic) -> bool:
    """A replay is noted by its batch, so it is not known which key it came from."""
    return staging.can_go_on_from(version, logic) and "replayed" not in version.detail


def _rows(source: Catalog, ids: Collection[int]) -> int:
    return sum(source.slices[id].rows for id in ids)


def _key_hash(logic: Logic, source: Catalog) -> str:
    """It is the same for a landed row and a staged one, also if the key is null. A collision judges one key more."""
    reading = source.reading
    twins, types = reading.instants(logic.timezone), reading.stored(logic.timezone)
    # On a staged row, `day` is its partition, which an opening row's own day is not.
    names = (twins.get(name, name) for name in reading.identity if name != "day")
    return f"hash({', '.join(['1', *(f'{sql.name(name)}::{types[name]}' for name in names)])})"


def _stored_rows(engine: QueryEngine, logic: Logic, source: Catalog, versions: Versions) -> str | None:
    if not (scan := views.files_of(engine.store, versions.values())):
        return None
    twins = dict.fromkeys(source.reading.instants(logic.timezone).values(), "TIMESTAMP")
    types = staging.columns(source) | twins | dict(views.TRACE)
    day = "day" if source.reading.has_days else sql.literal(UNPARTITIONED)
    columns = ", ".join(f"{sql.name(name)}::{kind} AS {sql.name(name)}" for name, kind in types.items())
    return f"SELECT {day} AS _day, {columns} FROM {scan}"
