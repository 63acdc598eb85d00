"""How edited project files become changes to the logic timeline."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from backfill_assets.core.catalog import Catalogs, sources_of
from backfill_assets.core.contracts import Formula
from backfill_assets.core.graph import Graph
from backfill_assets.core.head import Head
from backfill_assets.core.logic import Logic
from backfill_assets.core.recipes import Entry, Recipe, Timeline, formula_key, logic_key
from backfill_assets.core.requests import Request
from backfill_assets.errors import UsageError


@dataclass
class LogicEdit:
    timelines: dict[str, Timeline] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)
    formulas: dict[str, Formula] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    """Edited tables and metrics that this request leaves as they are published."""
    declined: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    """Those that cannot change without the others."""

    def notes(self) -> Iterator[str]:
        if self.waiting:
            yield (
                f"An edit to {', '.join(self.waiting)} is waiting: this run keeps the published logic. "
                "Release it with `backfill run --kind correction`."
            )
        if self.declined:
            yield (
                f"The edit to {', '.join(self.declined)} was declined, so it is left out. Undo it in the project's "
                "files, or a later edit there will bring it along. `backfill status` says how to readmit it."
            )
        if self.blocked:
            yield (
                f"The change to {', '.join(self.blocked)} is left out, since a table would lack one of its inputs. "
                "If that table is an older series, list it under `retired` in backfill.yaml."
            )


def edited(head: Head) -> dict[str, Timeline]:
    """Each table that the project adds, changes or removes, with the timeline that would apply to all history."""
    recipe, declared = head.recipe, head.declared.logic.values()
    wanted = {code.table: code for code in (logic.in_series(dict(recipe.series)) for logic in declared)}
    timelines: dict[str, Timeline] = {
        table: (Entry(date.min, logic),)
        for table, logic in wanted.items()
        if table not in recipe.logic or recipe.newest(table).version != logic.version
    }
    retired = Graph(recipe).downstream(head.declared.retired)
    for table, timeline in recipe.logic.items():
        # An older series stays, with the logic it had, until it is retired or the project drops its table.
        if table not in wanted and (table in retired or timeline[-1].logic.declared_as not in head.declared.logic):
            timelines[table] = ()
    return timelines


def edited_formulas(head: Head) -> dict[str, Formula]:
    formulas = {name: metric.formula for name, metric in head.declared.terms.metrics.items()}
    return {name: formula for name, formula in formulas.items() if head.recipe.formulas.get(name, formula) != formula}


def draft_logic(head: Head, request: Request, catalogs: Catalogs) -> LogicEdit:
    recipe, decisions = head.recipe, head.decisions
    edit, changes = LogicEdit(), edited(head)
    declined = {table for table, timeline in changes.items() if logic_key(table, timeline) in decisions.logic}
    # What was declined for all history may be offered again as a new definition, if it is the only edit.
    if (request.from_date or request.kind == "migration") and declined == changes.keys():
        declined = set()
    for table, timeline in changes.items():
        # A new model was written against the edits of its inputs, so it waits with them.
        reads_an_edit = bool(timeline) and not set(timeline[-1].logic.upstream).isdisjoint(edit.waiting)
        if table in declined:
            edit.declined.append(table)
        elif request.is_routine and (reads_an_edit or not _just_starts(recipe, table, timeline, catalogs)):
            edit.waiting.append(table)
        else:
            edit.timelines[table] = timeline
    for name, formula in edited_formulas(head).items():
        # One that was declined with an earlier edit of its model is offered again with the next.
        is_rewritten = not request.is_routine and recipe.series.get(formula.model, formula.model) in edit.timelines
        if formula_key(name, formula) in decisions.logic and not is_rewritten:
            edit.declined.append(name)
        elif request.is_routine:
            edit.waiting.append(name)
        else:
            edit.formulas[name] = formula
    changed = [table for table, timeline in edit.timelines.items() if timeline and table in recipe.logic]
    if request.kind == "migration" or request.from_date:
        _require_models(request, recipe, edit, changed)
    if request.kind == "migration":
        _migrate(head, edit, changed, request.series)
    elif request.from_date:
        for table in changed:
            earlier = tuple(entry for entry in recipe.logic[table] if entry.since < request.from_date)
            edit.timelines[table] = (*earlier, Entry(request.from_date, edit.timelines[table][0].logic))
    (edit.waiting if request.is_routine else edit.blocked).extend(drop_orphans(recipe, edit.timelines))
    return edit


def drop_orphans(recipe: Recipe, timelines: dict[str, Timeline]) -> list[str]:
    """Take out the changes that would leave a table without one of its inputs. Returns their tables."""
    dropped: list[str] = []
    while True:
        after = {table: timeline for table, timeline in {**recipe.logic, **timelines}.items() if timeline}
        broken = [
            table if timelines.get(table) and name not in timelines else name
            for table, timeline in after.items()
            for _, logic in timeline
            for name in logic.upstream
            if name not in after or _is_other_parent(logic, after[name][-1].logic)
        ]
        if not broken:
            return dropped
        del timelines[broken[0]]
        dropped.append(broken[0])


def _is_other_parent(child: Logic, upstream: Logic) -> bool:
    """A child is written for its parent's settings, so the two change together."""
    return (
        child.parent is not None and child.parent.table == upstream.table and child.parent.reading != upstream.reading
    )


def _just_starts(recipe: Recipe, table: str, timeline: Timeline, catalogs: Catalogs) -> bool:
    """Whether a table is new, or is a source that has published no row yet."""
    if table not in recipe.logic:
        return True
    logic = recipe.newest(table)
    if not timeline or logic.reading is None:
        return False
    return recipe.admitted.isdisjoint(sources_of(recipe.logic, catalogs)[logic.source].slices)


def _require_models(request: Request, recipe: Recipe, edit: LogicEdit, changed: list[str]) -> None:
    if request.kind == "migration" and request.from_date:
        raise UsageError("A migration covers all history in its new tables. Give either it or a from-date.")
    what = "A from-date" if request.from_date else "A migration"
    if not changed:
        raise UsageError(f"{what} needs an edited model, and every model is as published. Edit one first.")
    if request.from_date and edit.formulas:
        raise UsageError(
            f"A from-date applies to models, but the formula of {', '.join(edit.formulas)} is edited too, and that "
            "is for all history. Release the two edits one after the other, or use a migration."
        )
    for table in changed:
        old, new = recipe.newest(table), edit.timelines[table][0].logic
        if new.reading:
            raise UsageError(
                f"{what} applies to models, but the settings of source {new.source} are edited too. "
                "Run those alone first, as a correction."
            )
        if request.from_date and not (old.is_partitioned and new.is_partitioned):
            raise UsageError(f"{table} has no days, so it cannot change from a date. Use a correction or a migration.")


def _migrate(head: Head, edit: LogicEdit, changed: list[str], suffix: str) -> None:
    """Put the edited tables, and all that are built from them, under new names."""
    if not (suffix.isascii() and suffix.isidentifier() and suffix.islower()):
        raise UsageError(f"{suffix!r} cannot end a table's name. Use lower-case letters, digits and _, as v2.")
    recipe = head.recipe
    declared = Graph(Recipe(logic={table: (Entry(date.min, logic),) for table, logic in head.declared.logic.items()}))
    for table in declared.downstream(edit.timelines[name][0].logic.declared_as for name in changed):
        edit.series[table] = name = f"{table}_{suffix}"
        if name in recipe.logic or name in head.declared.logic:
            raise UsageError(f"The table {name} exists already. Name this series otherwise, with --series.")
        edit.timelines.pop(recipe.series.get(table, table), None)
    for table, name in edit.series.items():
        logic: Logic = head.declared.logic[table].in_series({**recipe.series, **edit.series})
        edit.timelines[name] = (Entry(date.min, logic),)
