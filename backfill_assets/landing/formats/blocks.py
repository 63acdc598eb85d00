"""Records that Python has parsed, kept on disk by column, so that DuckDB can take them without a step for each."""

import json
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path

from backfill_assets import sql
from backfill_assets.landing.formats import unpack
from backfill_assets.landing.formats.table import Block, Part, PlainRows, TextRecord, TypedText
from backfill_assets.project.limits import FileLimits

BULK_BYTES = 2**17
"""A smaller file is normalized sooner row by row."""
MOST_IN_MEMORY = 2**24
"""The weight of the records that may be left for Python, beyond which the whole file goes row by row."""
RECORDS = 200
"""How many are held in memory to make a block."""
_LARGEST = 2**21
_dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def packed(lines: Sequence[int], columns: Mapping[int, Sequence[str | None]], limits: FileLimits) -> Iterator[Part]:
    """Sound records, given by column. One that is too long or is not Unicode stays a record, to be refused as one."""
    fields: dict[str, object] = {"line": lines}
    width = 0
    for at, cells in columns.items():
        if (kinds := set(map(type, cells))) != {type(None)}:
            fields[f"c{at}"], width = cells, max(width, at + 1)
        if TypedText in kinds:
            fields[f"typed{at}"] = [type(cell) is TypedText for cell in cells]
    try:
        data = _dumps(fields).encode()
        step = len(lines) * min(limits.record_characters, _LARGEST) // len(data)
    except UnicodeEncodeError:
        data, step = b"", 0
    if step >= len(lines):
        yield Block(lines[0], len(lines), width, data)
    elif len(lines) == 1:
        yield TextRecord(lines[0], [columns[at][0] if at in columns else None for at in range(width)])
    else:
        for start in range(0, len(lines), step := step or 1):
            some = slice(start, start + step)
            yield from packed(lines[some], {at: cells[some] for at, cells in columns.items()}, limits)


def repacked(parts: Iterable[Part], limits: FileLimits) -> Iterator[Part]:
    """With blocks in place of the sound records, which must be of one width."""
    for is_sound, run in groupby(parts, lambda part: isinstance(part, TextRecord) and not part.fault):
        if not is_sound:
            yield from run
            continue
        rows = records(run)
        while some := list(islice(rows, RECORDS)):
            columns = zip(*(row.cells for row in some), strict=True)
            yield from packed([row.line for row in some], dict(enumerate(columns)), limits)


def records(parts: Iterable[Part], width: int = 0) -> Iterator[TextRecord]:
    """With records in place of the blocks, at least `width` wide."""
    for part in parts:
        if isinstance(part, TextRecord):
            yield part
            continue
        fields, nulls = json.loads(part.data), [None] * part.size
        columns = [fields.get(f"c{at}", nulls) for at in range(max(width, part.width))]
        for at in range(part.width):
            if typed := fields.get(f"typed{at}"):
                columns[at] = with_types(columns[at], typed)
        for line, *cells in zip(fields["line"], *columns, strict=True):
            yield TextRecord(line, cells)


def with_types(cells: Iterable[str | None], typed: Iterable[bool | None]) -> list[str | None]:
    return [TypedText(cell) if is_typed else cell for cell, is_typed in zip(cells, typed, strict=True)]


def spool(parts: Iterable[Part], scratch: Path) -> Path:
    def pickles() -> Iterator[bytes]:
        for kind, run in groupby(parts, type):
            while some := list(islice(run, 1 if kind is Block else RECORDS)):
                yield pickle.dumps(some)

    return unpack.write(pickles(), scratch)


def spooled(file: Path) -> Iterator[Part]:
    with file.open("rb") as stream:
        while stream.peek(1):
            yield from pickle.load(stream)


def plain_rows(parts: Iterable[Part], width: int, out: Path) -> PlainRows | None:
    others = []
    total = size = 0
    with out.open("wb") as stream:
        for part in parts:
            if isinstance(part, Block):
                stream.write(b'{"first":%d,%b\n' % (total + 1, part.data[1:]))
                total += part.size
                continue
            total += 1
            others.append((total, part if part.fault else part.widened(width)))
            if (size := size + part.weight) > MOST_IN_MEMORY:
                return None
    if out.stat().st_size < BULK_BYTES:
        return None
    types = "".join(f", c{at}: 'VARCHAR[]', typed{at}: 'BOOLEAN[]'" for at in range(width))
    cells = "".join(f", unnest(c{at}) AS c{at}, unnest(typed{at}) AS typed{at}" for at in range(width))
    query = f"""
        SELECT unnest(range(first, first + len(line))) AS number, unnest(line) AS line{cells}
        FROM read_json({sql.files([out])}, columns = {{first: 'BIGINT', line: 'BIGINT[]'{types}}}, records = true,
                       format = 'newline_delimited', hive_partitioning = false, compression = 'uncompressed')"""
    return PlainRows(query, others, total)
