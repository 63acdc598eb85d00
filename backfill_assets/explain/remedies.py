"""How to go on without a file that has a failing row."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from backfill_assets.core.catalog import Catalog
from backfill_assets.core.deliveries import Batch
from backfill_assets.core.portions import as_in, without
from backfill_assets.landing.places import Place
from backfill_assets.ledger import batches, events
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Remedy:
    batch: Batch
    is_at_fault: bool
    """If not, it is a suspect."""
    places: tuple[Place, ...]
    command: str | None
    """None if it is set aside already."""
    published_rows: int
    """Those of its rows that are live, which the command takes out too."""
    is_overwritten: bool
    """Whether its path has had other bytes since."""


def remedy(
    ws: Workspace, source: Catalog, batch: Batch, check: str, places: Iterable[Place], *, is_at_fault: bool
) -> Remedy:
    known, decisions, live = batches.all_batches(ws.ledger), events.decisions(ws.ledger), ws.release().recipe.admitted
    ordered = tuple(sorted(set(places), key=lambda place: place.number))
    slices = {slice.id for slice in source.contents[batch.id].slices}
    waiting = without(slices, live)
    is_set_aside = batch.id in decisions.batches or (waiting and not source.exact(decisions.allowed(waiting)))
    reason = f"{ordered[0] if ordered else 'it'} fails {check}"
    command = shlex.join(["backfill", "retract", _name(batch, known), "--by", "NAME", "--reason", reason])
    latest = max(id for id, other in known.items() if other.path == batch.path and not other.reasserts)
    published = sum(slice.rows for slice in source.among(as_in(live, slices)))
    is_overwritten = known[latest].sha256 != batch.sha256
    return Remedy(batch, is_at_fault, ordered, None if is_set_aside else command, published, is_overwritten)


def _name(batch: Batch, known: Mapping[int, Batch]) -> str:
    """Its number, which means these very bytes, unless that is also some file's name."""
    is_taken = any(other.path.endswith(f"/{batch.id}") and other.path != batch.path for other in known.values())
    return batch.path if is_taken else str(batch.id)
