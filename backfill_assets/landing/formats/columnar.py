"""Parquet. Values pass through their exact text, so they meet the same rules as those of any other file."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import duckdb

from backfill_assets import sql
from backfill_assets.landing.formats import headers
from backfill_assets.landing.formats.table import Refusal, Scan, TextRecord, TextTable, TypedText
from backfill_assets.project.limits import FileLimits

_NESTED = ("struct", "list", "array", "map", "union", "variant")
# Some writers store strings as plain bytes.
_TEXT = dict.fromkeys(_NESTED, "to_json(#{n})::VARCHAR") | {"blob": "coalesce(try(decode(#{n})), #{n}::VARCHAR)"}


def table(db: sql.Connection, file: Path, limits: FileLimits) -> TextTable:
    with _readable():
        relation = db.sql(f"FROM {sql.parquet([file])}")
        header, kinds = headers.names(list(relation.columns)), [kind.id for kind in relation.types]
        if sql.value(db, f"SELECT num_rows FROM parquet_file_metadata({sql.files([file])})") > limits.parquet_rows:
            cause = f"it has more rows than the limit of {limits.describe('parquet_rows')}."
            raise Refusal(f"{cause} Deliver it in parts, or raise the limit.")
    texts = ", ".join(_TEXT.get(kind, "#{n}::VARCHAR").format(n=n) for n, kind in enumerate(kinds, 1))
    typed = [at for at, kind in enumerate(kinds) if kind in (*_NESTED, "decimal", "double", "float")]

    def records() -> Iterator[TextRecord]:
        numbers = count(1)
        with _readable(), db.cursor() as cursor:
            zone = sql.value(db, "SELECT current_setting('TimeZone')")
            cursor.execute(f"SET TimeZone = {sql.literal(zone)}")
            cursor.execute(f"SELECT {texts} FROM {sql.parquet([file])}")
            while rows := cursor.fetchmany(10_000):
                for cells in map(list, rows):
                    for at in typed:
                        cells[at] = cells[at] and TypedText(cells[at])
                    yield TextRecord(next(numbers), cells)

    scan = None if any(kind in _TEXT for kind in kinds) else Scan("parquet", file)
    return TextTable(header, records, scan=scan, unit="record")


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except (duckdb.Error, RuntimeError, UnicodeError):  # The last two: column names that are not UTF-8.
        raise Refusal("the Parquet data is cut short or damaged. Deliver the file again.") from None
