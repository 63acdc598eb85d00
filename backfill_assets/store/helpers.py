"""Defining the macros and views that one piece of a project's SQL needs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from backfill_assets import sql
from backfill_assets.errors import ProjectError
from backfill_assets.store import views


@contextmanager
def defined(db: sql.Connection, macros: Mapping[str, str], helper_views: Mapping[str, str]) -> Iterator[None]:
    """The macros are dropped afterwards, so that no SQL can call one that is not part of its code version."""
    for name in macros:
        if name in _built_in_functions():
            raise ProjectError(f"The macro {name} has the name of one of DuckDB's functions. Rename it.")
    try:
        for statement in macros.values():
            db.execute(statement)
        for name, text in helper_views.items():
            views.define(db, name, text)
        yield
    finally:
        for name in macros:
            db.execute(f"DROP MACRO IF EXISTS temp.main.{name}; DROP MACRO TABLE IF EXISTS temp.main.{name}")


@cache
def _built_in_functions() -> frozenset[str]:
    with sql.connect() as db:
        return frozenset(sql.value(db, "SELECT list(DISTINCT function_name) FROM duckdb_functions()"))
