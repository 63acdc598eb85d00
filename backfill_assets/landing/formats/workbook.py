"""Excel workbooks."""

import errno
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from openpyxl.utils import get_column_letter

from backfill_assets.core.reading import Column, Format
from backfill_assets.errors import suggest
from backfill_assets.landing.formats import blocks, headers, sheets, unpack
from backfill_assets.landing.formats.cells import ErrorText
from backfill_assets.landing.formats.sheets import Book, Merge
from backfill_assets.landing.formats.table import Block, Part, Refusal, TextRecord, TextTable, check_width
from backfill_assets.landing.formats.values import is_number
from backfill_assets.project.limits import FileLimits


def table(file: Path, columns: headers.Columns, settings: Format, scratch: Path, limits: FileLimits) -> TextTable:
    with _readable(), zipfile.ZipFile(file) as archive:
        unpack.check_expansion(sum(part.file_size for part in archive.infolist()), file.stat().st_size, limits)
        if not any(part.startswith("xl/") for part in archive.namelist()):
            raise Refusal("it is a zip archive, but not an xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    with _readable(), sheets.opened(file) as book:
        title, header = _choose(book, columns, settings.sheet, limits)
        headers.check_not_lower(header, _rows(book, title, limits), columns, limits)
        parts, sheet = book.read(title, limits)
        spool = blocks.spool(_below(header.line, parts, limits), scratch)
        if sheet.disorder:
            raise sheet.disorder
        uncalculated = {place for place in sheet.uncalculated(book.asks_for_calculation) if place[0] > header.line}
    names = headers.names(header.cells)
    declared = _declared(names, columns)
    if needed := [(row, at) for row, at in uncalculated if at in declared]:
        raise Refusal(
            f"the formula in cell {_cell_name(*min(needed))} was never calculated. "
            "Open the workbook in a spreadsheet, have it calculate all formulas, and save it."
        )
    if (merges := [merge for merge in sheet.merges if merge.top > header.line]) or uncalculated:
        rows = _without_cells(blocks.records(blocks.spooled(spool)), uncalculated)
        spool = blocks.spool(_below(header.line, _unmerged(rows, merges, declared, settings), limits), scratch)
    width = max(len(names), max((part.width for part in blocks.spooled(spool)), default=0))
    names += ("",) * (width - len(names))

    def body() -> Iterator[Part]:
        parts = (
            part if isinstance(part, Block) else _without_errors(part.widened(width), declared, settings)
            for part in blocks.spooled(spool)
        )
        return headers.body(parts, names)

    return TextTable(
        names,
        lambda: blocks.records(body(), width),
        plain_rows=lambda out: blocks.plain_rows(blocks.repacked(body(), limits), width, out),
        unit="row",
        sheet=title,
    )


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


def _choose(book: Book, columns: headers.Columns, declared: str | None, limits: FileLimits) -> tuple[str, TextRecord]:
    titles = list(book.visible)
    if declared and declared not in titles:
        raise Refusal(f"it has no sheet named {declared}, as `format.sheet` says. {suggest(declared, titles)}")
    header_rows = {
        title: headers.find(rows, columns)
        for title in ([declared] if declared else titles)
        if (declared or book.visible[title]) and (rows := list(islice(_rows(book, title, limits), limits.header_rows)))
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


def _rows(book: Book, title: str, limits: FileLimits) -> Iterator[TextRecord]:
    return _without_cells(blocks.records(book.read(title, limits)[0]), set())


def _below(line: int, parts: Iterable[Part], limits: FileLimits) -> Iterator[Part]:
    for part in parts:
        for lower in [part] if part.line > line else _without_cells(blocks.records([part]), set()):
            if lower.line > line:
                check_width(lower.width, limits)
                yield lower


def _without_cells(rows: Iterable[TextRecord], places: set[tuple[int, int]]) -> Iterator[TextRecord]:
    """Each row up to its last value, if it still has one."""
    for row in rows:
        cells = [None if (row.line, at) in places else cell for at, cell in enumerate(row.cells)]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield TextRecord(row.line, cells)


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
        if isinstance(cell, ErrorText) and at in declared:
            if cell in (("#N/A",) if settings.nulls is None else settings.nulls):
                row.cells[at] = None
            elif not row.fault:
                advice = "Correct its formula, or list it in `format.nulls` if it means a missing value."
                row = row._replace(fault=f"has the error {cell} in cell {_cell_name(row.line, at)}. {advice}")
    return row


def _cell_name(row: int, at: int) -> str:
    return f"{get_column_letter(at + 1)}{row}"
