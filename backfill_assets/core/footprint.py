"""The footprint of an edit: which days of each table are stale, and why.

The release that an edit starts from is complete, so only what the edit reaches is looked at.
"""

from collections.abc import Mapping
from datetime import date
from typing import Literal

from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import is_moved
from backfill_assets.core.graph import Graph
from backfill_assets.core.portions import slice_of
from backfill_assets.core.recipes import stamp
from backfill_assets.core.releases import Release

Reason = Literal["new", "late data", "moved key", "retracted", "window", "dimension", "logic", "stale"]
Stale = dict[date, Reason]


def stale_days(
    table: str, graph: Graph, base: Release, sources: Mapping[str, Catalog], changed: Mapping[str, Stale]
) -> Stale:
    """A table's stale days, given the days of its inputs that have changed. A later reason overrides an earlier."""
    logic, days, built = graph.logic(table), graph.days(table), base.tables.get(table, {})
    stale = (
        _from_slices(table, graph, base, sources[logic.source])
        if logic.reading and not logic.is_staged_child  # the days that a child's slices reach are found by a query
        else _from_inputs(table, graph, changed)
    )
    if stamp(graph.recipe.logic[table]) != stamp(base.recipe.logic.get(table, ())):
        stale |= {day: "logic" for day, version in built.items() if version.logic != graph.logic(table, day).version}
    if logic.kind in {"whole", "unpartitioned"} and graph.recipe.days != base.recipe.days:
        stale = {day: stale.get(day, "window") for day in days}  # it may read `days`, which has grown
    stale |= dict.fromkeys(days - built.keys(), "new")
    return {day: stale[day] for day in sorted(stale.keys() & days)}


def _from_slices(table: str, graph: Graph, base: Release, source: Catalog) -> Stale:
    before, after, start = base.recipe.admitted, graph.recipe.admitted, graph.first
    differing = {id for id in map(slice_of, before ^ after) if id in source.slices}
    stale: Stale = {}
    if graph.logic(table).kind == "staging":
        linked = source.linked(differing, before) | source.linked(differing, after)
        stale |= {source.day(id, start): "moved key" for id in linked}
    for id in sorted(differing, key=is_moved, reverse=True):
        stale[source.day(id, start)] = "retracted" if id not in after else "moved key" if is_moved(id) else "late data"
    if stale and source.reading.parent:
        return {UNPARTITIONED: stale[min(stale)]}
    if source.opens_early and base.recipe.days and start != base.recipe.start:
        stale[base.recipe.start] = "late data"  # its opening rows go to the new first day
    if stale and graph.logic(table).is_staged_dimension:
        first = min(stale)
        return {day: stale.get(day, "dimension") for day in graph.days(table) if day >= first}
    return stale


def _from_inputs(table: str, graph: Graph, changed: Mapping[str, Stale]) -> Stale:
    reached: Stale = {}
    same_day: Stale = {}
    for read in graph.inputs(table):
        days = changed.get(read.table, {})
        if graph.logic(read.table).has_separate_days:
            reached |= dict.fromkeys(graph.reaches(table, read, days), "window")
            same_day |= days
        else:
            reached |= dict.fromkeys(graph.reaches(table, read, days), "dimension")
    return reached | same_day
