"""The catalog of a source: every slice that has landed, as one version of its settings reads it."""

from dataclasses import replace

from backfill_assets.core.catalog import Catalog
from backfill_assets.core.logic import Logic
from backfill_assets.core.recipes import Recipe
from backfill_assets.landing import digests
from backfill_assets.ledger import batches
from backfill_assets.workspace import Workspace


def catalog(ws: Workspace, logic: Logic) -> Catalog:
    """The catalog for a source's raw logic. Batches that it has not read yet are read now."""
    if (found := as_read(ws, logic)).has_unread:
        from backfill_assets.landing.index import read_new  # the readers are slow to import

        read_new(ws, logic, found.batches, dict(found.contents))
        return as_read(ws, logic)
    return found


def as_read(ws: Workspace, logic: Logic) -> Catalog:
    """The catalog of the batches that have been read so far. It only grows, so only what is new is loaded."""
    assert logic.kind == "raw" and logic.reading is not None
    key = f"catalog {logic.version}"
    old: Catalog = ws.cache.get(key) or Catalog(logic.source, logic.reading, {}, {})
    read = digests.renewed(ws, logic, batches.contents_of(ws.ledger, logic.version, after=max(old.contents, default=0)))
    landed = batches.all_batches(ws.ledger, logic.source, after=max(old.batches, default=0))
    if read or landed:
        old = ws.cache[key] = replace(old, batches={**old.batches, **landed}, contents={**old.contents, **read})
    return old


def catalogs(ws: Workspace, recipe: Recipe) -> dict[str, Catalog]:
    """The catalog of each source of a recipe, by the source's name."""
    newest = (timeline[-1].logic for timeline in recipe.logic.values())
    return {logic.source: catalog(ws, logic) for logic in newest if logic.kind == "raw"}
