"""Confining a request's edit to its scope. The rest stays pending, and `checks/scope.py` proves the result."""

import re
from collections.abc import Iterator, Set
from datetime import date

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog, Catalogs, Sources, sources_of
from backfill_assets.core.days import count, describe
from backfill_assets.core.deliveries import batch_of, day_of
from backfill_assets.core.head import Head
from backfill_assets.core.parts import Part, tag_of, value_digest
from backfill_assets.core.portions import slice_of, without
from backfill_assets.core.pseudonyms import pseudonym
from backfill_assets.core.recipes import Edit
from backfill_assets.core.scopes import Scope, described, values_of
from backfill_assets.errors import UsageError, suggest
from backfill_assets.store import landed, parts, scopes, views
from backfill_assets.workspace import Workspace

_MOST_NAMED = 5


def resolved(ws: Workspace, scope: Scope) -> Scope:
    """A scope as the tables spell it. A value that they keep only as a hash is recorded only as that hash."""
    sources = ws.settings.sources.values()
    known = {name for source in sources for name in source.types}
    known.update(*(views.columns(versions) for versions in ws.release().tables.values()))
    spellings = {name.lower(): name for name in sorted(known)}
    found = set()
    for given, value in scope:
        if (name := spellings.get(given.lower())) is None:
            raise UsageError(f"No source or table has a column {given}, so it is no scope. {suggest(given, known)}")
        if name == "day":
            raise UsageError("`day` is no scope. Give the days as a range: backfill run START END")
        columns = [source.columns[own] for source in sources for own in source.types if own.lower() == name.lower()]
        for column in columns:
            if not value or (column.personal and re.fullmatch("[0-9a-f]{64}", value)):
                found.add((name, value))
            elif texts := scopes.as_typed(ws.engine.db, [value], column.sql_type):
                found.add((name, pseudonym(ws.ledger.salt(), texts[0]) if column.personal else texts[0]))
            elif not any(scopes.as_typed(ws.engine.db, [value], other.sql_type) for other in columns):
                raise UsageError(f"{name} has the type {column.type}, which {value!r} does not fit. Correct the scope.")
        if not columns:
            found.add((name, value))
    return tuple(sorted(found))


def confined(ws: Workspace, head: Head, scope: Scope, edit: Edit, catalogs: Catalogs) -> tuple[Edit, list[str]]:
    """An edit with only the scope's rows, and what a person should know."""
    recipe, sources = head.recipe, sources_of({**head.recipe.logic, **edit.logic}, catalogs)
    sql.use_zone(ws.engine.db, ws.settings.timezone)
    scoped = {name: source for name, source in sources.items() if values_of(scope, source.reading.types)}
    admit: set[int] = set()
    notes: list[str] = []
    for source in scoped.values():
        inside, mixed = _sorted_out(ws, source, source.own(edit.admit), scope)
        admit |= source.set_of(part.slice for part in inside)
        notes += _about_mixed(source, mixed, scope)

    # A new day on which only others have rows is not published as empty, and an open day is not taken as ended.
    with_rows, with_others = (_days_with_rows(scoped, ids, edit.start) for ids in (admit, edit.admit))
    days = edit.days - recipe.incomplete - (with_others - with_rows)
    if not (days or recipe.days):
        raise UsageError(
            f"Nothing is published yet, and no day asked for has rows with {described(scope)}. "
            "Give a range that has some, or leave out --scope."
        )
    if left_out := edit.days - recipe.days - days:
        notes.append(f"Not published: {describe(left_out)}, which has no rows with {described(scope)}.")
    if not admit and not (edit.logic or edit.formulas):
        notes.append(f"No pending rows have {described(scope)} on these days.")
    for name in sources.keys() - scoped.keys():
        admit |= _needed(sources[name], edit, days, head)
    admit = {id for id in admit if day_of(id) not in left_out or _is_dimension_row(sources, id)}
    for name, source in sources.items():
        if rows := sum(slice.rows for slice in source.among(without(edit.admit, admit))):
            why = "outside the scope" if name in scoped else f"since {name} has no column {scope[0][0]}"
            notes.append(f"Still pending: {count(rows, 'row')} of {name}, {why}.")
    return edit.but(days=days, incomplete=edit.incomplete & days, admit=frozenset(admit)), notes


def scopes_in(ws: Workspace, ids: Set[int], sources: Sources) -> str:
    """Names the scopes of some slices' rows, as `region = eu; region = us`. Empty if they have no rows."""
    found: set[Scope] = set()
    for source in sources.values():
        if source.reading.has_parts and (own := source.own(ids)):
            columns, rows = source.reading.scope, landed.scan(ws.engine, source, own, ws.settings.timezone)
            texts = ", ".join(parts.text_sql([name]) for name in columns)
            values = ws.engine.db.execute(f"SELECT DISTINCT {texts} FROM {rows}").fetchall()
            found.update(tuple(zip(columns, row, strict=True)) for row in values)
    more = [f"and {len(found) - _MOST_NAMED} more"] if len(found) > _MOST_NAMED else []
    return "; ".join([*map(described, sorted(found)[:_MOST_NAMED]), *more])


def _sorted_out(ws: Workspace, source: Catalog, ids: Set[int], scope: Scope) -> tuple[list[Part], list[Part]]:
    """The parts that are in the scope, and those that have rows both in it and outside it."""
    reading, db = source.reading, ws.engine.db
    declared = values_of(scope, reading.scope if reading.has_parts else ())
    digests = {
        name: set(map(value_digest, scopes.as_typed(db, values, reading.types[name])))
        for name, values in declared.items()
    }
    found = [
        part
        for part in source.parts_in(ids)
        if not digests or any(all(owner[name] in digests[name] for name in digests) for owner in part.owners)
    ]
    others = {name: reading.types[name] for name in values_of(scope, reading.types) if name not in declared}
    if not (others and found):
        return found, []
    # No part is cut by these columns, so each goes by all its rows. One with no rows goes by all its file's.
    files = {part.slice.batch for part in found}
    rows = landed.scan(ws.engine, source, (id for id in source.slices if batch_of(id) in files), ws.settings.timezone)
    label = parts.text_sql(parts.label_columns(reading)) if reading.has_parts else "NULL"
    of_part: dict[tuple[int, int], set[bool]] = {}
    of_file: dict[int, set[bool]] = {}
    for id, text, is_inside in db.execute(
        f"SELECT DISTINCT _slice, {label}, {scopes.inside_sql(db, scope, others)} FROM {rows}"
    ).fetchall():
        of_part.setdefault((id, 0 if text is None else tag_of(text)), set()).add(is_inside)
        of_file.setdefault(batch_of(id), set()).add(is_inside)
    judged = [(part, of_part.get((part.slice.id, part.tag)) or of_file.get(part.slice.batch)) for part in found]
    return [part for part, sides in judged if sides == {True}], [
        part for part, sides in judged if sides == {True, False}
    ]


def _about_mixed(source: Catalog, mixed: list[Part], scope: Scope) -> Iterator[str]:
    if paths := sorted({source.batches[part.slice.batch].path for part in mixed if part.slice.rows}):
        columns = ", ".join(dict.fromkeys([*source.reading.scope, *values_of(scope, source.reading.types)]))
        advice = f"To admit a file in part, set `scope: [{columns}]` for the source {source.source}."
        if source.reading.kind == "dimension":
            advice = "A dimension's file is not admitted in part: deliver those rows in a file of their own."
        yield (
            f"{count(len(paths), 'file')}, such as {paths[0]}, with rows both inside and outside the scope on one day. "
            f"They stay pending. {advice}"
        )


def _days_with_rows(sources: Sources, ids: Set[int], start: date) -> set[date]:
    feeds = (source for source in sources.values() if source.reading.has_days)
    by_day = (source.by_day(ids, start).items() for source in feeds)
    return {day for days in by_day for day, slices in days if any(slice.rows for slice in slices)}


def _needed(source: Catalog, edit: Edit, days: Set[date], head: Head) -> set[int]:
    """A source without the column has no row in any scope. It gives only what new days, or its first rows, need."""
    own, recipe = source.own(edit.admit), head.recipe
    if f"raw.{source.source}" not in recipe.logic:
        return own
    if source.reading.kind == "dimension" and source.reading.dated_by:
        last = max(days, default=date.min)
        return {id for id in own if (day := source.day(id, edit.start)) <= last and day not in recipe.days}
    return {id for id in own if source.day(id, edit.start) in days}


def _is_dimension_row(sources: Sources, id: int) -> bool:
    """Such a row is in force on later days too, so it does not wait for its own."""
    return any(slice_of(id) in source.slices for source in sources.values() if source.reading.kind == "dimension")
