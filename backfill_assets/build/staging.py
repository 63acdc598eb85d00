"""A source's tables: raw, which is its admitted rows, and staging, which is the rows that win."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from backfill_assets import sql
from backfill_assets.build.writer import Output, new_version
from backfill_assets.landing import extracts
from backfill_assets.landing.catalog import Catalog
from backfill_assets.ledger.batches import Slice
from backfill_assets.ledger.versions import Detail, Shape, Version
from backfill_assets.project.logic import Logic, digest
from backfill_assets.store import views
from backfill_assets.workspace import Workspace

Slices = Mapping[date, Sequence[Slice]]


def columns(source: Catalog) -> dict[str, str]:
    reading = source.reading
    return ({"day": "DATE"} if reading.day else {}) | reading.types


def raw_version(logic: Logic, source: Catalog, day: date, slices: Sequence[Slice], inputs: str) -> Version:
    shown = ({"day": "DATE"} if logic.is_partitioned else {}) | source.reading.types
    shape = Shape(tuple(shown.items()), "raw")
    filled = [each for each in slices if each.rows]
    detail = Detail(files=source.files(each.id for each in filled), slices=[each.id for each in filled])
    content = digest(shape.columns, [(each.id, each.digest) for each in filled])
    return new_version(logic, day, inputs, content, sum(each.rows for each in filled), shape, detail)


def stage(ws: Workspace, logic: Logic, source: Catalog, slices: Slices, linked: Iterable[int], start: date) -> Output:
    """Staging for the days in `slices`. `linked` are the admitted slices elsewhere that share keys with them."""
    details = judge(ws, logic, source, slices, linked, start)
    shown, hidden = columns(source), tuple(source.reading.instants(logic.timezone).values())
    stored = ["_day AS day" if name == "day" else sql.name(name) for name in (*shown, *hidden)]
    query = f"SELECT _day, {', '.join(stored)}, _batch, _row, _landed_at FROM judged WHERE _wins AND NOT _deleted"
    return Output(query, Shape(tuple(shown.items()), "staging", (), hidden), details)


def judge(
    ws: Workspace, logic: Logic, source: Catalog, slices: Slices, linked: Iterable[int], start: date
) -> dict[date, Detail]:
    """Fill `judged` with these days' rows, marked `_wins` and `_deleted`. Returns the account of each day's rows."""
    reading = source.reading
    ids = sorted({each.id for found in slices.values() for each in found}.union(linked))
    twins = reading.instants(logic.timezone)
    kept = reading.types | dict.fromkeys(twins.values(), "TIMESTAMP")
    files = source.files(ids)
    scan = (
        f"(FROM {sql.parquet(ws.store.paths(files))} WHERE _slice IN ({sql.members(ids, 'BIGINT')}))"
        if files
        else f"({views.nothing([*kept.items(), *views.TRACE, ('_slice', 'BIGINT'), ('_day', 'DATE')])})"
    )
    day = f"greatest(_day, {sql.literal(start)})" if source.opens_early and reading.dated_by else "_day"
    landed = f"SELECT _slice, {day} AS _day, {sql.names(kept)}, _batch, _row, _landed_at FROM {scan}"
    ws.db.execute(
        _latest_extract(source, landed, slices) if reading.replaces else _latest_version(source, landed, kept, twins)
    )
    ws.db.execute(f"DELETE FROM judged WHERE _day NOT IN ({sql.members(slices, 'DATE')})")

    details = {day: Detail(slices=[each.id for each in found if each.rows]) for day, found in slices.items()}
    for on, superseded, duplicate, deleted in ws.db.execute("""
        SELECT _day, count(*) FILTER (NOT _wins), sum(_copies - 1), count(*) FILTER (_wins AND _deleted)
        FROM judged GROUP BY _day""").fetchall():
        details[on]["account"] = {"superseded": superseded, "duplicate": duplicate, "deleted": deleted}
    if not reading.replaces:
        for on, replayed in _replays(ws, [twins.get(name, name) for name in (*reading.identity, *reading.authority)]):
            details[on]["replayed"] = sorted(replayed)
    return details


def _latest_version(source: Catalog, landed: str, kept: Iterable[str], twins: Mapping[str, str]) -> str:
    """The highest authority wins; on a tie, the content first seen later. A second delivery makes nothing fresher."""
    reading = source.reading
    identity = [sql.name(twins.get(name, name)) for name in reading.identity]
    order = [f"{sql.name(twins.get(name, name))} DESC NULLS LAST" for name in reading.authority]
    first = {"_seen": "min((_batch::BIGINT << 32) | _row)", "_landed_at": "min(_landed_at)"}
    if asserted := [id for id, batch in source.batches.items() if batch.is_freshest]:
        among = f"FILTER (_batch IN ({', '.join(map(str, asserted))}))"
        first = {name: f"coalesce({least.replace('min', 'max')} {among}, {least})" for name, least in first.items()}
    # Rows with no key are no versions of one another. They all stay, for the key check to find.
    keyless = " OR ".join(f"{name} IS NULL" for name in identity)
    return f"""
        CREATE OR REPLACE TEMP TABLE judged AS
        SELECT *, (_seen >> 32)::INTEGER AS _batch, _seen & 4294967295 AS _row, {keyless} AS _wins,
               coalesce(({reading.deleted_when or "false"}
               ), false)::BOOLEAN AS _deleted
        FROM (SELECT _day, {sql.names(kept)}, count(*) AS _copies, max(_batch) AS _last_batch,
                     {", ".join(f"{value} AS {name}" for name, value in first.items())}
              FROM ({landed}) GROUP BY ALL);
        UPDATE judged SET _wins = true WHERE _seen IN (
            SELECT first(_seen ORDER BY {", ".join([*order, "_seen DESC"])})
            FROM judged GROUP BY {", ".join(identity)})"""


def _latest_extract(source: Catalog, landed: str, slices: Slices) -> str:
    rivals: dict[date, list[Slice]] = {}
    for found in slices.values():
        for each in found:
            rivals.setdefault(each.day, []).append(each)  # opening rows share a partition, but not their days
    truth = [f"{id}:{scope}" for found in rivals.values() for id, scope in extracts.winners(found, source.batches)]
    if source.reading.scope:
        wins = f"_slice || ':' || {extracts.scope_sql(source.reading)} IN ({', '.join(map(sql.literal, [*truth, '']))})"
    else:
        wins = f"_slice IN ({sql.members((int(each[:-1]) for each in truth), 'BIGINT')})"
    marks = f"{wins} AS _wins, false AS _deleted, 1 AS _copies"
    return f"CREATE OR REPLACE TEMP TABLE judged AS SELECT *, {marks} FROM ({landed})"


def _replays(ws: Workspace, rank: Sequence[str]) -> list[tuple[date, list[int]]]:
    """The batches that brought back a value after another of equal authority had replaced it."""
    tied = " AND ".join(f"old.{sql.name(name)} IS NOT DISTINCT FROM new.{sql.name(name)}" for name in rank)
    return ws.db.execute(f"""
        SELECT old._day, list(DISTINCT old._last_batch) FROM judged old JOIN judged new ON {tied}
        WHERE old._copies > 1 AND NOT old._wins AND new._wins AND old._last_batch > new._last_batch
        GROUP BY 1""").fetchall()
