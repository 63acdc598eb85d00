"""JSON and JSON Lines. Numbers stay text throughout, since a float would round them."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from backfill_assets.landing.formats import debezium, headers, unpack
from backfill_assets.landing.formats.debezium import Items
from backfill_assets.landing.formats.table import (
    Refusal,
    TextRecord,
    TextTable,
    TypedText,
    check_width,
    to_json,
    too_deep,
)
from backfill_assets.project.limits import FileLimits


class _RepeatedKey(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise _RepeatedKey
    return fields


parse = json.JSONDecoder(
    parse_float=TypedText, parse_int=TypedText, parse_constant=TypedText, object_pairs_hook=_object
).decode


def table(file: Path, columns: headers.Columns, limits: FileLimits, is_lines: bool) -> TextTable:
    is_lines = is_lines or _looks_like_lines(file, limits)
    items: Callable[[], Items] = partial(_lines, file, limits) if is_lines else _document(file, columns, limits)
    unit = "line" if is_lines else "record"
    if debezium_table := debezium.captured((item for _, item in items()), columns):
        items = partial(debezium.flattened, items, columns, unit)
    keys: dict[str, Any] = {}
    withheld: set[str] = set()
    for _, item in items():
        if isinstance(item, dict):
            keys |= item
            if debezium_table:
                withheld.update(key for key, value in item.items() if value is debezium.WITHHELD)
        check_width(len(keys), limits)
    renamed = _spellings(list(keys), columns, items)
    header = [key for key in keys if key not in renamed]

    def records() -> Iterator[TextRecord]:
        for line, item in items():
            if isinstance(item, TextRecord):
                yield item
            elif isinstance(item, dict) and item:
                if withheld:
                    item = {key: value for key, value in item.items() if value is not debezium.WITHHELD}
                fields = _respelt(item, renamed) if renamed else item
                lacks_some = len(fields) < len(header)
                left_out = [at for at, key in enumerate(header) if key not in fields] if lacks_some else []
                yield TextRecord(line, [_cell(fields.get(key), line, limits) for key in header], None, tuple(left_out))
            else:
                fault = "is not a JSON object with fields. Correct or remove it."
                yield TextRecord(line, [_cell(item, line, limits)], fault)

    places = frozenset(header.index(renamed.get(key, key)) for key in withheld)
    names = headers.names(list(header))
    return TextTable(names, records, unit=unit, strings_are_json=True, debezium_table=debezium_table, withheld=places)


def _spellings(keys: list[str], columns: headers.Columns, items: Callable[[], Items]) -> dict[str, str]:
    """The keys that are other spellings of an earlier one, each with that one.

    Two keys that give different values in one record are two fields, however alike they are spelt.
    """
    firsts: dict[str, str] = {}
    renamed = {key: first for key in keys if (first := firsts.setdefault(headers.meaning(key, columns), key)) != key}
    distinct = set()
    for _, item in items() if renamed else ():
        given: dict[str, Any] = {}
        for key, value in item.items() if isinstance(item, dict) else ():
            name = renamed.get(key) or key
            if value is not None and given.setdefault(name, value) != value:
                distinct.add(name)
    return {key: first for key, first in renamed.items() if first not in distinct}


def _respelt(item: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in item.items():
        if fields.get(name := renamed.get(key, key)) is None:
            fields[name] = value
    return fields


def _cell(value: Any, line: int, limits: FileLimits) -> str | None:
    if value is None or isinstance(value, str):
        return value
    try:
        return TypedText(to_json(value, limits.json_depth))
    except RecursionError:
        raise too_deep(limits, line) from None


def _looks_like_lines(file: Path, limits: FileLimits) -> bool:
    """Whether the first line is a whole object or a null, and more follows."""
    with file.open(encoding="utf-8-sig") as stream:
        lines = filter(None, map(str.strip, iter(partial(stream.readline, limits.record_characters), "")))
        first, second = next(lines, ""), next(lines, "")
        return (first == "null" or (first.startswith("{") and first.endswith("}"))) and second.startswith(("{", "null"))


def _lines(file: Path, limits: FileLimits) -> Items:
    for number, line in unpack.lines(file, limits, is_json=True):
        try:
            if line.strip():
                yield number, parse(line)
        except ValueError as error:
            yield number, TextRecord(number, [line.strip()], _fault(error))
        except RecursionError:
            raise too_deep(limits, number) from None


def _document(file: Path, columns: headers.Columns, limits: FileLimits) -> Callable[[], Items]:
    if file.stat().st_size > limits.json_document_bytes:
        cause = f"the JSON document has more bytes than the limit of {limits.describe('json_document_bytes')}."
        raise Refusal(f"{cause} Deliver it as JSON Lines, or raise the limit.")
    try:
        document = parse(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise Refusal(f"the file {_fault(error)}", getattr(error, "lineno", None)) from None
    except RecursionError:
        raise too_deep(limits) from None
    items = _unwrap(document, columns) if isinstance(document, dict) else document
    return lambda: enumerate(items if isinstance(items, list) else [items], 1)


def _unwrap(document: dict[str, Any], columns: headers.Columns) -> Any:
    """The records of an API's answer such as `{"data": [...], "next": null}`, or else the object as one record."""
    if debezium.captured([document], columns):
        return document
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and all(isinstance(item, dict) for item in value)
    }
    fits = {key: headers.score(list(value[0]), columns) for key, value in lists.items() if value}
    own = headers.score(list(document), columns)
    best = [key for key, fit in fits.items() if fit == max(fits.values())]
    if not lists or (own and own >= max(fits.values(), default=0)):
        return document
    if len(best) > 1:
        raise Refusal(f"it holds several lists of records ({', '.join(best)}). Deliver one list in a file.")
    return lists[best[0]] if best else []


def _fault(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON ({error.msg.removesuffix(' at')} at character {error.colno}). Correct it."
    return "has an object with the same key twice. Remove one of them."
