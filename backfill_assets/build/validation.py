"""Checking a project's SQL against its declared columns, with no data."""

from collections.abc import Collection
from datetime import date

from backfill_assets import sql
from backfill_assets.build import models
from backfill_assets.build.faults import DataError, ModelError, explained
from backfill_assets.core.logic import Logic
from backfill_assets.errors import ProjectError, suggest
from backfill_assets.project import refusals
from backfill_assets.project.document import Location
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Model
from backfill_assets.store import views


def validate(project: Project, *, only_logic: bool = False) -> dict[str, dict[str, str]]:
    """Each table's columns and types. Raises ProjectError for the first thing that would not compile."""
    types: dict[str, dict[str, str]] = {}
    if not only_logic:
        refusals.refuse(project)
    with sql.connect(project.settings.timezone) as db:
        db.execute(f"CREATE VIEW days (day) AS {sql.members(list[date](), 'DATE')}")
        for table, logic in project.logic.items():
            types[table] = _columns(db, logic)
            views.define(db, table, views.nothing(types[table].items()))
            where = ["sources", logic.source] if logic.reading else ["models", table]
            _require_columns(project, where, project.table(logic), types[table])
            for view in logic.views.keys() & project.settings.models.keys():
                columns = [name for name, *_ in db.execute(f"DESCRIBE {sql.table(view)}").fetchall()]
                _require_columns(project, ["models", view], project.settings.models[view], columns)
        for location, query in [] if only_logic else _expressions(project):
            try:
                db.execute(f"DESCRIBE {query}")
            except sql.mistakes() as error:
                raise project.document.error(location, f"{sql.cause(error).rstrip('.!')}. Correct it there.") from None
    return types


def _require_columns(project: Project, where: Location, wants: Model, columns: Collection[str]) -> None:
    for setting in ("key", "not_null"):
        for name in set(getattr(wants, setting)).difference(columns):
            raise project.document.error([*where, setting], f"there is no column {name}. {suggest(name, columns)}")


def _columns(db: sql.Connection, logic: Logic) -> dict[str, str]:
    if reading := logic.reading:
        if logic.kind == "staging" and reading.valid_from:
            return reading.types | dict.fromkeys(["valid_from", "valid_to"], reading.types[reading.valid_from])
        return ({"day": "DATE"} if logic.is_partitioned else {}) | reading.types
    try:
        with explained(logic):
            if logic.is_python:
                for name, text in logic.views.items():
                    views.define(db, name, text)
                return logic.columns
            return dict(models.execute(db, logic)[0].columns)
    except (ModelError, DataError) as error:
        raise ProjectError(str(error)) from None


def _expressions(project: Project) -> list[tuple[Location, str]]:
    """Every piece of SQL in backfill.yaml, as a query."""
    settings = project.settings
    expressions: list[tuple[Location, str]] = []

    def add(location: Location, table: str, selected: str | None, by: tuple[str, ...] = ()) -> None:
        grouped = f"GROUP BY {sql.names(by)}" if by else ""
        if selected:
            expressions.append((location, f"SELECT ({selected}\n) FROM {sql.table(table)} {grouped}"))

    for name, source in settings.sources.items():
        add(["sources", name, "deleted_when"], f"raw.{name}", source.deleted_when)
    for name, metric in settings.metrics.items():
        add(["metrics", name, "by"], metric.model, "1", metric.by)
        add(["metrics", name, "value"], metric.model, f"{metric.value}\n) + (count(*)")
        add(["metrics", name, "filter"], metric.model, metric.filter)
    for name, check in settings.checks.items():
        given = check.model_dump()
        for setting, value in given.items():
            table = given["against"] if setting.startswith("against_") else check.table
            if setting in {"value", "against_value", "where", "expect"}:
                add(["checks", name, setting], table, value)
            elif setting in {"column", "columns", "against_columns", "by"}:
                add(["checks", name, setting], table, sql.names([value] if isinstance(value, str) else value))
            elif setting == "sql":
                expressions.append((["checks", name, setting], value))
    return expressions + [(["canary", "queries", name], query) for name, query in settings.canary.queries.items()]
