"""Drafting a request as an edit, and applying an edit to a recipe."""

from dataclasses import replace
from datetime import date

from backfill_assets.core.days import DAY, UNPARTITIONED, describe, span, union
from backfill_assets.core.events import Decisions
from backfill_assets.core.graph import Graph
from backfill_assets.core.recipes import Edit, Recipe, formula_key, logic_key, stamp
from backfill_assets.core.requests import Request
from backfill_assets.errors import UsageError
from backfill_assets.landing.catalog import catalog
from backfill_assets.ledger import releases
from backfill_assets.plan.backlog import admissions, carried_over
from backfill_assets.plan.logic_edits import draft_logic, drop_orphans, edited
from backfill_assets.plan.stale import to_rebuild
from backfill_assets.plan.term_edits import proposal
from backfill_assets.project import refusals
from backfill_assets.workspace import Workspace


def draft(ws: Workspace, recipe: Recipe, request: Request, rules: Decisions) -> tuple[Edit, list[str]]:
    """The edit that a request makes to a recipe, and what a person should know of it."""
    start = min(recipe.start, ws.settings.start)
    asked = request.days or frozenset(span(start, ws.last_day))
    if asked and not start <= min(asked) <= max(asked) <= ws.last_day:
        raise UsageError(
            f"The project's days run from {start} to {ws.last_day}, and {describe(asked)} goes beyond them. "
            "Choose days in that range, or change `start` or `end` in backfill.yaml."
        )
    if not asked:
        return Edit(start=start), [f"The project starts on {start}, and no day of it has ended yet."]

    changed = [timeline[-1].logic.declared_as for timeline in edited(ws, recipe).values() if timeline]
    faults = refusals.refuse(ws.project, changed)
    logic = draft_logic(ws, recipe, request, rules)
    releases.keep_logic(ws.ledger, (code for timeline in logic.timelines.values() for _, code in timeline))
    edit = Edit(
        start=start,
        logic=logic.timelines,
        replaces={table: stamp(recipe.logic.get(table, ())) for table in logic.timelines},
        series=logic.series,
        formulas=logic.formulas,
    )
    after = apply(ws, recipe, edit, rules)
    days = _with_windows(after, recipe, edit, asked, ws.last_day) if request.days else set(asked)
    new = days - recipe.days - (recipe.withheld - asked)
    admit, notes = admissions(ws, after, recipe, request, rules, asked, days, new)

    if logic.waiting:
        notes.append(
            f"An edit to {', '.join(logic.waiting)} is waiting: this run keeps the published logic. "
            "Release it with `backfill run --kind correction`."
        )
    if logic.declined:
        notes.append(
            f"The edit to {', '.join(logic.declined)} was declined, so it is left out. Undo it in the project's files, "
            "or a later edit there will bring it along. `backfill status` says how to readmit it."
        )
    if logic.blocked:
        notes.append(
            f"The change to {', '.join(logic.blocked)} is left out, since a table would lack one of its inputs. "
            "If that table is an older series, list it under `retired` in backfill.yaml."
        )
    if unknown := [table for table in ws.settings.retired if not releases.has_had(ws.ledger, table)]:
        notes.append(f"`retired` lists {', '.join(unknown)}, which no release has had. Correct the name.")
    if beyond := {day for day in recipe.days if not ws.settings.start <= day <= (ws.settings.end or date.max)}:
        notes.append(
            f"Published days stay when `start` or `end` moves past them: {describe(beyond)}. "
            "To begin again without them, move .backfill and warehouse.duckdb away."
        )
    rebuild, stale = to_rebuild(ws.ledger, request)
    terms = proposal(ws, ws.release())
    adopted = terms.remaining(edit.but(terms=terms.offered), rules)
    edit = edit.but(days=frozenset(new), admit=frozenset(admit), terms=adopted, rebuild=rebuild)
    return edit, notes + stale + faults + terms.notes(adopted)


def remaining(edit: Edit, recipe: Recipe, rules: Decisions) -> Edit:
    """What an edit still has to do to a newer recipe: less what is done, and what has been declined.

    Terms are no part of a recipe, so they are left out.
    """
    logic = {
        table: timeline
        for table, timeline in edit.logic.items()
        if stamp(timeline) != stamp(recipe.logic.get(table, ())) and logic_key(table, timeline) not in rules.logic
    }
    drop_orphans(recipe, logic)
    return edit.but(
        days=edit.days - recipe.days,
        admit=frozenset(id for id in edit.admit - recipe.admitted if not rules.declines(id)),
        retract=edit.retract & recipe.admitted,
        logic=logic,
        terms=frozenset(),
        formulas={
            name: formula
            for name, formula in edit.formulas.items()
            if recipe.formulas.get(name) != formula
            and (
                formula_key(name, formula) not in rules.logic
                or recipe.series.get(formula.model, formula.model) in logic
            )
        },
    )


def overtaken(edit: Edit, recipe: Recipe) -> list[str]:
    """The tables whose logic has been changed by another release since the edit was drafted."""
    return [table for table in edit.logic if edit.replaces[table] != stamp(recipe.logic.get(table, ()))]


def apply(ws: Workspace, recipe: Recipe, edit: Edit, rules: Decisions) -> Recipe:
    logic = {table: timeline for table, timeline in {**recipe.logic, **edit.logic}.items() if timeline}
    admitted = set(recipe.admitted)
    for table, timeline in edit.logic.items():
        if timeline and timeline[-1].logic.kind == "raw" and table in recipe.logic:
            old, new = catalog(ws, recipe.logic[table][-1].logic), catalog(ws, timeline[-1].logic)
            admitted |= {id for id in carried_over(old, new, recipe) if not rules.declines(id)}
    days = recipe.days | edit.days
    # Published days were built without what lies before their `start`, and must not lose their place for want of it.
    earlier = span(edit.start, recipe.start - DAY) if recipe.days else []
    models = {timeline[-1].logic.declared_as for timeline in logic.values()}
    formulas = {
        name: formula for name, formula in {**recipe.formulas, **edit.formulas}.items() if formula.model in models
    }
    # A removed metric keeps its formula for as long as the terms keep the metric.
    metrics = proposal(ws, ws.release()).in_force(edit.terms).metrics
    return replace(
        recipe,
        start=min(recipe.start, edit.start),
        days=days,
        withheld=recipe.withheld.union(edit.withhold, earlier) - days,
        admitted=frozenset((admitted | edit.admit) - edit.retract),
        logic=logic,
        series={table: name for table, name in {**recipe.series, **edit.series}.items() if name in logic},
        formulas={name: formulas.get(name, metric.formula) for name, metric in metrics.items()},
    )


def _with_windows(after: Recipe, before: Recipe, edit: Edit, asked: frozenset[date], last: date) -> set[date]:
    """The days asked for, and those that their windows read."""
    graph, published = Graph(after), Graph(before)
    need = {table: set(asked) for table in graph.order}
    for table in reversed(graph.order):
        if table in edit.logic and table in before.logic:
            need[table] |= published.days(table) - {UNPARTITIONED}  # a wider window must not cost a table its days
        for read in graph.inputs(table):
            if graph.logic(read.table).is_dimension or not graph.logic(read.table).is_partitioned:
                continue
            if graph.logic(table).kind == "daily":
                need[read.table] |= union(read.window.reads(day, after.start, last) for day in need[table])
            elif graph.logic(table).kind == "whole":
                need[read.table] |= need[table]
    return set().union(*need.values())
