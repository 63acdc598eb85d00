"""Reading a published table back through PyIceberg, and comparing its rows with those that it should have."""

from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from backfill_assets import sql
from backfill_assets.project.secrets import without_secrets
from backfill_assets.publish.iceberg import columns
from backfill_assets.publish.iceberg.contents import Contents

_FILES_AT_ONCE = 8


def difference(db: sql.Connection, table: Table, contents: Contents | None) -> str | None:
    """With no `contents`, any rows will do that can be read."""
    schema = table.schema()
    if contents and schema.fields != columns.schema_for(contents.columns, schema).fields:
        return "has other columns"
    rows = total = 0
    try:
        files, scan = list(table.scan().plan_files()), ArrowScan(table.metadata, table.io, schema, AlwaysTrue())
        for at in range(0, len(files), _FILES_AT_ONCE):
            db.register("shown", scan.to_table(files[at : at + _FILES_AT_ONCE]))
            shown_rows, shown_total = _digest(db, schema, "FROM shown")
            rows, total = rows + shown_rows, total + shown_total
    except Exception as error:  # A damaged manifest fails in whichever way its bytes lead the reader.
        return f"cannot be read ({' '.join(without_secrets(str(error)).split())[:200]})"
    if not contents:
        return None
    wanted = _digest(db, schema, f"SELECT {columns.values(schema)} FROM ({contents.query(None)})")
    return None if (rows, total) == wanted else "has other rows"


def _digest(db: sql.Connection, schema: Schema, query: str) -> tuple[int, int]:
    casts = ", ".join(
        f"{sql.name(f.name)}::{columns.duckdb_type(f.field_type)} AS c{f.field_id}" for f in schema.fields
    )
    return sql.count_and_digest(db, f"SELECT {casts} FROM ({query})")
