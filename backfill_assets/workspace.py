"""A project with its ledger and store, opened for one command. The steps are given only the parts that they need."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

from backfill_assets.build.builder import Builder
from backfill_assets.core.head import Declared, Head
from backfill_assets.core.releases import Release
from backfill_assets.core.terms import Terms
from backfill_assets.core.values import Progress, no_progress
from backfill_assets.errors import UsageError
from backfill_assets.landing.context import Landing
from backfill_assets.ledger import events, postgres
from backfill_assets.ledger.copying import copy_ledger, is_unused
from backfill_assets.ledger.database import FILE, MOVED, Ledger
from backfill_assets.ledger.misreadings import revised
from backfill_assets.ledger.releases import ReleaseCache, StoredRelease
from backfill_assets.ledger.terms import proposal_for, published_terms
from backfill_assets.project.document import Document
from backfill_assets.project.loader import Project, load
from backfill_assets.project.settings import Settings
from backfill_assets.project.team import Team
from backfill_assets.store import damage
from backfill_assets.store.calculator import Calculator
from backfill_assets.store.catalogs import CatalogCache
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.files import Store
from backfill_assets.store.shared import SharedStore
from backfill_assets.store.temporary import temporary_folder


@dataclass
class Workspace:
    project: Project
    ledger: Ledger
    store: Store
    today: date
    is_scratch: bool = False
    progress: Progress = no_progress
    production_sources: frozenset[str] = frozenset()
    """With `--against`: the sources that production has published. Their deliveries are its to take."""

    def __post_init__(self) -> None:
        self.engine = QueryEngine(self.store, self.settings.timezone, self.settings.engine.memory_limit)
        self.calculator = Calculator(self.ledger, self.engine)
        self.forget_caches()

    def forget_caches(self) -> None:
        """After stored files were replaced."""
        self.catalogs = CatalogCache(self.ledger, self.engine)
        self._releases = ReleaseCache(self.ledger)

    @classmethod
    def open(cls, root: Path | str, today: date | None = None) -> Self:
        return cls.of(load(Path(root)), today)

    @classmethod
    def of(cls, project: Project, today: date | None = None) -> Self:
        today = today or todays_date(project.settings)
        project.check_days(today)
        folder, team = project.state_folder, project.settings.team
        folder.mkdir(exist_ok=True)
        ledger = _ledger(folder, team)
        return cls(project, ledger, _store(folder, team, ledger), today)

    @property
    def settings(self) -> Settings:
        return self.project.settings

    @property
    def last_day(self) -> date:
        return self.project.last_day(self.today)

    @property
    def warehouse(self) -> Path:
        return self.project.root / "warehouse.duckdb"

    @property
    def landing(self) -> Landing:
        parts = self.project, self.ledger, self.store, self.engine, self.catalogs
        return Landing(*parts, self.today, self.progress, self.production_sources)

    @property
    def builder(self) -> Builder:
        return Builder(self.project, self.ledger, self.engine, self.progress)

    def release(self, number: int | None = None) -> StoredRelease:
        """A release, or the live one."""
        return self._releases.get(self.ledger.head()[0] if number is None else number)

    def head(self) -> Head:
        decisions = events.decisions(self.ledger)  # first, so that one made meanwhile fails the swap
        release, settings, own = self.release(), self.settings, self.project.terms(self.today)
        declared = Declared(
            settings.start, settings.end, revised(self.ledger, self.project.logic), own, settings.retired
        )
        return Head(release, decisions, declared, proposal_for(self.ledger, release, own))

    def terms_of(self, release: Release) -> Terms:
        return published_terms(self.ledger, release, self.project.terms(self.today))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Held while files are written or reused that the ledger does not yet protect, to keep `gc` away."""
        with self.ledger.lock("store", shared=True):
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps every build away. It polls: on PostgreSQL, a queued request would block a build that locks twice."""
        while True:
            with self.ledger.lock("store", wait=False) as is_ours:
                if is_ours:
                    self.progress("waiting for builds to end", 1, 1)
                    yield
                    return
            self.progress("waiting for builds to end", 0, 1)
            time.sleep(0.1)

    @contextmanager
    def scratch(self, files: Path | None = None) -> Iterator["Workspace"]:
        """A throw-away copy that reads this workspace's files and writes nothing to it. Its own go in `files`."""
        with temporary_folder("scratch") as folder, self.writing():
            ledger, store = Ledger(folder), Store(files or Path(folder, "store"), beneath=self.store)
            with replace(self, ledger=ledger, store=store, is_scratch=True) as copy:
                copy_ledger(self.ledger, ledger)
                yield copy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object = None, error: BaseException | None = None, __: object = None) -> None:
        self.engine.close()
        with closing(self.ledger):
            if isinstance(error, Exception):
                damage.raise_if_behind(error, self.store, self.ledger)


def has_ledger(root: Path) -> bool:
    """Whether a project has state, or names a ledger that may. Opening a workspace would create one."""
    return bool(Document(root).settings().team.ledger_url_env) or (root / ".backfill" / FILE).exists()


def _ledger(folder: Path, team: Team) -> Ledger:
    if not team.ledger_url_env:
        return Ledger(folder)
    if (folder / FILE).exists() and not (folder / MOVED).exists():
        with closing(Ledger(folder)) as embedded:
            if not is_unused(embedded):
                raise UsageError(
                    "This project has state in .backfill that the team's ledger would start without. "
                    "Take it along: backfill team move"
                )
    ledger, note = Ledger(folder, postgres.url_from(team.ledger_url_env)), folder / "team-ledger"
    # With the wrong database, a run would start from nothing, and `gc` would take every file here for litter.
    if note.exists() and note.read_text() not in {"", ledger.identity()}:
        ledger.close()
        raise UsageError(
            f"{team.ledger_url_env} leads to another ledger than the one that this folder has worked with. "
            f"Correct it, or move {folder} away to work with that one."
        )
    if not note.exists() and not is_unused(ledger):
        note.write_text(ledger.identity())
    return ledger


def _store(folder: Path, team: Team, ledger: Ledger) -> Store:
    return SharedStore(folder / "store", team.store_url_env, ledger) if team.store_url_env else Store(folder / "store")


def todays_date(settings: Settings) -> date:
    """BACKFILL_TODAY, or else the date in the project's zone."""
    given = os.environ.get("BACKFILL_TODAY")
    try:
        return date.fromisoformat(given) if given else datetime.now(ZoneInfo(settings.timezone)).date()
    except ValueError:
        raise UsageError(f"BACKFILL_TODAY is {given!r}, which is not a date. Write it as 2025-01-31.") from None
