"""Opening an Iceberg catalog. PyIceberg is an optional extra, so it is imported only here and by what this serves."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING, Any

from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.project.iceberg import IcebergCatalog
from backfill_assets.project.loader import Project
from backfill_assets.project.secrets import without_secrets
from backfill_assets.project.team import require

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

CATALOG_FILE = "catalog.db"


def require_iceberg() -> None:
    for library in ("pyiceberg", "pyarrow"):
        require(library, "iceberg")


@contextmanager
def open_catalog(project: Project, settings: IcebergCatalog, *, create: bool = False) -> Iterator["Catalog"]:
    """Whatever fails within becomes a BackfillError: PyIceberg's errors, and its clients', share no base class."""
    require_iceberg()
    try:
        with _load(project, settings, create) as catalog:
            yield catalog
    except BackfillError:
        raise
    except Exception as error:
        cause = " ".join(without_secrets(str(getattr(error, "orig", None) or error)).split())
        raise BackfillError(f"{type(error).__name__}: {cause[:400]}".rstrip(":. ") + ".") from error


def _load(project: Project, settings: IcebergCatalog, create: bool) -> "Catalog":
    from pyiceberg.catalog import load_catalog
    from pyiceberg.catalog.sql import SqlCatalog
    from sqlalchemy import URL

    from backfill_assets.store.iceberg_rest import RestCatalogWithTimeouts

    name = settings.name or project.settings.name
    if folder := settings.folder(project.root):
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        uri = URL.create("sqlite", database=str(folder / CATALOG_FILE), query={"timeout": "60"})
        return SqlCatalog(name, uri=uri.render_as_string(), warehouse=f"file://{folder}")
    for setting, variable in settings.catalog_env.items():
        if not os.environ.get(variable):
            raise UsageError(f"{variable} is not set. Set it to the Iceberg catalog's `{setting}`.")
    secrets = {setting: os.environ[variable] for setting, variable in settings.catalog_env.items()}
    properties = _nested(settings.catalog | secrets)
    if properties.get("type", "rest") == "rest" and properties.get("uri", "").startswith("http"):
        return RestCatalogWithTimeouts(name, **properties)
    return load_catalog(name, **properties)


def _nested(settings: Mapping[str, str]) -> dict[str, Any]:
    """PyIceberg takes `auth` and `ssl` as blocks, and all else by dotted names."""
    properties: dict[str, Any] = {}
    for setting, value in settings.items():
        *blocks, name = setting.split(".") if setting.startswith(("auth.", "ssl.")) else [setting]
        reduce(lambda block, key: block.setdefault(key, {}), blocks, properties)[name] = value
    return properties
