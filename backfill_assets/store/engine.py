"""DuckDB over the store. It opens on first use, since a run with nothing to do needs none."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from backfill_assets import sql
from backfill_assets.core.values import digest
from backfill_assets.store.files import Store
from backfill_assets.store.temporary import temporary_folder

ANY_ORDER = "SET SESSION preserve_insertion_order = false"
"""For one session only: a cursor that reads a delivered file numbers its records by their order."""


class QueryEngine:
    def __init__(self, store: Store, timezone: str, memory_limit: str) -> None:
        self.store, self._timezone, self._memory_limit = store, timezone, memory_limit
        self._results: dict[str, list[tuple[Any, ...]]] = {}
        self._catalog: str | None = None
        self._folders = ExitStack()
        self.copies: dict[str, Mapping[date, tuple[str, str]]] = {}
        """The tables of `db` that hold stored rows, each with the content and shape of the versions that it copies."""

    @cached_property
    def db(self) -> sql.Connection:
        """The in-memory database that does the computing."""
        db = self.connect()
        db.execute(f"{ANY_ORDER}; SET parquet_metadata_cache = true")
        return db

    @property
    def memory_bytes(self) -> int:
        return int(sql.value(self.db, f"SELECT parse_formatted_bytes({sql.literal(self._memory_limit)})"))

    def lane(self) -> "QueryEngine":
        """An engine for another thread. It has tables of its own, and shares the memory limit and the `copies`."""
        lane = QueryEngine(self.store, self._timezone, self._memory_limit)
        lane.copies, lane._catalog = dict(self.copies), f"lane_{os.urandom(6).hex()}"
        lane.db = self.db.cursor()
        lane.db.execute(f"ATTACH ':memory:' AS {lane._catalog}; USE {lane._catalog}; {sql.SESSION}; {ANY_ORDER}")
        return lane

    def connect(self, database: Path | str = ":memory:") -> sql.Connection:
        """A new database, in the project's zone and within its memory limit."""
        spill = self._spill_folder / os.urandom(6).hex()  # DuckDB makes it if it must, and removes it on closing.
        return sql.connect(self._timezone, str(database), memory_limit=self._memory_limit, temp_directory=str(spill))

    @cached_property
    def _spill_folder(self) -> Path:
        return self._folders.enter_context(temporary_folder("spill"))

    def recall(self, query: str, zone: str | None = None) -> list[tuple[Any, ...]]:
        """The rows of a query that reads only stored files. Those never change, so it is run once."""
        if (key := digest(query, zone)) not in self._results:
            with sql.in_zone(self.db, zone) if zone else nullcontext():
                self._results[key] = self.db.execute(query).fetchall()
        return list(self._results[key])

    def close(self) -> None:
        self._results.clear()
        self.copies.clear()
        if self._catalog:
            self.db.execute(f"USE memory; DETACH {self._catalog}")
        if "db" in vars(self):
            vars(self).pop("db").close()
        vars(self).pop("_spill_folder", None)
        self._folders.close()
