"""Finds the header among a file's first rows, and the declared columns in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from backfill_assets.core.days import count
from backfill_assets.core.reading import Column
from backfill_assets.landing.formats.table import Block, Cells, Refusal, TextRecord
from backfill_assets.project.limits import FileLimits

Columns = Mapping[str, Column]
P = TypeVar("P", TextRecord, TextRecord | Block)
TOTAL = re.compile(r"\W*(grand )?(totals?|sum|summe|gesamt)\b\W*", re.IGNORECASE)
BLANK = " \t\x1a"
DMS_OPERATIONS = {"I", "U", "D"}
"""What AWS DMS writes in the field `Op`."""


@dataclass(frozen=True)
class ColumnPositions:
    """Where each column is. Files with equal positions are read in one query."""

    width: int
    declared: tuple[tuple[str, int], ...]
    extra: tuple[tuple[str, int], ...]


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A header without what people vary freely: case, spaces and underscores."""
    return re.sub(r"[\s_.\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def names(cells: Cells) -> tuple[str, ...]:
    return tuple((cell or "").strip() for cell in cells)


def body(rows: Iterable[P], header: Sequence[str], *, every_row: bool = False) -> Iterator[P]:
    """The rows below a header, as wide as it is. Blank rows are left out, and those that don't fit get a fault."""
    width = len(header)
    named = max((n for n, name in enumerate(header, 1) if name), default=0)
    total: TextRecord | None = None
    for row in rows:
        if isinstance(row, Block):  # It has no blank row, and does not end with totals.
            yield from (total, row) if total else (row,)
            total = None
            continue
        cells = row.cells
        if every_row and (len(cells) or 1) == width:
            yield row._replace(cells=cells or [None])
            continue
        first = next((cell for cell in cells if cell and cell.strip(BLANK)), None)
        if first is None:
            continue
        if total:  # Only the last row can be the totals.
            yield total
        if not row.fault and len(cells) != width:
            if len(cells) < named or any(cells[width:]):
                advice = "Quote values that hold the delimiter." if len(cells) > width else "Complete or remove it."
                row = row._replace(fault=f"has {count(len(cells), 'field')} where the header has {width}. {advice}")
            else:
                row = row._replace(cells=(cells + [None] * width)[:width])
        total = row if TOTAL.fullmatch(first) and _is_figures(cells) else None
        if not total:
            yield row
    if total:
        yield total._replace(fault="holds totals, and not data. Remove it.")


def _is_figures(cells: Cells) -> bool:
    """Whether a row has only gaps and figures after its label."""
    figures = [cell for cell in cells if cell][1:]
    return len(figures) + 1 < len(cells) and not any(re.search(r"[^\W\d]|\d[-/:]\d", cell) for cell in figures)


def score(cells: Cells, columns: Columns) -> int:
    """How many declared columns a row names."""
    folded = {fold(cell) for cell in cells if cell}
    return sum(any(fold(known) in folded for known in (name, *column.aliases)) for name, column in columns.items())


def meaning(header: str, columns: Columns) -> str:
    """Equal for two headers that name the same column, whether it is declared or not."""
    known = {spelling: name for name, column in columns.items() for spelling in (name, *column.aliases)}
    name = known.get(header) or next((name for spelling, name in known.items() if fold(spelling) == fold(header)), None)
    return f"_{name}" if name else fold(header) or header  # No folded header has an underscore.


def find(rows: Sequence[TextRecord], columns: Columns) -> TextRecord:
    """The header: the row that names most declared columns, or else the first that is as full as the data."""
    best = max(rows, key=lambda row: score(row.cells, columns))
    if score(best.cells, columns):
        return best
    filled = [sum(map(bool, names(row.cells))) for row in rows]
    usual = Counter(n for n in reversed(filled) if n).most_common(1)
    least = max(usual[0][0] if usual else 0, max(filled) // 2 + 1)
    return next((row for row, n in zip(rows, filled, strict=True) if n >= least), rows[0])


def implied(row: Cells, columns: Columns) -> tuple[str, ...]:
    """The header of CSV that has none, as AWS DMS writes it by default: the declared columns, in their order.

    A short file lacks optional columns: `Op` in a full load, and at the end those that the table gained later.
    """
    names = tuple(columns)
    if score(row, columns) * 2 > len(row):
        raise Refusal("it begins with a header. Remove that row, or the source's `format.header`.")
    if 0 < len(row) < len(names) and row[0] not in DMS_OPERATIONS:
        first = columns[names[0]]
        if first.optional and score(["Op"], {names[0]: first}):
            names = names[1:]
    if 0 < len(row) <= len(names) and all(columns[name].optional for name in names[len(row) :]):
        return names[: len(row)]
    raise Refusal(
        f"its first row has {count(len(row), 'field')}, and with no header they must be the {len(columns)} declared "
        "columns. Declare every field in its order, with `optional: true` on the last ones if older files lack them."
    )


def check_not_lower(header: TextRecord, rows: Iterable[TextRecord], columns: Columns, limits: FileLimits) -> None:
    """For a header that names no declared column: refuse by the limit, if that is why the real one was not found."""
    lower = islice(rows, limits.header_rows, limits.header_rows + 10_000) if not score(header.cells, columns) else ()
    if columns and (real := next((row for row in lower if score(row.cells, columns) == len(columns)), None)):
        cause = f"the header is further down than the limit of {limits.describe('header_rows')} rows."
        raise Refusal(f"{cause} Remove the rows above it, or raise the limit.", real.line)


def positions(header: Sequence[str], columns: Columns, *, quote_header: bool = True) -> ColumnPositions:
    declared = {name: at for name in columns if (at := _position(header, name, columns)) is not None}
    required = [name for name, column in columns.items() if not column.optional and column.personal != "drop"]
    missing = [name for name in (required if declared else required or columns) if name not in declared]
    if missing and header:
        listing = f" It has: {_listed([name for name in header if name])}." if quote_header else ""
        raise Refusal(
            f"the header lacks the {'columns' if len(missing) > 1 else 'column'} {_listed(missing)}.{listing} "
            "Add a renamed column's new header to its `aliases`, or set `optional: true` if it may be missing."
        )
    extra = tuple((name, at) for at, name in enumerate(distinct(header)) if at not in declared.values())
    return ColumnPositions(len(header), tuple(declared.items()), extra)


def distinct(header: Sequence[str]) -> list[str]:
    """The header with a name for every column, and no name twice."""
    seen: dict[str, None] = {}
    for n, name in enumerate(header, 1):
        unique = name or f"column_{n}"
        while unique in seen:
            unique += f"_{n}"
        seen[unique] = None
    return list(seen)


def _position(header: Sequence[str], name: str, columns: Columns) -> int | None:
    for known in (name, *columns[name].aliases):
        matches = [at for at, given in enumerate(header) if given == known]
        matches = matches or [
            at for at, given in enumerate(header) if fold(given) == fold(known) and not _is_claimed(given, columns)
        ]
        if len(matches) > 1:
            where = " and ".join(str(at + 1) for at in matches[:2])
            raise Refusal(f"columns {where} of the header could both be {name}. Rename or remove one of them.")
        if matches:
            return matches[0]
    return None


def _is_claimed(given: str, columns: Columns) -> bool:
    return given in columns or any(given in column.aliases for column in columns.values())


def _listed(items: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(item[:60] if item.isprintable() else repr(item[:60]) for item in items[:most])
    return shown + (f" and {len(items) - most} more" if len(items) > most else "")
