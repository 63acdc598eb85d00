"""Opens a file as a table. Its content says what it is, since names are often wrong."""

import re
from dataclasses import replace
from pathlib import Path

from backfill_assets.core.reading import Format
from backfill_assets.landing.formats import columnar, delimited, documents, headers, redacted, unpack
from backfill_assets.landing.formats.table import DeliveredFile, Refusal, TextTable, check_width
from backfill_assets.sql import Connection

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"%PDF-": "a PDF document",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "compressed with something other than gzip",
    rb"(?s).{257}ustar": "a tar archive",
    rb"Obj\x01|ORC[\x00-\x08\x0a-\x1f]|ARROW1|SQLite format|\x89PNG|\xff\xd8\xff": "in a binary format",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "HTML or XML",
}


def open_table(
    db: Connection,
    delivery: DeliveredFile,
    columns: headers.Columns,
    settings: Format,
    scratch: Path,
    *,
    for_bulk: bool = False,
) -> TextTable:
    """`columns` helps to find the header, and may be empty. The table can be read while `scratch` exists.

    `for_bulk` says that `plain_rows` will be asked for, which only makes that quicker.
    """
    table = _open(db, delivery, columns, settings, scratch, for_bulk)
    check_width(len(table.header), delivery.limits)
    return replace(table, limits=delivery.limits)


def _open(
    db: Connection, delivery: DeliveredFile, columns: headers.Columns, settings: Format, scratch: Path, for_bulk: bool
) -> TextTable:
    limits = delivery.limits
    file = unpack.gunzip(delivery.file, scratch, limits)
    start = unpack.head(file)
    if start.startswith(redacted.MAGIC):
        return redacted.table(file)
    if re.match(rb"PAR1[\x00-\x1f]", start):
        return columnar.table(db, file, limits)
    if start.startswith(b"PK\x03\x04"):
        from backfill_assets.landing.formats import workbook  # openpyxl is slow to import

        return workbook.table(file, columns, settings, scratch, limits)
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, start):
            raise Refusal(f"it is {what}. Deliver CSV, JSON, Parquet or xlsx, plain or gzipped.")

    encoding = unpack.encoding_of(file, settings.encoding)
    file = unpack.as_utf8(file, encoding, scratch) if encoding else file
    name = delivery.path.lower().removesuffix(".gz")
    text = unpack.head(file).decode("utf-8-sig", "ignore").lstrip()
    is_lines = name.endswith((".jsonl", ".ndjson")) and not text.startswith("[")
    if is_lines or re.match(r'\{\s*["}]|\[\s*[{\]]', text) or (text and name.endswith(".json")):
        table = documents.table(file, columns, scratch if for_bulk else None, limits, is_lines)
    else:
        table = delimited.table(file, columns, settings, limits)
    return replace(table, is_encoding_guessed=encoding == unpack.WESTERN and not settings.encoding)
