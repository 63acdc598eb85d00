"""Running a model on a unit test's rows, and comparing what it makes."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from backfill_assets import sql
from backfill_assets.build import floats, models
from backfill_assets.build.faults import DataError, ModelError, explained
from backfill_assets.build.validation import EmptyTables, columns_of
from backfill_assets.core.logic import Logic
from backfill_assets.core.versions import Shape
from backfill_assets.errors import ProjectError, suggest
from backfill_assets.project.loader import Project
from backfill_assets.project.unit_tests import Rows, UnitTest
from backfill_assets.store import views
from backfill_assets.store.helpers import defined


@dataclass(frozen=True)
class UnitTestResult:
    name: str
    model: str
    status: Literal["pass", "fail", "skip"]
    message: str = ""
    missing: list[sql.Row] = field(default_factory=list)
    unexpected: list[sql.Row] = field(default_factory=list)


def run_unit_test(project: Project, shapes: Mapping[str, Shape], test: UnitTest) -> UnitTestResult:
    if test.skipped_because:
        return UnitTestResult(test.name, test.model, "skip", test.skipped_because)
    logic = project.logic[test.model]
    if logic.hides_day:  # Its rows are wanted as dbt makes them.
        logic = logic.model_copy(update={"kind": "unpartitioned"})
    try:
        with sql.connect(logic.timezone) as db:
            logic = _with_given_rows(project, EmptyTables(db, shapes), logic, test)
            with explained(logic):
                query = models.execute(db, logic)[1]
            missing, unexpected = _differences(db, query, test.expect)
    except (ModelError, DataError) as error:
        return UnitTestResult(test.name, test.model, "fail", str(error))
    except sql.mistakes(ProjectError) as error:
        return UnitTestResult(test.name, test.model, "fail", f"{test.file}: {sql.cause(error)}")
    return UnitTestResult(test.name, test.model, "fail" if missing or unexpected else "pass", "", missing, unexpected)


def _with_given_rows(project: Project, tables: EmptyTables, logic: Logic, test: UnitTest) -> Logic:
    """Define the model's inputs. Returns it without the views and the ephemeral models that rows are given for."""
    db, days = tables.db, ["SELECT NULL::DATE AS day"]
    tables.show(logic.inputs, as_written=logic.hides_day)
    ephemeral = [name for name in test.given if "." not in name and name != "days"]
    with defined(db, logic.macros, logic.views):  # A view's columns are known only while it is defined.
        queries = {
            name: _cte(logic.text, name) if name in ephemeral else f"FROM {sql.table(name)}" for name in test.given
        }
        types = {name: columns_of(db, f"({query})") for name, query in queries.items()}
    for name, rows in test.given.items():
        query = _query(_with_days(project.logic.get(name), rows), types[name], name)
        views.define(db, f"given.{name}" if "." not in name else name, query)
        if types[name].get("day") == "DATE" and "." in name and not isinstance(rows, str):
            days.append(f"SELECT day FROM {sql.table(name)}")
    every_day = f"SELECT DISTINCT day FROM ({' UNION '.join(days)}) WHERE day IS NOT NULL"
    db.execute(f"CREATE OR REPLACE VIEW days AS {'FROM given.days' if 'days' in test.given else every_day}")
    kept = {name: text for name, text in logic.views.items() if name not in test.given}
    return logic.model_copy(update={"views": kept, "text": _without_ctes(logic.text, ephemeral)})


def _with_days(table: Logic | None, rows: Rows) -> Rows:
    """A row that has the column which dates its table need not repeat it as `day`."""
    column = table and (table.reading.day if table.reading else None if table.hides_day else table.day)
    if not column or isinstance(rows, str):
        return rows
    return [{"day": str(row[column])[:10]} | row if row.get(column) else row for row in rows]


def _query(rows: Rows, types: Mapping[str, str], table: str) -> str:
    """The rows with these columns and types. A column that a row leaves out is null."""
    if isinstance(rows, str):
        return rows
    selects = [views.nothing(types.items())]
    for row in rows:
        values = {_column(name, types, table): value for name, value in row.items()}
        selects.append("SELECT " + ", ".join(f"{_literal(values.get(name))}::{kind}" for name, kind in types.items()))
    return " UNION ALL ".join(selects)


def _column(name: str, types: Mapping[str, str], table: str) -> str:
    for column in types:
        if column.lower() == name.lower():
            return column
    raise ProjectError(f"{table} has no column {name}. {suggest(name, types)}")


def _literal(value: Any) -> str:
    if isinstance(value, dict | list):
        return f"{sql.literal(json.dumps(value))}::JSON"
    return sql.literal(value if value is None or isinstance(value, bool) else str(value))


def _differences(db: sql.Connection, query: str, expected: Rows) -> tuple[list[sql.Row], list[sql.Row]]:
    """The rows that are missing, and those that are too many. Only the columns that are expected count."""
    returned = columns_of(db, f"({query})")
    names = (
        columns_of(db, f"({expected}\n)") if isinstance(expected, str) else [name for row in expected for name in row]
    )
    types = {
        column: returned[column] for column in (_column(name, returned, "The model") for name in names)
    } or returned
    # The last digits of a float vary with the order of a sum.
    texts = ", ".join(
        f"printf('%.12g', {sql.name(name)}::{kind})" if kind in floats.TYPES else f"{sql.name(name)}::{kind}::VARCHAR"
        for name, kind in types.items()
    )
    wanted, made = (
        Counter(db.execute(f"SELECT {texts} FROM ({side}\n) ORDER BY ALL").fetchall())
        for side in (_query(expected, _exact(db, types, expected), "The model"), query)
    )
    missing, unexpected = (
        [dict(zip(types, row, strict=True)) for row in rows.elements()] for rows in (wanted - made, made - wanted)
    )
    return missing, unexpected


def _exact(db: sql.Connection, types: dict[str, str], expected: Rows) -> dict[str, str]:
    """Refuse an expected number that the column's type would round, or 2.5 would pass for 3."""
    for row in () if isinstance(expected, str) else expected:
        for name, value in row.items():
            kind = types[_column(name, types, "The model")]
            is_fixed = kind.startswith("DECIMAL") or kind.endswith(("INTEGER", "INT"))
            if is_fixed and sql.value(db, f"SELECT {_literal(value)}::{kind}::DOUBLE <> {_literal(value)}::DOUBLE"):
                raise ProjectError(f"{name} is expected to be {value}, and its type, {kind}, cannot hold that.")
    return types


def _cte(text: str, name: str) -> str:
    """A query for one of a model's common table expressions."""
    import sqlglot

    ctes = sqlglot.parse_one(text, dialect="duckdb").args["with_"]
    return f"{ctes.sql('duckdb')} FROM {sql.name(name)}"


def _without_ctes(text: str, names: list[str]) -> str:
    if not names:
        return text
    import sqlglot

    tree = sqlglot.parse_one(text, dialect="duckdb")
    for cte in tree.args["with_"].expressions:
        if cte.alias in names:
            cte.set("this", sqlglot.parse_one(f"FROM {sql.table(f'given.{cte.alias}')}", dialect="duckdb"))
    return tree.sql("duckdb")
