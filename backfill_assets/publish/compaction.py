"""Compacted copies of a table's small files, for the views of `warehouse.duckdb`.

Daily runs leave a file for each day, and a view opens them all. The copies are a cache on this machine: the ledger does
not name them, so no release changes, and deleting them loses nothing. A copy is read whole or not at all, since picking
days out of it would double a query's time.
"""

import json
import os
import re
import secrets
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.days import is_unpartitioned
from backfill_assets.core.versions import Tables, Version, Versions
from backfill_assets.errors import BackfillError
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.files import Store, sync

MANY_FILES = 8
_SMALL_FILE, _FULL_FILE = 150_000, 300_000
"""In rows."""
_KEPT_DAYS = 7

Copies = Mapping[str, Sequence[str]]
"""One table's copies, by file name, each with the `_key` of its versions. No two share a version."""


class CompactedFiles:
    """The caller holds the warehouse's lock to change them."""

    def __init__(self, engine: QueryEngine, state_folder: Path) -> None:
        folder = state_folder / "compacted"
        self._engine, self._folder, self._index = engine, folder, folder / "index.json"
        self.store = Store(folder, beneath=engine.store)
        """Finds both the copies and the stored files."""

    def names(self) -> list[str]:
        return sorted(path.name for path in self._folder.glob("*"))

    def by_table(self) -> dict[str, Copies]:
        try:
            index, present = json.loads(self._index.read_text()), set(self.names())
        except (OSError, ValueError):
            return {}
        return {table: {name: copies[name] for name in present & copies.keys()} for table, copies in index.items()}

    def add(self, name: str, table: Versions, before: date) -> None:
        """Copy the days before a date that lie in small files, if there are many of those.

        A copy that is replaced stays on disk, for the readers who have an earlier warehouse open, until `gc`.
        """
        index, live = self.by_table(), set(map(_key, table.values()))
        for days in _groups(as_compacted(table, index.get(name, {})), before):
            file = self._write({day: table[day] for day in days})
            keys = {_key(table[day]) for day in days}
            others = live - keys
            kept = {other: own for other, own in index.get(name, {}).items() if others.issuperset(own)}
            index[name] = kept | {file: sorted(keys)}
            (aside := self._index.with_suffix(".new")).write_text(json.dumps(index))
            aside.replace(self._index)

    def note_last_use(self, warehouse: Path) -> None:
        """Call before a warehouse is replaced. Its readers go on using its copies, so those are kept for a while."""
        import duckdb

        with suppress(OSError, duckdb.Error):  # What cannot be read has no readers.
            for name in _files_named_in(warehouse).intersection(self.names()) if self._folder.exists() else ():
                os.utime(self._folder / name)

    def unused(self, live: Tables, warehouses: Iterable[Path]) -> list[Path]:
        """The copies that these tables cannot be read from, and that neither these files nor a recent one name."""
        long_ago = time.time() - _KEPT_DAYS * 86_400
        if not (unused := {path.name for path in self._folder.glob("*.parquet") if path.stat().st_mtime < long_ago}):
            return []
        for name, copies in self.by_table().items():
            keys = set(map(_key, live.get(name, {}).values()))
            unused -= {copy for copy in copies if keys.issuperset(copies[copy])}
        for warehouse in warehouses:
            if unused and warehouse.exists():
                unused -= _files_named_in(warehouse)
        return [self._folder / name for name in sorted(unused)]

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, days: Versions) -> str:
        db, path = self._engine.db, self._folder / f"{secrets.token_hex(8)}.parquet"
        self._folder.mkdir(exist_ok=True)
        try:
            db.execute(f"""
                COPY (FROM {views.files_of(self.store, days.values())} ORDER BY day)
                TO {sql.literal(path)} ({sql.PARQUET}, USE_TMP_FILE false)""")
            sync(path)
            copied = as_compacted(days, {path.name: list(map(_key, days.values()))})
            old, new = (sql.count_and_digest(db, views.select(self.store, side, trace=True)) for side in (days, copied))
            if old != new:
                raise BackfillError(f"A copy of {days[min(days)].table} came out with other rows, and was dropped.")
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return path.name


def as_compacted(table: Versions, copies: Copies) -> Versions:
    """The same rows, from each copy whose versions the table still has. Only all days together may be selected."""
    if not copies:
        return table
    days, compacted = {_key(version): day for day, version in table.items()}, dict(table)
    for name, keys in copies.items():
        if days.keys() >= set(keys):
            detail = json.dumps({"files": {name: ""}})
            compacted |= {days[key]: table[days[key]]._replace(detail_json=detail) for key in keys}
    return compacted


def can_be_compacted(table: Versions) -> bool:
    """Raw tables have large files already, and a dimension's do not say which day a row is stored under."""
    return bool(table) and not is_unpartitioned(table) and table[max(table)].shape.layout in {"staging", "model"}


def _files_named_in(warehouse: Path) -> set[str]:
    with sql.connect() as db:
        sql.use_published(db, warehouse, "shown")
        texts = db.execute("SELECT sql FROM duckdb_views() WHERE database_name = 'shown'").fetchall()
    return {name for (text,) in texts for name in re.findall(r"\w+\.parquet", text)}


def _key(version: Version) -> str:
    """An erasure gives a version other rows."""
    return f"{version.id} {version.content}"


def _groups(table: Versions, before: date) -> Iterator[list[date]]:
    if not can_be_compacted(table):
        return
    files = {
        day: tuple(table[day].detail.get("files", ())) for day in sorted(table) if day < before and table[day].rows
    }
    rows, by_shape = Counter[tuple[str, ...]](), defaultdict(list)
    for day in files:
        rows[files[day]] += table[day].rows
    for day in files:
        if rows[files[day]] < _SMALL_FILE:
            by_shape[table[day].shape_json].append(day)
    for days in by_shape.values():
        group, size = list[date](), 0
        for day in days if len({files[day] for day in days}) >= MANY_FILES else ():
            group.append(day)
            if (size := size + table[day].rows) >= _FULL_FILE or day == days[-1]:
                yield group
                group, size = [], 0
