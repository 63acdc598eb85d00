"""`key` and `not_null` of views. A view is not stored, so it is run on all of its inputs when a reader is built."""

from collections.abc import Iterator
from datetime import date

from backfill_assets import sql
from backfill_assets.build import models
from backfill_assets.build.faults import DataError, ModelError, explained
from backfill_assets.checks.review import Review
from backfill_assets.core.days import count, describe, is_unpartitioned
from backfill_assets.core.findings import Finding, daily, finding
from backfill_assets.core.logic import Logic
from backfill_assets.core.terms import TableTerms
from backfill_assets.errors import suggest
from backfill_assets.store.helpers import defined


def check_views(review: Review, table: str, days: frozenset[date]) -> Iterator[Finding]:
    """What is wrong with the views behind these days of a table. It counts against the table, as views have no days."""
    candidate = review.candidate
    logic = candidate.graph.logic(table)
    declared = review.terms.models
    wanted = {name: model for name, model in declared.items() if name in logic.views and (model.key or model.not_null)}
    own = {day for day, version in candidate.tables[table].items() if version.logic == logic.version}
    if not wanted or own.isdisjoint(days):
        return
    try:
        with explained(logic):
            seen = own if review.only is None else own & days
            models.define_inputs(review.engine, logic, candidate.graph, candidate.tables, seen)
            with defined(review.engine.db, logic.macros, logic.views):
                for name, model in wanted.items():
                    yield from _check(review, logic, name, model, days & own)
    except (DataError, ModelError) as error:
        yield finding("compile", "fail", table, (), f"Its views could not be checked. {error}")


def _check(review: Review, logic: Logic, view: str, wants: TableTerms, days: frozenset[date]) -> Iterator[Finding]:
    rows = sql.table(view)
    columns = {name: kind for name, kind, *_ in review.engine.db.execute(f"DESCRIBE {rows}").fetchall()}
    # Where a row's day says which of the table's days it feeds, only those are at fault.
    is_dated = columns.get("day") == "DATE" and not is_unpartitioned(days)
    is_direct = is_dated and logic.is_incremental and not any(read.window.is_wide for read in logic.inputs.values())
    for check, setting, names in (("key_unique", "key", wants.key), ("not_null", "not_null", wants.not_null)):
        if lacking := next((name for name in names if name not in columns), None):
            own = review.head.declared.terms.models.get(view)
            if review.is_waiting(logic.table) or not (own and lacking in getattr(own, setting)):
                message = f"Not checked: the published logic of {view} has no column {lacking}."
                yield finding(check, "warn", logic.table, (), message)
            else:
                problem = f"there is no column {lacking}. {suggest(lacking, columns)}"
                error = review.project.document.error(["models", view, setting], problem)
                yield finding("compile", "fail", logic.table, (), str(error))
        elif names:
            empty = " OR ".join(f"{sql.name(name)} IS NULL" for name in names)
            repeated = f"QUALIFY {empty} OR count(*) OVER (PARTITION BY {sql.names(names)}) > 1"
            wrong = f"FROM {rows} {repeated if setting == 'key' else f'WHERE {empty}'}"
            counts = dict(
                review.engine.db.execute(
                    f"SELECT {'day' if is_dated else 'NULL'}, count(*) FROM ({wrong}) GROUP BY 1"
                ).fetchall()
            )
            on = days & counts.keys()
            if on or (counts and (not is_direct or None in counts)):
                what = "a repeated or missing key" if setting == "key" else "a missing value"
                where = f", on {describe(on)}" if on else ""
                total = sum(counts.values())
                message = f"The view {view} has {count(total, 'row')} with {what} ({', '.join(names)})"
                samples = sql.samples(review.engine.db, wrong)
                measured = daily(on or days, {f"wrong rows in {view}": counts if on else dict.fromkeys(days, total)})
                yield finding(
                    check, "fail", logic.table, on or days, f"{message}{where}.", samples=samples, daily=measured
                )
