"""What can go wrong in a build, told apart by whose fault it is."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from backfill_assets import sql
from backfill_assets.core.logic import Logic
from backfill_assets.errors import BackfillError


class ModelError(Exception):
    """The logic is wrong, whatever days it is given."""


class DataError(Exception):
    """The logic failed on these days' rows."""


@contextmanager
def explained(logic: Logic) -> Iterator[None]:
    """Sort DuckDB's errors into the logic's fault, the data's, and the machine's."""
    import duckdb

    try:
        yield
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
        what = f"source {logic.source}: " if logic.reading else ""
        raise ModelError(f"{_where(error, logic)}: {what}{sql.cause(error).rstrip('.!')}. Correct it there.") from error
    except duckdb.OutOfMemoryException as error:
        raise BackfillError(
            f"{logic.table} ran out of memory. Raise `engine.memory_limit` or lower `engine.chunk_days`, and run again."
        ) from error
    except (duckdb.DataError, duckdb.InvalidInputException, duckdb.NotSupportedError) as error:
        if ".parquet" in str(error):
            raise
        raise DataError(
            f"{_where(error, logic)}: {sql.cause(error).rstrip('.!')}. Correct the model or its data."
        ) from error


def _where(error: Exception, logic: Logic) -> str:
    line = re.search(r"\nLINE (\d+):", str(error))
    return logic.file if logic.reading else f"{logic.file}:{line[1] if line else 1}"
