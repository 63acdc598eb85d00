"""Fingerprints of a day's rows, whatever their order.

`sql.row_hash` rests on functions that may change with an upgrade of DuckDB. So each fingerprint names the hash that
made it, and one made by another is recomputed from its file before it is compared.
"""

from collections.abc import Iterable
from datetime import date
from itertools import accumulate

from backfill_assets import sql
from backfill_assets.build import floats
from backfill_assets.core.values import digest
from backfill_assets.core.versions import Shape, Versions
from backfill_assets.store.engine import QueryEngine

_SPECIMENS = (
    "true", "1::INTEGER", "1::BIGINT", "1.5::DOUBLE", "1.5::DECIMAL(18,2)", "1.5::DECIMAL(38,2)", "'a'",
    "NULL::INTEGER", "'text that is too long to be stored inline'", "DATE '2000-01-01'",
    "TIMESTAMP '2000-01-01 01:02:03'", "INTERVAL 1 DAY", "[1, 2]", "{a: 1}",
)  # fmt: skip


def dialect(engine: QueryEngine) -> str:
    """Names the hash function by what it makes of some specimens, both as words and through MD5."""
    as_words = [(specimen, "BIGINT") for specimen in _SPECIMENS]
    [(hashed,)] = engine.recall(f"SELECT {sql.row_hash([*_SPECIMENS, *as_words])}")
    return digest(hashed)[:6]


def is_format_1(fingerprint: str) -> bool:
    """Its dialects had four digits. Two of its fingerprints may be equal for different rows."""
    return fingerprint[4] == "-"


def row_hash(shape: Shape, digits: int = floats.DIGITS) -> str:
    columns = [
        floats.rounded(sql.name(name), kind, digits) if shape.layout == "model" else (sql.name(name), kind)
        for name, kind in stored_columns(shape).items()
    ]
    return sql.row_hash([*columns, *map(sql.name, shape.hidden)])


def format_1_hash(shape: Shape) -> str:
    columns = [
        f"printf('%.13g', {sql.name(name)} + 0.0)"
        if kind in floats.TYPES and shape.layout == "model"
        else sql.name(name)
        for name, kind in stored_columns(shape).items()
    ]
    return sql.format_1_hash([*columns, *map(sql.name, shape.hidden)])


def stored_columns(shape: Shape) -> dict[str, str]:
    return {name: kind for name, kind in shape.columns if (name, shape.layout) != ("valid_to", "dimension")}


def fingerprint(dialect: str, shape: Shape, *parts: object) -> str:
    return f"{dialect}-{digest(shape.columns, *parts)}"


class Sums:
    """Digests of any run of a table's days, each in constant time however wide the window."""

    def __init__(self, versions: Versions, days: Iterable[date]) -> None:
        self._first = min(days := list(days), default=date.min).toordinal()
        run = map(date.fromordinal, range(self._first, max(days, default=date.min).toordinal() + 1))
        self._totals = [0, *accumulate(_number(versions, day) for day in run)]

    def between(self, first: date, last: date) -> int:
        return self._totals[last.toordinal() - self._first + 1] - self._totals[first.toordinal() - self._first]

    @property
    def total(self) -> int:
        return self._totals[-1]


def _number(versions: Versions, day: date) -> int:
    if (version := versions.get(day)) is None:
        return 0
    return int(digest(day, version.id if is_format_1(version.fingerprint) else version.fingerprint), 16)
