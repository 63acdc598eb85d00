"""Comparing two sets of rows value by value. No fingerprint is involved, so this can check those."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date

from backfill_assets import sql
from backfill_assets.build import floats
from backfill_assets.core.days import UNPARTITIONED, is_unpartitioned
from backfill_assets.core.versions import Shape, Versions
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine

_SIMPLE = re.compile(r"VARCHAR|BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\(\d+,\d+\)|DOUBLE|FLOAT|DATE|TIMESTAMP")


@dataclass(frozen=True)
class Noise:
    """How far a model's numbers may differ only because floats were added in another order."""

    share: float = 1e-11
    amount: float = 1e-9
    digits: int = floats.DIGITS
    """For the floats inside lists and structs."""
    in_decimals: bool = False


def differing_days(db: sql.Connection, shape: Shape, left: str, right: str, noise: Noise) -> set[date]:
    """The days on which two queries, each of `_day` and the shape's columns, do not have the same rows."""
    exact, noisy = ["_day"], []
    for name, kind in shape.columns:
        column = sql.name(name)
        if shape.layout == "model" and (kind in floats.TYPES or (noise.in_decimals and _is_fraction(kind))):
            noisy.append(column)
        elif _SIMPLE.fullmatch(kind):
            exact.append(column)
        else:
            # Each tells apart what the other takes for equal, as a month and 30 days, or a union's 1 and '1'.
            value = floats.rounded(column, kind, noise.digits)[0]
            exact += [value, f"{value}::VARCHAR"]
    keys, numbers = [f"_key_{n}" for n in range(len(exact))], [f"_number_{n}" for n in range(len(noisy))]
    chosen = ", ".join(f"{value} AS {alias}" for value, alias in zip(exact + noisy, keys + numbers, strict=True))
    query = f"""
        SELECT {", ".join(keys + numbers)}, sum(_side)::BIGINT AS _surplus
        FROM (SELECT {chosen}, 1 AS _side FROM ({left}) UNION ALL SELECT {chosen}, -1 FROM ({right}))
        GROUP BY ALL HAVING _surplus <> 0"""
    if noisy:
        query = _beyond_noise(query, ", ".join(keys), numbers, noise)
    return {day for (day,) in db.execute(f"SELECT DISTINCT _key_0 FROM ({query})").fetchall()}


def _beyond_noise(unmatched: str, keys: str, numbers: list[str], noise: Noise) -> str:
    """Pairs the rows that are left, in the order of their numbers, and keeps those with no partner close enough."""
    order = ", ".join(f"printf('%.6g', {number}::DOUBLE)::DOUBLE" for number in numbers)
    far = (
        f"""count({number}) = 1 OR (min({number}) <> max({number}) AND NOT (isfinite(sum({number}::DOUBLE))
            AND max({number})::DOUBLE - min({number})::DOUBLE
                <= {noise.amount} + {noise.share} * max(abs({number}::DOUBLE))))"""
        for number in numbers
    )
    return f"""
        SELECT _key_0 FROM (
            SELECT *, row_number() OVER (PARTITION BY {keys}, _surplus > 0 ORDER BY {order}, {", ".join(numbers)}) AS _n
            FROM (SELECT *, unnest(range(abs(_surplus))) FROM ({unmatched})))
        GROUP BY {keys}, _n HAVING count(*) = 1 OR {" OR ".join(far)}"""


def _is_fraction(kind: str) -> bool:
    return bool(re.fullmatch(r"DECIMAL\(\d+,[1-9]\d*\)", kind))


def differing_versions(
    engine: QueryEngine, published: Versions, rebuilt: Versions, days: Collection[date], chunk_days: int
) -> Iterator[date]:
    """Those of `days` on which two builds of a table give readers other rows."""
    by_shape = defaultdict(list)
    for day in sorted(days):
        old, new = published[day], rebuilt[day]
        if old.rows != new.rows or (old.rows and old.shape.columns != new.shape.columns):
            yield day
        elif old.shape.layout == "raw":  # raw is no copy: it is these slices of the landed files
            if old.detail.get("slices") != new.detail.get("slices"):
                yield day
        elif old.rows:
            by_shape[old.shape].append(day)
    for shape, alike in by_shape.items():
        size = len(alike) if shape.layout == "dimension" else chunk_days
        for n in range(0, len(alike), size):
            chunk = alike[n : n + size]
            old_rows, new_rows = (_rows(engine, side, chunk) for side in (published, rebuilt))
            yield from differing_days(engine.db, shape, old_rows, new_rows, Noise()).intersection(chunk)


def _rows(engine: QueryEngine, table: Versions, days: list[date]) -> str:
    """What readers get of these days, with each row's `_day`."""
    if table[days[0]].shape.layout == "dimension":  # `valid_to` is right only if all of it is read
        day = (
            f"greatest(valid_from::DATE, {sql.literal(min(table))})"
            if not is_unpartitioned(table)
            else sql.literal(UNPARTITIONED)
        )
        return f"SELECT {day} AS _day, * FROM ({views.select(engine.store, table)})"
    rows = views.select(engine.store, {day: table[day] for day in days})
    return f"SELECT {sql.literal(UNPARTITIONED) if is_unpartitioned(days) else 'day'} AS _day, * FROM ({rows})"
