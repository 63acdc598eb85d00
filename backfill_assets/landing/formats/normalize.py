"""Copies a file's records with their values in canonical notation, and sets its bad rows aside."""

import json
from collections.abc import Callable, Iterable, Set
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from backfill_assets.core.days import count
from backfill_assets.core.reading import Reading
from backfill_assets.core.values import allowed
from backfill_assets.landing.formats import headers
from backfill_assets.landing.formats.opened import OpenedFile, stored_as
from backfill_assets.landing.formats.table import IS_ERASED, BadValue, Cells, Numbered, Refusal, TextRecord, too_long
from backfill_assets.landing.formats.values import Ambiguous
from backfill_assets.project.limits import FileLimits

NO_DAY = "is empty, so the row has no day. Fill it in."
_MOST_LISTED = 10
"""How many bad rows a refusal points to, so that they can be mended in one go."""


class BadRow(NamedTuple):
    line: int
    column: str | None
    value: str | None
    reason: str

    def __str__(self) -> str:
        if self.column is None:
            return f"the row {self.reason}"
        if self.value is None:
            return f"column {self.column} {self.reason}"
        shown = self.value if len(self.value) <= 80 else f"{self.value[:80]}…"
        return f"column {self.column}: {shown!r} {self.reason}"


class Rest(NamedTuple):
    """The records of a file that are still to be read."""

    opened: OpenedFile
    records: Iterable[Numbered]
    already_read: int = 0

    @classmethod
    def all_of(cls, opened: OpenedFile) -> "Rest":
        return cls(opened, enumerate(opened.table.records(), 1))


def write_copy(rest: Rest, reading: Reading, rows: Path, quarantine: Path, undated: Set[int]) -> None:
    """Writes the good rows as CSV and the bad ones as JSON Lines. Raises `Refusal` if too many are bad.

    `undated` has the numbers of records that are known to lack a day which they need.
    """
    opened = rest.opened
    convert = _converter(opened, reading)
    names = headers.distinct(opened.table.header)
    holds_personal = any(reading.columns[name].personal == "drop" for name, _ in opened.positions.declared)
    is_share = reading.bad_rows.endswith("%") and allowed(reading.bad_rows, 100) > 0
    listed: list[BadRow] = []
    bad, total = 0, rest.already_read
    with rows.open("wb") as good, quarantine.open("wb") as set_aside:
        for number, record in rest.records:
            total += 1
            if record.fault == IS_ERASED:
                continue
            result = BadRow(record.line, reading.day, None, NO_DAY) if number in undated else convert(record)
            if not isinstance(result, BadRow):
                left_out = opened.left_out(reading, record) if reading.partial_updates else ""
                good.write(_encode(_line(result, number, left_out), record.line, opened.table.limits))
                continue
            bad += 1
            if bad <= _MOST_LISTED:
                listed.append(result)
            if not is_share and bad > _MOST_LISTED and bad > allowed(reading.bad_rows, 0):
                raise _too_many(listed, f"At least {count(bad, 'row')}", reading, opened.table.unit)
            cells = record.cells if record.fault else dict(zip(names, record.cells, strict=True))
            entry = [opened.delivery.batch, *result, None if holds_personal else json.dumps(cells, ensure_ascii=False)]
            set_aside.write(_encode(json.dumps(entry, ensure_ascii=False) + "\n", record.line, opened.table.limits))
    if bad > allowed(reading.bad_rows, total):
        raise _too_many(listed, f"{bad:,} of {count(total, 'row')}", reading, opened.table.unit)


def _converter(opened: OpenedFile, reading: Reading) -> Callable[[TextRecord], Cells | BadRow]:
    positions = dict(opened.positions.declared)
    steps = []
    for name in reading.types:
        column = stored_as(reading.columns[name])
        if name in positions and (column.type != "text" or reading.format.nulls):
            steps.append((name, positions[name], lru_cache(maxsize=2**16, typed=True)(opened.parser(column).normalize)))
    dated_by = None if reading.dated_by in opened.constants or reading.may_lack_day else reading.dated_by
    day_at = positions.get(dated_by or "")

    def convert(record: TextRecord) -> Cells | BadRow:
        if record.fault:
            return BadRow(record.line, None, None, record.fault)
        cells = record.cells.copy()
        for name, at, normalize in steps:
            if (text := record.cells[at]) is not None:
                try:
                    cells[at] = normalize(text)
                except Ambiguous as error:
                    cause = BadRow(record.line, name, text, str(error))
                    raise Refusal(str(cause), record.line, opened.table.unit) from None
                except BadValue as error:
                    return BadRow(record.line, name, text, str(error))
        if dated_by and (day_at is None or cells[day_at] is None):
            return BadRow(record.line, dated_by, None, NO_DAY)
        return cells

    return convert


def _line(cells: Cells, number: int, left_out: str) -> str:
    quoted = "".join(["," if cell is None else '"' + cell.replace('"', '""') + '",' for cell in cells])
    return f"{quoted}{number},{left_out}\n"


def _encode(text: str, line: int, limits: FileLimits) -> bytes:
    try:
        data = text.encode()
    except UnicodeEncodeError:
        raise Refusal("a \\u escape gives half of a character. Correct the text.", line) from None
    if len(data) > 4 * limits.record_characters:
        raise too_long(line, limits, "Split it")
    return data


def _too_many(listed: list[BadRow], how_many: str, reading: Reading, unit: str) -> Refusal:
    first, *others = listed
    advice = "To quarantine such rows and load the rest, set `bad_rows` on the source."
    if allowed(reading.bad_rows, 100):
        advice = f"{how_many} can't be read, and `bad_rows` allows {reading.bad_rows}."
    elif others:
        advice = f"{how_many} can't be read. {advice}"
    places = ", ".join(f"{row.line} ({row.column})" if row.column else str(row.line) for row in others)
    also = f" See also {unit}{'s' if len(others) > 1 else ''} {places}." if others else ""
    return Refusal(f"{first}{also} {advice}", first.line, unit)
