"""What a table should hold, described by digests that tell what Iceberg has already.

A month is one manifest and a day is one file, and each is named after its digest. So nothing else has to remember what
was published, and a release reads and writes only the months and days that changed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Protocol

from backfill_assets import sql
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.releases import Snapshot
from backfill_assets.core.values import digest
from backfill_assets.core.versions import Version, Versions
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.publish import ops
from backfill_assets.publish.iceberg.columns import Columns
from backfill_assets.publish.stamps import stamp
from backfill_assets.store import views
from backfill_assets.store.files import Store

ADDED_DAY = "_day"
"""The partition column of a dbt model, whose own columns may include another `day`."""
_WHOLE = "all"


class Contents(Protocol):
    @property
    def columns(self) -> Columns: ...

    @property
    def day_column(self) -> str | None:
        """None for a table that is not partitioned."""

    @property
    def months(self) -> dict[str, str]:
        """Each with a digest of it and of the columns."""

    def days(self, month: str) -> dict[date, str]:
        """Each with a stamp that changes when its rows do."""

    def query(self, days: Collection[date] | None) -> str: ...


@dataclass(frozen=True)
class Whole:
    """A table that is replaced as one piece."""

    columns: Columns
    select: str
    stamp: str
    day_column = None

    @property
    def months(self) -> dict[str, str]:
        return {_WHOLE: digest(self.stamp, self.columns)}

    def days(self, month: str) -> dict[date, str]:
        return {UNPARTITIONED: self.months[month]}

    def query(self, days: Collection[date] | None) -> str:
        return self.select


@dataclass(frozen=True)
class Nothing:
    columns: Columns
    day_column: str | None

    @property
    def months(self) -> dict[str, str]:
        return {}

    def days(self, month: str) -> dict[date, str]:
        return {}

    def query(self, days: Collection[date] | None) -> str:
        return views.nothing((name, str(kind)) for name, kind in self.columns.items())


@dataclass(frozen=True)
class ByDay:
    db: sql.Connection
    store: Store
    versions: Versions

    @cached_property
    def columns(self) -> Columns:
        return _columns(self.db, self.query(()))

    @cached_property
    def day_column(self) -> str:
        return ADDED_DAY if "day" in self.versions[max(self.versions)].shape.hidden else "day"

    @cached_property
    def months(self) -> dict[str, str]:
        """By the versions' text, which is far quicker than their stamps, and changes whenever those do."""
        columns = digest(self.columns)
        return {
            month: _digest_of(columns + "".join(f"{v.day.day}{v.shape_json}{v.detail_json}" for v in versions))
            for month, versions in self._by_month.items()
        }

    def days(self, month: str) -> dict[date, str]:
        """A column that only other days have is null on this one, so its file need not change for that."""
        return {
            version.day: digest(version.day, stamp(version), self.day_column, self._types_in(version))
            for version in self._by_month[month]
            if version.rows
        }

    def query(self, days: Collection[date] | None) -> str:
        query = views.select(self.store, self.versions, days, trace=True)
        if self.day_column == "day":
            return query
        return f"SELECT {views.written_columns(views.columns(self.versions))}, day AS {ADDED_DAY} FROM ({query})"

    def _types_in(self, version: Version) -> list[str]:
        """With the names that they have now: to DuckDB, but not to Iceberg, `note` and `NOTE` are one column."""
        shown = {name.lower(): f"{name} {kind}" for name, kind in self.columns.items()}
        return [shown.get(name.removeprefix(views.OWN_DAY).lower(), "") for name, _ in version.shape.columns]

    @cached_property
    def _by_month(self) -> dict[str, list[Version]]:
        grouped = defaultdict(list)
        for day in sorted(self.versions):
            grouped[day.year, day.month].append(self.versions[day])
        return {f"{year}-{month:02}": versions for (year, month), versions in grouped.items()}


class Partitions:
    """`ops.partitions` has a row for every table and day, so it gets a file for each month and is never made whole."""

    day_column = None

    def __init__(self, db: sql.Connection, release: StoredRelease) -> None:
        """`db` has the other `ops` tables."""
        self._db, self._release, self.columns = db, release, _columns(db, "FROM ops.partitions")
        self._made_by = dict(db.execute("SELECT release, backfill FROM ops.releases").fetchall())
        self._placed: dict[tuple[int, int], ops.Placed] = defaultdict(list)
        for placed in release.placed_since(0):
            self._placed[placed[1].year, placed[1].month].append(placed)
        self.months = {str(date(*month, 1)): self._stamp(placed) for month, placed in sorted(self._placed.items())}

    def days(self, month: str) -> dict[date, str]:
        return {date.fromisoformat(month): self.months[month]}

    def query(self, days: Collection[date] | None) -> str:
        """It holds until the next is asked for."""
        months = self._placed if days is None else [(day.year, day.month) for day in days]
        placed = [one for month in months for one in self._placed[month]]
        ops.fill_partitions(self._db, self._release, placed, self._made_by)
        return "FROM ops.partitions"

    def _stamp(self, placed: ops.Placed) -> str:
        tables = self._release.tables
        texts = (f"{(v := tables[table][day]).id}{v.fingerprint}{n}{self._made_by[n]}" for table, day, n in placed)
        return _digest_of(digest(self.columns) + " ".join(texts))


def of_release(db: sql.Connection, store: Store, snapshot: Snapshot, names: Collection[str]) -> Iterator[Contents]:
    """Of these tables of a release, in their order."""
    for name in names:
        table = snapshot.former_names.get(name, name)
        versions = snapshot.tables[table]
        if snapshot.recipe.newest(table).has_separate_days:
            yield ByDay(db, store, versions)
            continue
        # A dimension's new row ends an old one, on any day. Most of its days have no rows, and change nothing.
        filled = {day: version for day, version in sorted(versions.items()) if '"files"' in version.detail_json}
        select = views.as_written(versions, views.select(store, versions, filled, trace=True))
        yield Whole(_columns(db, select), select, digest(*map(stamp, filled.values())))


def of_table(db: sql.Connection, table: str) -> Contents:
    """Of a small table that is in `db`."""
    select = f"FROM {table}"
    return Whole(_columns(db, select), select, digest(sql.count_and_digest(db, select)))


def _columns(db: sql.Connection, query: str) -> Columns:
    relation = db.sql(query)
    return dict(zip(relation.columns, relation.types, strict=True))


def _digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
