"""Checking a project's SQL against its declared columns, with no data."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import date

from backfill_assets import sql
from backfill_assets.build import models
from backfill_assets.build.faults import DataError, ModelError, explained
from backfill_assets.core.contracts import DbtTest, Query
from backfill_assets.core.logic import Logic
from backfill_assets.core.versions import Shape
from backfill_assets.errors import Mistakes, ProjectError, suggest
from backfill_assets.project import refusals
from backfill_assets.project.document import Location
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Model
from backfill_assets.store import views
from backfill_assets.store.helpers import defined


def validate(project: Project, *, only_logic: bool = False) -> dict[str, dict[str, str]]:
    """Each table's columns and types. Raises ProjectError with all that would not compile."""
    mistakes = Mistakes()
    shapes = check(project, mistakes, only_logic=only_logic)
    mistakes.raise_if_any()
    return {table: dict(shape.columns) for table, shape in shapes.items()}


def check(project: Project, mistakes: Mistakes, *, only_logic: bool = False) -> dict[str, Shape]:
    """The shape of each table that compiles. What reads one that does not is passed over."""
    if not only_logic:
        with mistakes.gathered():
            refusals.refuse(project)
    with sql.connect(project.settings.timezone) as db:
        tables = EmptyTables(db)
        for logic in project.logic.values():
            if all(table in tables.shapes for table in logic.inputs):
                with mistakes.gathered():
                    mistakes += _check_table(project, tables, logic)
        if not only_logic:
            mistakes += _check_settings(project, tables)
    return tables.shapes


class EmptyTables:
    """The tables that have compiled, as views with no rows."""

    def __init__(self, db: sql.Connection, shapes: Mapping[str, Shape] | None = None) -> None:
        self.db, self.shapes = db, dict(shapes or {})
        self._defined: dict[str, str] = {}
        db.execute(f"CREATE VIEW days (day) AS {sql.members(list[date](), 'DATE')}")

    def show(self, tables: Collection[str], *, as_written: bool = False) -> None:
        for table in tables:
            shape = self.shapes[table]
            query = views.nothing(shape.columns)
            if as_written and "day" in shape.hidden:
                query = views.without_added_day(dict(shape.columns), query)
            if self._defined.get(table) != query:
                views.define(self.db, table, query)
                self._defined[table] = query


def _check_table(project: Project, tables: EmptyTables, logic: Logic) -> Iterator[str]:
    tables.show(logic.inputs, as_written=logic.hides_day)
    try:
        with explained(logic), defined(tables.db, logic.macros, logic.views):
            shape = _shape(tables.db, logic)
            of_views = {
                view: columns_of(tables.db, sql.table(view)) for view in logic.views if view in project.settings.models
            }
    except (ModelError, DataError) as error:
        raise ProjectError(str(error)) from None
    tables.shapes[logic.table] = shape
    where = ["sources", logic.source] if logic.reading else ["models", logic.table]
    yield from _missing_columns(project, where, project.table(logic), dict(shape.columns), logic)
    for view, columns in of_views.items():
        yield from _missing_columns(project, ["models", view], project.settings.models[view], columns, logic)


def _missing_columns(
    project: Project, where: Location, wants: Model, columns: Collection[str], logic: Logic
) -> Iterator[str]:
    # dbt lets its YAML describe columns that are gone.
    for setting in ("key", "not_null") if logic.hides_day else ("key", "not_null", "column_descriptions"):
        for name in getattr(wants, setting):
            if name not in columns:
                yield str(
                    project.document.error([*where, setting], f"there is no column {name}. {suggest(name, columns)}")
                )


def _shape(db: sql.Connection, logic: Logic) -> Shape:
    if reading := logic.reading:
        if logic.kind == "staging" and reading.valid_from:
            columns = reading.types | dict.fromkeys(["valid_from", "valid_to"], reading.types[reading.valid_from])
        else:
            columns = ({"day": "DATE"} if logic.is_partitioned else {}) | reading.types
        return Shape(tuple(columns.items()))
    if logic.is_python:
        return models.shaped(logic, logic.columns)[0] if logic.day else Shape(tuple(logic.columns.items()))
    db.execute(f"CREATE OR REPLACE TEMP TABLE output AS {logic.text}")
    return models.shaped(logic, columns_of(db, "output"))[0]


def columns_of(db: sql.Connection, table: str) -> dict[str, str]:
    relation = db.sql(f"FROM {table}")
    return {name: str(kind) for name, kind in zip(relation.columns, relation.types, strict=True)}


def _check_settings(project: Project, tables: EmptyTables) -> Iterator[str]:
    """Every piece of SQL in the settings."""
    is_complete = tables.shapes.keys() == project.logic.keys()
    for location, reads, query, check in _queries(project):
        if not (all(table in tables.shapes for table in reads) if reads else is_complete):
            continue
        tables.show(reads or tables.shapes, as_written=isinstance(check, DbtTest))
        helpers: AbstractContextManager[None] = (
            defined(tables.db, check.macros, check.views) if check else nullcontext()
        )
        try:
            with helpers:
                tables.db.execute(f"DESCRIBE {query}")
        except sql.mistakes() as error:
            yield str(project.document.error(location, f"{sql.cause(error).rstrip('.!')}. Correct it there."))


def _queries(project: Project) -> Iterator[tuple[Location, Collection[str], str, Query | None]]:
    """Each with where it is written, the tables that it reads if they are known, and the check that it is."""
    settings = project.settings
    expressions: list[tuple[Location, str, str | None, tuple[str, ...]]] = []
    for name, source in settings.sources.items():
        expressions.append((["sources", name, "deleted_when"], f"raw.{name}", source.deleted_when, ()))
    for name, metric in settings.metrics.items():
        expressions.append((["metrics", name, "by"], metric.model, "1", metric.by))
        expressions.append((["metrics", name, "value"], metric.model, f"{metric.value}\n) + (count(*)", ()))
        expressions.append((["metrics", name, "filter"], metric.model, metric.filter, ()))
    for name, check in settings.checks.items():
        if isinstance(check, Query):
            yield ["checks", name, "sql"], check.reads, check.sql, check
            continue
        given = check.model_dump()
        for setting, value in given.items():
            table = given["against"] if setting.startswith("against_") else check.table
            if setting in {"value", "against_value", "where", "expect"}:
                expressions.append((["checks", name, setting], table, value, ()))
            elif setting in {"column", "columns", "against_columns", "by"}:
                names = sql.names([value] if isinstance(value, str) else value)
                expressions.append((["checks", name, setting], table, names, ()))
    for location, table, selected, by in expressions:
        if selected:
            grouped = f"GROUP BY {sql.names(by)}" if by else ""
            yield location, [table], f"SELECT ({selected}\n) FROM {sql.table(table)} {grouped}", None
    for name, query in settings.canary.queries.items():
        yield ["canary", "queries", name], (), query, None
