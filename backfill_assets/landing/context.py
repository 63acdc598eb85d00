"""What landing works with."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date

from backfill_assets.core.values import Progress
from backfill_assets.ledger.database import Ledger
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Settings
from backfill_assets.project.sources import Source
from backfill_assets.store.catalogs import CatalogCache
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.files import Store


@dataclass(frozen=True)
class Landing:
    project: Project
    ledger: Ledger
    store: Store
    engine: QueryEngine
    catalogs: CatalogCache
    today: date
    progress: Progress
    skipped: frozenset[str] = frozenset()
    """The sources whose folders are not looked at, and that are not pulled."""

    @property
    def settings(self) -> Settings:
        return self.project.settings

    @property
    def sources(self) -> dict[str, Source]:
        """In the order to land them: a child's rows are sliced by the parents that landed before them."""
        names = (logic.source for logic in self.project.logic.values() if logic.kind == "raw")
        return {name: self.settings.sources[name] for name in names}

    @property
    def last_day(self) -> date:
        return self.project.last_day(self.today)

    def writing(self) -> AbstractContextManager[object]:
        """Held while files are written that the ledger does not yet protect, to keep `gc` away."""
        return self.ledger.lock("store", shared=True)
