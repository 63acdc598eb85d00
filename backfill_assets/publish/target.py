"""What a publish target must be able to do."""

from contextlib import AbstractContextManager
from typing import Protocol

from backfill_assets.core.releases import Snapshot
from backfill_assets.ledger.releases import StoredRelease


class Target(Protocol):
    """One that cannot be reached raises BackfillError. It is then behind, which fails no run."""

    name: str

    def locked(self) -> AbstractContextManager[object]:
        """Keeps other publishers away, so that an older release never replaces a newer one."""

    def shows(self) -> str | None:
        """The mark of what readers see now, if anything."""

    def show(self, snapshot: Snapshot, release: StoredRelease, mark: str) -> None:
        """Replace what readers see, all at once. `release` is the live one, for the `ops` tables."""
