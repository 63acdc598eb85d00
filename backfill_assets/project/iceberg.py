"""Where an Iceberg catalog is, and what is published to it."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from backfill_assets.core.values import Names, Section

_SECRET = re.compile(r"(token|credential|secret|password|secret-access-key|account-key|connection-string)$")
_URL_WITH_PASSWORD = re.compile(r"://[^/]*:[^/]*@")


def _as_text(value: Any) -> Any:
    """PyIceberg takes every setting as text."""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    return value


class IcebergCatalog(Section):
    """An Iceberg catalog: a folder, or PyIceberg's settings."""

    path: str | None = None
    """A folder for the tables, with an embedded catalog in its `catalog.db`."""
    catalog: dict[str, Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]] = {}
    """PyIceberg's own catalog settings, such as `type`, `uri` and `warehouse`."""
    catalog_env: dict[str, str] = {}
    """Those of its settings that are secret, each with the environment variable that holds it."""
    name: str | None = None
    """The catalog's name. The project's, unless set."""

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
