"""CSV with no header, as AWS DMS writes it by default. Its fields are the declared columns, in their order."""

from pathlib import Path

from backfill_assets.days import count
from backfill_assets.landing.formats import delimited, headers
from backfill_assets.landing.formats.table import Cells, Refusal, Table
from backfill_assets.project.limits import FileLimits


def table(file: Path, columns: headers.Columns, declared: str | None, limits: FileLimits) -> Table:
    delimiter = "\t" if declared in ("\\t", "tab") else declared or ","
    names = _names(delimited.first_row(file, delimiter, limits), columns)
    return delimited.with_names(file, tuple(names), delimiter, limits)


def _names(row: Cells, columns: headers.Columns) -> list[str]:
    """A file that is one field short lacks the first column, if that is optional: a full load has no `Op`."""
    names = list(columns)
    if headers.score(row, columns) * 2 > len(row):
        raise Refusal("it begins with a header. Remove that row, or the source's `format.header`.")
    if len(row) == len(names):
        return names
    if row and len(row) == len(names) - 1 and columns[names[0]].optional and row[0] not in ("I", "U", "D"):
        return names[1:]
    raise Refusal(
        f"its first row has {count(len(row), 'field')}, and with no header they must be the {len(names)} declared "
        "columns. Declare every field in its order, or deliver files with a header."
    )
