"""Debezium's change events, as Kafka Connect writes them in JSON: each becomes one flat record.

The record has the row's fields, from `after` or for a delete from `before`, and those of the envelope that are asked
for. Values that Debezium encodes are spelt out, by the event's schema if it has one and else by the column's type.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import md5
from typing import Any
from uuid import UUID

from backfill_assets.core.reading import Column
from backfill_assets.landing.formats import datetimes, headers, numbers
from backfill_assets.landing.formats.table import Refusal, TextRecord, TypedText

Items = Iterator[tuple[int, Any]]
"""Each record with its line, or with its place in a list. One that doesn't parse is a `TextRecord` with a fault."""
POSITIONS = (("lsn",), ("file", "pos", "row"), ("commit_lsn", "change_lsn", "event_serial_no"), ("scn",), ("ts_ms",))
"""The fields of `source` that order the log: PostgreSQL's, MySQL's, SQL Server's, Oracle's, and a last resort."""
WITHHELD = "__debezium_unavailable_value"
"""Stands for a large value that an update did not change."""

_BYTES = WITHHELD.encode()
_AS_TEXT = (WITHHELD, b64encode(_BYTES).decode(), _BYTES.hex())
# The placeholder takes the type of its column: text or bytes, an array of those or of UUIDs or numbers, or a map.
_WITHHELD_AS = (
    *_AS_TEXT,
    *([text] for text in _AS_TEXT),
    [str(UUID(bytes=md5(_BYTES, usedforsecurity=False).digest(), version=3))],
    [f"{byte}" for byte in _BYTES],
    [f"{byte}.0" for byte in _BYTES],
    {WITHHELD: WITHHELD},
    f'{{"{WITHHELD}":"{WITHHELD}"}}',
)
_DEBEZIUM, _KAFKA = "io.debezium.time.", "org.apache.kafka.connect.data."
_COUNTS = {
    **dict.fromkeys((f"{_DEBEZIUM}Date", f"{_KAFKA}Date"), ("date", "epoch_days")),
    **dict.fromkeys((f"{_DEBEZIUM}Timestamp", f"{_KAFKA}Timestamp"), ("timestamp", "epoch_ms")),
    **dict.fromkeys((f"{_DEBEZIUM}Time", f"{_KAFKA}Time"), ("time", "epoch_ms")),
    f"{_DEBEZIUM}MicroTimestamp": ("timestamp", "epoch_us"),
    f"{_DEBEZIUM}NanoTimestamp": ("timestamp", "epoch_ns"),
    f"{_DEBEZIUM}MicroTime": ("time", "epoch_us"),
    f"{_DEBEZIUM}NanoTime": ("time", "epoch_ns"),
}


def is_tombstone(item: Any) -> bool:
    """Kafka's marker after a delete. It has no value, and says nothing more."""
    return item is None or item == {"schema": None, "payload": None}


def captured(items: Iterable[Any], columns: headers.Columns) -> str | None:
    """The table that these are change events of. None if they are not, or if the columns are the envelope's own."""
    first = next((item for item in items if isinstance(item, dict) and not is_tombstone(item)), {})
    if not _is_event(event := _payload(first)):
        return None
    required = {name: column for name, column in columns.items() if not column.optional} or columns
    if columns and headers.score(list(first), required) == len(required):
        return None
    return ".".join(str(event["source"].get(part) or "") for part in ("db", "schema", "table"))


def flattened(items: Callable[[], Items], columns: headers.Columns, unit: str) -> Items:
    declared = {
        headers.fold(spelling): column for name, column in columns.items() for spelling in (name, *column.aliases)
    }
    table = None
    for line, item in items():
        event = _payload(item)
        if is_tombstone(item) or (_is_event(event) and event["op"] == "m"):  # A message is about no row.
            continue
        if not _is_event(event):
            is_bad_already = isinstance(item, TextRecord)
            yield line, item if is_bad_already else _bad(line, "is not a change event, as the others are.")
            continue
        if event["op"] == "t":
            raise Refusal("the table is truncated here, which names no keys. Deliver a delete for each.", line, unit)
        named = event["source"].get("table")
        if named != (table := table or named) and "sourcetable" not in declared:
            advice = "Deliver one table in a file, or declare the column source_table if they are parts of one."
            raise Refusal(f"it has changes to both {table} and {named}. {advice}", line, unit)
        side = "before" if event["op"] == "d" else "after"
        if not isinstance(row := event.get(side), dict):
            yield line, _bad(line, f"has no row in `{side}`, as when a table has no primary key.")
            continue
        types = _types(item, side)
        fields = {
            name: _decoded(value, types.get(name), declared.get(headers.fold(name))) for name, value in row.items()
        }
        envelope = _envelope_fields(event, set(map(headers.fold, row)), declared)
        if declared and event["op"] == "d" and not envelope.keys() & {"op", "change.op"}:
            advice = "Declare the column op (change_op if rows have their own), with `deleted_when: op = 'd'`."
            raise Refusal(f"this event deletes a row, and no column would show that. {advice}", line, unit)
        yield line, fields | envelope


def unit_of(count: int) -> str | None:
    """With no schema, the unit of a timestamp is the one that puts it between 1980 and 2200."""
    seconds = {"epoch_ms": count // 10**3, "epoch_us": count // 10**6, "epoch_ns": count // 10**9}
    return next((unit for unit, n in seconds.items() if not count or 315_532_800 <= n < 7_258_118_400), None)


def _payload(item: Any) -> Any:
    is_wrapped = isinstance(item, dict) and item.keys() <= {"schema", "payload"} and "payload" in item
    return item["payload"] if is_wrapped else item


def _is_event(event: Any) -> bool:
    if not (isinstance(event, dict) and isinstance(event.get("source"), dict)):
        return False
    op = event.get("op")
    return op in ("t", "m") or (op in ("c", "u", "d", "r") and ("before" in event or "after" in event))


def _bad(line: int, fault: str) -> TextRecord:
    return TextRecord(line, [], f"{fault} Correct or remove it.")


def _types(item: dict[str, Any], side: str) -> dict[str, dict[str, Any]]:
    """The schema of each field of the row, if the event carries it."""
    with suppress(KeyError, TypeError, StopIteration):
        row = next(part for part in item["schema"]["fields"] if part["field"] == side)
        return {field["field"]: field for field in row["fields"]}
    return {}


def _envelope_fields(event: dict[str, Any], taken: set[str], declared: dict[str, Column]) -> dict[str, Any]:
    """The envelope's fields that are declared. With no columns: the operation, and the place in the log."""
    source = event["source"]
    position = next((names for names in POSITIONS if source.keys() >= set(names)), ())
    offered = [(name, f"change.{name}", event.get(name), name == "op") for name in ("op", "ts_ms", "ts_us", "ts_ns")]
    for name, value in source.items():
        is_short = name in position and name != "ts_ms"
        offered.append((name if is_short else f"source.{name}", f"source.{name}", value, name in position))
    fields: dict[str, Any] = {}
    for short, full, value, is_usual in offered:
        names = [full] if headers.fold(short) in taken else [short, full]
        if declared:
            names = [name for name in names if headers.fold(name) in declared]
        else:
            names = names[:1] if is_usual else []
        for name in names:
            column, clock = declared.get(headers.fold(name)), re.search(r"ts_(ms|us|ns)$", name)
            if clock and column and column.type.startswith("timestamp") and _is_count(value):
                fields[name] = _iso_text(int(str(value)), "timestamp", f"epoch_{clock[1]}") + "Z"
            elif value is not None or is_usual:
                fields[name] = value
    return fields


def _decoded(value: Any, schema: dict[str, Any] | None, column: Column | None) -> Any:
    """A value that can't be decoded is left as it is, for its column's type to refuse."""
    if value in _WITHHELD_AS:
        return WITHHELD
    with suppress(ValueError, KeyError, TypeError, ArithmeticError):
        if isinstance(value, dict) and value.keys() == {"scale", "value"}:
            return TypedText(f"{numbers.from_base64(value['value'], int(value['scale'])):f}")
        name = schema.get("name") if schema else None
        if schema and name == f"{_KAFKA}Decimal" and type(value) is str:
            return TypedText(f"{numbers.from_base64(value, int(schema['parameters']['scale'])):f}")
        if _is_count(value) and name in _COUNTS:
            return _iso_text(int(value), *_COUNTS[name])
        if _is_count(value) and not schema and column and not column.format:
            units = {"date": "epoch_days", "time": "epoch_us"}
            kind = column.type.removesuffix("tz")
            if unit := unit_of(int(value)) if kind == "timestamp" else units.get(kind):
                return _iso_text(int(value), kind, unit)
    return value


def _is_count(value: Any) -> bool:
    return isinstance(value, TypedText) and bool(re.fullmatch(r"-?\d{1,20}", value))


def _iso_text(count: int, kind: str, unit: str) -> str:
    """ISO text, with no offset: Debezium counts a wall clock as if it were in UTC."""
    microseconds, rest = divmod(int(count * datetimes.EPOCHS[unit][1] * 1000), 1000)
    try:
        moment = datetime(1970, 1, 1) + timedelta(microseconds=microseconds)
    except OverflowError:
        return f"{count} ({unit})"
    text = moment.isoformat(" ", "microseconds") + f"{rest:03}" if rest else moment.isoformat(" ")
    if kind == "time":
        return text.removeprefix("1970-01-01 ")
    return text[:10] if kind == "date" else text
