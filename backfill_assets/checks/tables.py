"""The checks that every table gets, day by day: keys, nulls, day boundaries and row counts."""

from collections.abc import Iterator
from datetime import date

from backfill_assets import sql
from backfill_assets.checks.baseline import baseline
from backfill_assets.checks.open_day import fullest
from backfill_assets.checks.review import Review
from backfill_assets.checks.views import check_views
from backfill_assets.core.days import UNPARTITIONED, count, dated, describe, is_unpartitioned, label
from backfill_assets.core.findings import Finding, daily, finding
from backfill_assets.core.logic import Logic
from backfill_assets.core.values import allowed
from backfill_assets.core.versions import Version, Versions
from backfill_assets.errors import suggest
from backfill_assets.project.settings import Model
from backfill_assets.store import views
from backfill_assets.store.key_ranges import may_hold

DESCRIPTIONS = {
    "key_unique": "The key is unique across the whole table, and never null.",
    "not_null": "The required columns have a value in every row.",
    "day_boundary": "Every row is dated on the day that it was built for.",
    "row_count": "Every landed row is accounted for, and no published day is emptied or moves past its allowance.",
}
_MEASURES = {
    "key_unique": ("null keys", "rows sharing a key"),
    "not_null": ("nulls",),
    "day_boundary": ("stray rows",),
    "row_count": (),
}
"""What each check counts. It passes on the days where that is zero."""


def built_in(wants: Model, logic: Logic) -> list[str]:
    """The names of the built-in checks that apply to a table."""
    if logic.kind == "raw":
        return []
    applies = {
        "key_unique": bool(wants.key),
        "not_null": bool(wants.not_null),
        "day_boundary": logic.kind in {"daily", "whole"},
        "row_count": True,
    }
    return [name for name, yes in applies.items() if yes]


def sizes(check: str, version: Version) -> dict[str, int]:
    """The rows that a check of a day looked at. The version has these numbers, so no finding stores them again."""
    if check == "row_count" and (account := version.detail.get("account")):
        return {"rows": version.rows, "rows not kept": sum(account.values())}
    return {"rows": version.rows}


def check_tables(review: Review) -> Iterator[Finding]:
    """For each table and check: what is wrong, and one passing finding for the other days."""
    checks = {"key_unique": _keys, "not_null": _nulls, "day_boundary": _boundary, "row_count": _row_counts}
    for table, days in review.scope.items():
        yield from _lost_days(review, table)
        yield from (of_views := list(check_views(review, table, days)))
        for name in built_in(review.required(table), review.candidate.graph.logic(table)) if days else ():
            problems = list(_unfit(review, table, name) or checks[name](review, table, days))
            yield from problems
            problems += [problem for problem in of_views if problem.check == name]
            if clean := days.difference(*(problem.days or days for problem in problems)):
                zeros = {measure: ((min(clean), 0),) for measure in _MEASURES[name]}
                yield finding(name, "pass", table, clean, DESCRIPTIONS[name], daily=zeros)


def _lost_days(review: Review, table: str) -> Iterator[Finding]:
    """A table lacks a day whose window reaches days that are not covered, even if it had that day before."""
    old, kept = review.candidate.published(table), review.candidate.graph.days(table)
    if not is_unpartitioned(kept) and (lost := [day for day in dated(old.keys() - kept) if old[day].rows]):
        message = f"Every row would vanish on {describe(lost)}, as the window reads days that are not covered yet."
        yield finding("row_count", "hold", table, lost, message, owner=review.terms.history.owner)


def _unfit(review: Review, table: str, check: str) -> list[Finding]:
    """A check that names a column which the table lacks."""
    logic = review.candidate.graph.logic(table)
    wants, columns = review.required(table), views.columns(review.candidate.tables[table])
    setting = {"key_unique": "key", "not_null": "not_null"}.get(check)
    for name in getattr(wants, setting) if setting else ():
        is_in_the_files = name in getattr(review.project.table(logic), str(setting))
        if name not in columns and (review.is_waiting(table) or not is_in_the_files):
            return [finding(check, "warn", table, (), f"Not checked: the published logic has no column {name}.")]
        if name not in columns:
            where = ["sources", logic.source] if logic.reading else ["models", logic.declared_as]
            error = review.project.document.error(
                [*where, str(setting)], f"there is no column {name}. {suggest(name, columns)}"
            )
            return [finding("compile", "fail", table, (), str(error))]
    return []


def _keys(review: Review, table: str, days: frozenset[date]) -> Iterator[Finding]:
    db, versions, logic = review.engine.db, review.candidate.tables[table], review.candidate.graph.logic(table)
    key = review.required(table).key
    if nulls := _null_rows(review, table, days, key):
        counts, phrase, samples = nulls
        message, measured = f"{phrase} in the key ({', '.join(key)}).", daily(counts, {"null keys": counts})
        yield finding("key_unique", "fail", table, counts, message, samples=samples, daily=measured)

    scanned = set(days)
    if "day" not in key and not logic.is_dimension and review.only is None:
        scanned |= _may_share_keys(review, table, days, key)
    day = review.day_sql(table)
    # Stored files have the UTC twins, so two readings in an hour that the clocks repeat are two keys.
    twins = logic.reading.instants(logic.timezone) if logic.reading and not logic.is_dimension else {}
    source = (
        views.files_of(review.engine.store, (versions[scanned_day] for scanned_day in scanned))
        if twins
        else review.rows(table, scanned)
    )
    if source is None:
        return
    columns = sql.names(twins.get(name, name) for name in key)
    filled = " AND ".join(f"{sql.name(name)} IS NOT NULL" for name in key)
    suspects = f"SELECT hash({columns}) FROM {source} GROUP BY 1 HAVING count(*) > 1"
    if not review.engine.recall(f"{suspects} LIMIT 1"):
        return
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE repeated AS
        SELECT {day} AS _day, * FROM {source} WHERE hash({columns}) IN ({suspects}) AND {filled}
        QUALIFY count(*) OVER (PARTITION BY {columns}) > 1
            AND bool_or(_day IN ({sql.members(days, "DATE")})) OVER (PARTITION BY {columns})""")
    keys, on = db.execute(f"SELECT count(DISTINCT row({columns})), list(DISTINCT _day) FROM repeated").fetchall()[0]
    if keys:
        samples = sql.samples(db, f"SELECT {sql.names(key)}, * EXCLUDE (_day, {sql.names(key)}) FROM repeated", 6)
        message = f"{count(keys, 'value')} of the key ({', '.join(key)}) in more than one row, on {describe(on)}."
        sharing = dict(db.execute("SELECT _day, count(*) FROM repeated GROUP BY 1").fetchall())
        measured = daily(on, {"rows sharing a key": sharing})
        yield finding("key_unique", "fail", table, on, message, samples=samples, daily=measured)


def _may_share_keys(review: Review, table: str, days: frozenset[date], key: tuple[str, ...]) -> set[date]:
    """The other days whose range of keys takes in a key of the days being judged, or is not known."""
    zones = {}
    for day, version in review.candidate.tables[table].items():
        if version.rows:
            zones[day] = version.key_range(key[0]) or ("", chr(0x10FFFF))
    own = [zones.pop(day) for day in days & zones.keys()]
    keys = f"SELECT {sql.name(key[0])}::VARCHAR FROM {review.rows(table, days)}"
    return set(may_hold(review.engine.db, zones, own, keys))


def _nulls(review: Review, table: str, days: frozenset[date]) -> Iterator[Finding]:
    columns = review.required(table).not_null
    if nulls := _null_rows(review, table, days, columns):
        counts, phrase, samples = nulls
        measured = daily(counts, {"nulls": counts})
        yield finding("not_null", "fail", table, counts, f"{phrase}.", samples=samples, daily=measured)


def _null_rows(
    review: Review, table: str, days: frozenset[date], columns: tuple[str, ...]
) -> tuple[dict[date, int], str, list[sql.Row]] | None:
    """Each day's nulls in these columns, a phrase that counts them, and samples. Versions keep the counts."""
    counts = {day: review.candidate.tables[table][day].detail.get("nulls", {}) for day in days}
    totals = {name: total for name in columns if (total := sum(nulls.get(name, 0) for nulls in counts.values()))}
    if not totals:
        return None
    bad = {day: n for day, nulls in counts.items() if (n := sum(nulls.get(name, 0) for name in totals))}
    condition = " OR ".join(f"{sql.name(name)} IS NULL" for name in totals)
    samples = sql.samples(review.engine.db, f"FROM {review.rows(table, sorted(bad)[:5])} WHERE {condition}")
    phrase = " and ".join(f"{count(total, 'row')} with no {name}" for name, total in totals.items())
    return bad, f"{phrase}, on {describe(bad)}", samples


def _boundary(review: Review, table: str, days: frozenset[date]) -> Iterator[Finding]:
    versions = review.candidate.tables[table]
    if stray := {day: rows for day in sorted(days) if (rows := versions[day].detail.get("stray"))}:
        logic = review.candidate.graph.logic(table)
        advice = "Give each row a whole `day` from `start` on; if it is not its input's day, declare a window."
        if any(read.window.ahead in {"week", "month"} for read in logic.inputs.values()):
            advice = "If `start` cuts the first period, date each row by `min(day)`, or start where a period does."
        if logic.day:
            advice = (
                f"Each row needs a {logic.day} from `start` on. Move `start` back, fill in the date, "
                f"or set `build: unpartitioned` for {logic.declared_as}."
            )
        message = f"Building {describe(stray)}, {logic.file} returned rows that belong to no day being built. {advice}"
        # The build keeps only a sample of them.
        measured = daily(stray, {"stray rows, at least": {day: len(rows) for day, rows in stray.items()}})
        yield finding("day_boundary", "fail", table, stray, message, samples=next(iter(stray.values())), daily=measured)
    elif waiting := versions[min(versions)].detail.get("waiting"):
        message = f"{count(waiting, 'row')} dated on days that are not covered yet. They are published with those days."
        if (logic := review.candidate.graph.logic(table)).keeps_every_row:
            message = f"{count(waiting, 'row')} with no {logic.day} on a covered day. Readers see them; no metric does."
        measured = {"waiting rows": ((max(days), waiting),)}
        yield finding("day_boundary", "warn", table, [max(days)], message, daily=measured)


def _row_counts(review: Review, table: str, days: frozenset[date]) -> Iterator[Finding]:
    logic = review.candidate.graph.logic(table)
    if logic.reading and not logic.parent:  # a child's landed rows have no day, and are counted as it is built
        yield from _account(review, table, days)
    ending = fullest(review, table)
    new, old = review.candidate.tables[table], {**review.candidate.published(table), **ending}
    tolerance = review.required(table).row_tolerance
    faults: dict[str, list[date]] = {}
    shrunk: list[date] = []
    changed = sorted((review.changed(table) | ending.keys()) & old.keys() & new.keys())
    was, becomes = _sizes(review, table, old, changed), _sizes(review, table, new, changed)
    if (
        changed == [UNPARTITIONED]
        and was[UNPARTITIONED]
        and becomes[UNPARTITIONED]
        and tolerance
        and review.is_settled(table, UNPARTITIONED)
    ):
        was[UNPARTITIONED] = baseline(review, table, table)[UNPARTITIONED].rows
    for day in changed:
        before, after = was[day], becomes[day]
        if before and not after:
            faults.setdefault("Every row would vanish", []).append(day)
        elif before:
            had, has = old[day].detail.get("nulls", {}), new[day].detail.get("nulls", {})
            for name, _ in old[day].shape.columns:
                if has.get(name) == new[day].rows and had.get(name, 0) < old[day].rows:
                    faults.setdefault(f"Every value of {name} would vanish", []).append(day)
            moves = abs(after - before) > allowed(tolerance, before) if tolerance else after * 2 < before
            if moves and review.is_settled(table, day):
                what = f"The row count would move by more than {tolerance}" if tolerance else "Most rows would vanish"
                faults.setdefault(what, []).append(day)
            elif after * 2 < before and not review.is_settled(table, day) and table.startswith("staging."):
                shrunk.append(day)
    measures = {"rows before": was, "rows after": becomes}
    if shrunk:
        message = f"Most rows vanish on {describe(shrunk)}, which may still move freely."
        message += _replaced_by(review, table, shrunk)
        yield finding("row_count", "warn", table, shrunk, message, daily=daily(shrunk, measures))
    incomplete = review.candidate.recipe.incomplete
    for what, at_fault in faults.items():
        if early := incomplete.intersection(at_fault):
            message = f"{what} on {describe(early)}. If that is still so when the day ends, it needs approval."
            yield finding("row_count", "warn", table, early, message, daily=daily(early, measures))
        if not (on := [day for day in at_fault if day not in incomplete]):
            continue
        samples = [{"day": label(day), "rows before": was[day], "rows after": becomes[day]} for day in on[:5]]
        owner = review.terms.history.owner
        message = f"{what} on {describe(on)}.{_replaced_by(review, table, on)}"
        yield finding("row_count", "hold", table, on, message, owner=owner, samples=samples, daily=daily(on, measures))


def _replaced_by(review: Review, table: str, days: list[date]) -> str:
    """A few late rows, sent to a source of extracts, take the place of their whole day."""
    candidate, logic = review.candidate, review.candidate.graph.logic(table)
    if not (logic.reading and logic.reading.kind == "extracts"):
        return ""
    source = candidate.sources[logic.source]
    arriving = source.by_day(candidate.edit.admit, candidate.graph.first, set(days)).values()
    paths = [source.batches[slice.batch].path for slices in arriving for slice in slices]
    return (
        f" {max(paths)} replaces them, as an extract is the whole truth for the days that it covers. "
        "If such files only add rows, give the source `kind: changes` and a key."
        if paths
        else ""
    )


def _sizes(review: Review, table: str, versions: Versions, days: list[date]) -> dict[date, int]:
    """Where a dimension's rows can move or merge, those that begin on a day say little: count those in force."""
    logic = review.candidate.graph.logic(table)
    if logic.keeps_every_row:  # Those that wait for their day leave the first one without vanishing.
        return {day: versions[day].rows - versions[day].detail.get("waiting", 0) for day in days}
    reading = logic.reading
    if (
        not (days and reading and (reading.row_id or reading.snapshots))
        or versions[days[0]].shape.layout != "dimension"
    ):
        return {day: versions[day].rows for day in days}
    query = f"""
        SELECT d._day, count(valid_from) FROM ({sql.members(days, "DATE")}) d(_day)
        LEFT JOIN ({views.select(review.engine.store, versions)})
            ON valid_from < d._day + 1 AND (valid_to IS NULL OR valid_to > d._day)
        GROUP BY 1"""
    return dict(review.engine.db.execute(query).fetchall())


def _account(review: Review, table: str, days: frozenset[date]) -> Iterator[Finding]:
    """Landing counted each slice's rows. Staging must have kept each, or say why not."""
    candidate = review.candidate
    source = candidate.sources[candidate.graph.logic(table).source]
    slices = source.by_day(candidate.recipe.admitted, candidate.graph.first, days)
    wrong = {}
    for day in sorted(days):
        version, landed = candidate.tables[table][day], sum(slice.rows for slice in slices[day])
        account = {"kept": version.rows, **version.detail.get("account", {})}
        if sum(account.values()) != landed:
            wrong[day] = {"day": label(day), "landed": landed, **account}
    if wrong:
        message = f"Landed rows are unaccounted for on {describe(wrong)}. Run `backfill verify` to find the damage."
        yield finding("row_count", "fail", table, wrong, message, samples=list(wrong.values())[:5])
