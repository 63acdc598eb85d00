"""Turning the SQL that dbt compiled for one warehouse into DuckDB's, over this project's tables."""

import re
from collections.abc import Mapping
from typing import Any

from backfill_assets.errors import ProjectError

TESTED = {"duckdb", "postgres"}
_DIALECTS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark", "alloydb": "postgres"}
_BACKTICKS = {"bigquery", "databricks", "spark", "glue", "mysql", "starrocks", "doris"}
_RELATION_OR_TEXT = re.compile(r"""(?<![\w.])\0(\d+)\0(?!\w)|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)

POSTGRES_MACROS = """
CREATE MACRO postgres_summand
    (x SMALLINT) AS x, (x INTEGER) AS x, (x BIGINT) AS x::DECIMAL(38, 0), (x HUGEINT) AS x::DECIMAL(38, 0), (x) AS x;
"""
"""PostgreSQL's sum of bigints is a numeric, so dividing it keeps the fraction. Its sum of integers is not."""


def with_tables(text: str, tables: Mapping[str, str], adapter: str) -> str:
    """Put a table of this project in place of each relation. One that a model only quotes as text stays."""
    quote, relations = "`" if adapter in _BACKTICKS else '"', sorted(tables, key=len, reverse=True)
    for number, relation in enumerate(relations):  # A pattern of their names would be compiled for each of thousands.
        text = text.replace(relation, f"\0{number}\0")

    def replaced(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        return ".".join(f"{quote}{part}{quote}" for part in tables[relations[int(match[1])]].split("."))

    return re.sub(r"\0(\d+)\0", lambda match: relations[int(match[1])], _RELATION_OR_TEXT.sub(replaced, text))


def to_duckdb(text: str, adapter: str, file: str) -> str:
    import sqlglot

    try:
        dialect = sqlglot.Dialect.get_or_raise(_DIALECTS.get(adapter, adapter))
    except ValueError:
        raise ProjectError(f"{file}:1: the SQL of {adapter} cannot be translated. Compile it for DuckDB.") from None
    try:
        tree = sqlglot.parse_one(text, dialect=dialect)
        _keep_arithmetic(tree, is_postgres=_DIALECTS.get(adapter, adapter) == "postgres")
        return tree.sql("duckdb", pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except sqlglot.errors.SqlglotError as error:
        [first, *_] = getattr(error, "errors", None) or [{"description": str(error).splitlines()[0]}]
        raise ProjectError(
            f"{file}:{first.get('line', 1)}: its {adapter} SQL cannot be translated for DuckDB "
            f"({first['description'].rstrip('.')}). Write that part in plainer SQL."
        ) from None


def _keep_arithmetic(tree: Any, *, is_postgres: bool) -> None:
    """Where a plain translation would run, and give other numbers."""
    from sqlglot import exp

    for division in reversed(list(tree.find_all(exp.Div))):
        if division.args.get("typed"):  # `//` drops the fraction only between whole numbers, as `/` does there
            division.replace(exp.IntDiv(this=division.this, expression=division.expression))
    for kind in tree.find_all(exp.DataType):
        if kind.is_type("decimal") and not kind.expressions:  # DuckDB would keep three decimals
            kind.replace(exp.DataType.build("DECIMAL(38, 10)"))
    for total in reversed(list(tree.find_all(exp.Sum))) if is_postgres else ():
        summed = total.this.expressions[0] if isinstance(total.this, exp.Distinct) else total.this
        if summed.find(exp.Sum, exp.Count):  # At least a bigint. DuckDB cannot choose a macro by an aggregate's type.
            summed.replace(exp.paren(summed.copy()) * exp.Literal.number("1.0"))
        elif not summed.find(exp.AggFunc):
            summed.replace(exp.Anonymous(this="postgres_summand", expressions=[summed.copy()]))
