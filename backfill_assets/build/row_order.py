"""Finding models whose rows depend on the order in which their inputs are read.

`row_number() OVER (ORDER BY t)` numbers tied rows as they happen to come, so each rebuild may restate old days. New
logic is therefore run on its inputs in one order and in the opposite one. A pandas model gets its inputs sorted.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date

from backfill_assets import sql
from backfill_assets.build import floats, models, probe
from backfill_assets.build.compare import Noise, differing_days
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import describe, is_unpartitioned
from backfill_assets.core.logic import Logic
from backfill_assets.core.versions import Versions
from backfill_assets.ledger import versions
from backfill_assets.ledger.database import Ledger
from backfill_assets.store import views
from backfill_assets.store.engine import ANY_ORDER, QueryEngine

_CURES = {
    r"\bover\b": "end each ORDER BY in OVER (...) with a unique column, as `row_number() OVER (ORDER BY t, id)`",
    r"\b(first|last|any_value|arbitrary|mode)\s*\(": (
        "give first, last, any_value or mode an order with no ties, as `first(x ORDER BY t, id)`"
    ),
    r"\b(arg_?m(in|ax)\w*|m(in|ax)_by)\s*\(": "choose by a value with no ties, as `arg_max(x, (t, id))`",
    r"\b(list|array|array_agg|string_agg|listagg|group_concat|json_group_\w+)\s*\(": (
        "sort what is collected, as `list(x ORDER BY t, id)`"
    ),
    r"\bdistinct\s+on\b|\b(limit|offset|fetch)\b": "give DISTINCT ON or LIMIT an ORDER BY that ends in a unique column",
    r"\basof\b": "let the ASOF join match one row: join on the whole key, or remove the ties first",
    r"\bpositional\b": "join on a key, and not by position",
    r"\b(approx_quantile|approx_top_k|reservoir_quantile)\s*\(": "use an exact function, such as quantile_cont",
}
"""What in SQL can tell one order from another, and how to make it certain."""
_ENOUGH_ROWS = 100_000
_SUMS = re.compile(r"\b(sum|fsum|avg|mean|product|stddev\w*|var\w*)\s*\(", re.IGNORECASE)
_MAKES_FLOATS = re.compile(r"/|\b(double|float\d?|real|avg|mean|ln|exp|pow|power|sqrt)\b", re.IGNORECASE)


def was_tried(ledger: Ledger, logic: Logic) -> bool:
    return bool(versions.proved_days(ledger, _proof(logic)))


def order_problem(ledger: Ledger, engine: QueryEngine, candidate: Candidate, logic: Logic) -> str | None:
    """What is wrong with the logic and how to fix it, if anything is. It is tried until it has seen enough days."""
    code = re.sub(r"'[^']*'|--.*", "", logic.all_sql)
    cures = [cure for pattern, cure in _CURES.items() if re.search(pattern, code, re.IGNORECASE)]
    if not cures or logic.is_python or (proved := versions.proved_days(ledger, _proof(logic))) > probe.ENOUGH_DAYS:
        return None
    inputs = [candidate.tables[read.table] for read in logic.inputs.values()]
    if logic.is_incremental:
        recent = probe.comparable(candidate, logic)[-probe.ENOUGH_DAYS :]
        filled, days = len(recent), _newest(recent, inputs)
    else:
        days = candidate.graph.days(logic.table)
        filled = len({day for table in inputs for day, version in table.items() if version.rows})
    if filled < proved:  # a proof counts one more than its days, so that one of no days shows that it was tried
        return None
    has_floats = any(kind in floats.TYPES for table in inputs for kind in views.columns(table).values())
    sums_floats = bool(_SUMS.search(code) and (has_floats or _MAKES_FLOATS.search(code)))
    # A sum of floats that is rounded to cents can fall on either side of half a cent.
    noise = Noise(share=1e-7, amount=0.0101 if sums_floats else 1e-9, digits=7, in_decimals=sums_floats)
    if days and (wrong := _differing(engine, candidate, logic, days, noise)):
        rows = "its rows" if is_unpartitioned(wrong) else f"its rows for {describe(wrong, 2)}"
        return (
            f"{logic.file}: {rows} differ when its inputs come in another order, so any rebuild could restate them. "
            f"To fix the order, {'; or '.join(cures)}."
        )
    versions.add_proof(ledger, _proof(logic), filled + 1)
    return None


def _newest(days: list[date], inputs: Collection[Versions]) -> Collection[date]:
    """As many of the last days as it takes to have enough rows."""
    chosen, rows = [], 0
    for day in reversed(days):
        chosen.append(day)
        rows += sum(table[day].rows for table in inputs if day in table)
        if rows >= _ENOUGH_ROWS:
            break
    return chosen


def _proof(logic: Logic) -> str:
    return f"{logic.version} in any order"


def _differing(
    engine: QueryEngine, candidate: Candidate, logic: Logic, days: Collection[date], noise: Noise
) -> set[date]:
    with _keeping_order(engine.db, logic):
        forwards = models.run(engine, logic, candidate.graph, candidate.tables, days, order="ASC NULLS LAST")
        engine.db.execute(f"CREATE OR REPLACE TEMP TABLE forwards AS {forwards.query}")
        backwards = models.run(engine, logic, candidate.graph, candidate.tables, days, order="DESC NULLS FIRST")
        if dict(forwards.shape.columns) != dict(backwards.shape.columns):
            return set(days)
        return differing_days(engine.db, forwards.shape, "FROM forwards", backwards.query, noise)


@contextmanager
def _keeping_order(db: sql.Connection, logic: Logic) -> Iterator[None]:
    """Lets the order of the inputs show: DuckDB would otherwise drop it, or list small groups by their key."""
    db.execute("SET SESSION preserve_insertion_order = true; SET perfect_ht_threshold = 0")
    try:
        yield
    finally:
        db.execute(f"{ANY_ORDER}; RESET perfect_ht_threshold; DROP TABLE IF EXISTS forwards")
        for name in logic.inputs:
            db.execute(f"DROP TABLE IF EXISTS {models.sorted_table(name)}")
