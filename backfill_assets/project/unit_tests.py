"""Unit tests: a few given rows of a model's inputs, and the rows that it should make of them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator

from backfill_assets.core.values import Section
from backfill_assets.errors import Mistakes, suggest
from backfill_assets.project.dbt.importer import DbtProject
from backfill_assets.project.dbt.manifest import Node, is_ephemeral
from backfill_assets.project.document import Document
from backfill_assets.project.loader import Project

Rows = list[dict[str, Any]] | str
"""Rows by column, or a query for them."""


@dataclass(frozen=True)
class UnitTest:
    name: str
    file: str
    model: str
    given: dict[str, Rows] = field(default_factory=dict)
    """By the name of a table, a view, or the common table expression that an ephemeral model became."""
    expect: Rows = ""
    skipped_because: str | None = None


def _from_csv(rows: Any) -> Any:
    if not isinstance(rows, str):
        return rows or []
    header, *records = csv.reader(io.StringIO(rows.strip()), skipinitialspace=True)
    if any(len(record) != len(header) for record in records):
        raise ValueError(f"each row needs {len(header)} values, as the header has. Correct it")
    return [
        {name.strip(): value.strip() or None for name, value in zip(header, record, strict=True)} for record in records
    ]


_Written = Annotated[list[dict[str, Any]], BeforeValidator(_from_csv)]


class _Test(Section):
    name: str
    model: str
    description: str | None = None
    given: dict[str, _Written] = {}
    expect: _Written


class _File(Section):
    unit_tests: list[_Test]


def unit_tests(project: Project) -> list[UnitTest]:
    """Those in the project's `tests/`, and dbt's."""
    tests, mistakes = [], Mistakes()
    for path in sorted((project.root / "tests").rglob("[!._]*.y*ml")):
        with mistakes.gathered():
            document = Document(project.root, path.relative_to(project.root).as_posix())
            for place, test in enumerate(document.read_as(_File).unit_tests):
                logic = project.logic.get(test.model)
                if not logic or logic.reading:
                    models = [table for table, other in project.logic.items() if not other.reading]
                    problem = f"there is no stored model {test.model}. {suggest(test.model, models)}"
                    mistakes.add(document.error(["unit_tests", place, "model"], problem))
                    continue
                readable = [*logic.inputs, *logic.views, "days"]
                for table in test.given.keys() - readable:
                    problem = f"{test.model} does not read {table}. {suggest(table, readable)}"
                    mistakes.add(document.error(["unit_tests", place, "given", table], problem))
                tests.append(UnitTest(test.name, document.file, test.model, dict(test.given), test.expect))
    mistakes.raise_if_any()
    return [*tests, *_from_dbt(project)]


def _from_dbt(project: Project) -> Iterator[UnitTest]:
    if not (dbt := project.dbt):
        return
    for test in dbt.manifest.data.get("unit_tests", {}).values():
        model, path = dbt.manifest.nodes[test["depends_on"]["nodes"][0]], dbt.manifest.path_of(test)
        table = dbt.tables.get(model["unique_id"], "")
        overrides = {name: value for kind in (test.get("overrides") or {}).values() for name, value in kind.items()}
        given = {_input(dbt, model, fixture["input"]): _rows(dbt, fixture, path) for fixture in test["given"]}
        why = None
        if table not in dbt.files or table not in project.logic:
            why = "Its model is ephemeral, or is not carried over."
        elif overrides.pop("is_incremental", False):
            why = "It tests an incremental run, and only the whole-table SQL is used."
        elif overrides:
            why = f"It overrides {', '.join(overrides)}, and the SQL is already compiled. Run it with dbt."
        given.pop("", None)
        yield UnitTest(test["name"], path, table or model["name"], given, _rows(dbt, test["expect"], path), why)


def _input(dbt: DbtProject, model: Node, call: str) -> str:
    """What `ref('orders')` or `source('shop', 'orders')` is called in the model's SQL. `this` is not in it."""
    names = re.findall(r"""['"]([^'"]+)['"]""", call)
    version = re.search(r"""\b(?:v|version)\s*=\s*['"]?([\w.]+)""", call)
    for node in dbt.manifest.inputs_of(model):
        is_source = node["resource_type"] == "source"
        is_named = [node.get("source_name"), node["name"]] == names if is_source else node["name"] in names[:2]
        is_version = not version or str(node.get("version")) == version[1]
        if is_named and is_version and is_source == call.startswith("source"):
            return f"__dbt__cte__{node['alias']}" if is_ephemeral(node) else dbt.tables.get(node["unique_id"], "")
    return ""


def _rows(dbt: DbtProject, fixture: Node, path: str) -> Rows:
    rows = fixture["rows"] or []
    if isinstance(rows, str):
        return dbt.translated(rows, path)
    is_csv = fixture["format"] == "csv"
    return [{name: (value or None) if is_csv else value for name, value in row.items()} for row in rows]
