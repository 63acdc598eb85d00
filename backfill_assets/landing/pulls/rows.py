"""Writing pulled rows as CSV in plain notation, which is exact and which DuckDB reads directly."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryFile

from backfill_assets.errors import BackfillError
from backfill_assets.project.limits import Limits


class TooLarge(BackfillError):
    """A pull has brought more than a limit allows."""


def write_csv(rows: Iterable[object], file: Path, header_if_empty: Sequence[str], limits: Limits) -> str:
    """Returns a digest that ignores the order of rows and of columns."""
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise BackfillError(f"the function must yield one dict for each row, and returned {type(rows).__name__}")
    header: dict[str, object] = {}
    total = size = 0
    # Rows may differ in their keys, so the header is known only after the last.
    with TemporaryFile() as spool:
        for count, row in enumerate(rows, 1):
            if count > limits.pull_rows:
                raise TooLarge(f"one window has too many rows. The limit is {limits.describe('pull_rows')}")
            if not isinstance(row, Mapping):
                raise BackfillError(f"the function must yield one dict for each row, and gave {type(row).__name__}")
            cells = {str(name): as_text(value) for name, value in row.items()}
            header.update(cells)
            line = json.dumps(cells, sort_keys=True).encode()
            total += int.from_bytes(hashlib.sha256(line).digest())
            size += spool.write(line + b"\n")
            if size > limits.pull_bytes:
                raise TooLarge(f"one window is too large. The limit in bytes is {limits.describe('pull_bytes')}")
        names = list(header or header_if_empty)
        spool.seek(0)
        with file.open("w", encoding="utf-8", newline="") as out:
            out.write(_line(names))
            out.writelines(_line(map(json.loads(line).get, names)) for line in spool)
    return f"{total % 2**128:x}"


def _line(cells: Iterable[str | None]) -> str:
    """Every value is quoted, so that an empty string is not a null."""
    return ",".join("" if cell is None else '"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"


def as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return _json(value) if isinstance(value, bool | Mapping | list | tuple) else str(value)


def _json(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_json(str(key))}:{_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False, default=as_text)
