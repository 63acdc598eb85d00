"""Tracing findings back to the part of an edit that caused them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.events import Decisions
from backfill_assets.core.findings import Finding
from backfill_assets.core.footprint import Stale
from backfill_assets.core.graph import Graph
from backfill_assets.core.recipes import Edit, Recipe
from backfill_assets.landing.catalog import catalogs
from backfill_assets.plan import edits
from backfill_assets.plan.backlog import backlog
from backfill_assets.workspace import Workspace


def blame(
    findings: Iterable[Finding], edit: Edit, graph: Graph, sources: Mapping[str, Catalog], changed: Mapping[str, Stale]
) -> Edit:
    """The part of `edit` to set aside first. What remains may still be at fault, so the caller judges it again.

    A change to a published day is the likelier cause, and costs less to hold back than a new day, so it goes first.
    """
    faults: dict[str, set[date]] = defaultdict(set)
    tables: set[str] = set()
    days: set[date] = set()
    for finding in findings:
        if finding.table is None or not (finding.days or finding.table in edit.logic):
            return edit
        dimension = graph.logic(finding.table).is_dimension and finding.check != "delivery"
        new = frozenset() if dimension else finding.days & edit.days
        days |= new
        faults[finding.table] |= finding.days - new
        if finding.table in edit.logic and (
            not finding.days or (finding.days - new and not graph.logic(finding.table).reading)
        ):
            tables.add(finding.table)

    nothing = Edit(start=edit.start)
    if tables:
        if edit.logic.keys() >= graph.recipe.logic.keys():
            return edit  # a first release has all its tables or none
        tables |= {f"raw.{graph.logic(table).source}" for table in tables if graph.logic(table).reading}
        logic = {table: edit.logic[table] for table in graph.downstream(tables) & edit.logic.keys()}
        return edit & nothing.but(logic=logic)
    slices, reached = _trace(faults, edit, graph, sources, changed)
    if slices:
        return edit & nothing.but(admit=frozenset(slices))
    if days := (days | reached) & edit.days:
        return on_days(edit, days, sources)
    return edit


def on_days(edit: Edit, days: Iterable[date], sources: Mapping[str, Catalog]) -> Edit:
    """The part of an edit that covers these days. Dimension rows are not in it: later days need them too."""
    days = edit.days.intersection(days)
    dated = (source for source in sources.values() if source.reading.kind != "dimension")
    slices = {
        slice.id
        for source in dated
        for on_day in source.by_day(edit.admit, edit.start, days).values()
        for slice in on_day
    }
    return Edit(start=edit.start, days=days, withhold=edit.withhold, admit=frozenset(slices))


def declined_days(ws: Workspace, edit: Edit, recipe: Recipe, rules: Decisions) -> Edit:
    """The part that covers new days on which it has only declined rows. It would report them as empty."""
    if not (edit.days and (rules.slices or rules.batches)):
        return Edit(start=edit.start)
    sources = catalogs(ws, edits.apply(ws, recipe, edit, rules))
    days = set()
    for source in (catalog for catalog in sources.values() if catalog.reading.day):
        declined = backlog(ws, source, recipe, rules).declined
        days |= source.by_day(declined, edit.start).keys() - source.by_day(edit.admit, edit.start).keys()
    return on_days(edit, days, sources)


def _trace(
    faults: dict[str, set[date]], edit: Edit, graph: Graph, sources: Mapping[str, Catalog], changed: Mapping[str, Stale]
) -> tuple[set[int], set[date]]:
    """Follow changed days upstream. Returns the slices reached, and the new days."""
    slices: set[int] = set()
    days: set[date] = set()
    for table in reversed(graph.order):
        logic = graph.logic(table)
        for read in graph.inputs(table):
            faults[read.table] |= graph.reads(read, faults[table]) & changed.get(read.table, {}).keys()
        if logic.reading and faults[table]:
            source = sources[logic.source]
            if logic.is_dimension:
                slices |= _in_force(faults[table], edit, graph, source, changed.get(table, {}))
            else:
                days |= faults[table] & edit.days
                slices |= _on_days(faults[table] - edit.days, edit, graph, source)
    return slices, days - {UNPARTITIONED}


def _on_days(days: set[date], edit: Edit, graph: Graph, source: Catalog) -> set[int]:
    admitted = [
        slice for on_day in source.by_day(graph.recipe.admitted, graph.first, days).values() for slice in on_day
    ]
    causes = {slice.id for slice in admitted if slice.id in edit.admit}
    causes |= source.linked((slice.id for slice in admitted), edit.admit)
    # A stray date stretches an extract's range. Then it is suspect on every day where it replaces rows.
    if suspects := {slice.batch for slice in admitted if slice.id in causes and slice.cover == "inferred"}:
        for rivals in source.by_day(graph.recipe.admitted, graph.first).values():
            if any(slice.rows and slice.batch not in suspects for slice in rivals):
                causes |= {slice.id for slice in rivals if slice.batch in suspects and slice.id in edit.admit}
    return causes


def _in_force(days: set[date], edit: Edit, graph: Graph, source: Catalog, changed: Stale) -> set[int]:
    """A dimension's slices that begin a changed stretch of days in which one of `days` lies."""
    starts: set[date] = set()
    for day in sorted(days, reverse=True):
        starts.add(day)
        while (day := date.fromordinal(day.toordinal() - 1)) in changed and day not in starts:
            starts.add(day)
    seen = {source.slices[id].content for id in source.slices.keys() & (graph.recipe.admitted - edit.admit)}
    causes = {slice.id for slices in source.by_day(edit.admit, graph.first, starts).values() for slice in slices}
    causes.difference_update(*source.repeating(causes, seen))
    on_them = (
        slice.id for slices in source.by_day(graph.recipe.admitted, graph.first, starts).values() for slice in slices
    )
    return causes | source.linked(on_them, edit.admit)
