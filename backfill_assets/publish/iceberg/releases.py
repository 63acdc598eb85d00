"""Bringing a catalog up to the ledger.

Iceberg commits one table at a time. So every table's snapshot is staged and tagged first, which no plain reader sees.
Only then do the tables move, and the pointer last. Whoever reads the pointer's release by its tag never sees a mix.
Each step finds what an earlier try has done, so after any failure the whole is simply run again.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot as IcebergSnapshot

from backfill_assets import sql
from backfill_assets.core.releases import Snapshot
from backfill_assets.ledger import events, releases
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.project.iceberg import IcebergPublish
from backfill_assets.publish import ops
from backfill_assets.publish.iceberg import catalogs, columns, comparing, contents, retention, snapshots
from backfill_assets.publish.iceberg.contents import Contents
from backfill_assets.publish.iceberg.retention import tag
from backfill_assets.publish.iceberg.tables import POINTER, Note, Tables
from backfill_assets.store.files import Store


@dataclass(frozen=True)
class Publisher:
    tables: Tables
    settings: IcebergPublish
    ledger: Ledger
    store: Store
    db: sql.Connection
    as_shown: Callable[[StoredRelease], Snapshot]
    """An earlier release, with its former names."""

    def publish(self, snapshot: Snapshot, live: StoredRelease, mark: str) -> None:
        erasure, note = events.last_id(self.ledger, "erased"), self.tables.note
        if self.ledger.head()[0] != live.number:  # A newer release may be the erasure's, and this one has the rows.
            erasure = note.erasure
        cutoff = datetime.now(UTC) - timedelta(self.settings.keep_days)
        # A restored ledger gives numbers out again, and a tag that moved table by table would show a mix.
        if not (is_same_history := releases.was_published(self.ledger, note.release, note.published_at)):
            self.tables.untag(live.number)
        # Earlier releases are left out at first, after a restore, and after an erasure.
        first = note.first_release if is_same_history and note.erasure == erasure else live.number
        live_then = releases.live_at(self.ledger, cutoff.isoformat(timespec="microseconds"))
        kept = range(max(first, live_then), live.number + 1)
        ops.create(self.ledger, self.db, live, snapshot.recipe, as_live=True, with_partitions=False)
        wanted = self._contents_of(snapshot) | {
            f"ops.{table}": contents.of_table(self.db, f"ops.{table}") for table in ops.COLUMNS
        }
        wanted["ops.partitions"] = contents.Partitions(self.db, live)
        self.tables.recover_folders(wanted)
        self.tables.get_or_create(POINTER, wanted[POINTER])
        for missed in self._releases(max(note.release + 1, kept.start), live.number):
            self._stage(self._contents_of(self.as_shown(missed)), missed.number)
        staged = self._stage(wanted, live.number)
        shown = {"mark": mark, "release": live.number, "published_at": live.summary.published_at}
        self._move(staged, self.tables.note.but(**shown, first_release=first))
        self._let_go(kept, cutoff, erasure)

    def damaged(self) -> dict[str, str]:
        """It has just caught up. The `ops` tables change with every command, so they are only read."""
        note = self.tables.note
        wanted = self._contents_of(self.as_shown(StoredRelease(self.ledger, note.release)))
        found = {
            name: comparing.difference(self.db, table, wanted.get(name)) for name, table in self.tables.made().items()
        }
        return {name: problem for name, problem in found.items() if problem}

    def _contents_of(self, snapshot: Snapshot) -> dict[str, Contents]:
        names = self.settings.chosen(snapshot)
        return dict(zip(names, contents.of_release(self.db, self.store, snapshot, names), strict=True))

    def _releases(self, first: int, end: int) -> Iterator[StoredRelease]:
        earlier: list[StoredRelease] = []
        for number in range(first, end):
            earlier = [StoredRelease(self.ledger, number, earlier)]
            yield earlier[0]

    def _stage(self, wanted: Mapping[str, Contents], release: int) -> dict[str, IcebergSnapshot]:
        for name in wanted:
            self.tables.get(name)  # It refuses one that is someone else's, before that is listed as ours.
        note = self.tables.note
        self.tables.write_note(note.but(tables={name: [] for name in wanted} | note.tables))
        return {
            name: snapshots.stage(self.db, self.tables.get_or_create(name, own), own, tag(release), tag(release - 1))
            for name, own in wanted.items()
        }

    def _move(self, staged: Mapping[str, IcebergSnapshot], note: Note) -> None:
        made = self.tables.made()
        emptied = {name: self._stage_nothing(table) for name, table in made.items() if name not in staged}
        shown = {**staged, **emptied}
        states = {name: snapshots.state_with(snapshot) for name, snapshot in shown.items()}
        moves = {name: snapshots.to_show(made[name], snapshot) for name, snapshot in shown.items()}
        moves[POINTER] = [*moves.pop(POINTER), self.tables.to_note(note.but(tables=states, dropped=tuple(emptied)))]
        catalogs.commit_together(self.tables.catalog, [(made[name], updates) for name, updates in moves.items()])

    def _stage_nothing(self, table: Table) -> IcebergSnapshot:
        """For a table that the release lacks. Dropping it would take it out of earlier releases too."""
        kinds = {field.name: self.db.sqltype(columns.duckdb_type(field.field_type)) for field in table.schema().fields}
        return snapshots.stage(self.db, table, contents.Nothing(kinds, _day_column(table)), None, "main")

    def _let_go(self, kept: range, cutoff: datetime, erasure: int) -> None:
        note, made = self.tables.note, self.tables.made()
        for table in made.values():
            catalogs.commit(table, retention.to_expire(table, kept, cutoff))
            if note.erasure != erasure:
                _erase_all_but_current(table)
        # One with a tag or a branch of someone's own stays too.
        unused = {name for name in note.dropped if made[name].refs().keys() == {"main"}}
        for name in unused:
            _erase_all_but_current(made[name])
            self.tables.drop(name)
        left = {name: state for name, state in note.tables.items() if name not in unused}
        dropped = tuple(name for name in note.dropped if name in left)
        self.tables.write_note(note.but(erasure=erasure, tables=left, dropped=dropped))


def _erase_all_but_current(table: Table) -> None:
    catalogs.commit(table, retention.to_erase(table))
    retention.remove_unused_files(table)


def _day_column(table: Table) -> str | None:
    return next((field.name for field in table.spec().fields), None)
