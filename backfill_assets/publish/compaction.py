"""Compacted copies of a table's small files, for the views of `warehouse.duckdb`.

Daily runs leave a file for each day, and a view opens them all. The copies are a cache on this machine: the ledger does
not name them, so no release changes, and deleting them loses nothing.
"""

import json
import secrets
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.days import is_unpartitioned
from backfill_assets.core.versions import Version, Versions
from backfill_assets.errors import BackfillError
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.files import Store, sync

MANY_FILES = 8
_SMALL_FILE, _FULL_FILE = 150_000, 300_000
"""In rows."""


class CompactedFiles:
    """The caller holds the warehouse's lock."""

    def __init__(self, engine: QueryEngine, folder: Path) -> None:
        self._engine, self._folder, self._index = engine, folder, folder / "index.json"
        self.store = Store(folder, beneath=engine.store)
        """Finds both the copies and the stored files."""

    def names(self) -> list[str]:
        return sorted(path.name for path in self._folder.glob("*"))

    def index(self) -> dict[str, str]:
        """The copy that has each day, by `_key`."""
        try:
            index, present = json.loads(self._index.read_text()), set(self.names())
        except (OSError, ValueError):
            return {}
        return {key: name for key, name in index.items() if name in present}

    def add(self, table: Versions, before: date) -> None:
        """Copy the days before a date that lie in small files, if there are many of those."""
        index = self.index()
        for days in _groups(as_compacted(table, index), before):
            own = {day: table[day] for day in days}
            added = dict.fromkeys(map(_key, own.values()), name := f"{secrets.token_hex(8)}{views.SHARED}")
            self._write(own, name, as_compacted(own, added))
            index |= added
            (aside := self._index.with_suffix(".new")).write_text(json.dumps(index))
            aside.replace(self._index)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, days: Versions, name: str, copied: Versions) -> None:
        db, path = self._engine.db, self._folder / name
        self._folder.mkdir(exist_ok=True)
        try:
            db.execute(f"""
                COPY (SELECT *, {views.first_piece(name)} + {sql.ordinal("day")} AS _piece
                      FROM {views.files_of(self.store, days.values())} ORDER BY day)
                TO {sql.literal(path)} ({sql.PARQUET}, USE_TMP_FILE false)""")
            sync(path)
            old, new = (sql.count_and_digest(db, views.select(self.store, side, trace=True)) for side in (days, copied))
            if old != new:
                raise BackfillError(f"A copy of {days[min(days)].table} came out with other rows, and was dropped.")
        except BaseException:
            path.unlink(missing_ok=True)
            raise


def as_compacted(table: Versions, index: Mapping[str, str]) -> Versions:
    """The same rows, each day's read from its copy if it has one."""
    if not (index and can_be_compacted(table)):
        return table
    return {
        day: version._replace(detail_json=f'{{"files": {{"{name}": ""}}}}')
        if (name := index.get(_key(version)))
        else version
        for day, version in table.items()
    }


def _key(version: Version) -> str:
    """An erasure gives a version other rows."""
    return f"{version.id} {version.content}"


def can_be_compacted(table: Versions) -> bool:
    """The files of raw tables and dimensions do not say which day a row is stored under."""
    return bool(table) and not is_unpartitioned(table) and table[max(table)].shape.layout in {"staging", "model"}


def _groups(table: Versions, before: date) -> Iterator[list[date]]:
    files = {day: tuple(version.detail.get("files", ())) for day, version in table.items() if day < before}
    rows = Counter[tuple[str, ...]]()
    for day, names in files.items():
        rows[names] += table[day].rows
    by_shape = defaultdict(list)
    for day in sorted(files) if can_be_compacted(table) else ():
        if table[day].rows and rows[files[day]] < _SMALL_FILE:
            by_shape[table[day].shape_json].append(day)
    for days in by_shape.values():
        if len({files[day] for day in days}) < MANY_FILES:
            continue
        group, size = list[date](), 0
        for day in days:
            group.append(day)
            if (size := size + table[day].rows) >= _FULL_FILE or day == days[-1]:
                if len({files[day] for day in group}) > 1:
                    yield group
                group, size = [], 0
