"""CSV with no header, as AWS DMS writes it by default. Its fields are the declared columns, in their order."""

from pathlib import Path

from backfill_assets.core.days import count
from backfill_assets.landing.formats import delimited, headers
from backfill_assets.landing.formats.table import Cells, Refusal, Table
from backfill_assets.project.limits import FileLimits

OPERATIONS = {"I", "U", "D"}
"""What DMS writes in the field `Op`."""


def table(file: Path, columns: headers.Columns, declared: str | None, limits: FileLimits) -> Table:
    delimiter = "\t" if declared in ("\\t", "tab") else declared or ","
    names = _names(delimited.first_row(file, delimiter, limits), columns)
    return delimited.with_names(file, tuple(names), delimiter, limits)


def _names(row: Cells, columns: headers.Columns) -> list[str]:
    """A short file lacks optional columns: `Op` in a full load, and at the end those that the table gained later."""
    names = list(columns)
    if headers.score(row, columns) * 2 > len(row):
        raise Refusal("it begins with a header. Remove that row, or the source's `format.header`.")
    if 0 < len(row) < len(names) and row[0] not in OPERATIONS:
        first = columns[names[0]]
        if first.optional and headers.score(["Op"], {names[0]: first}):
            names = names[1:]
    if 0 < len(row) <= len(names) and all(columns[name].optional for name in names[len(row) :]):
        return names[: len(row)]
    raise Refusal(
        f"its first row has {count(len(row), 'field')}, and with no header they must be the {len(columns)} declared "
        "columns. Declare every field in its order, with `optional: true` on the last ones if older files lack them."
    )
