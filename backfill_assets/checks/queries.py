"""The tables that a project's own query reads, and the days on which a change to one of them concerns it."""

import re
from collections import Counter
from collections.abc import Iterable, Set
from datetime import date

from backfill_assets import sql
from backfill_assets.checks import open_day
from backfill_assets.checks.review import Review
from backfill_assets.core.contracts import Check, Query, SqlCheck
from backfill_assets.core.days import UNPARTITIONED, is_unpartitioned
from backfill_assets.errors import ProjectError, suggest
from backfill_assets.project.code import read_sql
from backfill_assets.store import views


def named_in(review: Review, check: Check) -> list[str]:
    if isinstance(check, Query) and check.reads:
        stored = (table for table in check.reads if table != "ops.incomplete_days")
        return [review.candidate.recipe.series.get(table, table) for table in stored]
    words = set(re.findall(r"[\w.]+", check.sql.lower().replace('"', ""))) if isinstance(check, SqlCheck) else set()
    return [review.candidate.recipe.series.get(table, table) for table in review.project.logic if table in words]


def show(
    review: Review, tables: Iterable[str], days: Iterable[date], *, as_written: bool = False, published: bool = False
) -> None:
    """Give the tables that a query reads their names."""
    stored = review.candidate.base.tables if published else review.candidate.tables
    for table in tables:
        if table == "ops.incomplete_days":
            open_day.show_incomplete(review)
            continue
        actual = review.candidate.recipe.series.get(table, table)
        if not (versions := stored.get(actual)):
            raise ProjectError(f"there is no stored table {table}. {suggest(table, review.candidate.tables)}")
        rows = f"({views.select(review.engine.store, versions, trace=True)})"
        views.define(review.engine.db, table, views.as_written(versions, rows) if as_written else rows)
    review.engine.db.execute(f"CREATE OR REPLACE VIEW days (day) AS {sql.members(days, 'DATE')}")


def other_days(review: Review, check: SqlCheck, rebuilt: Set[date]) -> set[date]:
    """The days that a check must also judge, because another table that it names has changed."""
    reached = _days_reached(review, check) - rebuilt - review.candidate.ending
    return reached - _wrong_as_published(review, check, reached)


def _days_reached(review: Review, check: SqlCheck) -> set[date]:
    """The days of a check's table on which another table that it names has other rows in force."""
    judged, days = review.judged(check.table), set[date]()
    others = [table for table in named_in(review, check) if table != check.table]
    if not all(review.candidate.tables.get(table) for table in others):
        return days  # A preview has not built them, or they wait to be published.
    for table in others:
        if not (changed := review.changed(table)):
            continue
        if review.candidate.graph.logic(table).has_separate_days and not is_unpartitioned(judged):
            days |= judged & changed
        else:
            days |= {day for day in judged if day >= min(changed) or day == UNPARTITIONED}
    return days


def _wrong_as_published(review: Review, check: SqlCheck, days: set[date]) -> set[date]:
    """Those of some days, none of them rebuilt, whose wrong rows readers all have already, as after a waiver."""
    reads = read_sql(check.sql, "the query").reads if days else ()
    if not (days and (now := _wrong_rows(review, check, reads, days))):
        return set()
    try:
        before = _wrong_rows(review, check, reads, days, published=True)
    except sql.mistakes(ProjectError):
        return set()
    wrong, newly = {day for day, _ in now}, {day for day, _ in now - before}
    return set() if None in newly else {day for day in days - newly if day in wrong or None in wrong}


def _wrong_rows(
    review: Review, check: SqlCheck, reads: Iterable[str], days: set[date], *, published: bool = False
) -> Counter[tuple[date | None, int]]:
    """Each with its day. They are told apart by the columns of the check's table, since the others may move daily."""
    db, own = review.engine.db, views.columns(review.candidate.tables[check.table])
    show(review, reads, days, published=published)
    db.execute(f"CREATE OR REPLACE TEMP TABLE wrong AS {check.sql}")
    columns = [column[0] for column in db.execute("FROM wrong LIMIT 0").description]
    shared = [name for name in columns if name in own]
    row = sql.names(shared if set(shared) - {"day"} else columns)
    day = "day" if "day" in columns and not is_unpartitioned(days) else "NULL"
    counts = db.execute(f"SELECT {day}::DATE, hash({row}), count(*) FROM wrong GROUP BY 1, 2").fetchall()
    return Counter({(on, hashed): n for on, hashed, n in counts if on is None or on in days})
