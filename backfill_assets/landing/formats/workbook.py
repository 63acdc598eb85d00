"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from backfill_assets.errors import suggest
from backfill_assets.landing.formats import headers
from backfill_assets.landing.formats.table import HEADER_ROWS, Cells, Literal, Record, Refusal, Table, check_width
from backfill_assets.landing.formats.unpack import check_expansion

_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def table(file: Path, columns: headers.Columns, declared: str | None) -> Table:
    with _readable(), zipfile.ZipFile(file) as archive:
        check_expansion(sum(part.file_size for part in archive.infolist()), file.stat().st_size)
        if not any(part.startswith("xl/") for part in archive.namelist()):
            raise Refusal("it is a zip archive, but not an xlsx workbook. Unpack it, or save it as xlsx or CSV.")
        sheets = (part for part in archive.namelist() if part.startswith("xl/worksheets/"))
        uncalculated = any(_UNCALCULATED.search(archive.read(part)) for part in sheets)

    with _open(file) as book:
        sheet, header = _choose(book, columns, declared)
        rows = [row for row in _rows(book[sheet]) if row.line > header.line]
        if uncalculated:
            _check_formulas(file, book[sheet])
    names = headers.names(header.cells)
    width = max(len(row.cells) for row in (header, *rows))
    check_width(width)
    names += ("",) * (width - len(names))
    rows = [row._replace(cells=row.cells + [None] * (width - len(row.cells))) for row in rows]
    return Table(names, lambda: headers.body(rows, names), unit="row")


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise Refusal(f"the workbook is cut short or damaged ({type(error).__name__}). Save it again.") from None


@contextmanager
def _open(file: Path, values: bool = True) -> Iterator[Any]:
    import openpyxl

    with _readable(), file.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and extensions, which hold no data.
        yield openpyxl.load_workbook(stream, read_only=True, data_only=values, keep_links=False)


def _choose(book: Any, columns: headers.Columns, declared: str | None) -> tuple[str, Record]:
    titles = [sheet.title for sheet in book.worksheets]
    if declared and declared not in titles:
        raise Refusal(f"it has no sheet named {declared}, as `format.sheet` says. {suggest(declared, titles)}")
    found = {
        title: headers.find(rows, columns)
        for title in ([declared] if declared else titles)
        if (declared or book[title].sheet_state == "visible")
        and (rows := list(islice(_rows(book[title]), HEADER_ROWS)))
    }
    if not found:
        raise Refusal("the workbook is empty. A delivery with no rows needs a header.")
    fits = {
        title: (headers.score(row.cells, columns), 0 if columns else len(row.cells)) for title, row in found.items()
    }
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and any(fits[best[0]]):
        raise Refusal(f"the sheets {' and '.join(best)} could each hold the table. Name one in `format.sheet`.")
    return best[0], found[best[0]]


def _rows(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table short.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells: Cells = [_text(cell) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield Record(number, cells)


def _text(cell: Any) -> str | None:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, int | float):
        # Excel keeps 15 digits. What lies beyond them is the noise of binary arithmetic.
        return Literal(f"{value:.15g}" if isinstance(value, float) else value)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _check_formulas(file: Path, sheet: Any) -> None:
    with _open(file, values=False) as book:
        written = book[sheet.title]
        written.reset_dimensions()
        for formulas, results in zip(written.iter_rows(), sheet.iter_rows(), strict=True):
            for formula, result in zip(formulas, results, strict=True):
                if formula.data_type == "f" and result.value is None and result.data_type == "n":
                    raise Refusal(
                        f"the formula in cell {formula.coordinate} was never calculated. "
                        "Open the workbook in a spreadsheet and save it."
                    )
