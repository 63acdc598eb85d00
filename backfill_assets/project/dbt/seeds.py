"""A seed is a source of text, so that an edit to it is a delivery; and a model that gives it dbt's types."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from backfill_assets import sql
from backfill_assets.errors import ProjectError
from backfill_assets.project.dbt.manifest import Node
from backfill_assets.project.parsed import Parsed
from backfill_assets.project.sources import Source

_NULLS = ("", "null", "NULL", "Null")
_DATE = r"\d{4}-\d\d?-\d\d?"
_SPELLINGS = {
    "INTEGER": re.compile(r"[-+]?\d+(\.0*)?"),
    "DOUBLE PRECISION": re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE),
    "DATE": re.compile(_DATE),
    "TIMESTAMP": re.compile(rf"{_DATE}( \d\d?:\d\d:\d\d|T[\d:.]+(Z|[-+][\d:]+)?)"),
    "BOOLEAN": re.compile(r"true|false", re.IGNORECASE),
}
"""A column has the first of these types that all of its values fit, as in dbt."""


@dataclass(frozen=True)
class Seed:
    source: Source
    casts: dict[str, tuple[str, str]]
    """For each header: its column in the source, and its type in the dbt project's dialect."""
    first_date: str | None


def read_seed(root: Path, path: str, node: Node, parsed: Parsed) -> Seed:
    if not (root / path).is_file():
        raise ProjectError(f"{path}:1: the seed's file is not there. Keep the manifest in its dbt project.")
    status, delimiter = (root / path).stat(), node["config"].get("delimiter") or ","
    types, first_date = parsed.call(_infer, str(root), path, delimiter, (status.st_size, status.st_ctime_ns))
    given = {name.lower(): kind for name, kind in node["config"].get("column_types", {}).items()}
    columns, casts = {}, {}
    for header, kind in types.items():
        is_reserved = header.lower() == "day" or header.startswith("_")
        column = f"seed_{header}" if is_reserved else header
        columns[column] = {"type": "text", "aliases": [header] if is_reserved else []}
        casts[header] = column, given.get(header.lower(), kind)
    notation = {"delimiter": delimiter, "encoding": "utf-8", "nulls": _NULLS, "every_row": True}
    source = {"kind": "extracts", "path": path, "columns": columns, "format": notation}
    return Seed(Source.model_validate(source), casts, first_date)


def seed_sql(table: str, casts: dict[str, tuple[str, str]]) -> str:
    typed = (f"CAST({sql.name(column)} AS {kind}) AS {sql.name(header)}" for header, (column, kind) in casts.items())
    return "SELECT\n    " + ",\n    ".join(typed) + f"\nFROM {sql.table(table)}"


def _infer(root: str, path: str, delimiter: str, stamp: object) -> tuple[dict[str, str], str | None]:
    """Each column's type, and the earliest date of this century. `stamp` is for the cache."""
    try:
        with Path(root, path).open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file, delimiter=delimiter)
    except (ValueError, csv.Error) as error:
        raise ProjectError(
            f"{path}:1: the seed cannot be read ({error}). Save it as UTF-8 CSV with a header."
        ) from None
    types, dates = {}, set()
    for place, name in enumerate(header):
        values = {row[place].strip() for row in rows if place < len(row)}.difference(_NULLS)
        kind = next((kind for kind, spelling in _SPELLINGS.items() if all(map(spelling.fullmatch, values))), "TEXT")
        is_large = kind == "INTEGER" and any(abs(float(value)) >= 2**31 for value in values)
        types[name.strip()] = "BIGINT" if is_large else kind
        dates |= {value[:10] for value in values if re.match(r"20\d\d-\d\d-\d\d", value)}
    return types, min(dates, default=None)
