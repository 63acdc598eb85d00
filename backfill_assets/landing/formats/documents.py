"""JSON and JSON Lines. Numbers stay text throughout, since a float would round them."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, islice, takewhile
from pathlib import Path
from typing import Any

from backfill_assets.landing.formats import blocks, debezium, headers, unpack
from backfill_assets.landing.formats.debezium import Items
from backfill_assets.landing.formats.table import (
    Part,
    PlainRows,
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


_DECODER = json.JSONDecoder(
    parse_float=TypedText, parse_int=TypedText, parse_constant=TypedText, object_pairs_hook=_object
)
_SCALARS = {str, TypedText, type(None)}
_LONG_LINE = 2**14


def parse(text: str) -> Any:
    try:  # This saves a third, where no space comes first.
        value, end = _DECODER.raw_decode(text)
        if text[end:] in ("", "\n"):
            return value
    except json.JSONDecodeError:
        pass
    return _DECODER.decode(text)


def table(file: Path, columns: headers.Columns, scratch: Path | None, limits: FileLimits, is_lines: bool) -> TextTable:
    """With `scratch`, the pass that finds the keys keeps the records there, so `plain_rows` need not parse again."""
    is_lines = is_lines or _looks_like_lines(file, limits)
    items: Callable[[], Items] = partial(_lines, file, limits) if is_lines else _document(file, columns, limits)
    unit = "line" if is_lines else "record"
    if debezium_table := debezium.captured((item for _, item in items()), columns):
        items = partial(debezium.flattened, items, columns, unit)
    keys: dict[str, None] = {}
    meanings: set[str] = set()
    withheld: set[str] = set()

    def surveyed() -> Items:
        for line, item in items():
            if isinstance(item, dict):
                if not keys.keys() >= item.keys():
                    new = item.keys() - keys.keys()
                    keys.update(dict.fromkeys(item))
                    check_width(len(keys), limits)
                    meanings.update(headers.meaning(key, columns) for key in new)
                if debezium_table:
                    withheld.update(key for key, value in item.items() if value is debezium.WITHHELD)
            yield line, item

    def has_one_spelling_each(_: object = None) -> bool:
        """Until all records are seen, it is not known whether two keys that are spelt alike make one column."""
        return len(meanings) == len(keys)

    spool, survey = None, surveyed()
    if scratch and _gains_from_bulk(file, is_lines):
        with suppress(RecursionError):  # Row by row, it is refused in its turn.
            spool = blocks.spool(_parts(takewhile(has_one_spelling_each, survey), keys, limits), scratch)
    deque(survey, maxlen=0)
    renamed = _spellings(list(keys), columns, items)
    header = [key for key in keys if key not in renamed]

    def record(line: int, item: Any) -> TextRecord:
        if not (isinstance(item, dict) and item):
            return _bad_record(line, item, limits)
        if withheld:
            item = {key: value for key, value in item.items() if value is not debezium.WITHHELD}
        fields = _respelt(item, renamed) if renamed else item
        left_out = [at for at, key in enumerate(header) if key not in fields] if len(fields) < len(header) else []
        return TextRecord(line, [_cell(fields.get(key), limits) for key in header], None, tuple(left_out))

    def records() -> Iterator[TextRecord]:
        for line, item in items():
            try:
                yield record(line, item)
            except RecursionError:
                raise too_deep(limits, line) from None

    def plain_rows(out: Path) -> PlainRows | None:
        if withheld:
            return None
        if spool and has_one_spelling_each():
            return blocks.plain_rows(blocks.spooled(spool), len(header), out)
        if _gains_from_bulk(file, is_lines):
            again = ((line, _respelt(item, renamed) if isinstance(item, dict) else item) for line, item in items())
            with suppress(RecursionError):
                return blocks.plain_rows(_parts(again, header, limits), len(header), out)
        return None

    return TextTable(
        headers.names(list(header)),
        records,
        plain_rows=plain_rows,
        unit=unit,
        strings_are_json=True,
        debezium_table=debezium_table,
        withheld=frozenset(header.index(renamed.get(key, key)) for key in withheld),
    )


def _parts(items: Items, keys: Iterable[str], limits: FileLimits) -> Iterator[Part]:
    """The records, with a column for each of `keys`, which grows as they are read."""
    for has_fields, run in groupby(items, lambda numbered: isinstance(numbered[1], dict) and bool(numbered[1])):
        if not has_fields:
            yield from (_bad_record(line, item, limits) for line, item in run)
            continue
        while some := list(islice(run, blocks.RECORDS)):
            lines, objects = zip(*some, strict=True)
            given = set().union(*objects)
            columns = {at: [item.get(key) for item in objects] for at, key in enumerate(keys) if key in given}
            for at, values in columns.items():
                if not _SCALARS.issuperset(map(type, values)):
                    columns[at] = [_cell(value, limits) for value in values]
            yield from blocks.packed(lines, columns, limits)


def _bad_record(line: int, item: Any, limits: FileLimits) -> TextRecord:
    if isinstance(item, TextRecord):
        return item
    return TextRecord(line, [_cell(item, limits)], "is not a JSON object with fields. Correct or remove it.")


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


def _cell(value: Any, limits: FileLimits) -> str | None:
    """Raises `RecursionError` if it nests too deep."""
    return value if value is None or isinstance(value, str) else TypedText(to_json(value, limits.json_depth))


def _gains_from_bulk(file: Path, is_lines: bool) -> bool:
    """Long lines gain nothing from it, and a block of them would take much memory."""
    if (size := file.stat().st_size) < blocks.BULK_BYTES:
        return False
    return not is_lines or size <= _LONG_LINE * (1 + sum(block.count(b"\n") for block in unpack.blocks(file)))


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
