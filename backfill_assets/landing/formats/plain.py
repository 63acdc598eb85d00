"""The one query that turns files into typed rows.

DuckDB's casts round numbers and drop offsets, so each cast stands behind a test for plain notation, where it is
exact. A file with any other value is handed back, to be respelled and then read by this same query.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.reading import Column, Format, Reading
from backfill_assets.landing.formats import gaps, numbers, values
from backfill_assets.landing.formats.headers import Layout
from backfill_assets.landing.formats.opened import Opened, stored_as
from backfill_assets.landing.formats.table import Refusal

_CLOCK = r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6}0*)?"
_NAIVE = rf"\d{{4}}-\d\d-\d\d([ T]{_CLOCK})?"
_ZONED = rf"\d{{4}}-\d\d-\d\d[ T]{_CLOCK}(Z|[-+]([01]\d|2[0-3])(:[0-5]\d(:\d\d)?)?)"
_UNSET, _NOT_PLAIN = 0, -1
_USUAL_LINE = 2_000_000
"""DuckDB sizes its buffers by the longest line that it allows, so a file with a longer one is respelled."""


@dataclass(frozen=True)
class Shape:
    """What the files of one query have in common."""

    kind: str
    """As in `Table.scan`, or `respelled`: CSV in plain notation, then each record's number and what it leaves out."""
    delimiter: str | None
    layout: Layout


@contextmanager
def tables(db: sql.Connection, reading: Reading, timezone: str) -> Iterator[None]:
    """Creates `incoming` and `quarantine`, and while they are filled keeps what `number_rows` relies on."""
    types = reading.stored(timezone)
    # A column called rowid would hide DuckDB's own, so it gets its name last.
    held = {name: "_rowid" for name in types if name.lower() == "rowid"}
    columns = "".join(f"{sql.name(held.get(name, name))} {kind}, " for name, kind in types.items())
    was_ordered = sql.value(db, "SELECT current_setting('preserve_insertion_order')")
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE incoming (_batch INTEGER, _row BIGINT, {columns}_extra JSON);
        CREATE OR REPLACE TEMP TABLE quarantine
            (_batch INTEGER, line BIGINT, column_name VARCHAR, value VARCHAR, reason VARCHAR, record JSON);
        SET preserve_insertion_order = true""")
    try:
        yield
    finally:
        db.execute(f"SET preserve_insertion_order = {was_ordered}")
    for name, stand_in in held.items():
        db.execute(f"ALTER TABLE incoming RENAME {stand_in} TO {sql.name(name)}")


def insert(db: sql.Connection, shape: Shape, files: Sequence[tuple[Opened, Path]], reading: Reading, zone: str) -> None:
    """Adds the files' rows to `incoming`. Call `number_rows` afterwards."""
    positions = dict(shape.layout.declared)
    casts: list[str] = []
    cells, doubts = {}, ["false"]
    for name, kind in reading.types.items():
        column = stored_as(reading.columns[name])
        raw = shape if name in positions and shape.kind != "respelled" else None
        if name in positions:
            text = f"c{positions[name]}"
        else:
            text = _per_file([opened.constants.get(name) for opened, _ in files], "VARCHAR")
        missing = values.nulls(column.type, reading.format) if raw else ()
        is_missing = f"{text} IS NULL" + (f" OR {text} IN ({_list(missing)})" if missing else "")
        # The usual spellings of null are not plain anyway, so only declared ones need taking out first.
        cells[name] = f"CASE WHEN {is_missing} THEN NULL ELSE {text} END" if raw and reading.format.nulls else text
        if name == reading.dated_by and not reading.may_lack_day:
            doubts.append(f"t{len(casts)} IS NULL")
        elif column.type != "text":
            doubts.append(f"CASE WHEN t{len(casts)} IS NULL THEN NOT ({is_missing}) ELSE false END")
        casts.append(_typed(cells[name], column, kind, raw, reading, zone))
    casts += [_timestamp(cells[name], reading.timezone or zone, "UTC") for name in reading.instants(zone)]
    if reading.partial_updates:
        is_listed = shape.kind == "respelled"
        casts.append(f"c{shape.layout.width + 1}" if is_listed else sql.literal(gaps.left_out(reading, shape.layout)))
    if shape.kind in ("csv", "headerless"):  # A row may be blank if no cell sorts above a space.
        doubts.append(" AND ".join(f"coalesce(c{at}, '') < '!'" for at in range(shape.layout.width)))

    row = f"c{shape.layout.width}::BIGINT" if shape.kind == "respelled" else _UNSET
    longest = min(opened.table.limits.record_characters for opened, _ in files)
    db.execute(f"""
        INSERT INTO incoming
        SELECT {_per_file([opened.delivery.batch for opened, _ in files], "INTEGER")},
            CASE WHEN ({") OR (".join(doubts)}) THEN {_NOT_PLAIN} ELSE {row} END,
            {"".join(f"t{n}, " for n in range(len(casts)))}{_extra(shape.layout)}
        FROM (
            SELECT *{"".join(f", {cast} AS t{n}" for n, cast in enumerate(casts))}
            FROM ({_scan(shape, [file for _, file in files], longest)})
        )""")


def number_rows(db: sql.Connection) -> set[int]:
    """Numbers the new rows, and takes out and returns the batches that were not plain throughout.

    Rows are stored in file order, so their row ids number them. A window function would halve the speed of the scan.
    """
    new = db.execute(f"SELECT _batch, min(_row), min(rowid) FROM incoming WHERE _row <= {_UNSET} GROUP BY 1").fetchall()
    doubted = {batch for batch, least, _ in new if least == _NOT_PLAIN}
    if starts := [f"({batch}, {first})" for batch, _, first in new if batch not in doubted]:
        db.execute(
            "UPDATE incoming SET _row = incoming.rowid - _starts._first + 1 "
            f"FROM (VALUES {', '.join(starts)}) _starts(_of, _first) WHERE _batch = _starts._of"
        )
    if doubted:
        take_out(db, doubted)
    return doubted


def rows_where(db: sql.Connection, reading: Reading, batches: Iterable[int], condition: str) -> dict[int, set[int]]:
    """The numbers of each batch's rows that meet a condition on the declared columns, while `incoming` is filled."""
    named = "".join(f", _rowid AS {sql.name(name)}" for name in reading.types if name.lower() == "rowid")
    rows = f"SELECT *{named} FROM incoming WHERE _batch IN ({sql.members(batches, 'INTEGER')})"
    try:
        found = db.execute(f"SELECT _batch, list(_row) FROM ({rows}) WHERE {condition} GROUP BY 1").fetchall()
    except sql.mistakes() as error:
        raise Refusal(f"`deleted_when` fails on its rows ({sql.cause(error)}). Correct the condition.") from None
    return {batch: set(numbers) for batch, numbers in found}


def take_out(db: sql.Connection, batches: Iterable[int]) -> None:
    among = f"_batch IN ({sql.members(batches, 'INTEGER')})"
    db.execute(f"DELETE FROM incoming WHERE {among}; DELETE FROM quarantine WHERE {among}")


def _scan(shape: Shape, files: Sequence[Path], longest: int) -> str:
    """The files as text columns `c0`, `c1` and so on."""
    width = shape.layout.width + (2 if shape.kind == "respelled" else 0)
    if shape.kind == "parquet":
        cells = "".join(f", #{at + 1}::VARCHAR AS c{at}" for at in range(width))
        return " UNION ALL ".join(
            f"SELECT {n} AS file{cells} FROM {sql.parquet([file])}" for n, file in enumerate(files)
        )
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    own = f"header = {shape.kind == 'csv'}, max_line_size = {min(longest, _USUAL_LINE)}"
    if shape.kind == "respelled":  # Quoting every value takes room, and a CRLF in the first one is not the line end.
        line = max(min(4 * longest, files[0].stat().st_size) + 2, _USUAL_LINE)
        own = rf"header = false, max_line_size = {line}, buffer_size = {max(2 * line, 2**25)}, new_line = '\n'"
    return f"""
        SELECT file_index::BIGINT AS file, * FROM read_csv({sql.files(files)}, columns = {{{columns}}},
            delim = {sql.literal(shape.delimiter)}, quote = '"', escape = '"',
            auto_detect = false, strict_mode = true, allow_quoted_nulls = false, hive_partitioning = false,
            compression = 'none', {own})"""


def _typed(cell: str, column: Column, kind: str, raw: Shape | None, reading: Reading, zone: str) -> str:
    """The cell's value if it is in plain notation, and otherwise null. `raw` is None for respelled text."""
    if column.type == "text":
        return cell
    if raw and (column.format or column.type == "json"):
        return f"NULL::{kind}"
    if column.type.startswith("timestamp"):
        return _timestamp(cell, reading.timezone or zone, zone if column.type == "timestamp" else None)
    if values.is_number(column.type):
        return _number(cell, column, raw, reading.format)
    test = {
        "boolean": f"lower({cell}) IN ('true', 'false', 't', 'f', '1', '0')",
        "date": f"{cell} >= '0001' AND " + _fits(cell, r"\d{4}-\d\d-\d\d( 00:00:00)?"),
        "time": _fits(cell, _CLOCK),
        "json": "true",
    }[column.type]
    return f"CASE WHEN {test} THEN TRY_CAST({cell} AS {kind}) END"


def _number(cell: str, column: Column, raw: Shape | None, settings: Format) -> str:
    declared = settings.decimal
    mark = declared if raw and declared else "."
    if column.type == "double":
        pattern = rf"-?(\d{{1,40}}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d{{1,{2 if raw else 3}}})?"
    elif column.type.startswith("decimal") and (scale := numbers.size(column.type)[1]):
        pattern = rf"-?(\d+|\d*[{mark}]\d{{1,{scale}}}0{{0,20}})"
    else:
        pattern = rf"-?\d+([{mark}]0{{1,20}})?"
    test = _fits(cell, pattern)
    if raw and not declared and not values.trusts_point(raw.delimiter):
        test += " AND NOT " + _fits(cell, r"-?[1-9]\d{0,2}\.\d{3}")
    if raw and settings.leading_zeros == "refuse":
        test += f" AND NOT ({cell} >= '00' AND {cell} < '0:') AND NOT ({cell} >= '-00' AND {cell} < '-0:')"
    text = cell if mark == "." else f"replace({cell}, ',', '.')"
    return f"CASE WHEN {test} THEN TRY_CAST({text} AS {column.sql_type}) END"


def _timestamp(cell: str, written_in: str, wanted_in: str | None) -> str:
    """The wall clock in the zone `wanted_in`, or with no zone the instant."""
    naive, zoned = f"TRY_CAST({cell} AS TIMESTAMP)", f"TRY_CAST({cell} AS TIMESTAMPTZ)"
    if written_in != wanted_in:
        naive = f"timezone({sql.literal(written_in)}, {naive})"
        naive = f"timezone({sql.literal(wanted_in)}, {naive})" if wanted_in else naive
    zoned = f"timezone({sql.literal(wanted_in)}, {zoned})" if wanted_in else zoned
    # LIKE is several times quicker than a regular expression, and takes the commonest spelling.
    return f"""CASE WHEN {cell} < '0001' THEN NULL
        WHEN {cell} LIKE '____-__-__ __:__:__' OR {_fits(cell, _NAIVE)} THEN {naive}
        WHEN {_fits(cell, _ZONED)} THEN {zoned} END"""


def _extra(layout: Layout) -> str:
    if not layout.extra:
        return "NULL"
    pairs = ", ".join(f"{sql.literal(name)}, c{at}" for name, at in layout.extra)
    return f"nullif(json_merge_patch('{{}}', json_object({pairs}))::VARCHAR, '{{}}')"  # The patch leaves out nulls.


def _per_file(items: Sequence[object], kind: str) -> str:
    if len(set(items)) == 1:
        return f"{sql.literal(items[0])}::{kind}"
    return f"([{_list(items)}]::{kind}[])[file + 1]"


def _fits(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {sql.literal(pattern)})"


def _list(items: Sequence[object]) -> str:
    return ", ".join(map(sql.literal, items))
