"""A source's `pull` block: fetching rows from a database, a function or an Iceberg table."""

import re
from datetime import date
from typing import Self

from pydantic import Field, model_validator

from backfill_assets.core.values import Section
from backfill_assets.project.iceberg import IcebergCatalog


class IcebergTable(IcebergCatalog):
    """An Iceberg table, and the catalog that it is in."""

    table: str
    """The table, as `namespace.name`."""

    @model_validator(mode="after")
    def _has_namespace(self) -> Self:
        if not re.fullmatch(r"[^.]+(\.[^.]+)+", self.table):
            raise ValueError("`table` names a namespace and a table in it. Write it as shop.orders")
        return self


class Pull(Section):
    """Fetches a source by day window, from a database, a function or an Iceberg table."""

    url_env: str | None = None
    """The environment variable that holds a SQLAlchemy URL."""
    query: str | None = None
    """SQL with the dates `:start` and `:end` (the day after the window), or the instants `:start_at` and `:end_at`."""
    function: str | None = None
    """`file.py:name`, a function of the window that yields rows."""
    iceberg: IcebergTable | None = None
    """An Iceberg table. Each run lands the days whose rows have changed in it."""
    window_days: int = Field(default=7, ge=1)
    """The most days in one pull."""
    since: date | None = None
    """For a dimension or opening rows: how far back to go before `start`. Those days are one pull."""
    refresh_days: int = Field(default=3, ge=0)
    """The newest days that each day's run pulls again, for late changes."""
    per_second: float | None = Field(default=None, gt=0)
    """The most requests in a second."""
    retries: int = Field(default=5, ge=0)
    """Further tries after a failed request."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = [way for way in (self.function, self.query, self.iceberg) if way]
        if len(ways) != 1 or bool(self.query) != bool(self.url_env):
            raise ValueError("give either `function`, or `query` with `url_env`, or `iceberg`")
        if self.iceberg and "refresh_days" in self.model_fields_set:
            raise ValueError("an Iceberg table's changes are found on any day. Remove `refresh_days`")
        if self.function and not re.fullmatch(r".+\.py:\w+", self.function):
            raise ValueError("`function` names a file and a function in it. Write it as pulls.py:orders")
        if self.url_env and not self.url_env.isidentifier():
            raise ValueError("`url_env` is the name of an environment variable, such as SHOP_URL. Put the URL in that")
        return self
