"""Loading a source's catalog from the ledger."""

from dataclasses import replace
from functools import partial

from backfill_assets.core.catalog import Catalog
from backfill_assets.core.logic import Logic
from backfill_assets.ledger import batches, events
from backfill_assets.ledger.database import Ledger
from backfill_assets.store import digests, part_sizes
from backfill_assets.store.engine import QueryEngine


class CatalogCache:
    def __init__(self, ledger: Ledger, engine: QueryEngine) -> None:
        self._ledger, self._engine = ledger, engine
        self._catalogs: dict[str, Catalog] = {}
        self._last_erasure = 0

    def as_read(self, logic: Logic) -> Catalog:
        """The batches that a source's raw logic has read so far. But for an erasure, a catalog only grows."""
        assert logic.kind == "raw" and logic.reading is not None
        if (last_erasure := events.last_id(self._ledger, "erased")) != self._last_erasure:
            self._last_erasure, self._catalogs = last_erasure, {}
        old = self._catalogs.get(logic.version) or Catalog(
            logic.source, logic.reading, {}, {}, partial(part_sizes.measure, self._engine, logic)
        )
        read = batches.contents_of(self._ledger, logic.version, after=max(old.contents, default=0))
        read = digests.renewed(self._ledger, self._engine, logic, read)
        landed = batches.all_batches(self._ledger, logic.source, after=max(old.batches, default=0))
        if not (read or landed):
            return old
        new = replace(old, batches={**old.batches, **landed}, contents={**old.contents, **read})
        self._catalogs[logic.version] = new
        return new
