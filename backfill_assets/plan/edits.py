"""Drafting a request as an edit, and applying an edit to a recipe."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from datetime import date

from backfill_assets.days import DAY, WHOLE, count, describe, span, union
from backfill_assets.errors import UsageError
from backfill_assets.landing.catalog import Catalog, catalog, catalogs
from backfill_assets.ledger import releases
from backfill_assets.ledger.backfills import Request
from backfill_assets.ledger.batches import batch_of, day_of
from backfill_assets.ledger.events import Rules
from backfill_assets.ledger.recipes import Edit, Recipe, formula_key, logic_key, stamp
from backfill_assets.plan.graph import Graph
from backfill_assets.plan.logic_edits import draft_logic, drop_orphans
from backfill_assets.workspace import Workspace


@dataclass
class Backlog:
    """A source's slices that a recipe does not admit."""

    pending: set[int] = field(default_factory=set)
    declined: set[int] = field(default_factory=set)
    outside: set[int] = field(default_factory=set)
    """Dated outside the project's days."""


def backlog(ws: Workspace, source: Catalog, recipe: Recipe, rules: Rules) -> Backlog:
    found = Backlog()
    start, last = min(recipe.start, ws.settings.start), ws.last_day
    waiting = source.slices.keys() - recipe.admitted
    declined = {id for id in waiting if rules.declines(id)} if rules.slices or rules.batches else set()
    if declined:
        # What was declined stays so when it is delivered again, as it is whenever a file is sent whole.
        slices = (source.slices[id] for id in declined)
        unwanted = {each.content for each in slices if each.rows or each.day in recipe.days}
        new = unwanted - {source.slices[id].content for id in source.slices.keys() & recipe.admitted}
        repeats = source.repeating(waiting - declined, unwanted)
        declined.update(*(ids for ids in repeats if any(source.slices[id].content in new for id in ids)))
    for id in waiting:
        day = source.day(id, start)
        inside = day == WHOLE or start <= day <= last
        (found.declined if id in declined else found.pending if inside else found.outside).add(id)
    return found


def draft(ws: Workspace, recipe: Recipe, request: Request, rules: Rules) -> tuple[Edit, list[str]]:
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

    logic = draft_logic(ws, recipe, request, rules)
    releases.keep_logic(ws.ledger, (each for timeline in logic.timelines.values() for _, each in timeline))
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
    admit: set[int] = set()
    declined = 0
    notes: list[str] = []
    for source in catalogs(ws, after).values():
        notes += _rowless(source, ws.today)
        waiting = backlog(ws, source, after, rules)
        wanted = set(asked) | new | {WHOLE}
        if source.reading.kind == "dimension":
            # Rows from days that no one has covered are still in force on these.
            wanted |= set(span(start, max(days))) - recipe.days
        admit |= {id for id in waiting.pending if source.day(id, start) in wanted}
        declined += sum(source.day(id, start) in asked for id in waiting.declined)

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
    if declined and request.days:
        notes.append(f"This range has {count(declined, 'declined slice')}, left out. See `backfill status`.")
    return edit.but(days=frozenset(new), admit=frozenset(admit)), notes


def remaining(edit: Edit, recipe: Recipe, rules: Rules) -> Edit:
    """What an edit still has to do to a newer recipe: less what is done, and what has been declined."""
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


def apply(ws: Workspace, recipe: Recipe, edit: Edit, rules: Rules) -> Recipe:
    logic = {table: timeline for table, timeline in {**recipe.logic, **edit.logic}.items() if timeline}
    admitted = set(recipe.admitted)
    for table, timeline in edit.logic.items():
        if timeline and timeline[-1].logic.kind == "raw" and table in recipe.logic:
            old, new = catalog(ws, recipe.logic[table][-1].logic), catalog(ws, timeline[-1].logic)
            admitted |= {id for id in _carried_over(old, new, recipe) if not rules.declines(id)}
    days = recipe.days | edit.days
    # Published days were built without what lies before their `start`, and must not lose their place for want of it.
    earlier = span(edit.start, recipe.start - DAY) if recipe.days else []
    models = {timeline[-1].logic.declared_as for timeline in logic.values()}
    formulas = {name: each for name, each in {**recipe.formulas, **edit.formulas}.items() if each.model in models}
    return replace(
        recipe,
        start=min(recipe.start, edit.start),
        days=days,
        withheld=recipe.withheld.union(edit.withhold, earlier) - days,
        admitted=frozenset((admitted | edit.admit) - edit.retract),
        logic=logic,
        series={table: name for table, name in {**recipe.series, **edit.series}.items() if name in logic},
        formulas={name: formulas.get(name, metric.formula) for name, metric in ws.settings.metrics.items()},
    )


def whole_batches(ws: Workspace, recipe: Recipe, slices: Set[int]) -> set[int]:
    """The batches that have no slices but these. Declined as batches, they stay so if new settings move their rows."""
    contents = (each for source in catalogs(ws, recipe).values() for each in source.contents.values())
    return {each.batch for each in contents if each.slices and all(one.id in slices for one in each.slices)}


def _rowless(source: Catalog, today: date) -> Iterable[str]:
    """Today's deliveries that have nothing to admit, and so reach no check, though they were meant to."""
    for id, contents in source.contents.items():
        batch = source.batches[id]
        if not (contents.slices or contents.refusal) and batch.landed_on == today.isoformat():
            if rows := contents.quarantine.get("rows"):
                yield f"{count(rows, 'bad row')} of {batch.path} set aside in quarantine.{source.source}, leaving none."
            elif source.reading.snapshots:
                yield f"{batch.path} has no rows, so it is not taken as a snapshot: it would end every key."


def _carried_over(old: Catalog, new: Catalog, recipe: Recipe) -> Iterable[int]:
    """Read anew, an admitted batch may have rows on other days. They are as admitted as it is."""
    published = {batch_of(id) for id in recipe.admitted & old.slices.keys()}
    for id in new.slices.keys() - old.slices.keys():
        sibling = id ^ 1
        if sibling in old.slices:
            if sibling in recipe.admitted:
                yield id
        elif batch_of(id) in published and (day_of(id) in recipe.days or new.opens_early or day_of(id) == WHOLE):
            yield id


def _with_windows(after: Recipe, before: Recipe, edit: Edit, asked: frozenset[date], last: date) -> set[date]:
    """The days asked for, and those that their windows read."""
    graph, published = Graph(after), Graph(before)
    need = {table: set(asked) for table in graph.order}
    for table in reversed(graph.order):
        if table in edit.logic and table in before.logic:
            need[table] |= published.days(table) - {WHOLE}  # a wider window must not cost a table its days
        for read in graph.inputs(table):
            if graph.logic(read.table).is_dimension or not graph.logic(read.table).is_partitioned:
                continue
            if graph.logic(table).kind == "daily":
                need[read.table] |= union(read.window.reads(day, after.start, last) for day in need[table])
            elif graph.logic(table).kind == "whole":
                need[read.table] |= need[table]
    return set().union(*need.values())
