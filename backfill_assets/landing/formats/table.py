"""What every format is opened into: a header, and records of text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from json.encoder import encode_basestring
from pathlib import Path
from typing import Any, NamedTuple

from backfill_assets.errors import BackfillError
from backfill_assets.landing.paths import PathFacts
from backfill_assets.project.limits import FileLimits


@dataclass(frozen=True)
class DeliveredFile:
    batch: int
    file: Path
    """Our stored copy. Its name says nothing about its format."""
    path: str
    """As delivered, for messages."""
    facts: PathFacts
    limits: FileLimits = field(default_factory=FileLimits)


class Refusal(BackfillError):
    """A file can't be read. The message is what follows the file's name."""

    def __init__(self, cause: str, line: int | None = None, unit: str = "line") -> None:
        super().__init__(cause)
        self.place = f", {unit} {line}" if line else ""

    def about(self, path: str) -> str:
        return f"{path}{self.place}: {self}"


class BadValue(ValueError):
    """A value is not of its column's type. The message is a predicate, such as `is not a number`, and a next step."""


class TypedText(str):
    """A number or a structure that its format had typed, in JSON's notation. No locale applies to it."""

    __slots__ = ()


Cells = list[str | None]

IS_ERASED = "was erased"
"""The fault of the placeholder that an erased record leaves."""


class TextRecord(NamedTuple):
    line: int
    cells: Cells
    fault: str | None = None
    """Why the cells can't be matched to the header."""
    left_out: tuple[int, ...] = ()
    """The places of the cells that the record does not mention, as opposed to those that it says are null."""

    @property
    def width(self) -> int:
        return len(self.cells)

    @property
    def weight(self) -> int:
        """About how much memory it takes."""
        return 100 + sum(map(len, filter(None, self.cells)))

    def widened(self, width: int) -> "TextRecord":
        return self._replace(cells=self.cells + [None] * (width - len(self.cells)))


class Block(NamedTuple):
    """Consecutive records that have no fault. `blocks.py` makes and reads them."""

    line: int
    """That of the first."""
    size: int
    width: int
    """Any further cells are null."""
    data: bytes


Part = TextRecord | Block
Numbered = tuple[int, TextRecord]
"""A record, after its place among the file's records, from 1."""


class PlainRows(NamedTuple):
    """A file's records, parted into those that DuckDB can be given, and the others."""

    query: str
    """The first kind: `number`, `line`, each cell as `c0` and so on, and as `typed0` whether it is `TypedText`."""
    others: list[Numbered]
    total: int


class Scan(NamedTuple):
    format: str
    """`csv`, `headerless` or `parquet`. `normalized` is canonical CSV, then the row's number and what it leaves out.
    `respelt` is the view that `bulk.py` makes."""
    file: Path
    has_records: Callable[[int], bool] = lambda scanned: True
    """Whether the file has exactly as many records as the scan found."""


@dataclass(frozen=True)
class TextTable:
    header: tuple[str, ...]
    records: Callable[[], Iterator[TextRecord]]
    """Starts a pass over the records, in file order."""
    delimiter: str | None = None
    scan: Scan | None = None
    """Set if DuckDB would find these same records by itself."""
    plain_rows: Callable[[Path], PlainRows | None] = lambda out: None
    """Writes them to a file, if that is worth it."""
    unit: str = "line"
    """What a record's `line` counts: lines of text, rows of a sheet, or records."""
    sheet: str | None = None
    """The worksheet that it was read from."""
    strings_are_json: bool = False
    """In a JSON file, any string is also a JSON value."""
    debezium_table: str | None = None
    """If the records were unwrapped from Debezium's events: the table that they are changes to."""
    withheld: frozenset[int] = frozenset()
    """The places of the columns that some record leaves out, saying that its value has not changed."""
    hashed: frozenset[str] = frozenset()
    """The headers whose values are already hashes."""
    notation: tuple[str, ...] = ()
    """The decimal marks and date orders that its erased records showed."""
    is_encoding_guessed: bool = False
    """Whether it was read as Windows-1252, which nearly any bytes pass for."""
    limits: FileLimits = field(default_factory=FileLimits)

    def with_records(self, records: Callable[[], Iterator[TextRecord]], **changes: Any) -> "TextTable":
        """Other records than the file's, which rules out the quicker ways to read those."""
        return replace(self, records=records, scan=None, plain_rows=lambda out: None, **changes)


def too_long(line: int, limits: FileLimits, advice: str = "Look for a quote that is never closed") -> Refusal:
    return Refusal(
        f"the record is longer than the limit of {limits.describe('record_characters')} characters. "
        f"{advice}, or raise the limit.",
        line,
    )


def too_deep(limits: FileLimits, line: int | None = None) -> Refusal:
    cause = f"the JSON nests deeper than the limit of {limits.describe('json_depth')}."
    return Refusal(f"{cause} Flatten it, or raise the limit.", line)


def check_width(width: int, limits: FileLimits) -> None:
    if width > limits.columns:
        cause = f"it has more columns than the limit of {limits.describe('columns')}."
        raise Refusal(f"{cause} Export fewer, or raise the limit.")


def to_json(value: object, levels: int) -> str:
    """The JSON of what `documents.parse` gave, with every digit that numbers were written with, `levels` deep."""
    if levels < 0:
        raise RecursionError
    if isinstance(value, str):
        return value if isinstance(value, TypedText) else encode_basestring(value)
    if isinstance(value, dict):
        pairs = [f"{encode_basestring(key)}:{to_json(item, levels - 1)}" for key, item in value.items()]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join([to_json(item, levels - 1) for item in value]) + "]"
    return _WORDS[repr(value)]


_WORDS = {"None": "null", "True": "true", "False": "false"}
