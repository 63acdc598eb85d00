"""The rows of an xlsx workbook's sheets, and what only a whole sheet shows. openpyxl reads its list and styles."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile, repeat
from operator import lt
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.cell import column_index_from_string, coordinate_to_tuple, range_boundaries
from openpyxl.xml.constants import SHARED_STRINGS

from backfill_assets.landing.formats import blocks, headers, markup
from backfill_assets.landing.formats.cells import CellReaders, ErrorText, Reader, unescaped
from backfill_assets.landing.formats.markup import MAIN, PLAIN_TEXT
from backfill_assets.landing.formats.table import Part, Refusal, TextRecord
from backfill_assets.project.limits import FileLimits

_LAST_ROW = 2**20
_PLAIN_STRING = re.compile(f"<si>{PLAIN_TEXT}</si>")
_PLAIN_FORMULA = r'<f(?: (?!xmlns)\w+="[^<"]*+")*+ ?(?:/>|>[^<]*+</f>)'
_PLAIN_CELL = (
    rf'(?:<c r="%s\1"([^<>/]*+)(?:/>|>(?:({_PLAIN_FORMULA})|)(?:<v>([^<]*+)</v>|<is>{PLAIN_TEXT}</is>|<v ?/>|)</c>)|)'
)
"""The cell of one column, if the row has it: its attributes, formula, value and inline text."""
_PLAIN_ATTRIBUTES = re.compile(r'(?: s="([0-9]+)"| t="(\w+)")?(?(1)(?: t="(\w+)")?|(?: s="([0-9]+)")?) ?')
_PLAIN_ROW_ATTRIBUTES = re.compile(r'(?: (?!r=|xmlns)(?:x14ac:)?([A-Za-z]+)="[\w:. ]*"(?!.* \1=))* ?')


class Merge(NamedTuple):
    top: int
    bottom: int
    at: int
    """The position in a row of its first column, which has the value."""


class Book:
    def __init__(self, reader: Any) -> None:
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(reader.archive, reader.wb)
        self._reader = reader
        self._parts: dict[str, str] = {}
        self.visible: dict[str, bool] = {}
        """By the title of each worksheet."""
        for sheet, relation in reader.parser.find_sheets():
            if relation.target in reader.valid_files and "chartsheet" not in relation.Type:
                self._parts.setdefault(sheet.name, relation.target)
                self.visible.setdefault(sheet.name, sheet.state == "visible")
        self._cells = CellReaders(reader.wb, self._strings())

    @property
    def asks_for_calculation(self) -> bool:
        """A writer that can't calculate saves 0 as each result, and leaves the work to whoever opens the file."""
        # openpyxl reports `fullCalcOnLoad` as true when it is absent.
        flags = rb"""fullCalcOnLoad=["'](1|true)|calcOnSave=["'](0|false)"""
        return bool(re.search(flags, self._reader.archive.read(self._reader.parser.workbook_part_name)))

    def read(self, title: str, limits: FileLimits) -> tuple[Iterator[Part], "Sheet"]:
        """The rows that have a value. The sheet knows of those that have been read."""
        sheet = Sheet(self._cells, limits)

        def parts() -> Iterator[Part]:
            with self._reader.archive.open(self._parts[title]) as stream:
                yield from markup.walk(stream, "row", sheet.read_plain, sheet.read_element)

        return parts(), sheet

    def _strings(self) -> list[str | None]:
        """openpyxl's own drop `x005F_`, after which a written `_x000D_` can't be told from a carriage return."""

        def read_plain(text: str) -> Sequence[str | None] | None:
            columns = markup.columns(_PLAIN_STRING, text)
            return markup.decoded(columns[0]) if columns else None

        def read_element(element: Element) -> Iterator[str]:
            if element.tag == f"{MAIN}si":
                yield markup.text_of(element)
                element.clear()

        if not (part := self._reader.package.find(SHARED_STRINGS)):
            return []
        with self._reader.archive.open(part.PartName[1:]) as stream:
            return [unescaped(text) if text else None for text in markup.walk(stream, "si", read_plain, read_element)]


@contextmanager
def opened(file: Path) -> Iterator[Book]:
    with file.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and extensions, which hold no data.
        yield Book(ExcelReader(stream, read_only=True, data_only=True, keep_links=False))


class Sheet:
    """One pass over a sheet's XML. Columns are positions in a row."""

    def __init__(self, cells: CellReaders, limits: FileLimits) -> None:
        self.merges: list[Merge] = []
        self.disorder: Refusal | None = None
        self._cells, self._limits = cells, limits
        self._unsaved: set[tuple[int, int]] = set()  # The row and column of each formula that has no result.
        self._zeros: set[tuple[int, int]] = set()  # Those whose result is 0.
        self._calculated: set[int] = set()  # The columns in which a formula has another result.
        self._row = 0
        self._letters: list[str] = []
        self._plain_row: re.Pattern[str] | None = None

    def uncalculated(self, distrusts_zeros: bool) -> set[tuple[int, int]]:
        """A writer that was given the results for a column has saved some that are not 0."""
        zeros = self._zeros if distrusts_zeros else ()
        return self._unsaved | {(row, at) for row, at in zeros if at not in self._calculated}

    def read_element(self, element: Element) -> Iterator[TextRecord]:
        if element.tag == f"{MAIN}row":
            if not (number := float(element.get("r", self._row + 1))).is_integer():
                raise ValueError(number)
            self._check(self._row < number <= _LAST_ROW)
            self._row = int(number)
            if cells := self._row_cells(element):
                yield TextRecord(self._row, cells)
            element.clear()
        elif element.tag == f"{MAIN}mergeCell":
            left, top, _, bottom = range_boundaries(element.attrib["ref"])
            if left and top and bottom and top < bottom:
                self.merges.append(Merge(top, bottom, left - 1))

    def read_plain(self, text: str) -> Iterable[Part] | None:
        if not (groups := self._split(text)):
            return None
        rows = list(map(int, groups[0]))
        kinds = {given: _kind(given) for column in groups[2::4] for given in set(column) if given is not None}
        is_plain = all(kinds.values()) and all(map(_PLAIN_ROW_ATTRIBUTES.fullmatch, set(groups[1])))
        if not (is_plain and all(map(lt, [self._row, *rows], [*rows, _LAST_ROW + 1]))):
            return None
        self._row = rows[-1]
        columns = {}
        for n, letters in enumerate(self._letters):
            at = column_index_from_string(letters) - 1
            columns[at] = self._column(at, rows, kinds, *groups[2 + 4 * n : 6 + 4 * n])
        if _is_data(list(columns.values())):
            return blocks.packed(rows, columns, self._limits)
        by_row = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
        return (TextRecord(row, cells) for row, cells in zip(rows, map(_listed, by_row), strict=True) if cells)

    def _row_cells(self, row: Element) -> list[str | None]:
        cells, at = {}, -1
        for cell in row:
            before, at = at, coordinate_to_tuple(name)[1] - 1 if (name := cell.get("r")) else at + 1
            self._check(at > before)
            kind, saved = cell.get("t", "n"), cell.findtext(f"{MAIN}v")
            if (formula := cell.find(f"{MAIN}f")) is not None:
                later = dropwhile(lambda node: node is not formula, cell)
                self._note_formula(self._row, at, kind, "".join(v.text or "" for v in later if v.tag == f"{MAIN}v"))
            if kind == "inlineStr":
                saved = None if (string := cell.find(f"{MAIN}is")) is None else markup.text_of(string)
            cells[at] = self._cells.reader(kind, int(cell.get("s") or 0))(saved) if saved else None
        return _listed(cells)

    def _split(self, text: str) -> list[list[Any]] | None:
        """The rows' numbers and attributes, and then four groups for each column that the sheet has shown."""
        if self._plain_row and (groups := markup.columns(self._plain_row, text)):
            return groups
        letters = {*self._letters, *re.findall('<c r="([A-Z]{1,3})[0-9]', text)}
        if not len(self._letters) < len(letters) <= self._limits.columns:
            return None
        self._letters = sorted(letters, key=column_index_from_string)
        cells = "".join(_PLAIN_CELL % column for column in self._letters)
        self._plain_row = re.compile(f'<row r="([0-9]{{1,7}})"([^<>/]*+)>{cells}</row>')
        return markup.columns(self._plain_row, text)

    def _column(
        self,
        at: int,
        rows: list[int],
        kinds: dict[str, Any],
        attributes: list[str],
        formulas: list[str | None],
        values: Sequence[str | None],
        strings: Sequence[str | None],
    ) -> list[str | None]:
        values, strings = markup.decoded(values), markup.decoded(strings)
        if any(formulas):
            markup.parsed(filter(None, formulas))
            for row, given, formula, result in zip(rows, attributes, formulas, values, strict=True):
                if formula:
                    self._note_formula(row, at, kinds[given][0], result or "")
        readers: dict[str, Reader] = {given: self._cells.reader(*kinds[given]) for given in set(attributes) & {*kinds}}
        if inline := {given for given in readers if kinds[given][0] == "inlineStr"}:
            values = [s if given in inline else v for given, v, s in zip(attributes, values, strings, strict=True)]
        return [readers[given](saved) if saved else None for given, saved in zip(attributes, values, strict=True)]

    def _note_formula(self, row: int, at: int, kind: str, result: str) -> None:
        if kind in ("str", "inlineStr") or result.strip() not in ("", "0"):
            self._calculated.add(at)
        else:
            (self._zeros if result.strip() else self._unsaved).add((row, at))

    def _check(self, is_in_order: bool) -> None:
        if not (is_in_order or self.disorder):
            cause = "the sheet's cells are out of order. Open the workbook in a spreadsheet and save it."
            self.disorder = Refusal(cause, self._row, "row")


def _kind(attributes: str) -> tuple[str, int] | None:
    """A cell's type and style, if it has no other attribute."""
    match = _PLAIN_ATTRIBUTES.fullmatch(attributes)
    return (match[2] or match[3] or "n", int(match[1] or match[4] or 0)) if match else None


def _is_data(columns: list[list[Any]]) -> bool:
    """Whether it is plain that no row is blank, has an error, or closes the table with its totals."""
    return (
        any(all(cells) and all(map(str.strip, cells, repeat(headers.BLANK))) for cells in columns)
        and not any(cells[-1] and headers.TOTAL.fullmatch(cells[-1]) for cells in columns)
        and not any(ErrorText in set(map(type, cells)) for cells in columns)
    )


def _listed(cells: dict[int, str | None]) -> list[str | None]:
    """Up to the last that has a value."""
    last = max((at for at, cell in cells.items() if cell is not None), default=-1)
    return [cells.get(at) for at in range(last + 1)]
