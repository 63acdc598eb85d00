"""Drafting a request as an edit: the days to cover, the rows to admit, and the logic and terms to adopt."""

from collections.abc import Mapping
from datetime import date

from backfill_assets.core.backlog import admissions
from backfill_assets.core.catalog import Catalogs
from backfill_assets.core.days import dated, describe, is_unpartitioned, span, union, with_unpartitioned
from backfill_assets.core.graph import Graph
from backfill_assets.core.head import Head
from backfill_assets.core.logic_edits import LogicEdit
from backfill_assets.core.plans import plan
from backfill_assets.core.recipes import Edit, Recipe, stamp
from backfill_assets.core.requests import Request
from backfill_assets.errors import UsageError

StaleVersions = Mapping[str, Mapping[date, str]]
"""The ids of the published versions that were found to differ from their recipe, by table and day."""


def days_asked(head: Head, request: Request) -> frozenset[date]:
    start, last = head.start, head.declared.last_day
    asked = request.days or frozenset(span(start, last))
    if asked and not start <= min(asked) <= max(asked) <= last:
        raise UsageError(
            f"The project's days run from {start} to {last}, and {describe(asked)} goes beyond them. "
            "Choose days in that range, or change `start` or `end` in backfill.yaml."
        )
    return asked


def draft(
    head: Head, request: Request, logic: LogicEdit, catalogs: Catalogs, stale: StaleVersions
) -> tuple[Edit, list[str]]:
    """The edit that a request makes to the live release, and what a person should know of it."""
    recipe, declared, asked = head.recipe, head.declared, days_asked(head, request)
    edit = Edit(
        start=head.start,
        logic=logic.timelines,
        replaces={table: stamp(recipe.logic.get(table, ())) for table in logic.timelines},
        series=logic.series,
        formulas=logic.formulas,
    )
    if request.scope and not request.days:
        asked &= recipe.days  # no one has asked for a new day with only the scope's rows
    with_logic = plan(head, edit, catalogs)
    days = _with_windows(with_logic.recipe, recipe, edit, asked, declared.last_day) if request.days else set(asked)
    open_days = frozenset(day for day in days if day >= declared.today)
    # A day ends only if it was asked for, since only then has it been pulled again.
    new = recipe.uncovered(days - ((recipe.withheld | recipe.incomplete) - asked), open_days)
    admit, notes = admissions(head, request, with_logic, asked, new, max(days, default=head.start))
    notes += logic.notes()
    end = declared.end if isinstance(declared.end, date) else date.max
    if beyond := {day for day in recipe.days if not declared.start <= day <= end}:
        notes.append(
            f"Published days stay when `start` or `end` moves past them: {describe(beyond)}. "
            "To begin again without them, move .backfill and warehouse.duckdb away."
        )
    rebuild, about_stale = _to_rebuild(stale, request)
    adopted = head.proposal.remaining(edit.but(terms=head.proposal.offered), head.decisions)
    edit = edit.but(days=new, incomplete=new & open_days, admit=frozenset(admit), terms=adopted, rebuild=rebuild)
    return edit, notes + about_stale + head.proposal.notes(adopted)


def _with_windows(after: Recipe, before: Recipe, edit: Edit, asked: frozenset[date], last: date) -> set[date]:
    """The days asked for, and those that their windows read."""
    graph, published = Graph(after), Graph(before)
    need = {table: set(asked) for table in graph.order}
    for table in reversed(graph.order):
        if table in edit.logic and table in before.logic:
            need[table] |= dated(published.days(table))  # a wider window must not cost a table its days
        for read in graph.inputs(table):
            if not graph.logic(read.table).has_separate_days:
                continue
            if graph.logic(table).is_incremental:
                need[read.table] |= union(read.window.reads(day, after.start, last) for day in need[table])
            elif graph.logic(table).kind == "whole":
                need[read.table] |= need[table]
    return set().union(*need.values())


def _to_rebuild(stale: StaleVersions, request: Request) -> tuple[frozenset[str], list[str]]:
    """The stale versions that a request builds again, and what a person should know. Only a correction takes any."""
    is_correction = request.kind == "correction" or (request.kind is None and bool(request.days))
    partitions = with_unpartitioned(request.days)
    taken: set[str] = set()
    notes = []
    for table, ids in stale.items():
        asked = {day: id for day, id in ids.items() if not request.days or day in partitions}
        if asked and is_correction and not request.from_date:
            taken.update(asked.values())
            notes.append(f"{_named(table, asked)} was found stale, so this backfill builds it again.")
        else:
            notes.append(offer_to_rebuild(table, ids))
    return frozenset(taken), notes


def offer_to_rebuild(table: str, days: Mapping[date, str]) -> str:
    return (
        f"{_named(table, days)} is stale: built again from raw, it has other rows than are published. "
        "Correct it with `backfill run --kind correction`."
    )


def _named(table: str, days: Mapping[date, str]) -> str:
    return table if is_unpartitioned(days) else f"{table} for {describe(days)}"
