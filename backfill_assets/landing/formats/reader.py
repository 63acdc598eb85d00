"""Reads delivered files into the temporary tables `incoming` and `quarantine`.

Files go first to DuckDB, many in a query. Any that it can't read exactly are respelled in Python and sent again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import duckdb

from backfill_assets import sql
from backfill_assets.core.reading import Reading
from backfill_assets.errors import BackfillError
from backfill_assets.landing.formats import careful, gaps, moments, personal, plain, redacted
from backfill_assets.landing.formats.opened import Opened, open_delivery
from backfill_assets.landing.formats.table import BadValue, Delivery, Refusal
from backfill_assets.landing.formats.values import Ambiguous
from backfill_assets.sql import Connection
from backfill_assets.store.tombstones import is_tombstone_sql

__all__ = ["Delivery", "days_touched", "read", "redact"]


def read(db: Connection, deliveries: Sequence[Delivery], reading: Reading, timezone: str) -> dict[int, str]:
    """Fills `incoming` and `quarantine` anew, and returns the message of each batch that is refused whole.

    `guessed` lists the batches whose encoding is a guess.

    Call it outside a transaction: a file that DuckDB rejects would abort that.
    """
    refused: dict[int, str] = {}

    @contextmanager
    def refusing(delivery: Delivery) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            refused[delivery.batch] = refusal.about(delivery.path)

    with _scratch() as scratch, plain.tables(db, reading, timezone):
        files = []
        for delivery in deliveries:
            with refusing(delivery):
                files.append(_already_hashed(open_delivery(db, delivery, reading, scratch), reading))
        done = _read_as_they_are(db, files, reading, timezone)
        for opened in files:
            if opened.delivery.batch not in done:
                with refusing(opened.delivery):
                    _read_respelled(db, opened, reading, timezone, scratch)
            if opened.lacks and not _has_only_tombstones(db, opened, reading):
                refused[opened.delivery.batch] = opened.lacks.about(opened.delivery.path)
        plain.take_out(db, refused)
    guessed = [opened.delivery.batch for opened in files if opened.table.is_encoding_guessed]
    db.execute(f"CREATE OR REPLACE TEMP TABLE guessed AS SELECT unnest({guessed}::INTEGER[]) AS _batch")
    return refused


def days_touched(db: Connection, delivery: Delivery, reading: Reading, timezone: str) -> set[date]:
    """The days that a refused file's rows may fall on, as far as can be told. An ambiguous date gives both."""
    days: set[date] = set()
    if not (name := reading.dated_by):
        return days
    lenient = {
        other: column if other == name else column.model_copy(update={"optional": True, "type": "text", "format": None})
        for other, column in reading.columns.items()
    }
    for order in [reading.format.date_order, *(() if reading.format.date_order else moments.ORDERS)]:
        settings = reading.format.model_copy(update={"date_order": order, "round": True})
        trial = reading.model_copy(update={"columns": lenient, "format": settings, "partial_updates": True})
        with suppress(Refusal, OSError), _scratch() as scratch:
            for moment in _moments(open_delivery(db, delivery, trial, scratch), name, trial):
                if reading.types[name] != "DATE" and (moment.tzinfo or reading.timezone):
                    moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(reading.timezone or timezone))
                    with suppress(OverflowError):
                        moment = moment.astimezone(ZoneInfo(timezone))
                days.add(moment.date())
            if order == reading.format.date_order:  # The file needed no guess.
                break
    return days


def redact(db: Connection, delivery: Delivery, reading: Reading, salt: str, out: Path) -> None:
    """Writes the file to keep in place of the original: declared columns only, less or hashed where personal."""
    try:
        with _scratch() as scratch:
            redacted.write(personal.redact(open_delivery(db, delivery, reading, scratch), reading, salt), out)
    except Refusal as refusal:
        out.unlink(missing_ok=True)
        raise BackfillError(refusal.about(delivery.path)) from None


def _read_as_they_are(db: Connection, files: Sequence[Opened], reading: Reading, timezone: str) -> set[int]:
    """Reads the files that are plain, and returns their batches."""
    groups = defaultdict(list)
    for opened in files:
        if opened.table.scan:
            kind, file = opened.table.scan
            groups[plain.Shape(kind, opened.table.delimiter, opened.layout)].append((opened, file))
    done: set[int] = set()
    waiting = list(groups.items())
    while waiting:
        shape, group = waiting.pop()
        try:
            plain.insert(db, shape, group, reading, timezone)
            done.update(opened.delivery.batch for opened, _ in group)
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error:
            if len(group) > 1:
                waiting.extend((shape, [member]) for member in group)
    done -= plain.number_rows(db)
    done -= _miscounted(db, [opened for opened in files if opened.delivery.batch in done])
    try:
        done -= _undated(db, reading, done).keys()
    except Refusal:
        done.clear()  # Read one by one, they show which are at fault.
    plain.take_out(db, {opened.delivery.batch for opened in files} - done)
    return done


def _miscounted(db: Connection, files: Sequence[Opened]) -> set[int]:
    """The batches of which DuckDB did not give every record."""
    rows = dict(db.execute("SELECT _batch, count(*) FROM incoming GROUP BY 1").fetchall())
    tables = {opened.delivery.batch: opened.table for opened in files}
    return {batch for batch, table in tables.items() if not table.has_records(rows.get(batch, 0))}


def _read_respelled(
    db: Connection, opened: Opened, reading: Reading, timezone: str, scratch: Path, undated: Set[int] = frozenset()
) -> None:
    rows, bad = scratch / f"{opened.delivery.batch}.csv", scratch / f"{opened.delivery.batch}.jsonl"
    careful.respell(opened, reading, rows, bad, undated)
    if rows.stat().st_size:
        plain.insert(db, plain.Shape("respelled", ",", opened.layout), [(opened, rows)], reading, timezone)
        if plain.number_rows(db):
            raise Refusal("a value lies outside the range of its column's type. Declare the column as text.")
    if size := bad.stat().st_size:
        longest = max(min(4 * opened.table.limits.record_characters, size) + 2, 2**24)
        db.execute(
            f"INSERT INTO quarantine SELECT {', '.join(f'json ->> {n}' for n in range(6))} "
            f"FROM read_ndjson_objects({sql.files([bad])}, hive_partitioning = false, maximum_object_size = {longest})"
        )
    rows.unlink()
    # Only typed rows show which are tombstones, so the others that have no day are set aside in a second pass.
    if not undated and (found := _undated(db, reading, {opened.delivery.batch})):
        plain.take_out(db, found)
        _read_respelled(db, opened, reading, timezone, scratch, found[opened.delivery.batch])


def _undated(db: Connection, reading: Reading, batches: Set[int]) -> dict[int, set[int]]:
    """The rows that were let in with no day, and need one."""
    if not (reading.may_lack_day and plain.rows_where(db, reading, batches, f"{sql.name(str(reading.day))} IS NULL")):
        return {}
    return plain.rows_where(db, reading, batches, gaps.needs_day_sql(reading))


def _has_only_tombstones(db: Connection, opened: Opened, reading: Reading) -> bool:
    batch = opened.delivery.batch
    with suppress(Refusal):
        tombstones = plain.rows_where(db, reading, [batch], is_tombstone_sql(reading)).get(batch, ())
        return 0 < len(tombstones) == sum(1 for _ in opened.table.records())
    return False


def _already_hashed(opened: Opened, reading: Reading) -> Opened:
    for name in (*dict(opened.layout.declared), *opened.constants):
        if reading.columns[name].personal == "hash" and not opened.is_hashed(name):
            raise Refusal(
                f"it was stored before column {name} was marked personal, so it still holds those values. "
                "Land the files again under a new source name."
            )
    return opened


def _moments(opened: Opened, name: str, reading: Reading) -> Iterator[datetime]:
    if constant := opened.constants.get(name):
        yield datetime.fromisoformat(constant)
    spell = opened.speller.of(reading.columns[name].model_copy(update={"type": "timestamp"}))
    if (at := dict(opened.layout.declared).get(name)) is None:
        return
    for record in opened.table.records():
        try:
            if text := spell("".join(filter(None, record.cells[at : at + 1]))):
                yield datetime.fromisoformat(text)
        except Ambiguous as error:
            raise Refusal(str(error)) from None
        except BadValue:
            continue


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="backfill-") as folder:
        yield Path(folder)
