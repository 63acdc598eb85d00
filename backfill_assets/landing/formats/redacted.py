"""The file that is kept in place of an original with personal data, or from which someone was erased.

It is gzipped JSON Lines: a heading, then each record's line, fault and cells. Cells keep the text that they were
written with, so that a corrected type or format still reads them again.
"""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path

from backfill_assets.landing.formats.table import TextRecord, TextTable, TypedText

MAGIC = b'{"backfill_redacted": 1,'
_LEFT_OUT = False


def write(table: TextTable, out: Path) -> None:
    heading = {
        "backfill_redacted": 1,
        "header": table.header,
        "delimiter": table.delimiter,
        "unit": table.unit,
        "strings_are_json": table.strings_are_json,
        "hashed": sorted(table.hashed),
    }
    if table.is_encoding_guessed:
        heading["is_encoding_guessed"] = True
    if table.notation:
        heading["notation"] = table.notation
    # With no name or time in the gzip header, the same delivery always gives the same bytes.
    with out.open("wb") as file, gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as stream:
        stream.write(json.dumps(heading).encode() + b"\n")
        for line, cells, fault, left_out in table.records():
            marked = [_LEFT_OUT if at in left_out else _marked(cell) for at, cell in enumerate(cells)]
            stream.write(json.dumps([line, fault, *marked]).encode() + b"\n")


def _marked(cell: str | None) -> object:
    return [cell] if isinstance(cell, TypedText) else cell


def _unmarked(cell: object) -> str | None:
    if isinstance(cell, list):
        return TypedText(cell[0])
    return cell if isinstance(cell, str) else None


def table(file: Path) -> TextTable:
    with file.open("rb") as stream:
        heading = json.loads(stream.readline())

    def records() -> Iterator[TextRecord]:
        with file.open("rb") as stream:
            stream.readline()
            for line, fault, *marked in map(json.loads, stream):
                left_out = tuple(at for at, cell in enumerate(marked) if cell is _LEFT_OUT)
                yield TextRecord(line, list(map(_unmarked, marked)), fault, left_out)

    return TextTable(
        tuple(heading["header"]),
        records,
        heading["delimiter"],
        unit=heading["unit"],
        strings_are_json=heading["strings_are_json"],
        hashed=frozenset(heading["hashed"]),
        notation=tuple(heading.get("notation", ())),
        is_encoding_guessed=heading.get("is_encoding_guessed", False),
    )
