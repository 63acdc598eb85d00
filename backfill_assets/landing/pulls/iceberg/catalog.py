"""Finding a source's table in its catalog, without writing to that."""

from pathlib import Path

import sqlalchemy as sa
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import IcebergTables, SqlCatalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import Table

from backfill_assets.errors import BackfillError, suggest
from backfill_assets.landing.pulls.window import is_transient
from backfill_assets.project.loader import Project
from backfill_assets.project.pulls import IcebergTable
from backfill_assets.store.iceberg import CATALOG_FILE, open_catalog


def load_table(project: Project, settings: IcebergTable) -> Table:
    if (file := _sqlite_file(project, settings)) and not file.is_file():
        setting = "path" if settings.path else "catalog.uri"
        raise BackfillError(f"there is no Iceberg catalog at {file}. Mount it, or correct `pull.iceberg.{setting}`")
    if not settings.path:
        settings = settings.model_copy(update={"catalog": {"init_catalog_tables": "false", **settings.catalog}})
    try:
        with open_catalog(project, settings) as catalog:
            try:
                return catalog.load_table(settings.table)
            except (NoSuchTableError, NoSuchNamespaceError):
                advice = _advice(catalog, settings.table)
                raise BackfillError(f"the catalog {catalog.name} has no table {settings.table}. {advice}") from None
    except BackfillError as error:
        # Only the client's own error, which may be wrapped twice, says whether to try again.
        cause = error.__cause__
        while cause and not is_transient(cause):
            cause = cause.__cause__
        raise cause or error from None


def _sqlite_file(project: Project, settings: IcebergTable) -> Path | None:
    """SQLite would create a file that is missing."""
    if settings.path:
        return project.root / settings.path / CATALOG_FILE
    uri = settings.catalog.get("uri", "")
    name = sa.make_url(uri).database if uri.startswith("sqlite") else None
    return Path(name) if name and not name.startswith("file:") else None


def _advice(catalog: Catalog, table: str) -> str:
    """One database holds catalogs of any name, and its writer's is seldom the project's."""
    if isinstance(catalog, SqlCatalog):
        query = sa.select(IcebergTables.catalog_name, IcebergTables.table_namespace + "." + IcebergTables.table_name)
        with catalog.engine.connect() as connection:
            listed = connection.execute(query).all()
        if names := [name for name, known in listed if known == table]:
            return f"The catalog {min(names)} has it: set `name: {min(names)}` under `pull.iceberg`"
        if listed:
            return f"Correct `pull.iceberg.table`. {suggest(table, {known for _, known in listed[:1000]})}"
    return "Create it, or correct `pull.iceberg.table`"
