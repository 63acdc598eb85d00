"""Reads delivered files into the temporary tables `incoming` and `quarantine`.

Every format is opened as text cells, and one query types them. DuckDB scans a file itself where it can, many in a
query. Any other, and any with a value that needs rewriting, is normalized first.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb

from backfill_assets import sql
from backfill_assets.core.reading import Reading
from backfill_assets.landing.formats import bulk, datetimes, incoming, normalize, unpack
from backfill_assets.landing.formats.opened import OpenedFile, open_delivery
from backfill_assets.landing.formats.table import IS_ERASED, BadValue, DeliveredFile, Refusal, Scan
from backfill_assets.landing.formats.values import Ambiguous
from backfill_assets.sql import Connection
from backfill_assets.store import parts
from backfill_assets.store.tombstones import is_left_out_sql, is_tombstone_sql


def read(db: Connection, deliveries: Sequence[DeliveredFile], reading: Reading, timezone: str) -> dict[int, str]:
    """Fills `incoming` and `quarantine` anew, and returns the message of each batch that is refused.

    `guessed` lists the batches whose encoding is a guess.

    Call it outside a transaction: a file that DuckDB rejects would abort that.
    """
    refused: dict[int, str] = {}

    @contextmanager
    def refusing(delivery: DeliveredFile) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            refused[delivery.batch] = refusal.about(delivery.path)

    with unpack.scratch_folder() as scratch, incoming.tables(db, reading, timezone):
        files = []
        for delivery in deliveries:
            with refusing(delivery):
                opened = open_delivery(db, delivery, reading, scratch, for_bulk=not reading.partial_updates)
                files.append(_already_hashed(opened, reading))
        done = _read_directly(db, files, reading, timezone)
        for opened in files:
            if opened.delivery.batch not in done:
                with refusing(opened.delivery):
                    _read_normalized(db, opened, reading, timezone, scratch)
            if opened.header_fault and not _has_only_tombstones(db, opened, reading):
                refused[opened.delivery.batch] = opened.header_fault.about(opened.delivery.path)
        incoming.delete(db, refused)
    guessed = [opened.delivery.batch for opened in files if opened.table.is_encoding_guessed]
    db.execute(f"CREATE OR REPLACE TEMP TABLE guessed AS SELECT unnest({guessed}::INTEGER[]) AS _batch")
    return refused


def days_touched(db: Connection, delivery: DeliveredFile, reading: Reading, timezone: str) -> set[date]:
    """The days that a refused file's rows may fall on, as far as can be told. An ambiguous date gives both."""
    days: set[date] = set()
    if not (name := reading.dated_by):
        return days
    lenient = {
        other: column if other == name else column.model_copy(update={"optional": True, "type": "text", "format": None})
        for other, column in reading.columns.items()
    }
    for order in [reading.format.date_order, *(() if reading.format.date_order else datetimes.ORDERS)]:
        settings = reading.format.model_copy(update={"date_order": order, "round": True})
        trial = reading.model_copy(update={"columns": lenient, "format": settings, "partial_updates": True})
        with suppress(Refusal, OSError), unpack.scratch_folder() as scratch:
            for timestamp in _datetimes(open_delivery(db, delivery, trial, scratch), name, trial):
                if reading.types[name] != "DATE" and (timestamp.tzinfo or reading.timezone):
                    timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or ZoneInfo(reading.timezone or timezone))
                    with suppress(OverflowError):
                        timestamp = timestamp.astimezone(ZoneInfo(timezone))
                days.add(timestamp.date())
            if order == reading.format.date_order:  # The file needed no guess.
                break
    return days


def erased_scopes(db: Connection, delivery: DeliveredFile, reading: Reading) -> set[str]:
    """The scopes that an extract's erased records were of."""
    scopes = set()
    with unpack.scratch_folder() as scratch:
        opened = open_delivery(db, delivery, reading, scratch)
        for record in opened.table.records():
            if record.fault == IS_ERASED and record.cells:
                cells = {
                    name: (text := record.cells[at]) and opened.parser(reading.columns[name]).normalize(text)
                    for name, at in opened.positions.declared
                    if name in reading.scope
                }
                scopes.add(tuple(map((cells | opened.constants).get, reading.scope)))
    return {_scope(db, reading, values) for values in scopes}


def scopes_in_path(db: Connection, delivery: DeliveredFile, reading: Reading) -> set[str]:
    """The one scope that a file's path gives, if it gives all of it."""
    if not all(reading.columns[name].from_path for name in reading.scope):
        return set()
    if not reading.scope:
        return {""}
    with unpack.scratch_folder() as scratch:
        constants = open_delivery(db, delivery, reading, scratch).constants
    return {_scope(db, reading, [constants.get(name) for name in reading.scope])}


def _scope(db: Connection, reading: Reading, values: Sequence[str | None]) -> str:
    """Values in canonical notation, spelt as the scope of a row that has them."""
    if not reading.scope:
        return ""
    typed = (
        f"TRY_CAST({sql.literal(value)} AS {reading.types[name]}) AS {sql.name(name)}"
        for name, value in zip(reading.scope, values, strict=True)
    )
    return str(sql.value(db, f"SELECT {parts.text_sql(reading.scope)} FROM (SELECT {', '.join(typed)})"))


def _read_directly(db: Connection, files: Sequence[OpenedFile], reading: Reading, timezone: str) -> set[int]:
    """Reads the files that need no normalizing, and returns their batches."""
    groups = defaultdict(list)
    for opened in files:
        if scan := opened.table.scan:
            groups[scan.format, opened.table.delimiter, opened.positions].append((opened, scan))
    done: set[int] = set()
    waiting = list(groups.values())
    while waiting:
        group = waiting.pop()
        try:
            incoming.insert(db, group, reading, timezone)
            done.update(opened.delivery.batch for opened, _ in group)
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error:
            if len(group) > 1:
                waiting.extend([member] for member in group)
    done -= incoming.number_rows(db)
    counts = dict(db.execute("SELECT _batch, count(*) FROM incoming GROUP BY 1").fetchall())
    scans = {opened.delivery.batch: opened.table.scan for opened in files if opened.table.scan}
    done = {batch for batch in done if scans[batch].has_records(counts.get(batch, 0))}
    try:
        done -= _undated(db, reading, done).keys()
    except Refusal:
        done.clear()  # Read one by one, they show which are at fault.
    incoming.delete(db, {opened.delivery.batch for opened in files} - done)
    return done


def _read_normalized(
    db: Connection, opened: OpenedFile, reading: Reading, timezone: str, scratch: Path, undated: Set[int] = frozenset()
) -> None:
    rows, bad = scratch / f"{opened.delivery.batch}.csv", scratch / f"{opened.delivery.batch}.jsonl"
    with bulk.insert(db, opened, reading, timezone, scratch, undated) as rest:
        normalize.write_copy(rest, reading, rows, bad, undated)
    if rows.stat().st_size:
        incoming.insert(db, [(opened, Scan("normalized", rows))], reading, timezone)
        if incoming.number_rows(db):
            raise Refusal("a value lies outside the range of its column's type. Declare the column as text.")
    if size := bad.stat().st_size:
        longest = max(min(4 * opened.table.limits.record_characters, size) + 2, 2**24)
        db.execute(
            f"INSERT INTO quarantine SELECT {', '.join(f'json ->> {n}' for n in range(6))} "
            f"FROM read_ndjson_objects({sql.files([bad])}, hive_partitioning = false, maximum_object_size = {longest})"
        )
    rows.unlink()
    # Only typed rows show which are tombstones, so the others that have no day are set aside in a second pass.
    if not undated and (dayless := _undated(db, reading, {opened.delivery.batch})):
        incoming.delete(db, dayless)
        _read_normalized(db, opened, reading, timezone, scratch, set(dayless[opened.delivery.batch]))


def _undated(db: Connection, reading: Reading, batches: Set[int]) -> dict[int, list[int]]:
    """The rows that were let in with no day, and need one. Tombstones and partial updates need only their key."""
    has_no_day = f"{sql.name(str(reading.day))} IS NULL"
    if not (reading.may_lack_day and incoming.rows_where(db, reading, batches, has_no_day)):
        return {}
    is_keyless = " OR ".join(f"{sql.name(name)} IS NULL" for name in reading.key)
    is_excused = f"{is_tombstone_sql(reading)} OR {is_left_out_sql(reading, str(reading.day))}"
    needs_day = f"CASE WHEN {has_no_day} THEN {is_keyless} OR NOT ({is_excused}) ELSE false END"
    return incoming.rows_where(db, reading, batches, needs_day)


def _has_only_tombstones(db: Connection, opened: OpenedFile, reading: Reading) -> bool:
    batch = opened.delivery.batch
    with suppress(Refusal):
        tombstones = incoming.rows_where(db, reading, [batch], is_tombstone_sql(reading)).get(batch, ())
        return 0 < len(tombstones) == sum(record.fault != IS_ERASED for record in opened.table.records())
    return False


def _already_hashed(opened: OpenedFile, reading: Reading) -> OpenedFile:
    for name in (*dict(opened.positions.declared), *opened.constants):
        if reading.columns[name].personal == "hash" and not opened.is_hashed(name):
            raise Refusal(
                f"it was stored before column {name} was marked personal, so it still holds those values. "
                f"Erase them from history: backfill erase SOURCE --columns {name} --by NAME --reason TEXT --apply"
            )
    return opened


def _datetimes(opened: OpenedFile, name: str, reading: Reading) -> Iterator[datetime]:
    if constant := opened.constants.get(name):
        yield datetime.fromisoformat(constant)
    parser = opened.parser(reading.columns[name].model_copy(update={"type": "timestamp"}))
    if (at := opened.position(name)) is None:
        return
    for record in opened.table.records():
        try:
            if text := parser.normalize("".join(filter(None, record.cells[at : at + 1]))):
                yield datetime.fromisoformat(text)
        except Ambiguous as error:
            raise Refusal(str(error)) from None
        except BadValue:
            continue
