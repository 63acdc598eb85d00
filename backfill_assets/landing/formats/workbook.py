"""Excel workbooks."""

import errno
import pickle
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl.utils import get_column_letter

from backfill_assets.core.reading import Column, Format
from backfill_assets.errors import suggest
from backfill_assets.landing.formats import headers, sheets, unpack
from backfill_assets.landing.formats.sheets import Merge
from backfill_assets.landing.formats.table import Cells, Refusal, TextRecord, TextTable, TypedText, check_width
from backfill_assets.landing.formats.values import is_number
from backfill_assets.project.limits import FileLimits

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


class _Error(str):
    """What a cell shows for a formula that failed, such as `#REF!`."""

    __slots__ = ()


def table(file: Path, columns: headers.Columns, settings: Format, scratch: Path, limits: FileLimits) -> TextTable:
    with _readable(), zipfile.ZipFile(file) as archive:
        unpack.check_expansion(sum(part.file_size for part in archive.infolist()), file.stat().st_size, limits)
        if not any(part.startswith("xl/") for part in archive.namelist()):
            raise Refusal("it is a zip archive, but not an xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    with _readable(), sheets.opened(file) as book:
        title, header = _choose(book.wb, columns, settings.sheet, limits)
        headers.check_not_lower(header, _rows(book.wb[title], set()), columns, limits)
        names, survey = headers.names(header.cells), book.survey(title)
        declared = _declared(names, columns)
        uncalculated = {place for place in survey.uncalculated(book.asks_for_calculation) if place[0] > header.line}
        if needed := [(row, at) for row, at in uncalculated if at in declared]:
            raise Refusal(
                f"the formula in cell {_cell_name(*min(needed))} was never calculated. "
                "Open the workbook in a spreadsheet, have it calculate all formulas, and save it."
            )
        body = (row for row in _rows(book.wb[title], uncalculated) if row.line > header.line)
        rows = _unmerged(body, [merge for merge in survey.merges if merge.top > header.line], declared, settings)
        spool, width = _spool((_without_errors(row, declared, settings) for row in rows), scratch, limits)
    names += ("",) * (width - len(names))
    return TextTable(names, lambda: headers.body(_spooled(spool, len(names)), names), unit="row", sheet=title)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise Refusal(f"the workbook is cut short or damaged ({type(error).__name__}). Save it again.") from None


def _declared(names: tuple[str, ...], columns: headers.Columns) -> dict[int, Column]:
    """The columns whose values are kept, by position. A header that does not fit is refused by the caller."""
    try:
        places = headers.positions(names, columns).declared
    except Refusal:
        return {}
    return {at: columns[name] for name, at in places if columns[name].personal != "drop"}


def _choose(book: Any, columns: headers.Columns, declared: str | None, limits: FileLimits) -> tuple[str, TextRecord]:
    titles = [sheet.title for sheet in book.worksheets]
    if declared and declared not in titles:
        raise Refusal(f"it has no sheet named {declared}, as `format.sheet` says. {suggest(declared, titles)}")
    header_rows = {
        title: headers.find(rows, columns)
        for title in ([declared] if declared else titles)
        if (declared or book[title].sheet_state == "visible")
        and (rows := list(islice(_rows(book[title], set()), limits.header_rows)))
    }
    if not header_rows:
        raise Refusal("the workbook is empty. A delivery with no rows needs a header.")
    fits = {
        title: (headers.score(row.cells, columns), 0 if columns else len(row.cells))
        for title, row in header_rows.items()
    }
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and any(fits[best[0]]):
        raise Refusal(f"the sheets {' and '.join(best)} could each hold the table. Name one in `format.sheet`.")
    return best[0], header_rows[best[0]]


def _rows(sheet: Any, unknown: set[tuple[int, int]]) -> Iterator[TextRecord]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table short.
    for number, row in enumerate(islice(sheet.iter_rows(), 2**20), 1):
        cells: Cells = [None if unknown and (number, at) in unknown else _text(cell) for at, cell in enumerate(row)]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield TextRecord(number, cells)


def _text(cell: Any) -> str | None:
    value = cell.value
    if value is None or value == "":
        return None
    if isinstance(value, str):
        return _Error(value) if cell.data_type == "e" else _unescaped(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, int | float):
        # Excel keeps 15 digits. What lies beyond them is the noise of binary arithmetic.
        return TypedText(f"{value:.15g}" if isinstance(value, float) else value)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _unescaped(text: str) -> str:
    """`_x000D_` is a carriage return. Each escape is a unit of UTF-16, so a character may take two."""
    if "_x" in text:
        with suppress(UnicodeError):
            units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
            return units.encode("utf-16", "surrogatepass").decode("utf-16")
    return text


def _unmerged(
    rows: Iterable[TextRecord], merges: list[Merge], declared: Mapping[int, Column], settings: Format
) -> Iterator[TextRecord]:
    """Gives each row the values of the merged cells that reach down to it."""
    coming = sorted(merges, reverse=True)
    reaching: dict[int, tuple[Merge, str]] = {}
    for row in rows:
        while coming and coming[-1].top <= row.line:
            merge = coming.pop()
            if merge.top == row.line and merge.at < len(row.cells) and (value := row.cells[merge.at]):
                reaching[merge.at] = merge, value
        reaching = {at: (merge, value) for at, (merge, value) in reaching.items() if row.line <= merge.bottom}
        for at, (merge, value) in reaching.items():
            row.cells.extend([None] * (at + 1 - len(row.cells)))
            is_figure = at in declared and is_number(declared[at].type)
            if row.cells[at] is not None or (is_figure and settings.merged == "once"):
                continue
            if is_figure and not settings.merged:
                raise Refusal(
                    f"the number in cells {_cell_name(merge.top, at)}:{_cell_name(merge.bottom, at)} is merged over "
                    "several rows. Set `format.merged` to repeat if it counts in each of them, or else to once."
                )
            row.cells[at] = value
        yield row


def _without_errors(row: TextRecord, declared: Mapping[int, Column], settings: Format) -> TextRecord:
    """An error is no text, so it makes a bad row in a column of any type. `#N/A` says that a value is missing."""
    for at, cell in enumerate(row.cells):
        if isinstance(cell, _Error) and at in declared:
            if cell in (("#N/A",) if settings.nulls is None else settings.nulls):
                row.cells[at] = None
            elif not row.fault:
                advice = "Correct its formula, or list it in `format.nulls` if it means a missing value."
                row = row._replace(fault=f"has the error {cell} in cell {_cell_name(row.line, at)}. {advice}")
    return row


def _cell_name(row: int, at: int) -> str:
    return f"{get_column_letter(at + 1)}{row}"


def _spool(rows: Iterator[TextRecord], scratch: Path, limits: FileLimits) -> tuple[Path, int]:
    """Keeps the rows on disk, since parsing them is slow and a table is read more than once. Also gives their width."""
    width = 0

    def chunks() -> Iterator[bytes]:
        nonlocal width
        while chunk := list(islice(rows, 200)):
            check_width(width := max(width, *(len(row.cells) for row in chunk)), limits)
            yield pickle.dumps(chunk)

    return unpack.write(chunks(), scratch), width


def _spooled(spool: Path, width: int) -> Iterator[TextRecord]:
    with spool.open("rb") as stream:
        while stream.peek(1):
            for row in pickle.load(stream):
                yield row._replace(cells=row.cells + [None] * (width - len(row.cells)))
