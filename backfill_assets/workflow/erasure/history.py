"""Building again, with each release's own logic, the days of it that came from rewritten slices.

Two releases may share a version and yet need different ones now, so a day is replaced release by release.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise

import sqlalchemy as sa

from backfill_assets.core.candidate import Candidate
from backfill_assets.core.catalog import raw_logic
from backfill_assets.core.days import UNPARTITIONED, describe
from backfill_assets.core.graph import Graph
from backfill_assets.core.plans import Plan
from backfill_assets.core.recipes import Edit
from backfill_assets.core.values import no_progress
from backfill_assets.core.versions import Version
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import releases, schema
from backfill_assets.workflow.erasure.deliveries import Rewritten
from backfill_assets.workspace import Workspace

Place = tuple[str, date]
Days = dict[str, set[date]]


@dataclass
class Rebuilt:
    replaced: dict[int, dict[Place, Version]] = field(default_factory=dict)
    """From each of these releases until the next of them: the versions that stand in for its own."""
    pairs: dict[tuple[str, str], tuple[Version, Version]] = field(default_factory=dict)
    """Each old version with a new one, by their ids."""
    reach: Days = field(default_factory=lambda: defaultdict(set))
    """The days that may have had the rows."""

    def add(self, number: int, candidate: Candidate) -> None:
        own = self.replaced[number] = {}
        for table, days in candidate.replaced.items():
            for day in days:
                old, new = candidate.published(table)[day], candidate.tables[table][day]
                own[table, day], self.pairs[old.id, new.id] = new, (old, new)

    @property
    def tables(self) -> list[str]:
        """Those whose rows change."""
        return list(dict.fromkeys(old.table for old, new in self.pairs.values() if old.content != new.content))

    def releases(self, live: int) -> int:
        """How many change."""
        spans = pairwise([*sorted(self.replaced), live + 1])
        return sum(until - since for since, until in spans if self.replaced[since])


class RebuildError(BackfillError):
    """Some logic fails without the erased values."""


def rebuild_release(ws: Workspace, number: int, done: Rewritten) -> Candidate:
    release = ws.release(number)
    recipe, graph = release.recipe, Graph(release.recipe)
    stale = _source_days(ws, graph, done, recipe.admitted)
    ids = {
        release.tables[table][day].id for table, days in stale.items() for day in days & release.tables[table].keys()
    }
    catalogs = {logic.version: ws.catalogs.as_read(logic) for logic in raw_logic(recipe.logic)}
    plan = Plan(release, Edit(start=recipe.start, rebuild=frozenset(ids)), recipe, catalogs)
    candidate = replace(ws.builder, progress=no_progress).build(plan)
    for table, days in candidate.missing.items():
        if days:
            cause = next((fault.message for fault in candidate.faults if fault.table == table), "")
            raise RebuildError(
                f"Release {number} cannot be built again for {describe(days)} without what is erased, so nothing was "
                f"erased. {cause} Erase the whole rows, or other columns."
            )
    return candidate


def rebuild_all(ws: Workspace, done: Rewritten, live: Candidate | None) -> Rebuilt:
    """`live` is the live release, already rebuilt."""
    rebuilt, placed = Rebuilt(), defaultdict(list)
    for table, day, since, until, _ in _placements(ws):
        placed[since].append((table, day))
        placed[until].append((table, day))
    summaries = releases.summaries(ws.ledger)
    for summary in summaries:
        ws.progress("rebuilding releases", summary.number - 1, len(summaries))
        graph = Graph(releases.recipe_of(ws.ledger, summary.outline, frozenset()))
        reach = _reach(graph, _source_days(ws, graph, done, None))
        for table, days in reach.items():
            rebuilt.reach[table] |= days
        if live and summary is summaries[-1]:
            rebuilt.add(summary.number, live)
        elif _may_differ(graph, reach, placed[summary.number], rebuilt):
            rebuilt.add(summary.number, rebuild_release(ws, summary.number, done))
    return rebuilt


def new_placements(ws: Workspace, rebuilt: Rebuilt) -> tuple[list[dict[str, object]], dict[str, str]]:
    """All rows of `placements` for the days that change, and for each old version the one that last replaced it."""
    places = {place for replaced in rebuilt.replaced.values() for place in replaced}
    rows: list[dict[str, object]] = []
    successors = {}
    for table, day, since, until, id in _placements(ws):
        if (table, day) in places:
            for first, last, new in _spans(rebuilt, (table, day), since, until, id):
                rows.append({"name": table, "key": day.isoformat(), "since": first, "until": last, "value": new})
                successors[id] = new
    return rows, successors


def _spans(rebuilt: Rebuilt, place: Place, since: int, until: int, id: str) -> Iterator[tuple[int, int, str]]:
    starts = {since: id}
    for number in sorted(number for number in rebuilt.replaced if number < until):
        version = rebuilt.replaced[number].get(place)
        starts[max(number, since)] = version.id if version else id
    changes = [(first, new) for (_, old), (first, new) in pairwise([(0, ""), *starts.items()]) if new != old]
    for (first, new), (last, _) in pairwise([*changes, (until, "")]):
        yield first, last, new


def _placements(ws: Workspace) -> Iterator[tuple[str, date, int, int, str]]:
    for table, day, since, until, id in ws.ledger.read(sa.select(schema.placements).order_by("since")):
        yield table, date.fromisoformat(day), since, until, id


def _source_days(ws: Workspace, graph: Graph, done: Rewritten, admitted: frozenset[int] | None) -> Days:
    """The days of the source's two tables that are built from rewritten slices."""
    raw, staging = (f"{layer}.{done.erasure.source}" for layer in ("raw", "staging"))
    if raw not in graph.recipe.logic:
        return {}
    logic = graph.logic(raw)
    source, ids = ws.catalogs.as_read(logic), done.slices.get(logic.version, set())
    if not (ids := ids if admitted is None else ids & admitted):
        return {}
    if logic.parent:  # Only a build finds the days of a child's rows, and each version names the slices that it read.
        return {raw: {UNPARTITIONED}, staging: {day for id in ids for day in done.days_built_from.get(id, ())}}
    days = {source.day(id, graph.first) for id in ids}
    linked = days | {source.day(id, graph.first) for id in source.linked(ids, frozenset(source.slices))}
    if logic.is_dimension:
        linked = {day for day in graph.days(staging) if day >= min(linked)}
    return {raw: days, staging: linked}


def _reach(graph: Graph, from_source: Mapping[str, set[date]]) -> Days:
    reach: Days = defaultdict(set, from_source)
    for table in graph.order:
        for read in graph.inputs(table):
            reach[table] |= graph.reaches(table, read, reach[read.table])
    return reach


def _may_differ(graph: Graph, reach: Days, placed: list[Place], rebuilt: Rebuilt) -> bool:
    """Whether a release may need other replacements than the one before: it changed one of them, or an input of one."""
    relevant: Days = defaultdict(set, {table: set(days) for table, days in reach.items()})
    for table in graph.order:
        if reach[table] and graph.logic(table).kind in {"whole", "unpartitioned"}:
            return True  # It may read `days`.
        for read in graph.inputs(table):
            relevant[read.table] |= graph.reads(read, reach[table] & graph.days(table))
    standing = rebuilt.replaced[max(rebuilt.replaced)] if rebuilt.replaced else {}
    return any(day in relevant[table] or (table, day) in standing for table, day in placed)
