"""Connecting to PostgreSQL, for the ledger and for publishing."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from backfill_assets.errors import UsageError
from backfill_assets.project.team import url_in

SCHEMA = "backfill_ledger"
"""The ledger has a schema of its own, so that it can share a database."""

# Each end notices within about a minute that the other's machine is gone, so neither a lock nor a wait lasts for ever.
_CLIENT = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_SESSION = """
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET statement_timeout = 0; SET lock_timeout = 0; SET default_transaction_isolation = 'read committed'"""


def url_from(variable: str) -> str:
    """The PostgreSQL URL in an environment variable."""
    return checked(url_in(variable, "postgresql", "postgres"), variable)


def checked(text: str, named: str) -> str:
    """A URL, checked so that no later error quotes a part of its password."""
    with suppress(ValueError, sa.exc.ArgumentError):
        if "@" not in (sa.make_url(text).host or ""):
            return text
    raise UsageError(
        f"{named} cannot be read as postgresql://USER:PASSWORD@HOST:PORT/DATABASE. In a password, write @ as %40."
    )


def engine(text: str, schema: str = "pg_catalog") -> sa.Engine:
    """An engine that replaces its connections after the server restarts."""
    url = sa.make_url(text).set(drivername="postgresql+psycopg2")
    defaults = {"application_name": "backfill", "client_encoding": "utf8", **_CLIENT}
    made = sa.create_engine(
        url,
        connect_args={name: value for name, value in defaults.items() if name not in url.query},
        pool_pre_ping=True,
        max_overflow=-1,
        executemany_mode="values_plus_batch",
        hide_parameters=True,
    )

    @sa.event.listens_for(made, "connect", insert=True)
    def prepare(connection: Any, _: object) -> None:
        with connection, connection.cursor() as cursor:
            cursor.execute(f"{_SESSION}; SET search_path = {schema}")

    return made
