"""Where an Iceberg catalog is, and what is published to it."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from backfill_assets.core.releases import Snapshot
from backfill_assets.core.values import Names, Section
from backfill_assets.errors import UsageError
from backfill_assets.project.team import is_chosen

_SECRET = re.compile(
    r"(?i)(token|credential|secret|password|authorization|(secret-access|account|api)-key|connection-string)$"
)
_URL_WITH_PASSWORD = re.compile(r"://[^/]*:[^/]*@|[?&]password=")


def _flattened(block: Any, prefix: str = "") -> Any:
    """Each setting by its dotted name, and as text, which is how PyIceberg takes it."""
    if not isinstance(block, dict):
        return block
    flat: dict[str, Any] = {}
    for name, value in block.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = str(value).lower() if isinstance(value, bool | int | float) else value
    return flat


class IcebergCatalog(Section):
    """An Iceberg catalog: a folder, or PyIceberg's settings."""

    path: str | None = None
    """A folder for the tables, with an embedded catalog in its `catalog.db`."""
    catalog: Annotated[dict[str, str], BeforeValidator(_flattened, json_schema_input_type=dict[str, Any])] = {}
    """PyIceberg's own catalog settings, such as `type`, `uri` and `warehouse`."""
    catalog_env: dict[str, str] = {}
    """Those of its settings that are secret, each with the environment variable that holds it."""
    name: str | None = None
    """The catalog's name. The project's, unless set."""

    def folder(self, root: Path) -> Path | None:
        folder = (root / self.path).resolve() if self.path else None
        if folder and re.search(r"[?#]", str(folder)):
            raise UsageError(f"Iceberg names files by URL, which would end at the ? or # in {folder}. Choose another.")
        return folder

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if bool(self.path) == bool(self.catalog or self.catalog_env):
            raise ValueError("give either `path`, or PyIceberg's settings under `catalog`")
        if self.path and "://" in self.path:
            raise ValueError("`path` is a folder on this machine. For a bucket, set `warehouse` under `catalog`")
        for setting, value in self.catalog.items():
            if _SECRET.search(setting) or _URL_WITH_PASSWORD.search(value):
                raise ValueError(f"`{setting}` holds a secret. Under `catalog_env`, name a variable that holds it")
        for setting, variable in self.catalog_env.items():
            if not variable.isidentifier():
                raise ValueError(f"for `{setting}`, give the name of an environment variable, and not its value")
        return self


class IcebergPublish(IcebergCatalog):
    """The Iceberg catalog that each release is published to."""

    tables: Names = ()
    """The tables to publish there, as names or patterns such as `mart.*`. All but the raw ones, unless set."""
    keep_days: int = Field(default=30, ge=1)
    """For how many days a release stays readable by its tag, after another has replaced it."""

    def chosen(self, snapshot: Snapshot) -> list[str]:
        """The names under which a release's tables are published. A former name follows its table."""
        return [
            name
            for name, days in snapshot.named.items()
            if days and any(is_chosen(table, self.tables) for table in (name, snapshot.former_names.get(name, name)))
        ]
