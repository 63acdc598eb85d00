"""How assets of your own read what is published."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from dagster_duckdb import DuckDBResource
from pydantic import Field

from backfill_assets import sql
from backfill_assets.workflow import followers
from backfill_assets.workspace import Workspace


class Warehouse(DuckDBResource):
    """The live release, read-only. A connection sees one whole release, and never blocks the next."""

    timezone: str = Field("UTC", description="The zone in which days begin and end.")

    @contextmanager
    def get_connection(self) -> Iterator[sql.Connection]:
        if not Path(self.database).exists():
            raise dg.Failure(f"Nothing is published at {self.database} yet. Materialize `release` first.")
        # The stock resource opens the file for writing, which locks other readers out. And only a fresh ATTACH sees a
        # new release while this process still has an older one open.
        with sql.connect(self.timezone, **self.connection_config) as connection:
            sql.use_published(connection, self.database, "warehouse")
            yield connection


class SharedWarehouse(Warehouse):
    """The live release of a team's ledger, which another machine may have published."""

    @contextmanager
    def get_connection(self) -> Iterator[sql.Connection]:
        with Workspace.open(Path(self.database).parent) as ws:
            followers.keep_warehouse_here(ws)
            followers.catch_up(ws)
            if ws.warehouse.name in followers.behind(ws):
                raise dg.Failure(f"{self.database} is behind the ledger. `backfill team sync` says why.")
        with super().get_connection() as connection:
            yield connection
