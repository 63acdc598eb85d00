"""Recognises the files that AWS DMS writes for a table: a full load, and then changes that begin with `Op`."""

import re
from contextlib import suppress
from pathlib import Path

from backfill_assets.landing.formats import delimited, unpack
from backfill_assets.landing.formats.headers import DMS_OPERATIONS
from backfill_assets.landing.formats.table import Refusal
from backfill_assets.project.limits import FileLimits

_NAME = re.compile(r"(LOAD[0-9A-F]{3,8}|\d{8}-\d{9,10})\.(csv|parquet)(\.gz)?")


def table_of(path: Path) -> str | None:
    """The folder of the file's table, above any folders of dates, if DMS named the file."""
    if not _NAME.fullmatch(path.name):
        return None
    return next((folder.as_posix() for folder in path.parents if not re.fullmatch(r"[\d_-]+", folder.name)), None)


def implied_header(path: Path) -> tuple[str, ...] | None:
    """Names for the fields of a CSV file that DMS wrote with no header."""
    if not (table := table_of(path)) or not (row := _first_row(path)):
        return None
    has_op = row[0] in DMS_OPERATIONS
    if not has_op:  # A full load has a header if the changes do. With none to go by, a header has no number or date.
        changes = (other for other in Path(table).rglob("*-*.csv*") if table_of(other) == table)
        change = next(filter(None, map(_first_row, changes)), None)
        if not (change[0] in DMS_OPERATIONS if change else any(re.fullmatch(r"[-\d.: ]+", cell) for cell in row)):
            return None
    fields = row[1:] if has_op else row
    names = tuple(f"column_{n}" for n in range(1, len(fields) + 1))
    return ("Op", *names) if has_op else names


def _first_row(path: Path) -> list[str]:
    with suppress(Refusal, UnicodeError), unpack.scratch_folder() as scratch:
        if ".csv" in path.suffixes:
            file = unpack.gunzip(path, scratch, FileLimits())
            return [cell or "" for cell in delimited.first_row(file, ",", FileLimits())]
    return []
