"""The cells of an xlsx workbook, as openpyxl parses them, with what its worksheets do not pass on."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from backfill_assets.landing.formats.table import Refusal

_LAST_ROW = 2**20


class Merge(NamedTuple):
    top: int
    bottom: int
    at: int
    """The position in a row of its first column, which has the value."""


class Book(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl's own drops `x005F_`, after which a written `_x000D_` can't be told from a carriage return."""
        package: Any = self.package
        if part := package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as stream:
                self.shared_strings = list(_strings(stream))

    @property
    def asks_for_calculation(self) -> bool:
        """A writer that can't calculate saves 0 as each result, and leaves the work to whoever opens the file."""
        # openpyxl reports `fullCalcOnLoad` as true when it is absent.
        flags = rb"""fullCalcOnLoad=["'](1|true)|calcOnSave=["'](0|false)"""
        return bool(re.search(flags, self.archive.read(self.parser.workbook_part_name)))

    def survey(self, title: str) -> "Survey":
        part = next(relation.target for sheet, relation in self.parser.find_sheets() if sheet.name == title)
        survey, parser = Survey(), expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler, parser.EndElementHandler = survey.start, survey.end
        parser.CharacterDataHandler = survey.text
        with self.archive.open(part) as stream:
            parser.ParseFile(stream)
        return survey


@contextmanager
def opened(file: Path) -> Iterator[Book]:
    with file.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and extensions, which hold no data.
        book = Book(stream, read_only=True, data_only=True, keep_links=False)
        book.read()
        yield book


def _strings(stream: Any) -> Iterator[str]:
    for _, node in iterparse(stream):
        if node.tag == f"{{{SHEET_MAIN_NS}}}si":
            text: Any = Text.from_tree(node)
            yield text.content
            node.clear()


class Survey:
    """What is known of a sheet only from its XML, which expat feeds it. Columns are positions in a row."""

    def __init__(self) -> None:
        self.merges: list[Merge] = []
        self._unsaved: set[tuple[int, int]] = set()  # The row and column of each formula that has no result.
        self._zeros: set[tuple[int, int]] = set()  # Those whose result is 0.
        self._calculated: set[int] = set()  # The columns in which a formula has another result.
        self._row = self._column = 0
        self._tag = self._result = ""
        self._is_formula = self._is_text = False

    def uncalculated(self, distrusts_zeros: bool) -> set[tuple[int, int]]:
        """A writer that was given the results for a column has saved some that are not 0."""
        zeros = self._zeros if distrusts_zeros else ()
        return self._unsaved | {(row, at) for row, at in zeros if at not in self._calculated}

    def start(self, name: str, attributes: dict[str, str]) -> None:
        space, _, self._tag = name.partition(" ")
        if space != SHEET_MAIN_NS:
            self._tag = ""
        elif self._tag == "c":
            column = coordinate_to_tuple(attributes["r"])[1] if "r" in attributes else self._column + 1
            self._check(column > self._column)
            self._column, self._result, self._is_formula = column, "", False
            self._is_text = attributes.get("t") in ("str", "inlineStr")
        elif self._tag == "f":
            self._is_formula = True
        elif self._tag == "row":
            row = int(float(attributes.get("r", self._row + 1)))
            self._check(self._row < row <= _LAST_ROW)
            self._row, self._column = row, 0
        elif self._tag == "mergeCell":
            left, top, _, bottom = range_boundaries(attributes["ref"])
            if left and top and bottom and top < bottom:
                self.merges.append(Merge(top, bottom, left - 1))

    def text(self, data: str) -> None:
        if self._is_formula and self._tag == "v":
            self._result += data.strip()

    def end(self, name: str) -> None:
        if self._is_formula and name == f"{SHEET_MAIN_NS} c":
            place = self._row, self._column - 1
            if self._result == "0" and not self._is_text:
                self._zeros.add(place)
            elif self._result or self._is_text:
                self._calculated.add(place[1])
            else:
                self._unsaved.add(place)

    def _check(self, is_in_order: bool) -> None:
        """openpyxl would pass over a row or a cell that comes too late."""
        if not is_in_order:
            cause = "the sheet's cells are out of order. Open the workbook in a spreadsheet and save it."
            raise Refusal(cause, self._row, "row")
