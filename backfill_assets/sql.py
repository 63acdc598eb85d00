"""Opening DuckDB the same way everywhere, and writing values into SQL as values.

Values are quoted here and not bound, because most of this SQL ends up in views, which take no parameters.
"""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection
else:
    Connection = Any  # A run with nothing to do never opens DuckDB, and importing it would add a sixth to its time.

__all__ = ["Connection"]

Row = dict[str, Any]
PARQUET = "FORMAT parquet, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 1000, WRITE_BLOOM_FILTER false"
"""Giving up early on a dictionary of ids, storing numbers as deltas, and no bloom filter each save about a quarter."""
SESSION = "SET enable_progress_bar = false; SET python_enable_replacements = false"
_ONE_WORD = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\((\d|1[0-8]),\d+\)|DOUBLE|FLOAT"
    r"|DATE|TIME|TIMESTAMP( WITH TIME ZONE)?"
)


def connect(timezone: str = "UTC", database: str = ":memory:", **settings: str) -> Connection:
    """A connection that downloads nothing and ignores the machine's time zone and locale."""
    import duckdb

    db = duckdb.connect(database, config={"autoinstall_known_extensions": False, **settings})
    db.execute(f"SET GLOBAL TimeZone = {literal(timezone)}; SET GLOBAL Calendar = 'gregorian'; {SESSION}")
    return db


def use_published(db: Connection, path: Path | str, alias: str) -> None:
    """Attach a published file to read. DuckDB fails if a release replaces it just as it is opened, so try twice."""
    import duckdb

    attach = f"ATTACH {literal(path)} AS {name(alias)} (READ_ONLY); USE {name(alias)}"
    try:
        db.execute(attach)
    except duckdb.IOException:
        db.execute(attach)


def use_zone(db: Connection, timezone: str) -> None:
    db.execute(f"SET TimeZone = {literal(timezone)}")


@contextmanager
def in_zone(db: Connection, timezone: str) -> Iterator[None]:
    before = value(db, "SELECT current_setting('TimeZone')")
    use_zone(db, timezone)
    try:
        yield
    finally:
        use_zone(db, before)


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def names(identifiers: Iterable[str]) -> str:
    return ", ".join(map(name, identifiers))


def table(dotted: str) -> str:
    """`mart.orders` as a quoted name."""
    return ".".join(map(name, dotted.split(".", 1)))


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool | int):
        return str(value)
    if isinstance(value, datetime):
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value.isoformat()}'"
    if isinstance(value, date):
        return f"DATE '{value.isoformat()}'"
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def members(values: Iterable[int] | Iterable[date], kind: str) -> str:
    """A one-column query over many numbers or days. One string parses far faster than as many literals."""
    text = ",".join(map(str, values))
    return f"SELECT unnest('[{text}]'::{kind}[])"


def ordinal(day: str) -> str:
    """Python's `date.toordinal`."""
    return f"({day} - DATE '0001-01-01' + 1)"


def files(paths: Iterable[Path | str]) -> str:
    """A list of exactly these files: DuckDB would read `[` or `*` in a folder's name as a pattern."""
    joined = glob.escape("\0".join(map(str, paths)))  # One string again: there may be thousands.
    mark = next(character for character in map(chr, count(ord("|"))) if character not in joined)
    return f"string_split({literal(joined.replace(chr(0), mark))}, '{mark}')"


def parquet(paths: Iterable[Path | str]) -> str:
    return f"read_parquet({files(paths)}, hive_partitioning = false)"


def rows(db: Connection, query: str) -> list[Row]:
    result = db.execute(query)
    columns = [column[0] for column in result.description]
    return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]


def value(db: Connection, query: str) -> Any:
    return db.execute(query).fetchall()[0][0]


def samples(db: Connection, query: str, most: int = 5) -> list[Row]:
    """A query's first rows as text, to show and to store."""
    return rows(db, f"SELECT COLUMNS(*)::VARCHAR FROM (FROM ({query}) ORDER BY ALL LIMIT {most})")


def row_hash(columns: Iterable[str | tuple[str, str]]) -> str:
    """64 bits that tell a row from any other, and sum to a digest that ignores row order.

    DuckDB's `hash` is sound only for values that fit one word. It is equal for a 128-bit 0 and -1, for `[]` and NULL,
    and for many texts that differ in two places. So all else goes through MD5, as one sort key, which spells out every
    value without ambiguity. A column that is given with its type takes the faster way if it can.
    """
    words, others = ["1"], []  # without the 1, a row of zeros would hash to 0 and add nothing to a sum
    for column in columns:
        value, kind = (column, "") if isinstance(column, str) else column
        if _ONE_WORD.fullmatch(kind):
            words.append(value)
        else:
            others.append(f"{value}, 'ASC NULLS LAST'")
    if others:
        # The empty text makes the key a BLOB even if the rest would fit a number.
        words.append(f"md5_number(create_sort_key({', '.join(others)}, '', 'ASC NULLS LAST'))")
    return f"hash(hash({', '.join(words)}))"  # twice, as DuckDB mixes in the last column only weakly


def count_and_digest(db: Connection, query: str) -> tuple[int, int]:
    """How many rows a query has, and the sum of their hashes. Those of its parts add up to those of the whole."""
    columns = [(name(column), kind) for column, kind, *_ in db.execute(f"DESCRIBE {query}").fetchall()]
    [(n, total)] = db.execute(f"SELECT count(*), coalesce(sum({row_hash(columns)}), 0) FROM ({query})").fetchall()
    return n, total


def format_1_hash(columns: Iterable[str]) -> str:
    """What format 1 hashed rows with. It is sound only for whole numbers of up to 64 bits."""
    return f"hash(hash({', '.join(columns)}))"


def mistakes(*others: type[Exception]) -> tuple[type[Exception], ...]:
    """DuckDB's errors that a query's author can correct, as opposed to the machine's."""
    import duckdb

    return duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError, duckdb.PermissionException, *others


def without_hugeint(kind: str, instead: str) -> str:
    """Parquet would turn a HUGEINT, which is what sum() makes of integers, into a DOUBLE."""
    return re.sub(r"\bU?HUGEINT\b(?!\")", instead, kind)


def cause(error: Exception) -> str:
    """DuckDB's message without the echo of our generated SQL."""
    return " ".join(re.split(r"\n+LINE \d+:", str(error))[0].split())
