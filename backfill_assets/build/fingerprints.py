"""Fingerprints of a day's rows, whatever their order.

They use DuckDB's `hash`, which is ten times as fast as MD5 but may change with an upgrade. So each names the hash
that made it, and one made by another is recomputed from its file before it is compared.
"""

from collections.abc import Iterable
from datetime import date
from itertools import accumulate

from backfill_assets import sql
from backfill_assets.ledger.versions import Days, Shape
from backfill_assets.project.logic import digest

_SPECIMENS = (
    "true", "1::INTEGER", "1::BIGINT", "1.5::DOUBLE", "1.5::DECIMAL(18,2)", "1.5::DECIMAL(38,2)", "'a'",
    "NULL::INTEGER", "'text that is too long to be stored inline'", "DATE '2000-01-01'",
    "TIMESTAMP '2000-01-01 01:02:03'", "INTERVAL 1 DAY", "[1, 2]", "{a: 1}",
)  # fmt: skip


def dialect(db: sql.Connection) -> str:
    """Names the hash function by what it makes of some specimens."""
    return digest(sql.value(db, f"SELECT {sql.row_hash(_SPECIMENS)}"))[:4]


def row_hash(shape: Shape, digits: int = 13) -> str:
    """A model's floats count to 13 digits: beyond that, a sum depends on the order in which threads finish."""
    columns = [
        f"printf('%.{digits}g', {sql.name(name)} + 0.0)"
        if kind in {"DOUBLE", "FLOAT"} and shape.layout == "model"
        else sql.name(name)
        for name, kind in shape.columns
        if (name, shape.layout) != ("valid_to", "dimension")
    ]
    return sql.row_hash([*columns, *map(sql.name, shape.hidden)])


def fingerprint(dialect: str, shape: Shape, *parts: object) -> str:
    return f"{dialect}-{digest(shape.columns, *parts)}"


class Sums:
    """Digests of any run of a table's days, each in constant time however wide the window."""

    def __init__(self, versions: Days, days: Iterable[date]) -> None:
        self._first = min(days := list(days), default=date.min).toordinal()
        run = map(date.fromordinal, range(self._first, max(days, default=date.min).toordinal() + 1))
        self._totals = [0, *accumulate(_number(versions, day) for day in run)]

    def between(self, first: date, last: date) -> int:
        return self._totals[last.toordinal() - self._first + 1] - self._totals[first.toordinal() - self._first]

    @property
    def total(self) -> int:
        return self._totals[-1]


def _number(versions: Days, day: date) -> int:
    return int(digest(day, versions[day].fingerprint), 16) if day in versions else 0
