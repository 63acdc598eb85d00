"""The checks that a project declares under `checks`, and its canary queries."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from backfill_assets import sql
from backfill_assets.checks import open_day, queries
from backfill_assets.checks.review import Review
from backfill_assets.core import figures
from backfill_assets.core.contracts import (
    CategoryShift,
    Check,
    DbtTest,
    KnownRecord,
    Metric,
    NullRate,
    Query,
    Reconcile,
    SqlCheck,
    Unmatched,
)
from backfill_assets.core.days import DAY, UNPARTITIONED, count, describe, is_unpartitioned, label, span
from backfill_assets.core.findings import Finding, Status, daily, finding
from backfill_assets.core.periods import Period, periods_of
from backfill_assets.core.values import allowed
from backfill_assets.core.versions import Versions
from backfill_assets.errors import ProjectError, suggest
from backfill_assets.project.code import read_sql
from backfill_assets.store import views
from backfill_assets.store.helpers import defined


@dataclass
class _Result:
    judged: Iterable[date]
    wrong: Iterable[date] = ()
    message: str = ""
    samples: list[sql.Row] = field(default_factory=list)
    numbers: dict[str, float] = field(default_factory=dict)
    by_day: Mapping[str, Mapping[date, float]] = field(default_factory=dict)
    only_warns: bool = False


def check_declared(review: Review) -> Iterator[Finding]:
    candidate = review.candidate
    for name, check in review.terms.checks.items():
        # After a migration, a check follows the series that the project's files now describe.
        named = {key: getattr(check, key) for key in ("table", "against") if hasattr(check, key)}
        tables = {key: candidate.recipe.series.get(table, table) for key, table in named.items()}
        if not all(candidate.tables.get(table) for table in tables.values()):
            continue
        table = tables["table"]
        try:
            result = _run(review, check.model_copy(update=tables))
        except sql.mistakes(ProjectError) as error:
            cause = sql.cause(error)
            message = str(
                review.project.document.error(
                    ["checks", name], f"{cause.rstrip('.!')}{'' if cause.endswith('?') else '.'} Correct the check."
                )
            )
            reads = {*tables.values(), *queries.named_in(review, check)}
            is_in_the_files = check == review.project.settings.checks.get(name)
            if is_in_the_files and not any(_is_behind_the_files(review, read) for read in reads):
                yield finding("compile", "fail", None, (), message)
            elif _is_caused_by_rows(error) and not any(map(review.is_rewritten, reads)):
                yield _own(name, check.severity, table, (), f"It cannot be run on these rows: {cause}")
            elif is_in_the_files:
                yield finding(name, "warn", table, (), message)
            else:
                yield finding(name, "warn", table, (), f"Not checked, since its published form does not run: {cause}")
            continue
        if isinstance(check, Unmatched) and len(check.against_columns) not in {0, len(check.columns)}:
            problem = "it has not as many columns as `columns`, so those left over are not compared. Pair them up."
            warning = review.project.document.error(["checks", name, "against_columns"], problem)
            yield finding(name, "warn", table, (), str(warning))
        if wrong := frozenset(result.wrong):
            final = wrong - open_day.only_warned(review, check)
            status: Status = "fail" if final and check.severity == "fail" and not result.only_warns else "warn"
            on = final or wrong
            measured = {"numbers": result.numbers, "daily": daily(on, result.by_day)}
            yield _own(name, status, table, on, result.message, samples=result.samples, **measured)
        if clean := frozenset(result.judged) - wrong:
            measured = {"numbers": result.numbers, "daily": daily(clean, result.by_day)}
            yield finding(name, "pass", table, clean, check.description or "Passed.", **measured)


def _own(name: str, status: Status, table: str | None, days: Iterable[date], message: str, **more: object) -> Finding:
    return finding(name, status, table, days, message, can_be_waived=status == "fail", **more)


def _is_caused_by_rows(error: Exception) -> bool:
    """As by a value that cannot be cast. A check that was written for other logic lacks a column instead."""
    import duckdb

    return isinstance(error, duckdb.DataError | duckdb.InvalidInputException)


def _is_behind_the_files(review: Review, table: str) -> bool:
    return table not in review.candidate.recipe.logic or review.is_waiting(table)


def check_canary(review: Review) -> Iterator[Finding]:
    for name, query in review.terms.canary.items():
        try:
            queries.show(review, read_sql(query, "the query").reads, ())
            answer = sql.rows(review.engine.db, query)
        except sql.mistakes(ProjectError) as error:
            message = f"The canary query {name} does not run on this candidate: {sql.cause(error)}"
            yield _own(name, "fail" if review.terms_must_fit else "warn", None, (), message)
            continue
        untrue = sum(next(iter(row.values())) is not True for row in answer)
        numbers = {"rows": len(answer), "rows not true": untrue}
        if answer and not untrue:
            yield finding(name, "pass", None, (), f"The canary query {name} returns true.", numbers=numbers)
        else:
            samples = [{key: str(value) for key, value in row.items()} for row in answer[:5]]
            message = f"The canary query {name} does not return true."
            yield _own(name, "fail", None, (), message, samples=samples, numbers=numbers)


def _run(review: Review, check: Check) -> _Result:
    if isinstance(check, Reconcile):
        return _reconcile(review, check)
    days = review.scope[check.table] - open_day.too_early(review, check)
    if isinstance(check, Unmatched) and (changed := review.changed(check.against)):
        # A partner that goes leaves rows alone on other days too. A dimension's goes only from its day on.
        since = min(changed) if review.candidate.graph.logic(check.against).is_dimension else UNPARTITIONED
        days |= {day for day in review.judged(check.table) if day >= since or day == UNPARTITIONED}
    if isinstance(check, Query) and check.reads:
        others = [table for table in queries.named_in(review, check) if table != check.table]
        if review.only is not None and not all(review.candidate.tables.get(table) for table in others):
            return _Result(())  # A preview has not built them.
        if any(map(review.changed, others)) and not (days and isinstance(check, DbtTest)):
            days = review.judged(check.table)
    elif isinstance(check, SqlCheck):
        days |= queries.other_days(review, check, days)
    if isinstance(check, Query) and (ending := review.candidate.ending):
        # Rows that are built from a day which ends need not change, but `ops.incomplete_days` does.
        graph, judged = review.candidate.graph, review.judged(check.table)
        days |= {day for day in judged if day == UNPARTITIONED or graph.matures(check.table, day) in ending}
    if isinstance(check, KnownRecord) and check.day in _newly_covered(review):
        days |= review.judged(check.table) & {UNPARTITIONED}  # The day may have brought no rows, so none changed.
    if not days:
        return _Result(())
    match check:
        case NullRate():
            return _null_rate(review, check, days)
        case Unmatched():
            return _unmatched(review, check, days)
        case CategoryShift():
            return _category_shift(review, check, days)
        case KnownRecord():
            return _known_record(review, check, days)
        case SqlCheck():
            return _custom(review, check, days)
        case DbtTest():
            return _dbt_test(review, check, days)


def _newly_covered(review: Review) -> frozenset[date]:
    return review.candidate.ending | (review.candidate.recipe.days - review.candidate.base.recipe.days)


def _reconcile(review: Review, check: Reconcile) -> _Result:
    ours, truth = review.candidate.tables[check.table], review.candidate.tables[check.against]
    if is_unpartitioned(ours) != is_unpartitioned(truth):
        raise ProjectError(f"only one of {check.table} and {check.against} has days, so they share no period")
    judged = review.scope[check.table] | review.scope[check.against]
    touched = set(periods_of(judged, check.grain, review.terms.calendars).values())
    periods: dict[date, Period] = {}
    for period in touched:
        if period.last not in ours:  # A calendar's last period may run for centuries.
            continue
        days = (
            [UNPARTITIONED]
            if period.is_all_time
            else span(max(period.first, review.candidate.graph.first), period.last)
        )
        is_whole = all(day in ours for day in days) and review.candidate.recipe.incomplete.isdisjoint(days)
        if is_whole and any(day in truth and truth[day].rows for day in days):
            periods |= dict.fromkeys(days, period)
    if not periods:
        return _Result(())
    theirs = review.calculator.compute(
        Metric(model=check.against, value=check.against_value, by=check.by), truth, periods
    )
    mine = review.calculator.compute(Metric(model=check.table, value=check.value, by=check.by), ours, periods)
    moves = list(figures.moves(theirs, mine))
    gaps = [
        move
        for move in moves
        if (move.segment or not check.by) and abs(move.change) > allowed(check.tolerance, move.old or 0)
    ]
    gaps.sort(key=lambda move: -abs(move.change))
    apart = {move.period for move in gaps}
    wrong = [day for day, period in periods.items() if period in apart]
    samples = [
        {
            "period": move.place,
            check.table: figures.number(move.new),
            check.against: figures.number(move.old),
            "delta": figures.number(move.change),
        }
        for move in gaps[:5]
    ]
    delta = sum((move.change for move in moves if not move.segment), Decimal(0))
    message = f"It differs from {check.against} by more than {check.tolerance} on {describe(wrong)}."
    deltas = {move.period: float(move.change) for move in moves if not move.segment}
    by_day = {"delta of the period": {day: deltas.get(period, 0) for day, period in periods.items()}}
    if check.by:  # Segments can be apart while their total agrees.
        segments = Counter(move.period for move in gaps)
        by_day["segments apart"] = {day: segments[period] for day, period in periods.items()}
    return _Result(periods, wrong, message, samples, {"delta": float(delta)}, by_day)


def _null_rate(review: Review, check: NullRate, days: frozenset[date]) -> _Result:
    versions = review.candidate.tables[check.table]
    if check.column not in (columns := views.columns(versions)):
        raise ProjectError(f"there is no column {check.column}. {suggest(check.column, columns)}")
    rows = f"FROM {review.rows(check.table, days)} WHERE {sql.name(check.column)} IS NULL"
    nulls = _count(review, review.day_sql(check.table), rows, days)
    return _limit(review, versions, nulls, check.at_most, f"have no {check.column}", rows)


def _unmatched(review: Review, check: Unmatched, days: frozenset[date]) -> _Result:
    pairs = zip(check.columns, check.against_columns or check.columns, strict=False)
    joined = [f"ours.{sql.name(left)} = theirs.{sql.name(right)}" for left, right in pairs]
    day = review.day_sql(check.table, "ours.")
    if review.candidate.graph.logic(check.against).is_dimension and not is_unpartitioned(days):
        joined.append(f"theirs.valid_from < {day} + 1 AND coalesce(theirs.valid_to > {day}, true)")
    ours, theirs = review.rows(check.table, days), review.rows(check.against)
    rows = f"FROM {ours} ours ANTI JOIN {theirs} theirs ON {' AND '.join(joined)}"
    counts = _count(review, day, rows, days)
    return _limit(
        review, review.candidate.tables[check.table], counts, check.at_most, f"match nothing in {check.against}", rows
    )


def _count(review: Review, day: str, rows: str, days: Iterable[date]) -> dict[date, int]:
    return dict.fromkeys(days, 0) | dict(review.engine.recall(f"SELECT {day}, count(*) {rows} GROUP BY 1"))


def _limit(review: Review, versions: Versions, counts: dict[date, int], at_most: str, what: str, rows: str) -> _Result:
    wrong = [day for day, n in counts.items() if n > allowed(at_most, versions[day].rows)]
    message = (
        f"{count(sum(counts[day] for day in wrong), 'row')} {what} on {describe(wrong)}; the limit is {at_most} a day."
    )
    share = 100 * sum(counts.values()) / max(sum(versions[day].rows for day in counts), 1)
    shares = {day: 100 * n / max(versions[day].rows, 1) for day, n in counts.items()}
    samples = sql.samples(review.engine.db, rows) if wrong else []
    return _Result(counts, wrong, message, samples, {"percent": share}, {"percent": shares})


def _category_shift(review: Review, check: CategoryShift, days: frozenset[date]) -> _Result:
    new, old = review.candidate.tables[check.table], review.candidate.published(check.table)
    restated = {day for day in days if day in old and old[day].rows and check.column in dict(old[day].shape.columns)}
    restated -= review.candidate.ending  # a new day, which may have drifted hour by hour
    weeks = {day: span(day - 7 * DAY, day - DAY) for day in days - restated - {UNPARTITIONED}}

    def counted(versions: Versions, on: Iterable[date]) -> dict[date, Counter[str]]:
        counts: dict[date, Counter[str]] = defaultdict(Counter)
        rows = views.select(review.engine.store, versions, on)
        grouped = f"{review.day_sql(check.table)}, {sql.name(check.column)}::VARCHAR"
        query = f"SELECT {grouped}, count(*) FROM ({rows}) GROUP BY ALL"
        for day, value, n in review.engine.db.execute(query).fetchall():
            counts[day][value] = n
        return counts

    now, then = counted(new, days.union(*weeks.values())), counted(old, restated) if restated else {}
    shifts = []
    for day in sorted(days):
        before = then[day] if day in then else sum((now[earlier] for earlier in weeks.get(day, ())), Counter())
        for value in before.keys() | now[day].keys() if before and now[day] else ():
            was, share = 100 * before[value] / before.total(), 100 * now[day][value] / now[day].total()
            shifts.append(
                (
                    abs(share - was),
                    day,
                    {"day": label(day), check.column: value, "before": f"{was:.1f}%", "after": f"{share:.1f}%"},
                )
            )
    shifts.sort(key=lambda shift: -shift[0])
    over = [shift for shift in shifts if shift[0] > float(check.at_most.rstrip("%"))]
    wrong = {day for _, day, _ in over}
    message = (
        f"A value's share of {check.column} moves by more than {check.at_most.rstrip('%')} points on {describe(wrong)}."
    )
    largest = {day: round(points, 2) for points, day, _ in reversed(shifts)}
    samples = [row for _, _, row in over[:5]]
    return _Result(days, wrong, message, samples, {"points": shifts[0][0] if shifts else 0}, {"points": largest})


def _known_record(review: Review, check: KnownRecord, days: frozenset[date]) -> _Result:
    recipe = review.candidate.recipe
    if check.day and check.day not in (recipe.days - recipe.incomplete if is_unpartitioned(days) else days):
        return _Result(())
    on = [check.day] if check.day and check.day in days else None
    rows = f"FROM {review.rows(check.table, on)} WHERE ({check.where}\n)"
    matching, right = review.engine.db.execute(
        f"SELECT count(*), count(*) FILTER ({check.expect}\n) {rows}"
    ).fetchall()[0]
    numbers = {"records": matching, "records as expected": right}
    if matching and matching == right:
        return _Result(on or days, numbers=numbers, by_day=_on_each(days, numbers))
    message = f"The record where {check.where} {f'does not have {check.expect}' if matching else 'is missing'}."
    dated = [
        day for (day,) in review.engine.db.execute(f"SELECT DISTINCT {review.day_sql(check.table)} {rows}").fetchall()
    ]
    samples = sql.samples(review.engine.db, rows)
    return _Result(on or days, dated or on or days, message, samples, numbers, _on_each(days.union(dated), numbers))


def _on_each(days: Iterable[date], numbers: Mapping[str, float]) -> dict[str, dict[date, float]]:
    """For a check that judges all of its days as one."""
    return {name: dict.fromkeys(days, number) for name, number in numbers.items()}


def _custom(review: Review, check: SqlCheck, days: frozenset[date]) -> _Result:
    db = review.engine.db
    queries.show(review, check.reads or read_sql(check.sql, "the query").reads, days)
    with defined(db, check.macros, check.views):
        db.execute(f"CREATE OR REPLACE TEMP TABLE wrong AS {check.sql}")
    columns = [column[0] for column in db.execute("FROM wrong LIMIT 0").description]
    placed = "day" in columns and not is_unpartitioned(days)
    # Rows on other days were judged when those days were built.
    rows = f"FROM wrong WHERE day IS NULL OR day::DATE IN ({sql.members(days, 'DATE')})" if placed else "FROM wrong"
    counts = dict(db.execute(f"SELECT {'day' if placed else 'NULL'}::DATE, count(*) {rows} GROUP BY 1").fetchall())
    n, undated = sum(counts.values()), counts.get(None, 0)  # A row with no day counts against every day.
    wrong = days if undated else list(counts)
    message = f"The query returns {count(n, 'row')}, on {describe(wrong)}."
    by_day = {"wrong rows": {day: counts.get(day, 0) + undated for day in days}}
    return _Result(days, wrong, message, sql.samples(db, rows), {"rows": n}, by_day)


def _dbt_test(review: Review, test: DbtTest, days: frozenset[date]) -> _Result:
    """As in dbt, it judges whole tables. So it counts against every day that the candidate changes."""
    db, rows, failures = review.engine.db, f"FROM ({test.sql}\n)", test.fail_calc
    queries.show(review, test.reads, days, as_written=True)
    with defined(db, test.macros, test.views):
        verdict = f"SELECT {failures}, {failures} {test.warn_if}, {failures} {test.error_if} {rows}"
        [(n, should_warn, should_fail)] = db.execute(verdict).fetchall()
        fails = should_fail and test.severity == "fail"
        numbers = {"failures": float(n or 0)}
        if not (fails or should_warn):
            return _Result(days, numbers=numbers, by_day=_on_each(days, numbers))
        rule = f"fails at {test.error_if}" if fails else f"warns at {test.warn_if}"
        message = f"The dbt test has {count(n, 'failure')}" + ("." if rule.endswith("!= 0") else f", and {rule}.")
        return _Result(
            days, days, message, sql.samples(db, rows), numbers, _on_each(days, numbers), only_warns=not fails
        )
