"""Finding the scopes that the gate objects to, so that one tenant's correction does not keep back another's.

Findings name days, and a figure may mix all tenants, so the gate itself is asked: about half the scopes, then half of
that half. A scope is at fault if its rows are objected to by themselves. If none is, the fault lies in their sum, and
they all wait. So a change that is spread thinly over many tenants is not let through a few at a time.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from backfill_assets.core.catalog import Sources
from backfill_assets.core.deliveries import Slice
from backfill_assets.core.recipes import Edit

MOST_TRIALS = 64
"""In one search. One scope among a thousand takes at most 20."""

Key = tuple[tuple[str, str], ...]


class Search:
    def __init__(self, suspects: Edit, sources: Sources) -> None:
        self._suspects, self._sources = suspects, sources
        self._rows = _by_scope(suspects, sources)
        self._trials = 0
        self.has_given_up = False
        """Whether some scopes were taken to be at fault untried."""

    @property
    def has_choice(self) -> bool:
        return len(self._rows) > 1

    def at_fault(self, is_objected: Callable[[Edit], bool]) -> Edit:
        """The rows to set aside, given that `is_objected` holds for all of them together."""

        def is_suspect(keys: Sequence[Key]) -> bool:
            if self._trials >= MOST_TRIALS:
                self.has_given_up = True
                return True
            self._trials += 1
            return is_objected(self._edit(keys))

        def search(keys: Sequence[Key]) -> list[Key]:
            if len(keys) == 1 or self.has_given_up:
                return list(keys)
            first, second = keys[: len(keys) // 2], keys[len(keys) // 2 :]
            if is_suspect(first):
                others = second if is_suspect(second) else []
                return search(first) + (search(others) if others else [])
            return search(second) if is_suspect(second) else []

        return self._edit(search(sorted(self._rows))) or self._suspects

    def _edit(self, keys: Sequence[Key]) -> Edit:
        chosen = [slice for key in keys for slice in self._rows[key]]
        ids = (
            source.set_of(slice for slice in chosen if slice.id in source.slices) for source in self._sources.values()
        )
        return self._suspects.but(admit=frozenset().union(*ids))


def _by_scope(edit: Edit, sources: Sources) -> dict[Key, list[Slice]]:
    """A key that moves is under both its scopes. Rows of sources without a scope count as one more."""
    parts = [part for source in sources.values() for part in source.parts_in(edit.admit)]
    columns = {frozenset(owner) for part in parts for owner in part.owners}
    # A tenant's rows go together across sources, even if one of those is cut by region too.
    shared = frozenset.intersection(*columns) if columns else None
    rows = defaultdict(list)
    for part in parts:
        for owner in part.owners or [{}]:
            key = tuple(sorted((name, value) for name, value in owner.items() if not shared or name in shared))
            rows[key].append(part.slice)
    return rows
