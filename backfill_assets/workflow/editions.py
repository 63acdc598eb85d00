"""Trying today's rules, once, on the deliveries that an earlier edition read."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from backfill_assets import sql
from backfill_assets.build import staging
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import EDITION
from backfill_assets.core.events import Decisions
from backfill_assets.core.logic import Logic
from backfill_assets.core.requests import Request
from backfill_assets.landing.originals import facts_of
from backfill_assets.ledger import batches, events, misreadings
from backfill_assets.workspace import Workspace


def check_readings(ws: Workspace, request: Request) -> list[str]:
    """Find the sources that were misread. Returns what a person should know of those that are published."""
    unchecked = misreadings.in_state(ws.ledger, "unchecked")
    for logic in (logic for logic in ws.project.logic.values() if logic.version in unchecked):
        with suppress(*sql.mistakes(OSError)):  # The run reports a faulty setting or a lost file.
            source, decisions = ws.catalogs.as_read(logic), events.decisions(ws.ledger)
            sql.use_zone(ws.engine.db, logic.timezone)
            differs = _reads_otherwise(ws, logic, source, decisions) or _has_other_winners(ws, logic, source, decisions)
            misreadings.mark(ws.ledger, logic.version, "misread" if differs else "sound")
    if request.kind == "correction" or not (misread := misreadings.in_state(ws.ledger, "misread")):
        return []
    return [
        f"An earlier version of this package read {table.removeprefix('raw.')} by rules that give it wrong rows. "
        "`backfill run --kind correction` reads its deliveries again, and takes the difference through the gate."
        for table, timeline in ws.release().summary.outline.logic.items()
        if timeline[-1][1] in misread
    ]


def _reads_otherwise(ws: Workspace, logic: Logic, source: Catalog, decisions: Decisions) -> bool:
    """Whether a file gives rows that it did not: tombstones with no day, or values under a key's other spelling."""
    from backfill_assets.landing.formats.reader import read
    from backfill_assets.landing.formats.table import DeliveredFile

    columns = sql.names(source.reading.types)
    for id in sorted(set(_doubtful(ws, source)) - decisions.batches.keys()):
        batch, file = source.batches[id], source.contents[id].file
        (original,) = ws.store.paths([batch.file])
        read(
            ws.engine.db,
            [DeliveredFile(id, Path(original), batch.path, facts_of(batch))],
            source.reading,
            logic.timezone,
        )
        gained = f"SELECT {columns} FROM incoming"
        if file:
            gained += f" EXCEPT SELECT {columns} FROM {sql.parquet(ws.store.paths([file]))} WHERE _batch = {id}"
        elif source.reading.replaces:
            continue  # It may be refused for its range, which reading alone does not show.
        if sql.value(ws.engine.db, f"SELECT count(*) FROM ({gained})"):
            return True
    return False


def _doubtful(ws: Workspace, source: Catalog) -> Iterator[int]:
    """The batches that stand refused, have bad rows, or have an undeclared column that is spelt like a declared one."""
    from backfill_assets.landing.formats.headers import meaning

    present = {id for _, id in batches.seen_files(ws.ledger, source.source).values()}
    yield from (id for id, read in source.contents.items() if read.quarantine or (read.refusal and id in present))
    if files := source.files(source.slices):
        columns = source.reading.columns
        declared = {meaning(name, columns) for name in columns}
        keys = f"SELECT DISTINCT _batch, unnest(json_keys(_extra)) FROM {sql.parquet(ws.store.paths(files))}"
        extra = ws.engine.db.execute(f"{keys} WHERE _extra IS NOT NULL").fetchall()
        yield from (id for id, key in extra if meaning(key, columns) in declared)


def _has_other_winners(ws: Workspace, logic: Logic, source: Catalog, decisions: Decisions) -> bool:
    """Whether ties by position, and versions outside the project's days, would change staging."""
    if source.reading.replaces:
        return False
    start, last = min(ws.release().recipe.start, ws.settings.start), ws.last_day
    days = {id: source.day(id, start) for id in source.slices if not decisions.declines(id)}
    inside = {id for id, day in days.items() if day == UNPARTITIONED or start <= day <= last}
    # Today's rows come in by themselves tomorrow.
    anywhere = {id for id, day in days.items() if day != ws.today} | inside
    renewed = {
        id: replace(read, slices=[part._replace(edition=EDITION) for part in read.slices])
        for id, read in source.contents.items()
    }

    def winners(catalog: Catalog, chunk: list[date], among: set[int]) -> object:
        slices = {day: by_day[day] for day in chunk}
        linked = source.linked((part.id for parts in slices.values() for part in parts), among)
        staging.judge(ws.engine, logic, catalog, slices, linked, start)
        row = sql.row_hash((sql.name(name), kind) for name, kind in source.reading.types.items())
        return sql.value(ws.engine.db, f"SELECT sum({row}) FROM judged WHERE _wins AND NOT _deleted")

    by_day, size = source.by_day(inside, start), ws.settings.engine.chunk_days
    chunks = (sorted(by_day)[n : n + size] for n in range(0, len(by_day), size))
    today = replace(source, contents=renewed)
    return any(winners(source, chunk, inside) != winners(today, chunk, anywhere) for chunk in chunks)
