"""The proof of a scope: no row outside it changes, in any table that has its column.

It compares rows, and trusts nothing of how they were admitted. So it holds for a change of logic too. Raw tables are
left out: they show what was delivered, and each row of theirs that counts is in staging.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from backfill_assets import sql
from backfill_assets.build import floats
from backfill_assets.build.compare import Noise, differing_days
from backfill_assets.checks.review import Review
from backfill_assets.core.backlog import backlog
from backfill_assets.core.days import UNPARTITIONED, count, describe, is_unpartitioned
from backfill_assets.core.findings import BuiltIn, Finding, finding
from backfill_assets.core.scopes import described, values_of
from backfill_assets.core.versions import Shape, Versions
from backfill_assets.store import scopes, views

_NUMBER = re.compile(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\(\d+,\d+\)|DOUBLE|FLOAT")


def check_scope(review: Review) -> Iterator[Finding]:
    candidate, scope = review.candidate, review.request.scope
    if not scope:
        return
    proofs, unproved = [], []
    for table in candidate.change.changed:
        if table.startswith("raw.") or not (days := review.changed(table)):
            continue
        sides = candidate.published(table), candidate.tables.get(table, {})
        if any(values_of(scope, views.columns(side)) for side in sides):
            proofs.append(_proof(review, table, sides, sorted(days)))
        else:
            unproved.append(table)
    yield from proofs
    if unproved:
        message = f"The scope {described(scope)} says nothing of what lacks its column: {', '.join(unproved)}."
        yield finding(BuiltIn.SCOPE, "pass" if proofs else "warn", None, (), message)
    yield from _partial_days(review)


def _proof(review: Review, table: str, sides: Sequence[Versions], days: list[date]) -> Finding:
    db, scope = review.engine.db, described(review.request.scope)
    layout = next(version.shape.layout for side in reversed(sides) for version in side.values())
    size = len(days) if layout == "dimension" else review.project.settings.engine.chunk_days
    differing: set[date] = set()
    total, samples = 0, list[sql.Row]()
    for n in range(0, len(days), size):
        rows = _outside(review, sides, days[n : n + size])
        described_rows = db.execute(f"DESCRIBE SELECT * EXCLUDE (_day, _is_new) FROM {rows}").fetchall()
        shape = Shape(tuple((name, kind) for name, kind, *_ in described_rows), layout)
        if found := differing_days(db, shape, f"FROM {rows} WHERE NOT _is_new", f"FROM {rows} WHERE _is_new", Noise()):
            differing |= found
            unmatched = _unmatched(f"{rows} WHERE _day IN ({sql.members(found, 'DATE')})", shape)
            total += sql.value(db, f"SELECT count(*) FROM ({unmatched})")
            samples = samples or sql.samples(db, unmatched, 6)
    named = table if table in review.candidate.tables else None
    if not differing:
        return finding(BuiltIn.SCOPE, "pass", named, days, f"No row outside the scope {scope} changes.")
    where = "" if is_unpartitioned(differing) else f", on {describe(differing)}"
    message = f"{count(total, 'row')} outside the scope {scope} would come or go in {table}{where}."
    # A dimension's row also changes when a later one ends it, on a day that has not changed itself.
    on = differing.intersection(days) or days
    return finding(BuiltIn.SCOPE, "hold", named, on, message, owner=review.terms.history.owner, samples=samples)


def _outside(review: Review, sides: Sequence[Versions], days: list[date]) -> str:
    """Both sides' rows outside the scope, each with its `_day` and `_is_new`. A column that a side lacks is null."""
    types = [views.columns(side) for side in sides]
    parts = []
    for is_new, (side, columns) in enumerate(zip(sides, types, strict=True)):
        if not side:
            continue
        is_dimension = next(iter(side.values())).shape.layout == "dimension"
        day = f"greatest(valid_from::DATE, {sql.literal(min(side))})" if is_dimension else "day"
        rows = views.select(review.engine.store, side, None if is_dimension else days)
        shown = ", ".join(f"{sql.name(name)}{_cast(name, types)} AS {sql.name(name)}" for name in columns)
        parts.append(f"""
            SELECT {sql.literal(UNPARTITIONED) if is_unpartitioned(side) else day} AS _day,
                   {sql.literal(bool(is_new))} AS _is_new, {shown}
            FROM ({rows}) WHERE NOT ({scopes.inside_sql(review.engine.db, review.request.scope, columns)})""")
    return f"({' UNION ALL BY NAME '.join(parts)})"


def _cast(name: str, types: Sequence[Mapping[str, str]]) -> str:
    """A column whose type changes is compared as text, unless it stays a number."""
    kinds = {columns[name] for columns in types if name in columns}
    return "" if len(kinds) == 1 or all(map(_NUMBER.fullmatch, kinds)) else "::VARCHAR"


def _unmatched(rows: str, shape: Shape) -> str:
    """The rows that one side has more often than the other, each marked with that side."""
    values = (
        f"{floats.rounded(sql.name(name), kind)[0] if shape.layout == 'model' else sql.name(name)} AS {sql.name(name)}"
        for name, kind in shape.columns
    )
    names = sql.names(name for name, _ in shape.columns)
    return f"""
        SELECT {names}, if(sum(_side) > 0, 'candidate', 'published') AS "only in"
        FROM (SELECT {", ".join(values)}, if(_is_new, 1, -1) AS _side FROM {rows})
        GROUP BY {names} HAVING sum(_side) <> 0"""


def _partial_days(review: Review) -> Iterator[Finding]:
    """A new day has only the scope's rows, and nothing in its tables says so."""
    candidate = review.candidate
    for name, source in candidate.sources.items() if candidate.edit.days else ():
        pending = backlog(review.head, source, candidate.recipe).pending
        left = source.by_day(pending, candidate.graph.first, candidate.edit.days)
        if rows := {day: total for day, slices in left.items() if (total := sum(slice.rows for slice in slices))}:
            message = (
                f"{describe(rows)} is new, and lacks {count(sum(rows.values()), 'row')} of {name} outside the scope. "
                "Its totals are too low until `backfill run` admits them."
            )
            yield finding(BuiltIn.SCOPE, "warn", f"staging.{name}", rows, message)
