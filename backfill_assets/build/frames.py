"""pandas models. The code that runs is the text in the ledger, so old releases keep their logic."""

import inspect
import sys
import traceback
from contextlib import redirect_stdout
from decimal import Decimal
from typing import Any

import pandas as pd

from backfill_assets import sql
from backfill_assets.build import cells
from backfill_assets.build.faults import DataError, ModelError
from backfill_assets.build.modules import importable
from backfill_assets.core.logic import Logic

_NARROW = {"TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER"}


def run_pandas(db: sql.Connection, logic: Logic) -> None:
    """Call the model with its inputs as frames, and put what it returns in `output`."""
    with importable(logic.modules):
        _run(db, logic)


def _run(db: sql.Connection, logic: Logic) -> None:
    tables = {name.replace(".", "_"): sql.table(name) for name in (*logic.inputs, *logic.views)} | {"days": "days"}
    namespace: dict[str, Any] = {"__name__": logic.table}
    try:
        with redirect_stdout(sys.stderr):  # Standard output may be a command's JSON.
            exec(compile(logic.text, logic.file, "exec"), namespace)
    except Exception as error:
        raise ModelError(_explain(error, logic)) from error
    model = namespace["model"]
    frames = {name: _frame(db, tables[name]) for name in inspect.signature(model).parameters}
    try:
        with redirect_stdout(sys.stderr):
            result = model(**frames)
    except Exception as error:
        raise DataError(_explain(error, logic)) from error
    if not isinstance(result, pd.DataFrame) or sorted(map(str, result.columns)) != sorted(logic.columns):
        got = ", ".join(map(str, result.columns)) if isinstance(result, pd.DataFrame) else type(result).__name__
        raise ModelError(
            f"{logic.file}:1: the model must return a DataFrame with the columns {', '.join(logic.columns)}, "
            f"and returned {got}. Correct it, or its `columns` in backfill.yaml."
        )
    columns = {str(name): _readable(column.reset_index(drop=True), str(name), logic) for name, column in result.items()}
    db.register("frame", pd.DataFrame(columns))
    casts = ", ".join(f"{_cast(name, kind)} AS {sql.name(name)}" for name, kind in logic.columns.items())
    db.execute(f"CREATE OR REPLACE TEMP TABLE output AS SELECT {casts} FROM frame")
    db.unregister("frame")


def _readable(column: "pd.Series[Any]", name: str, logic: Logic) -> "pd.Series[Any]":
    """A column that DuckDB reads faithfully. As text, a Decimal keeps its digits: DuckDB would guess one scale."""
    kind = logic.columns[name]
    try:
        if kind == "BIGINT" and column.dtype.kind == "f" and (column.abs() >= 2**53).any():
            raise cells.Unstorable("floats too large to be exact. Keep it whole with `.astype('Int64')` before a merge")
        is_foreign = isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype)
        if column.dtype != object and not is_foreign:
            return column
        texts = [
            None if is_missing else cells.as_text(cell, kind, logic.timezone)
            for cell, is_missing in zip(column, column.isna(), strict=True)
        ]
    except cells.Unstorable as error:
        raise DataError(f"{logic.file}:1: column {name} has {error}.") from None
    return pd.Series(texts, dtype="string")


def _cast(name: str, kind: str) -> str:
    column = sql.name(name)
    if kind not in {"INTEGER", "BIGINT"}:
        return f"{column}::{kind}"
    problem = sql.literal(f"column {name} is declared as a whole number, and has a fraction")
    return f"CASE WHEN {column}::DOUBLE % 1 <> 0 THEN error({problem}) ELSE {column}::{kind} END"


def _frame(db: sql.Connection, table: str) -> pd.DataFrame:
    """A table in a fixed row order, with decimals as Decimal, and whole numbers in 64 bits: NumPy's wrap round."""
    kinds = {name: kind for name, kind, *_ in db.execute(f"DESCRIBE {table}").fetchall()}
    exact = [name for name, kind in kinds.items() if kind.startswith("DECIMAL")]
    chosen = ", ".join(sql.name(name) + (f"::VARCHAR AS {sql.name(name)}" if name in exact else "") for name in kinds)
    widened = ", ".join(
        f"{sql.name(name)}{'::BIGINT' if kind in _NARROW else ''} AS {sql.name(name)}" for name, kind in kinds.items()
    )
    frame = db.execute(f"SELECT {chosen} FROM (SELECT {widened} FROM {table}) ORDER BY ALL").df()
    return frame.assign(
        **{name: frame[name].astype(object).map(Decimal, na_action="ignore").astype(object) for name in exact}
    )


def _explain(error: Exception, logic: Logic) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno}" for frame in frames if frame.filename in {logic.file, *logic.modules}]
    place = places[-1] if places else f"{logic.file}:1"
    return f"{place}: {type(error).__name__}: {error}. Correct the model or its data."
