"""CSV with no header, as AWS DMS writes it by default. Its fields are the declared columns, in their order."""

import csv
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from backfill_assets.days import count
from backfill_assets.landing.formats import delimited, headers, redacted, unpack
from backfill_assets.landing.formats.table import Record, Refusal, Table
from backfill_assets.landing.formats.text import as_utf8
from backfill_assets.project.sources import Format


def table(delivered: Path, columns: headers.Columns, settings: Format, scratch: Path) -> Table:
    """A copy of the file gets a header, and is then read as any other."""
    file = unpack.gunzip(delivered, scratch)
    if unpack.head(file).startswith(redacted.MAGIC):
        return redacted.table(file)
    file = as_utf8(file, settings.encoding, scratch)
    delimiter = "\t" if settings.delimiter in ("\\t", "tab") else settings.delimiter or ","
    names = _names(first_row(file, delimiter), columns)
    copy = scratch / f"{file.name}.headed"
    with file.open(encoding="utf-8-sig", newline="") as rows, copy.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, delimiter=delimiter, lineterminator="\n").writerow(names)
        shutil.copyfileobj(rows, out)
    headed = delimited.table(copy, {name: columns[name] for name in names}, delimiter)

    def records() -> Iterator[Record]:
        return (record._replace(line=record.line - 1) for record in headed.records())

    return replace(headed, records=records)


def first_row(file: Path, delimiter: str = ",") -> list[str]:
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        try:
            return next(filter(None, csv.reader(stream, delimiter=delimiter)), [])
        except (csv.Error, TypeError) as error:
            raise Refusal(f"its first row can't be split into fields ({error}). Give the file a header.") from None


def _names(row: list[str], columns: headers.Columns) -> list[str]:
    """A file that is one field short lacks the first column, if that is optional: a full load has no `Op`."""
    names = list(columns)
    if headers.score(list(row), columns) * 2 > len(row):
        raise Refusal("it begins with a header. Remove that row, or the source's `format.header`.")
    if len(row) == len(names):
        return names
    if row and len(row) == len(names) - 1 and columns[names[0]].optional and row[0] not in ("I", "U", "D"):
        return names[1:]
    raise Refusal(
        f"its first row has {count(len(row), 'field')}, and with no header they must be the {len(names)} declared "
        "columns. Declare every field in its order, or deliver files with a header."
    )
