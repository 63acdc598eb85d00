"""Reading batches into Parquet, and noting which days each one touches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import duckdb

from backfill_assets import sql
from backfill_assets.core import extracts
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import EDITION, Batch, Contents, Slice, batch_of, slice_id
from backfill_assets.core.logic import Logic
from backfill_assets.core.reading import Reading
from backfill_assets.landing.context import Landing
from backfill_assets.landing.formats.reader import days_touched, erased_scopes, read, scopes_in_path
from backfill_assets.landing.formats.table import DeliveredFile
from backfill_assets.landing.labels import with_labels
from backfill_assets.landing.moves import can_move, find_hosts, find_moves
from backfill_assets.landing.originals import facts_of
from backfill_assets.landing.parents import find_parent_days, set_apart_followers
from backfill_assets.landing.turns import take_turns
from backfill_assets.ledger import batches
from backfill_assets.ledger.batches import slice_id_sql
from backfill_assets.project.limits import FileLimits
from backfill_assets.store import digests, parts
from backfill_assets.store.damage import require_intact
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.lanes import side_by_side

_GROUP_BYTES = 64 << 20


def read_new(landing: Landing, logic: Logic, known: Mapping[int, Batch], contents: dict[int, Contents]) -> None:
    """Read the batches that this logic has not read yet, in landing order, and add them to `contents`."""

    def unread() -> list[Batch]:
        return [batch for batch in known.values() if batch.id not in contents and not batch.repeats]

    def waiting() -> list[list[Batch]]:
        contents.update(batches.contents_of(landing.ledger, logic.version, after=max(contents, default=0)))
        return _groups(unread())

    def prepare(engine: QueryEngine, group: list[Batch]) -> Callable[[], None]:
        on_engine = replace(landing, engine=engine)
        parsed = _parse(on_engine, logic, group)

        def record() -> None:
            indexed = _index(on_engine, logic, group, parsed, known, contents)
            batches.add_contents(landing.ledger, logic.version, indexed)
            contents.update({added.batch: added for added in indexed})
            landing.progress(f"reading {logic.source}", sum(id in contents for id in wanted), len(wanted))

        return record

    def in_lanes(groups: Sequence[list[Batch]]) -> int:
        usual, done = list(takewhile(lambda group: group[0].size <= _GROUP_BYTES, groups)), 0
        records = side_by_side(landing.engine, prepare, usual, 3 * _GROUP_BYTES)
        with suppress(duckdb.OutOfMemoryException), closing(records):
            for record in records:
                record()
                done += 1
        return done

    if logic.parent and (parent := landing.catalogs.as_read(logic.parent)).has_unread:
        read_new(landing, logic.parent, parent.batches, dict(parent.contents))
    wanted, alone = [batch.id for batch in unread()], partial(prepare, landing.engine)
    with landing.writing():
        take_turns(landing.ledger, waiting, lambda group: f"reading {logic.version} {group[0].id}", alone, in_lanes)


def read_again(landing: Landing, logic: Logic, ids: Sequence[int]) -> list[Contents]:
    """Read batches that were read together into new files, which the ledger is not told of."""
    known = batches.all_batches(landing.ledger, logic.source)
    contents = batches.contents_of(landing.ledger, logic.version)
    earlier = {id: contents[id] for id in contents if id < min(ids)}
    group = [known[id] for id in ids]
    if logic.reading and not any(part.edition == EDITION for id in ids for part in contents[id].slices):
        # The first edition read tombstones as it read any other row.
        logic = logic.model_copy(update={"reading": logic.reading.model_copy(update={"deleted_when": None})})
    has_file = any(contents[id].file for id in ids)  # even if an erasure has left no row in it
    return _index(landing, logic, group, _parse(landing, logic, group), known, earlier, has_file)


def _groups(unread: Iterable[Batch]) -> list[list[Batch]]:
    groups: list[list[Batch]] = []
    for batch in unread:
        if not groups or sum(member.size for member in groups[-1]) + batch.size > _GROUP_BYTES:
            groups.append([])
        groups[-1].append(batch)
    return groups


class _Parsed(NamedTuple):
    deliveries: dict[int, DeliveredFile]
    refused: dict[int, str]


def _parse(landing: Landing, logic: Logic, group: Sequence[Batch]) -> _Parsed:
    """Read files into `incoming`. This needs nothing from earlier batches, so workers do it side by side."""
    assert logic.reading is not None
    deliveries = {}
    for batch, file in zip(group, landing.store.paths(batch.file for batch in group), strict=True):
        limits = FileLimits(**batch.facts.get("limits", {}))
        deliveries[batch.id] = DeliveredFile(batch.id, Path(file), batch.path, facts_of(batch), limits)
        # A text file that is cut short would still read, with fewer rows.
        require_intact(landing.store, batch.file, batch.file_sha256)
    sql.use_zone(landing.engine.db, logic.timezone)
    return _Parsed(deliveries, read(landing.engine.db, list(deliveries.values()), logic.reading, logic.timezone))


def _index(
    landing: Landing,
    logic: Logic,
    group: Sequence[Batch],
    parsed: _Parsed,
    known: Mapping[int, Batch],
    earlier: Mapping[int, Contents],
    needs_file: bool = False,
) -> list[Contents]:
    db, reading, (deliveries, refused) = landing.engine.db, logic.reading, parsed
    assert reading is not None
    rows, days = "incoming", [f"{sql.name(reading.dated_by)}::DATE"] if reading.dated_by else []
    if reading.parent:
        child = Catalog(logic.source, reading, known, earlier)
        find_parent_days(landing.engine, child, _ancestors(landing, logic), logic.timezone)
    if reading.parent or (reading.may_lack_day and find_hosts(landing.engine, reading, earlier.values())):
        rows, days = "incoming LEFT JOIN hosts USING (_batch, _row)", ["_host", *days]
    db.execute(f"""
        CREATE OR REPLACE TEMP VIEW arriving AS
        SELECT coalesce({", ".join([*days, sql.literal(UNPARTITIONED)])}) AS _day, incoming.* FROM {rows};
        CREATE OR REPLACE TEMP TABLE moved (_batch INTEGER, _row BIGINT);
        CREATE OR REPLACE TEMP VIEW sliced AS
        SELECT {slice_id_sql("_day", "a._batch", "m._row IS NOT NULL")} AS _slice, a.*
        FROM arriving a LEFT JOIN moved m ON a._batch = m._batch AND a._row = m._row""")
    links = find_moves(landing.engine, reading, earlier.values()) if can_move(reading) else {}
    if reading.parent:
        set_apart_followers(db)
        links = {}  # A child's versions are searched for when it is built.
    slices = slices_of(db, "sliced", reading, logic.timezone, links)
    labelled = with_labels(landing.engine, reading, logic.timezone, earlier.values()) if _is_labelled(reading) else None
    file, sha256 = _write(landing.engine, logic, group, labelled or "sliced") if slices or needs_file else (None, None)

    contents: dict[int, Contents] = {}
    of_part = {known[id].part: before.slices for id, before in earlier.items() if id in known and not before.refusal}
    quarantined = _quarantine(landing.engine, logic)
    guessed = {batch for (batch,) in db.execute("FROM temp.guessed").fetchall()}
    start, others = landing.settings.start, (*(before.slices for before in earlier.values()), *slices.values())
    early = {part.day for cut in others if reading.replaces for part in cut if part.rows and part.day < start}
    for batch in group:
        own = slices[batch.id]
        if reading.replaces and batch.id not in refused:
            own = _erased_days(db, logic, deliveries[batch.id], own) if "erased" in batch.facts else own
            named = set() if own else scopes_in_path(db, deliveries[batch.id], reading)
            try:
                own = of_part[batch.part] = extracts.cover(
                    reading, batch, own, of_part.get(batch.part, ()), start, early, named
                )
            except extracts.OutOfRange as error:
                refused[batch.id] = str(error)
        if batch.id in refused:
            days = sorted(map(str, days_touched(db, deliveries[batch.id], reading, logic.timezone)))
            contents[batch.id] = Contents(batch.id, refusal={"message": refused[batch.id], "days": days})
        else:
            contents[batch.id] = Contents(
                batch.id, file, sha256, own, quarantined.get(batch.id, {}), is_encoding_guessed=batch.id in guessed
            )
    db.execute("DROP TABLE incoming")
    return list(contents.values())


def _is_labelled(reading: Reading) -> bool:
    return reading.has_parts and not reading.replaces


def _ancestors(landing: Landing, logic: Logic) -> list[Catalog]:
    return [landing.catalogs.as_read(logic.parent), *_ancestors(landing, logic.parent)] if logic.parent else []


def slices_of(
    db: sql.Connection, landed: str, reading: Reading, timezone: str, links: Mapping[int, Sequence[int]]
) -> dict[int, list[Slice]]:
    """By batch, the slices of a relation of landed rows. An extract's have only the scopes of their own rows."""
    content = digests.row_hash(reading, timezone)
    key = f"{sql.name(reading.identity[0])}::VARCHAR" if can_move(reading) or _is_labelled(reading) else "NULL"
    scopes = "[]"
    if reading.replaces:
        scopes = f"list(DISTINCT {parts.text_sql(reading.scope)})" if reading.scope else "['']"
    if reading.parent:
        parent = f"{sql.name(reading.parent_columns[0])}::VARCHAR"
        scopes = f"if(count({parent}) > 0, [min({parent}), max({parent})], [])"
    slices = defaultdict(list)
    for id, rows, digest, low, high, scope in db.execute(
        f"SELECT _slice, count(*), sum({content}), min({key}), max({key}), {scopes} FROM {landed} GROUP BY 1 ORDER BY 1"
    ).fetchall():
        own = Slice(id, rows, digests.of_sum(digest), low, high, links.get(id, ()), "rows", scope, EDITION)
        slices[batch_of(id)].append(own)
    return slices


def _erased_days(db: sql.Connection, logic: Logic, delivery: DeliveredFile, own: list[Slice]) -> list[Slice]:
    """An extract replaces the days and scopes of its erased rows too."""
    assert logic.reading is not None
    if not (scopes := erased_scopes(db, delivery, logic.reading)):
        return own
    days = days_touched(db, delivery, logic.reading, logic.timezone) or {UNPARTITIONED}
    blanks = [Slice(slice_id(day, delivery.batch), 0, edition=EDITION) for day in days - {part.day for part in own}]
    return [part._replace(scopes=[*part.scopes, *scopes]) for part in (*own, *blanks)]


def _write(engine: QueryEngine, logic: Logic, group: Sequence[Batch], rows: str) -> tuple[str, str]:
    times = ", ".join(f"({batch.id}, {sql.literal(datetime.fromisoformat(batch.landed_at))})" for batch in group)
    # Deliveries come roughly in day order already. One huge file may not, and every chunk would scan all of it.
    order = "ORDER BY _slice" if group[0].size > _GROUP_BYTES else ""
    path = engine.store.new(f"landed/{logic.source}", ".parquet")
    engine.db.execute(f"""
        COPY (FROM {rows} JOIN (VALUES {times}) landings(_batch, _landed_at) USING (_batch) {order})
        TO {sql.literal(path)} ({sql.PARQUET}, USE_TMP_FILE false)""")
    return engine.store.keep([path]).popitem()


def _quarantine(engine: QueryEngine, logic: Logic) -> dict[int, dict[str, object]]:
    counts = engine.db.execute("SELECT _batch, count(*) FROM temp.quarantine GROUP BY 1").fetchall()
    if not counts:
        return {}
    path = engine.store.new(f"quarantine/{logic.source}", ".parquet")
    engine.db.execute(f"COPY temp.quarantine TO {sql.literal(path)} (FORMAT parquet)")
    file, sha256 = engine.store.keep([path]).popitem()
    return {batch: {"file": file, "sha256": sha256, "rows": rows} for batch, rows in counts}
