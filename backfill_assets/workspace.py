"""A project with its ledger and store: what every step works on."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from backfill_assets import sql
from backfill_assets.core.values import digest
from backfill_assets.errors import UsageError
from backfill_assets.ledger import events, postgres
from backfill_assets.ledger.copying import copy_ledger, is_unused
from backfill_assets.ledger.database import FILE, MOVED, Ledger
from backfill_assets.ledger.releases import Release
from backfill_assets.project.document import Document
from backfill_assets.project.loader import Project, load
from backfill_assets.project.settings import Settings
from backfill_assets.project.team import Team
from backfill_assets.store import damage
from backfill_assets.store.files import Store
from backfill_assets.store.shared import SharedStore

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and of how much."""


@dataclass
class Workspace:
    project: Project
    ledger: Ledger
    store: Store
    folder: Path
    """Where local state lives: `.backfill` in the project."""
    today: date
    is_scratch: bool = False
    progress: Progress = lambda task, done, total: None
    on_outcome: Callable[[Any], None] = lambda outcome: None
    """Told what a command came to as soon as the ledger has it, which is before readers do."""
    cache: dict[str, Any] = field(default_factory=dict)
    """Things that are costly to load, by a key that changes when they do."""

    @classmethod
    def open(cls, root: Path | str, today: date | None = None) -> Self:
        return cls.of(load(Path(root)), today)

    @classmethod
    def of(cls, project: Project, today: date | None = None) -> Self:
        today = today or todays_date(project.settings)
        project.check_days(today)
        folder = project.root / ".backfill"
        folder.mkdir(exist_ok=True)
        ledger = _ledger(folder, project.settings.team)
        return cls(project, ledger, _store(folder, project.settings.team, ledger), folder, today)

    @property
    def settings(self) -> Settings:
        return self.project.settings

    @property
    def last_day(self) -> date:
        return self.project.last_day(self.today)

    @property
    def warehouse(self) -> Path:
        return self.project.root / "warehouse.duckdb"

    @cached_property
    def db(self) -> sql.Connection:
        """The in-memory DuckDB that does this workspace's computing."""
        db = self.connect()
        db.execute("SET preserve_insertion_order = false; SET parquet_metadata_cache = true")
        return db

    def connect(self, database: Path | str = ":memory:") -> sql.Connection:
        """A new DuckDB, in the project's zone and within its memory limit."""
        spill = Path(tempfile.gettempdir()) / f"backfill-spill-{os.urandom(6).hex()}"  # made only if needed
        return sql.connect(
            self.settings.timezone,
            str(database),
            memory_limit=self.settings.engine.memory_limit,
            temp_directory=str(spill),
        )

    def release(self, number: int | None = None) -> Release:
        """A release, or the live one. Only a repair changes a release, so the last few are kept."""
        number = self.ledger.head()[0] if number is None else number
        key = f"releases after repair {events.last_id(self.ledger, 'repaired')}"
        kept: list[Release] = self.cache.get(key, [])
        found = next((each for each in kept if each.number == number), None) or Release(self.ledger, number, kept)
        self.cache[key] = [found, *(each for each in kept if each is not found)][:3]
        return found

    def recall(self, query: str, zone: str | None = None) -> list[tuple[Any, ...]]:
        """The rows of a query that reads only stored files. Those never change, so it is run once."""
        key = f"rows of {digest(query, zone)}"
        if key not in self.cache:
            with sql.in_zone(self.db, zone) if zone else nullcontext():
                self.cache[key] = self.db.execute(query).fetchall()
        return list(self.cache[key])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Held while files are written or reused that the ledger does not yet protect, to keep `gc` away."""
        with self.ledger.lock("store", shared=True):
            yield

    @contextmanager
    def scratch(self) -> Iterator["Workspace"]:
        """A throw-away copy that reads this workspace's files and writes nothing to it."""
        folder = Path(tempfile.mkdtemp(prefix="backfill-scratch-"))
        try:
            store = Store(folder / "store", beneath=self.store)
            with self.writing(), Workspace(self.project, Ledger(folder), store, folder, self.today, True) as copy:
                copy.progress = self.progress
                copy_ledger(self.ledger, copy.ledger)
                yield copy
        finally:
            shutil.rmtree(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object = None, error: BaseException | None = None, __: object = None) -> None:
        if "db" in vars(self):
            vars(self).pop("db").close()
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
