"""Landing a bucket's files. Every process that lands at the same time takes a share of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from backfill_assets.landing import originals
from backfill_assets.landing.context import Landing
from backfill_assets.landing.listing import Inbox
from backfill_assets.landing.originals import Arrival
from backfill_assets.landing.turns import take_turns
from backfill_assets.ledger import batches
from backfill_assets.store.bucket import in_parallel
from backfill_assets.store.temporary import temporary_folder

_GROUP_FILES = 16


def land_shared(
    landing: Landing, name: str, inbox: Inbox, fresh: Sequence[Arrival], seen: Mapping[str, tuple[str, int]]
) -> list[str]:
    """Land the `fresh` files, but for those that another process lands first. `seen` was read before the listing."""
    notes: list[str] = []
    left = {arrival.path: arrival for arrival in originals.in_order(fresh, landing.settings.sources[name])}

    def waiting() -> list[list[Arrival]]:
        now = batches.seen_files(landing.ledger, name)
        return _groups(arrival for path, arrival in left.items() if now.get(path) == seen.get(path))

    def prepare(group: list[Arrival]) -> Callable[[], None]:
        copies = _copy(landing, name, inbox, group)

        def record() -> None:
            notes.extend(originals.keep(landing, name, group, copies))
            for arrival in group:
                del left[arrival.path]

        return record

    take_turns(landing.ledger, waiting, lambda group: f"landing {name} {group[0].path}", prepare)
    return notes


def _groups(arrivals: Iterable[Arrival]) -> list[list[Arrival]]:
    """Files of one date may be parts of one extract, so they are never seen apart."""
    groups: list[list[Arrival]] = []
    for _, parts in groupby(arrivals, key=lambda arrival: arrival.facts.date):
        if not groups or len(groups[-1]) >= _GROUP_FILES:
            groups.append([])
        groups[-1] += parts
    return groups


def _copy(landing: Landing, name: str, inbox: Inbox, group: Sequence[Arrival]) -> dict[str, originals.Copy | None]:
    """Bring files from the inbox into the store. One that changed meanwhile has no copy."""
    known = batches.all_batches(landing.ledger, name).values()
    newest = {batch.path: batch for batch in known}
    copies: dict[str, originals.Copy | None] = {}
    for start in range(0, len(group), _GROUP_FILES):
        with temporary_folder("landing") as folder:
            local = [
                replace(arrival, file=Path(folder, str(n))) for n, arrival in enumerate(group[start:][:_GROUP_FILES])
            ]
            fetched = in_parallel(lambda arrival: inbox.fetch(arrival.path, arrival.stamp, arrival.file), local)
            for arrival, is_fetched in zip(local, fetched, strict=True):
                copies[arrival.path] = (
                    originals.copy_in(landing, name, arrival, newest.get(arrival.path)) if is_fetched else None
                )
    stored = {batch.sha256 for batch in known}
    new = {copy.file: copy.file_sha256 for copy in copies.values() if copy and copy.file and copy.sha256 not in stored}
    landing.store.keep(list(new), list(new.values()))
    return copies
