"""pandas models. The code that runs is the text in the ledger, so old releases keep their logic."""

import inspect
import sys
import traceback
from contextlib import redirect_stdout
from decimal import Decimal
from typing import Any

import pandas as pd

from backfill_assets import sql
from backfill_assets.build.faults import DataError, ModelError
from backfill_assets.project.logic import Logic


def run_pandas(db: sql.Connection, logic: Logic) -> None:
    """Call the model with its inputs as frames, and put what it returns in `output`."""
    tables = {name.replace(".", "_"): sql.table(name) for name in logic.inputs} | {"days": "days"}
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
    # As text, a Decimal keeps its digits; DuckDB would guess one scale from the first rows.
    as_text = {
        name: result[name].map(str, na_action="ignore").astype("string")
        for name in result
        if result[name].dtype == object
    }
    db.register("frame", result.assign(**{str(name): column for name, column in as_text.items()}))
    casts = ", ".join(f"{_cast(name, kind)} AS {sql.name(name)}" for name, kind in logic.columns.items())
    db.execute(f"CREATE OR REPLACE TEMP TABLE output AS SELECT {casts} FROM frame")
    db.unregister("frame")


def _cast(name: str, kind: str) -> str:
    column = sql.name(name)
    if kind not in {"INTEGER", "BIGINT"}:
        return f"{column}::{kind}"
    problem = sql.literal(f"column {name} is declared as a whole number, and has a fraction")
    return f"CASE WHEN {column}::DOUBLE % 1 <> 0 THEN error({problem}) ELSE {column}::{kind} END"


def _frame(db: sql.Connection, table: str) -> pd.DataFrame:
    """A table in a fixed row order, with decimals as Decimal and not as floats."""
    kinds = {name: kind for name, kind, *_ in db.execute(f"DESCRIBE {table}").fetchall()}
    exact = [name for name, kind in kinds.items() if kind.startswith("DECIMAL")]
    chosen = ", ".join(sql.name(name) + (f"::VARCHAR AS {sql.name(name)}" if name in exact else "") for name in kinds)
    frame = db.execute(f"SELECT {chosen} FROM (FROM {table}) ORDER BY ALL").df()
    return frame.assign(
        **{name: frame[name].astype(object).map(Decimal, na_action="ignore").astype(object) for name in exact}
    )


def _explain(error: Exception, logic: Logic) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == logic.file]
    return f"{logic.file}:{lines[-1] if lines else 1}: {type(error).__name__}: {error}. Correct the model or its data."
