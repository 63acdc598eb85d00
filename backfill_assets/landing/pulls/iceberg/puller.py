"""Landing the days of an Iceberg table that have changed.

Each day is compared with the current snapshot by itself, and no earlier snapshot is needed. So a rollback, an expiry
or a new table under the old name is a change like any other, and a run that stops anywhere loses nothing.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from datetime import date
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backfill_assets.core.days import UNPARTITIONED, runs, span
from backfill_assets.errors import BackfillError
from backfill_assets.landing.originals import Arrival
from backfill_assets.landing.paths import PathFacts
from backfill_assets.landing.pulls.puller import Puller, replaced
from backfill_assets.ledger import batches, pulls
from backfill_assets.ledger.pulls import ITS_END, Pulled
from backfill_assets.store.iceberg import require_iceberg

if TYPE_CHECKING:
    from backfill_assets.landing.pulls.fetch import Remote
    from backfill_assets.landing.pulls.iceberg.snapshot import Snapshot

_NO_ROWS = "0"


class Digests(NamedTuple):
    """What a day was when it was last pulled. Each costs more to find, and is sought only if the one before differs."""

    suspects: str = ""
    """Of the files that may have its rows, by their metadata."""
    files: str = ""
    """Of the files that have, by their day column."""
    rows: str = ""

    @classmethod
    def of(cls, pulled: Pulled | None) -> "Digests":
        parts = ((pulled and pulled.digest) or "").split()
        return cls(*parts) if len(parts) == len(cls._fields) else cls()


class IcebergPuller(Puller):
    """In a source that has days, `UNPARTITIONED` stands for the rows that have none."""

    def pull_scheduled(self) -> None:
        last = self.landing.last_day
        wanted = self.source.days_to_pull(span(self.start, last), self.start)
        self.pull(self._outstanding(wanted, self.state()) | (wanted & {UNPARTITIONED, last}), wanted)

    def pull_missing(self, needed: set[date]) -> bool:
        state, today = self.state(), self.landing.today
        early = {day for day, pulled in state.items() if pulled.owed_to == ITS_END and not pulled.error}
        missing = (needed - state.keys()) | {day for day in needed & early if UNPARTITIONED < day < today}
        self.pull(missing, needed)  # The table may have moved on since the others were pulled.
        return bool(missing)

    def pull(self, days: Collection[date], others: Collection[date] = ()) -> None:
        """Bring `days` and `others` up to one snapshot. If there is none to be had, only `days` fail."""
        if not days:
            return
        from backfill_assets.landing.pulls.fetch import Remote  # its clients are slow to import

        with closing(Remote(self.landing.project, self.name)) as remote:
            try:
                snapshot = self._pin(remote)
                watched = {*days, *others, UNPARTITIONED, *self._later(remote, snapshot)}
            except BackfillError as error:
                self._note(days, error=str(error))
                return
            state, suspects = self.state(), snapshot.suspects(watched)
            stale = {day for day in watched if Digests.of(state.get(day)).suspects != suspects[day]}
            windows = self._windows(stale | self._outstanding(watched, state))
            self._take_each(windows, partial(self._take, remote, snapshot, suspects, self._refused()))

    def _pin(self, remote: "Remote") -> "Snapshot":
        require_iceberg()
        from backfill_assets.landing.pulls.iceberg.catalog import load_table
        from backfill_assets.landing.pulls.iceberg.snapshot import Snapshot

        project, settings = self.landing.project, self.settings.iceberg
        assert settings
        table = remote.ask(lambda: load_table(project, settings), is_short=True)
        return remote.ask(lambda: Snapshot(table, self.source, project.settings))

    def _later(self, remote: "Remote", snapshot: "Snapshot") -> set[date]:
        """The days after the project's last that have versions of keyed rows: those can take a key off its day."""
        if self.source.replaces or self.source.is_pulled_whole:
            return set()
        state, last = self.state(), self.landing.last_day
        if Digests.of(state.get(UNPARTITIONED)).suspects != snapshot.suspects([UNPARTITIONED])[UNPARTITIONED]:
            self._note(remote.ask(lambda: snapshot.days_after(last)) - state.keys(), digest=None)
        return {day for day in self.state() if day > last}

    def _windows(self, days: Iterable[date]) -> list[list[date]]:
        """A refused window is tried again as it was, so it lands only if it has changed, and holds up no other day."""
        state, refused = self.state(), self._refused()

        def cut(day: date) -> tuple[str | None, bool]:
            path = state.get(day, Pulled()).path
            return path if path in refused else None, day >= self.landing.today

        return [list(part) for window in super()._windows(days) for _, part in groupby(window, cut)]

    def _newest(self) -> set[date]:
        return {UNPARTITIONED}

    def _bounds(self, window: list[date]) -> tuple[date, date]:
        first, last = super()._bounds(window)
        return self.source.first_pulled(self.start) if window[0] < self.start else first, last

    def _named(self, window: list[date]) -> tuple[str, PathFacts]:
        if window != [UNPARTITIONED] or self.source.is_pulled_whole:
            return super()._named(window)
        needs_date = any(column.from_path for column in self.source.columns.values())
        return f"pull/{self.name}/no-day.csv", PathFacts(self.landing.last_day if needs_date else None, None, {})

    def _take(
        self,
        remote: "Remote",
        snapshot: "Snapshot",
        suspects: Mapping[date, str],
        refused: Collection[str],
        window: list[date],
        file: Path,
    ) -> None:
        state = self.state()
        old = {day: Digests.of(state.get(day)) for day in window}
        moved = [day for day in window if old[day].suspects != suspects[day]]
        files = remote.ask(lambda: snapshot.files(moved)) if moved else {}
        new = old | {day: Digests(suspects[day], files[day], old[day].rows) for day in moved}
        unread = [day for day in window if new[day].files != old[day].files]
        path = state.get(window[0], Pulled()).path
        # The good days of a refused file must land again, when any of its days has been mended.
        is_split = path in refused and path != self._named(window)[0]
        for run in _runs(window if is_split or (unread and path in refused) else unread):
            rows = remote.ask(partial(snapshot.write, run, file))
            new |= {day: new[day]._replace(rows=rows[day]) for day in run}
            changed = [day for day in run if rows[day] != old[day].rows]
            for part in _runs(run if is_split or (changed and path in refused) else changed):
                if part != run:
                    remote.ask(partial(snapshot.write, part, file))
                self._deliver({day: new[day] for day in part}, file)
        self._settle(new)

    def _deliver(self, digests: Mapping[date, Digests], file: Path) -> None:
        days, state = list(digests), self.state()
        path, facts = self._named(days)
        gone = replaced(state, days) - {path}
        if days == [UNPARTITIONED] and not self.source.is_pulled_whole and digests[UNPARTITIONED].rows == _NO_ROWS:
            gone.add(path)
        else:
            self._land(days, Arrival(path, file, facts, digests[days[0]].rows, is_pulled=True))
        with self.ledger.write() as transaction:
            for day in days:
                pulls.note(transaction, self.name, [day], path=path, digest=" ".join(digests[day]))
            batches.note_files(transaction, self.name, {}, gone)

    def _settle(self, digests: Mapping[date, Digests]) -> None:
        """Note that these days are as the snapshot has them."""
        days, state = list(digests), self.state()
        owed_to = ITS_END if self.source.is_pulled_whole or days != [UNPARTITIONED] else None
        owed_to = owed_to if self._bounds(days)[1] >= self.landing.today else None
        taken, path = self._named(days)[0], state[days[0]].path or ""
        with self.ledger.write() as transaction:
            for day in days:
                pulls.note(transaction, self.name, [day], digest=" ".join(digests[day]), error=None, owed_to=owed_to)
        if self.source.snapshots and path != taken:
            # The last snapshot to land stands for this day's too, as a file that was renamed would.
            seen = batches.seen_files(self.ledger, self.name)
            with self.ledger.write() as transaction:
                pulls.note(transaction, self.name, days, path=taken)
                batches.note_files(transaction, self.name, {taken: seen[path]} if path in seen else {}, [path])


def _runs(days: Iterable[date]) -> list[list[date]]:
    return [span(*run) for run in runs(days)]
