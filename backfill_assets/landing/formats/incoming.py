"""The table `incoming`, and the one query that fills it with typed rows from the text cells of any format.

DuckDB scans a delivered file itself, or else a normalized copy. What a cell means is for `values.py` to say.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from backfill_assets import sql
from backfill_assets.core.reading import Reading
from backfill_assets.landing.formats.delimited import STRICT_CSV
from backfill_assets.landing.formats.headers import ColumnPositions
from backfill_assets.landing.formats.opened import OpenedFile, stored_as
from backfill_assets.landing.formats.table import Refusal, Scan

_UNNUMBERED, _NOT_CANONICAL = 0, -1
_USUAL_LINE = 2_000_000
"""DuckDB sizes its buffers by the longest line that it allows, so a file with a longer one is normalized."""


@contextmanager
def tables(db: sql.Connection, reading: Reading, timezone: str) -> Iterator[None]:
    """Creates `incoming` and `quarantine`, and while they are filled keeps what `number_rows` relies on."""
    types = reading.stored(timezone)
    # A column called rowid would hide DuckDB's own, so it gets its name last.
    stand_ins = {name: "_rowid" for name in types if name.lower() == "rowid"}
    columns = "".join(f"{sql.name(stand_ins.get(name, name))} {kind}, " for name, kind in types.items())
    was_ordered = sql.value(db, "SELECT current_setting('preserve_insertion_order')")
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE incoming (_batch INTEGER, _row BIGINT, {columns}_extra JSON);
        CREATE OR REPLACE TEMP TABLE quarantine
            (_batch INTEGER, line BIGINT, column_name VARCHAR, value VARCHAR, reason VARCHAR, record JSON);
        SET SESSION preserve_insertion_order = true""")
    try:
        yield
    finally:
        db.execute(f"SET SESSION preserve_insertion_order = {was_ordered}")
    for name, stand_in in stand_ins.items():
        db.execute(f"ALTER TABLE incoming RENAME {stand_in} TO {sql.name(name)}")


def insert(db: sql.Connection, files: Sequence[tuple[OpenedFile, Scan]], reading: Reading, timezone: str) -> None:
    """Adds the rows of files that are alike in format, delimiter and columns. Call `number_rows` afterwards.

    Respelt rows have their numbers already, and those that need normalizing get the negative of it.
    """
    first, scan = files[0]
    width, zone = first.positions.width, reading.timezone or timezone
    is_normalized, is_respelt = scan.format == "normalized", scan.format == "respelt"
    casts: list[str] = []
    in_utc, needs_normalizing = {}, ["false"]
    for n, name in enumerate(reading.types):
        parser, at = first.parser(stored_as(reading.columns[name])), first.position(name)
        cell = f"c{at}" if at is not None else _per_file([file.constants.get(name) for file, _ in files], "VARCHAR")
        is_delivered, is_missing = at is not None and not is_normalized, f"{cell} IS NULL"
        if is_delivered and parser.nulls:
            is_missing += f" OR {cell} IN ({_list(sorted(parser.nulls))})"
        if is_delivered and reading.format.nulls:  # The usual spellings of null are not canonical anyway.
            cell = f"CASE WHEN {is_missing} THEN NULL ELSE {cell} END"
        cast = parser.shortcut_sql if is_delivered else parser.cast_sql
        typed = [cast(cell, (zone, stored_in)) for stored_in in (timezone, "UTC")]
        if is_respelt and is_delivered and parser.column.type != "text":
            respelt = f"CASE WHEN {is_missing} THEN NULL ELSE r{at} END"
            typed = [
                f"coalesce({shortcut}, {parser.cast_sql(respelt, (zone, stored_in))})"
                for shortcut, stored_in in zip(typed, (timezone, "UTC"), strict=True)
            ]
        casts.append(typed[0])
        in_utc[name] = typed[1]
        if name == reading.dated_by and not reading.may_lack_day:
            needs_normalizing.append(f"t{n} IS NULL")
        elif parser.column.type != "text":
            needs_normalizing.append(f"CASE WHEN t{n} IS NULL THEN NOT ({is_missing}) ELSE false END")
    casts += [in_utc[name] for name in reading.instants(timezone)]
    if reading.partial_updates:
        casts.append(f"c{width + 1}" if is_normalized else sql.literal(first.left_out(reading)))
    if scan.format in ("csv", "headerless"):  # A row may be blank if no cell sorts above a space.
        needs_normalizing.append(" AND ".join(f"coalesce(c{at}, '') < '!'" for at in range(width)))

    row = f"c{width}::BIGINT" if is_normalized else _UNNUMBERED
    row, odd_row = ("number", "-number") if is_respelt else (row, _NOT_CANONICAL)
    if len(files) == 1 and not (is_respelt or is_normalized):  # The rest of its scan would be in vain.
        odd_row = "error('The file needs normalizing.')"
    db.execute(f"""
        INSERT INTO incoming
        SELECT {_per_file([file.delivery.batch for file, _ in files], "INTEGER")},
            CASE WHEN ({") OR (".join(needs_normalizing)}) THEN {odd_row} ELSE {row} END,
            {"".join(f"t{n}, " for n in range(len(casts)))}{_extra(first.positions)}
        FROM (SELECT *{"".join(f", {cast} AS t{n}" for n, cast in enumerate(casts))} FROM ({_text_cells(files)}))""")


def number_rows(db: sql.Connection) -> set[int]:
    """Numbers the new rows, and takes out and returns the batches that need normalizing.

    Rows are stored in file order, so their row ids number them. A window function would halve the speed of the scan.
    """
    query = f"SELECT _batch, min(_row), min(rowid) FROM incoming WHERE _row <= {_UNNUMBERED} GROUP BY 1"
    new = db.execute(query).fetchall()
    rejected = {batch for batch, least, _ in new if least == _NOT_CANONICAL}
    if starts := [f"({batch}, {first})" for batch, _, first in new if batch not in rejected]:
        db.execute(
            "UPDATE incoming SET _row = incoming.rowid - _starts._first + 1 "
            f"FROM (VALUES {', '.join(starts)}) _starts(_of, _first) WHERE _batch = _starts._of"
        )
    if rejected:
        delete(db, rejected)
    return rejected


def rows_where(db: sql.Connection, reading: Reading, batches: Iterable[int], condition: str) -> dict[int, list[int]]:
    """The numbers of each batch's rows that meet a condition on the declared columns, while `incoming` is filled."""
    named = "".join(f", _rowid AS {sql.name(name)}" for name in reading.types if name.lower() == "rowid")
    rows = f"SELECT *{named} FROM incoming WHERE _batch IN ({sql.members(batches, 'INTEGER')})"
    try:
        return dict(db.execute(f"SELECT _batch, list(_row) FROM ({rows}) WHERE {condition} GROUP BY 1").fetchall())
    except sql.mistakes() as error:
        raise Refusal(f"`deleted_when` fails on its rows ({sql.cause(error)}). Correct the condition.") from None


def delete(db: sql.Connection, batches: Iterable[int]) -> None:
    among = f"_batch IN ({sql.members(batches, 'INTEGER')})"
    db.execute(f"DELETE FROM incoming WHERE {among}; DELETE FROM quarantine WHERE {among}")


def _text_cells(files: Sequence[tuple[OpenedFile, Scan]]) -> str:
    """The files as text columns `c0`, `c1` and so on."""
    first, scan = files[0]
    paths, width, delimiter = [scan.file for _, scan in files], first.positions.width, first.table.delimiter
    if scan.format == "respelt":
        return "FROM respelt"
    if scan.format == "parquet":
        cells = "".join(f", #{at + 1}::VARCHAR AS c{at}" for at in range(width))
        selects = (f"SELECT {n} AS file{cells} FROM {sql.parquet([path])}" for n, path in enumerate(paths))
        return " UNION ALL ".join(selects)
    longest = min(file.table.limits.record_characters for file, _ in files)
    options = f"header = {scan.format == 'csv'}, max_line_size = {min(longest, _USUAL_LINE)}"
    if scan.format == "normalized":  # Quoting every value takes room, and a CRLF in the first one is not the line end.
        line = max(min(4 * longest, scan.file.stat().st_size) + 2, _USUAL_LINE)
        options = rf"header = false, max_line_size = {line}, buffer_size = {max(2 * line, 2**25)}, new_line = '\n'"
        width, delimiter = width + 2, ","
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    return f"""
        SELECT file_index::BIGINT AS file, * FROM read_csv({sql.files(paths)}, columns = {{{columns}}},
            delim = {sql.literal(delimiter)}, {STRICT_CSV}, {options})"""


def _extra(positions: ColumnPositions) -> str:
    if not positions.extra:
        return "NULL"
    pairs = ", ".join(f"{sql.literal(name)}, c{at}" for name, at in positions.extra)
    return f"nullif(json_merge_patch('{{}}', json_object({pairs}))::VARCHAR, '{{}}')"  # The patch leaves out nulls.


def _per_file(items: Sequence[object], kind: str) -> str:
    if len(set(items)) == 1:
        return f"{sql.literal(items[0])}::{kind}"
    return f"([{_list(items)}]::{kind}[])[file + 1]"


def _list(items: Sequence[object]) -> str:
    return ", ".join(map(sql.literal, items))
