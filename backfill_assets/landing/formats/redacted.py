"""The file that is kept in place of an original with personal data.

It is gzipped JSON Lines: a heading, then each record's line, fault and cells. Cells keep the text that they were
written with, so that a corrected type or format still reads them again.
"""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path

from backfill_assets.landing.formats.table import Literal, Record, Table

MAGIC = b'{"backfill_redacted": 1,'


def write(table: Table, out: Path) -> None:
    heading = {
        "backfill_redacted": 1,
        "header": table.header,
        "delimiter": table.delimiter,
        "unit": table.unit,
        "strings_are_json": table.strings_are_json,
        "hashed": sorted(table.hashed),
    }
    # With no name or time in the gzip header, the same delivery always gives the same bytes.
    with out.open("wb") as file, gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as stream:
        stream.write(json.dumps(heading).encode() + b"\n")
        for line, cells, fault in table.records():
            marked = [[cell] if isinstance(cell, Literal) else cell for cell in cells]
            stream.write(json.dumps([line, fault, *marked]).encode() + b"\n")


def table(file: Path) -> Table:
    with file.open("rb") as stream:
        heading = json.loads(stream.readline())

    def records() -> Iterator[Record]:
        with file.open("rb") as stream:
            stream.readline()
            for line, fault, *marked in map(json.loads, stream):
                yield Record(line, [Literal(cell[0]) if isinstance(cell, list) else cell for cell in marked], fault)

    return Table(
        tuple(heading["header"]),
        records,
        heading["delimiter"],
        unit=heading["unit"],
        strings_are_json=heading["strings_are_json"],
        hashed=frozenset(heading["hashed"]),
    )
