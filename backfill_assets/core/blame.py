"""Tracing findings back to the part of an edit that caused them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

from backfill_assets.core.backlog import backlog
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.catalog import Catalog, Sources
from backfill_assets.core.days import dated
from backfill_assets.core.deliveries import day_of, ids_of
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.footprint import Stale
from backfill_assets.core.graph import Graph
from backfill_assets.core.head import Head
from backfill_assets.core.logic import Logic
from backfill_assets.core.open_day import cut_short
from backfill_assets.core.portions import slice_of
from backfill_assets.core.recipes import Edit, Recipe
from backfill_assets.core.requests import Request
from backfill_assets.core.signatures import verdict
from backfill_assets.core.versions import built_from


def objected_part(findings: Sequence[Finding], candidate: Candidate, request: Request) -> Edit:
    """The part of a candidate's edit that is behind its worst findings."""
    edit, status = candidate.edit, "fail" if verdict(findings) == "failed" else "hold"
    worst = [finding for finding in findings if finding.status == status and (finding.blocks or _still_waits(finding))]
    if any(finding.is_built_in(BuiltIn.SCOPE) and finding.blocks for finding in findings):
        return edit  # the scheduled run proves no scope, so it could not tell whether the rest is at fault
    terms = edit.emptied().but(terms=edit.terms.intersection(finding.term for finding in worst))
    if not (others := [finding for finding in worst if finding.term not in edit.terms]):
        return terms
    restates = edit.formulas or edit.rebuild or any(edit.replaces[table] for table in edit.logic)
    is_unexpected = any(other.is_built_in(BuiltIn.EXPECTED) for other in others)
    is_about_logic = restates or (is_unexpected and edit.logic and candidate.base.number)
    if is_about_logic and not request.is_routine and all(other.table or other.metric or other.days for other in others):
        # Whatever else it took along, the scheduled run can judge by itself under the published logic.
        part = terms.but(logic=edit.logic, formulas=edit.formulas, rebuild=edit.rebuild)
        if is_unexpected:  # That run expects nothing, so it gets only the new days that no one asked for.
            unasked = edit.days - request.days
            rows = frozenset(id for id in edit.admit if day_of(id) not in unasked)
            part |= edit & edit.emptied().but(days=edit.days - unasked, admit=rows)
        return part
    return edit if is_unexpected else blame(others, edit, candidate) | terms


def _still_waits(finding: Finding) -> bool:
    """What one owner has approved stays with its backfill until the others have, or they would be asked again."""
    return finding.status == "hold" and not finding.is_about_size


def blame(findings: Iterable[Finding], edit: Edit, candidate: Candidate) -> Edit:
    """The part of `edit` to set aside first. What remains may still be at fault, so the caller judges it again.

    A change to a published day is the likelier cause, and costs less to hold back than a new day, so it goes first.
    """
    graph, live = candidate.graph, candidate.base.recipe
    faults: dict[str, set[date]] = defaultdict(set)
    tables: set[str] = set()
    days: set[date] = set()
    for finding in findings:
        if finding.table is None or not (finding.days or finding.table in edit.logic):
            return edit
        dimension = graph.logic(finding.table).is_dimension and not finding.is_built_in(BuiltIn.DELIVERY)
        new = frozenset() if dimension else finding.days & edit.days
        days |= new
        faults[finding.table] |= finding.days - new
        # A source that joins a published project waits for a failed delivery, as its published days cannot.
        cannot_join = finding.is_built_in(BuiltIn.DELIVERY) and bool(live.days) and finding.table not in live.logic
        if finding.table in edit.logic and (
            not finding.days or (finding.days - new and (cannot_join or not graph.logic(finding.table).reading))
        ):
            tables.add(finding.table)

    nothing = edit.emptied()
    if tables:
        if edit.logic.keys() >= graph.recipe.logic.keys():
            return edit  # a first release has all its tables or none
        tables |= {f"raw.{graph.logic(table).source}" for table in tables if graph.logic(table).reading}
        logic = {table: edit.logic[table] for table in graph.downstream(tables) & edit.logic.keys()}
        part = edit & nothing.but(logic=logic)
        return part | first_rows(edit, part, live, candidate.sources)
    slices, reached = _trace(faults, edit, candidate)
    if slices:
        return edit & nothing.but(admit=frozenset(map(slice_of, slices)))
    ending = candidate.ending & set().union(*faults.values())  # a dimension's days are not among the `reached`
    if days := (days | reached | ending) & edit.days:
        # The open day goes first, or a check that it can never pass would keep the day before it from ending.
        return on_days(edit, (days & edit.incomplete) or days, candidate.sources)
    return edit


def on_days(edit: Edit, days: Iterable[date], sources: Sources) -> Edit:
    """The part of an edit that covers these days. Dimension rows are not in it: later days need them too."""
    days = edit.days.intersection(days)
    feeds = (source for source in sources.values() if source.reading.kind != "dimension")
    slices = {
        id
        for source in feeds
        for on_day in source.by_day(edit.admit, edit.start, days).values()
        for id in ids_of(on_day)
    }
    return Edit(
        start=edit.start, days=days, incomplete=edit.incomplete & days, withhold=edit.withhold, admit=frozenset(slices)
    )


def first_rows(edit: Edit, waiting: Edit, recipe: Recipe, sources: Sources) -> Edit:
    """An edit's rows for the sources that start only with a waiting one. Admitted sooner, they would meet no check.

    Those of its new days go on: they need no approval, and the source must not start without them.
    """
    starting = waiting.logic.keys() - recipe.logic.keys()
    own = (id for name, source in sources.items() if f"raw.{name}" in starting for id in source.own(edit.admit))
    return Edit(start=edit.start, admit=frozenset(id for id in own if day_of(id) not in edit.days))


def declined_days(head: Head, edit: Edit, sources: Sources) -> Edit:
    """The part that covers new days on which it has only declined rows. It would report them as empty, or whole."""
    if not (edit.days and head.decisions.declines_rows):
        return edit.emptied()
    days = set()
    for source in sources.values():
        if source.reading.has_days:
            declined = backlog(head, source, head.recipe).declined
            empty = source.by_day(declined, edit.start).keys() - source.by_day(edit.admit, edit.start).keys()
            days |= (empty - head.recipe.incomplete) | cut_short(head.recipe, edit, source, declined)
    return on_days(edit, days, sources)


def _trace(faults: dict[str, set[date]], edit: Edit, candidate: Candidate) -> tuple[set[int], set[date]]:
    """Follow changed days upstream. Returns the slices reached, and the new days."""
    graph, changed = candidate.graph, candidate.moved
    slices: set[int] = set()
    days: set[date] = set()
    for table in reversed(graph.order):
        logic = graph.logic(table)
        for read in graph.inputs(table):
            faults[read.table] |= graph.reads(read, faults[table]) & changed.get(read.table, {}).keys()
        if logic.reading and faults[table]:
            source = candidate.sources[logic.source]
            if logic.is_dimension:
                slices |= _in_force(faults[table], edit, graph, source, changed.get(table, {}))
            else:
                days |= faults[table] & edit.days
                slices |= _on_days(faults[table] - edit.days, edit, graph, source)
                slices |= _of_child(faults[table] - edit.days, logic, candidate) & edit.admit
    return slices, set(dated(days))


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


def _of_child(days: set[date], logic: Logic, candidate: Candidate) -> set[int]:
    """The slices that a child's days are built from. Where its parent changes too, that is the likelier cause."""
    if not (logic.parent and days):
        return set()
    if logic.kind == "raw":
        return set(candidate.sources[logic.source].slices)
    days = days - candidate.moved[logic.parent.table].keys()
    return built_from(candidate.tables[logic.table], days)


def _in_force(days: set[date], edit: Edit, graph: Graph, source: Catalog, changed: Stale) -> set[int]:
    """A dimension's slices that begin a changed stretch of days in which one of `days` lies."""
    starts: set[date] = set()
    for day in sorted(days, reverse=True):
        starts.add(day)
        while (day := date.fromordinal(day.toordinal() - 1)) in changed and day not in starts:
            starts.add(day)
    seen = source.among(graph.recipe.admitted - edit.admit)
    causes = {slice.id for slices in source.by_day(edit.admit, graph.first, starts).values() for slice in slices}
    causes.difference_update(*map(ids_of, source.repeating(causes, seen)))
    on_them = (
        slice.id for slices in source.by_day(graph.recipe.admitted, graph.first, starts).values() for slice in slices
    )
    return causes | source.linked(on_them, edit.admit)
