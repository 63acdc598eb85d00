"""The `team` block: the servers that a project shares. A URL may hold a password, so each is named by a variable."""

import os
from fnmatch import fnmatchcase
from importlib.util import find_spec
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from backfill_assets.core.values import Names, Section
from backfill_assets.errors import UsageError


def _variable(value: Any) -> Any:
    if not (isinstance(value, str) and value.isidentifier()):
        raise ValueError("give the name of an environment variable that holds the URL, and not the URL")
    return value


Variable = Annotated[str, BeforeValidator(_variable)]


class Team(Section):
    ledger_url_env: Variable | None = None
    """The environment variable that holds a PostgreSQL URL for the ledger. SQLite, unless set."""
    store_url_env: Variable | None = None
    """The variable that holds `s3://BUCKET/FOLDER` for the store. `.backfill/store` is then a cache of it."""
    landing_url_env: Variable | None = None
    """The variable that holds the `s3://BUCKET/FOLDER` in which each source's `path` is found."""
    publish_url_env: Variable | None = None
    """The variable that holds the URL of a PostgreSQL database to publish tables to."""
    publish_tables: Names = ()
    """The tables to publish there, as names or patterns such as `mart.*`. All but the raw ones, unless set."""
    broker_url_env: Variable | None = None
    """The variable that holds a Redis URL. Dagster's runs then go to `backfill team worker` processes."""
    backfill_slots: int = Field(default=2, ge=1)
    """How many chunks of backfills run at once. Set it to the slots of the workers on the `backfills` queue."""

    def publishes(self, table: str) -> bool:
        return is_chosen(table, self.publish_tables)

    @model_validator(mode="after")
    def _shares_enough(self) -> Self:
        if self.store_url_env and not self.ledger_url_env:
            raise ValueError("a shared store needs a shared ledger. Set `ledger_url_env` too")
        if self.broker_url_env and not self.store_url_env:
            raise ValueError("workers share no disk, so they need a bucket. Set `store_url_env` too")
        return self


def is_chosen(table: str, patterns: tuple[str, ...]) -> bool:
    """Whether a target gets a table. With no patterns it gets all but the raw ones."""
    return any(fnmatchcase(table, pattern) for pattern in patterns) if patterns else not table.startswith("raw.")


def url_in(variable: str, *schemes: str) -> str:
    """The URL in an environment variable. No message repeats it."""
    url = os.environ.get(variable, "").strip()
    if url.partition("://")[0].partition("+")[0] not in schemes or "://" not in url:
        cause = "holds another kind of value" if url else "is not set"
        raise UsageError(f"{variable} {cause}. Set it to a URL that starts with {schemes[0]}://.")
    return url


def require(library: str, extra: str) -> None:
    if not find_spec(library):
        raise UsageError(f"This project needs {library}. Install it: pip install 'backfill-assets[{extra}]'")
