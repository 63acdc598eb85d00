"""CSV and its kin.

The standard library's parser can't tell `""` from an empty field, so fields are split here, as DuckDB splits them.
"""

import csv
import mmap
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from backfill_assets import sql
from backfill_assets.core.reading import Format
from backfill_assets.landing.formats import blocks, headers, unpack
from backfill_assets.landing.formats.table import Cells, PlainRows, Refusal, Scan, TextRecord, TextTable, too_long
from backfill_assets.project.limits import FileLimits

DELIMITERS = (",", ";", "\t", "|")
STRICT_CSV = """quote = '"', escape = '"', auto_detect = false, strict_mode = true, allow_quoted_nulls = false,
    hive_partitioning = false, compression = 'none'"""
_QUOTED = re.compile(r' ?"((?:[^"]++|"")*+)(?:(") *)?')
_REOPENED = re.compile(rb'" +(?=")')


def table(file: Path, columns: headers.Columns, settings: Format, limits: FileLimits) -> TextTable:
    declared = "\t" if settings.delimiter in ("\\t", "tab") else settings.delimiter
    if settings.header:
        delimiter, header = _dialect(file, columns, declared, limits)
        headers.check_not_lower(header, _readable(file, delimiter, limits), columns, limits)
        names, header_line = headers.names(header.cells), header.line
        # `a, b, c` in the header shows that the space belongs to the delimiter.
        padded = len(header.cells) > 1 and all(cell and cell[0] == " " for cell in header.cells[1:])
    else:
        delimiter, header_line, padded = declared or ",", 0, False
        names = headers.implied(first_row(file, delimiter, limits), columns)

    def records() -> Iterator[TextRecord]:
        rows = _split(file, delimiter, limits, padded)
        return headers.body((row for row in rows if row.line > header_line), names, every_row=settings.every_row)

    def has_records(scanned: int) -> bool:
        return _has_rows(file, delimiter, limits, scanned + header_line)

    if padded or delimiter not in DELIMITERS or settings.every_row:
        return TextTable(names, records, delimiter)
    is_regular = header_line <= 1 and _is_regular(file, delimiter)
    scan = Scan("csv" if settings.header else "headerless", file, has_records) if is_regular else None
    return TextTable(names, records, delimiter, scan, partial(_plain_rows, file, names, header_line, delimiter, limits))


def first_row(file: Path, delimiter: str, limits: FileLimits) -> Cells:
    return next((record.cells for record in _split(file, delimiter, limits)), [])


def _plain_rows(
    file: Path, names: tuple[str, ...], header_line: int, delimiter: str, limits: FileLimits, out: Path
) -> PlainRows | None:
    if file.stat().st_size < blocks.BULK_BYTES:
        return None
    plain_lines = _plain_lines(delimiter, len(names))
    others: dict[int, TextRecord] = {}
    total = size = 0
    with (
        file.open(encoding="utf-8-sig", newline="") as stream,
        out.open("w", encoding="utf-8", newline="") as plain,
        suppress(Refusal),  # Row by row, it is raised again.
    ):
        lines = unpack.Lines(stream, limits)
        while True:
            before = lines.number
            if before >= header_line and (run := lines.take(plain_lines)):
                total += _write_run(plain, run, delimiter, len(others), before - total + len(others))
                continue
            if not (numbered := next(lines, None)):
                break
            row = _record(*numbered, lines, delimiter, False, limits)
            if row and row.line > header_line and any(headers.body([row], names)):
                total += 1
                others[total] = row
                if (size := size + row.weight) > blocks.MOST_IN_MEMORY:
                    return None
        # Only the file's last row can be its totals.
        later = [] if total in others else [TextRecord(0, ["a plain row"])]
        judged = zip(others, headers.body([*others.values(), *later], names), strict=False)
        return PlainRows(_plain_query(out, delimiter, len(names)), list(judged), total)
    return None


def _write_run(plain: TextIO, run: str, delimiter: str, others: int, skipped: int) -> int:
    """Writes plain lines, after so many other records and skipped lines, and returns how many are not empty."""
    if "\n\n" not in run:
        ahead = f"{others}{delimiter}{skipped}{delimiter}"
        plain.write(ahead + run[:-1].replace("\n", f"\n{ahead}") + "\n")
        return run.count("\n")
    rows = [(n, line) for n, line in enumerate(run.split("\n"), skipped) if line]
    plain.write("".join(f"{others}{delimiter}{n - at}{delimiter}{line}\n" for at, (n, line) in enumerate(rows)))
    return len(rows)


def _plain_lines(delimiter: str, width: int) -> re.Pattern[str]:
    """Whole records of just this width, that cannot be blank or totals, and have quotes only around whole fields."""
    mark = re.escape(delimiter)
    bare = rf'[^{mark}"\r\n\0]*+'
    field = rf'(?:"(?:[^"\r\n\0]++|"")*+"|{bare})'
    unquoted, any_fields = (rf"(?:{each}{mark}){{{width - 1}}}{each}" for each in (bare, field))
    has_data = rf"(?=[^\w\r\n]*+(?!(?i:{headers.TOTAL.pattern}))\w)"
    end = r"(?:\r?\n|\r(?=[^\n]))+"
    return re.compile(rf"(?:{has_data}(?>{unquoted}{end}|{any_fields}{end}))+")  # The first is only quicker.


def _plain_query(file: Path, delimiter: str, width: int) -> str:
    """Before its fields, each row says how far its number and its line are ahead of its place in the file."""
    types = "".join(f", c{at}: 'VARCHAR'" for at in range(width))
    cells = "".join(f", c{at}, false AS typed{at}" for at in range(width))
    return f"""
        SELECT number + row_number() OVER () AS number, line + row_number() OVER () AS line{cells}
        FROM read_csv({sql.files([file])}, columns = {{number: 'BIGINT', line: 'BIGINT'{types}}}, header = false,
                      delim = {sql.literal(delimiter)}, new_line = '\\n', {STRICT_CSV})"""


def _has_rows(file: Path, delimiter: str, limits: FileLimits, expected: int) -> bool:
    """DuckDB leaves out a last line that is longer than its buffer, with no error. So its rows are counted again."""
    breaks, last = 0, b""
    for last in unpack.blocks(file):
        breaks += last.count(b"\n") + (last.count(b"\r") - last.count(b"\r\n") if b"\r" in last else 0)
    if expected == (breaks if last.endswith((b"\n", b"\r")) else breaks + 1):
        return True
    try:  # There are empty lines or quoted line breaks, or else a record was lost.
        rows = csv.reader((line for _, line in unpack.lines(file, limits)), delimiter=delimiter)
        return sum(1 for row in rows if row) == expected
    except (csv.Error, Refusal):
        return False


def _dialect(file: Path, columns: headers.Columns, declared: str | None, limits: FileLimits) -> tuple[str, TextRecord]:
    """The delimiter under which the file looks most like the declared table, and the header that it gives."""
    choices = []
    for delimiter in _candidates(file, declared, limits):
        rows: list[TextRecord] = []
        for row in islice(_readable(file, delimiter, limits), limits.header_rows):
            if not rows and headers.score(row.cells, columns) == len(columns) > 0:
                return delimiter, row
            rows.append(row)
        if rows:
            header = headers.find(rows, columns)
            alike = Counter(len(row.cells) for row in rows if not row.fault)[len(header.cells)]
            fit = headers.score(header.cells, columns), len(header.cells) > 1, alike, len(header.cells)
            choices.append((fit, delimiter, header))
    if not choices:
        next(_split(file, ",", limits), None)
        raise Refusal("the file is empty, as a failed export leaves it. A delivery with no rows needs a header.")
    return max(choices, key=lambda choice: choice[0])[1:]


def _readable(file: Path, delimiter: str, limits: FileLimits) -> Iterator[TextRecord]:
    with suppress(Refusal):  # Under the right delimiter, reading the records raises it again.
        yield from _split(file, delimiter, limits)


def _candidates(file: Path, declared: str | None, limits: FileLimits) -> tuple[str, ...]:
    if declared:
        return (declared,)
    hint = re.fullmatch(r'"?sep=(.)"?\s*', next(unpack.lines(file, limits), (0, ""))[1])
    return (hint[1],) if hint else DELIMITERS


def _is_regular(file: Path, delimiter: str) -> bool:
    """False for the two things that DuckDB would misread in silence: `"a" "b"`, and a closing row of totals."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        last = data[-4096:].rstrip(b'\r\n\t ,;|"').splitlines()[-1:]
        if any(headers.TOTAL.match(line.decode(errors="replace").lstrip(delimiter)) for line in last):
            return False
        quote = data.find(b'"')
        return quote < 0 or all(_is_escaped(data, hit.start()) for hit in _REOPENED.finditer(data, quote))


def _is_escaped(data: mmap.mmap, at: int) -> bool:
    """Whether the quote at this place is the second of a pair that follows a letter or digit, and so closes nothing."""
    return at > 1 and data[at - 1 : at] == b'"' and data[at - 2 : at - 1].isalnum()


def _split(file: Path, delimiter: str, limits: FileLimits, padded: bool = False) -> Iterator[TextRecord]:
    lines = unpack.lines(file, limits)
    for number, line in lines:
        if record := _record(number, line, lines, delimiter, padded, limits):
            yield record


def _record(
    number: int, line: str, lines: Iterator[tuple[int, str]], delimiter: str, padded: bool, limits: FileLimits
) -> TextRecord | None:
    """The record that begins on a line, which takes further ones from `lines` while a quote is open."""
    if '"' in line:
        return _split_quoted(number, line, lines, delimiter, padded, limits)
    if not (line := line.rstrip("\r\n")):
        return None
    return TextRecord(number, [(cell.removeprefix(" ") if padded else cell) or None for cell in line.split(delimiter)])


def _split_quoted(
    number: int, text: str, lines: Iterator[tuple[int, str]], delimiter: str, padded: bool, limits: FileLimits
) -> TextRecord:
    cells: Cells = []
    fault = None
    at = 0
    while True:
        quoted = _QUOTED.match(text, at)
        if quoted and not quoted[2]:
            text = _until_closed(number, text, lines, limits)
            continue
        start = quoted.end() if quoted else at
        end = text.find(delimiter, start)
        rest = text[start:end] if end >= 0 else text[start:].rstrip("\r\n")
        if quoted and rest:
            fault = 'has text after a closing quote. Inside quotes, write a quote as "".'
        if quoted:
            cells.append(quoted[1].replace('""', '"') + rest)
        else:
            cells.append((rest.removeprefix(" ") if padded else rest) or None)
        if end < 0:
            return TextRecord(number, cells, fault)
        at = end + len(delimiter)


def _until_closed(number: int, text: str, lines: Iterator[tuple[int, str]], limits: FileLimits) -> str:
    parts, size = [text], len(text)
    for _, line in lines:
        parts.append(line)
        if (size := size + len(line)) > limits.record_characters:
            raise too_long(number, limits)
        if '"' in line.replace('""', ""):
            return "".join(parts)
    raise Refusal("a quote opens here and is never closed. Close it, or deliver the file again if it is cut.", number)
