"""What every format is opened into: a header, and records of text."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from backfill_assets.errors import BackfillError
from backfill_assets.landing.paths import PathFacts

MAX_RECORD = 2_000_000
MAX_COLUMNS = 2_000
MAX_NESTING = 64
MAX_UNPACKED = 8 * 2**30
MAX_EXPANSION = 500
MAX_DOCUMENT = 256 * 2**20
HEADER_ROWS = 50
"""How far down a header is looked for."""


@dataclass(frozen=True)
class Delivery:
    batch: int
    file: Path
    """Our stored copy. Its name says nothing about its format."""
    path: str
    """As delivered, for messages."""
    facts: PathFacts


class Refusal(BackfillError):
    """A file can't be read. The message is what follows the file's name."""

    def __init__(self, cause: str, line: int | None = None, unit: str = "line") -> None:
        super().__init__(cause)
        self.place = f", {unit} {line}" if line else ""

    def about(self, path: str) -> str:
        return f"{path}{self.place}: {self}"


class BadValue(ValueError):
    """A value is not of its column's type. The message is a predicate, such as `is not a number`, and a next step."""


class Literal(str):
    """A number or a structure that its format had typed, in JSON's notation. No local habit applies to it."""

    __slots__ = ()


Cells = list[str | None]


class Record(NamedTuple):
    line: int
    cells: Cells
    fault: str | None = None
    """Why the cells can't be matched to the header."""
    left_out: tuple[int, ...] = ()
    """The places of the cells that the record does not mention, as opposed to those that it says are null."""


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    records: Callable[[], Iterator[Record]]
    """Starts a pass over the records, in file order."""
    delimiter: str | None = None
    scan: tuple[str, Path] | None = None
    """`csv` or `parquet` and a file, if DuckDB would find these same records there."""
    has_records: Callable[[int], bool] = lambda scanned: True
    """Whether the file has exactly as many records as a scan of it found."""
    unit: str = "line"
    """What a record's `line` counts: lines of text, rows of a sheet, or records."""
    strings_are_json: bool = False
    """In a JSON file, any string is also a JSON value."""
    hashed: frozenset[str] = field(default_factory=frozenset)
    """The headers whose values are already hashes."""


def too_long(line: int) -> Refusal:
    return Refusal(
        f"the record is longer than the limit of {MAX_RECORD:,} characters. Look for a quote that is never closed.",
        line,
    )


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise Refusal(f"it has more than the limit of {MAX_COLUMNS:,} columns. Export fewer.")


def to_json(value: object, depth: int = 0) -> str:
    """Like `json.dumps`, but numbers keep every digit that they were written with."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, Literal):
        return value
    if isinstance(value, dict):
        return "{" + ",".join(f"{to_json(key)}:{to_json(item, depth + 1)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(to_json(item, depth + 1) for item in value) + "]"
    return _encode(value)


_encode = json.JSONEncoder(ensure_ascii=False).encode
