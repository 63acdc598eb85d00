"""Pulling one source, window by window. A pull that fails is noted in the ledger, for the gate to find."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from datetime import date
from itertools import groupby
from pathlib import Path

from backfill_assets.core.days import DAY, UNPARTITIONED, runs, span
from backfill_assets.errors import BackfillError
from backfill_assets.landing.context import Landing
from backfill_assets.landing.originals import Arrival, keep
from backfill_assets.landing.paths import PathFacts
from backfill_assets.ledger import batches, pulls
from backfill_assets.ledger.misreadings import revised
from backfill_assets.ledger.pulls import ITS_END, Pulled
from backfill_assets.project.pulls import Pull
from backfill_assets.store.temporary import temporary_folder

_COSTLY_FAILURES = 3
"""After this many windows in a row have used up their retries or were too large, the rest are left for the next run."""


class Puller:
    """Which days of one source to pull, and in which windows. The caller holds that source's lock."""

    def __init__(self, landing: Landing, name: str, settings: Pull) -> None:
        self.landing, self.ledger, self.name, self.settings = landing, landing.ledger, name, settings
        self.source, self.start = landing.settings.sources[name], landing.settings.start

    def state(self) -> dict[date, Pulled]:
        return pulls.of_source(self.ledger, self.name)

    def pull_scheduled(self) -> None:
        """What is outstanding, and the newest days again."""
        wanted = self.source.days_to_pull(span(self.start, self.landing.last_day), self.start)
        self.pull(self._outstanding(wanted, self.state()) | (wanted & {UNPARTITIONED, *self._newest()}))

    def pull_range(self, days: Collection[date]) -> None:
        """All its days again; but if the same range stopped part way, only those that it has not got."""
        state, range_name = self.state(), f"{min(days)}..{max(days)}"
        unfinished = {day for day, pulled in state.items() if pulled.owed_to == range_name}
        wanted = self.source.days_to_pull(days, self.start)
        again = unfinished or {day for day in wanted if day in days or day < self.start}
        due = again | self._outstanding(wanted, state)
        self._note([day for day in due if state.get(day, Pulled()).owed_to != ITS_END], owed_to=range_name)
        self.pull(due)

    def pull_missing(self, needed: set[date]) -> bool:
        missing = needed - self.state().keys()
        self.pull(missing)
        return bool(missing)

    def pull(self, days: Collection[date]) -> None:
        if not days:
            return
        from backfill_assets.landing.pulls.fetch import Remote  # its clients are slow to import

        with closing(Remote(self.landing.project, self.name)) as remote:
            self._take_each(
                self._windows(days),
                lambda window, file: self._keep(window, file, remote.fetch(*self._bounds(window), file)),
            )

    def _take_each(self, windows: list[list[date]], take: Callable[[list[date], Path], None]) -> None:
        """Each window is kept as soon as it is complete, so a failure or a crash loses only that one."""
        from backfill_assets.landing.pulls.fetch import PullFailed
        from backfill_assets.landing.pulls.watch import TookTooLong

        failures = 0
        with temporary_folder("pull") as folder:
            for n, window in enumerate(windows, 1):
                try:
                    take(window, Path(folder, "rows.csv"))
                    failures = 0
                except BackfillError as error:
                    self._note(window, error=str(error))
                    failures = failures + 1 if isinstance(error, PullFailed) and error.is_costly else 0
                    if failures == _COSTLY_FAILURES or isinstance(error, TookTooLong):
                        return
                self.landing.progress(f"pulling {self.name}", n, len(windows))

    def _newest(self) -> set[date]:
        today, last_day = self.landing.today, self.landing.last_day
        return set(span(today - min(self.settings.refresh_days, (today - self.start).days) * DAY, last_day))

    def _outstanding(self, days: Iterable[date], state: Mapping[date, Pulled]) -> set[date]:
        """The days never pulled, failed, still owed, or refused when read: the source may have been mended since."""
        refused = self._refused()
        complete = {day for day, pulled in state.items() if pulled.is_complete and not pulled.owed_to}
        return {day for day in days if day not in complete or state[day].path in refused}

    def _refused(self) -> set[str]:
        """The paths of the windows that were refused when read."""
        logic = revised(self.ledger, self.landing.project.logic)[f"raw.{self.name}"]
        contents, seen = batches.contents_of(self.ledger, logic.version), batches.seen_files(self.ledger, self.name)
        return {path for path, (_, id) in seen.items() if id in contents and contents[id].refusal}

    def _windows(self, days: Iterable[date]) -> list[list[date]]:
        """Days are always cut at the same places, so that a window can be compared with its last pull.

        The newest go one by one, as tomorrow pulls them again. Those that failed go last, and so hold up no others.
        """
        state, newest, size = self.state(), self._newest(), self.settings.window_days
        cuts = groupby(sorted(days), lambda day: day if day in newest else (day - self.start).days // size)
        windows = [span(*run) for _, cut in cuts for run in runs(cut)]
        if self._owes_yesterdays_snapshot():
            windows.append([UNPARTITIONED])  # and then today's
        return sorted(windows, key=lambda window: any(state.get(day, Pulled()).error for day in window))

    def _owes_yesterdays_snapshot(self) -> bool:
        """A day's first snapshot is yesterday's last, as it is when the open day is not published."""
        today = self.landing.today
        if not (self.source.snapshots and self.start < today == self.landing.last_day):
            return False
        last = self.state().get(UNPARTITIONED, Pulled())
        path, yesterdays = last.path or "", self._whole_path(today - DAY)
        return path < yesterdays or (path == yesterdays and last.owed_to == ITS_END)

    def _whole_path(self, taken: date | None) -> str:
        return f"pull/{self.name}/{taken or 'all'}.csv"

    def _bounds(self, window: list[date]) -> tuple[date, date]:
        """The first and last day to ask the source for."""
        since = self.settings.since
        if window == [UNPARTITIONED]:
            last = self.landing.last_day
            return since or self.start, last - DAY if self._owes_yesterdays_snapshot() else last
        return since if since and window[0] < self.start else window[0], window[-1]

    def _named(self, window: list[date]) -> tuple[str, PathFacts]:
        """The path under which a window lands, and what it says."""
        first, last = self._bounds(window)
        if window != [UNPARTITIONED]:
            return f"pull/{self.name}/{first}_{last}.csv", PathFacts(last, first, {})
        taken = last if self.source.snapshots else None
        return self._whole_path(taken), PathFacts(taken, None, {})

    def _keep(self, window: list[date], file: Path, digest: str) -> None:
        state, (path, facts) = self.state(), self._named(window)
        if any(state.get(day, Pulled())[:2] != (path, digest) for day in window):
            self._land(window, Arrival(path, file, facts, digest, is_pulled=True))
        owed_to = ITS_END if self._bounds(window)[1] >= self.landing.today else None
        with self.ledger.write() as transaction:
            pulls.note(transaction, self.name, window, path=path, digest=digest, error=None, owed_to=owed_to)
            batches.note_files(transaction, self.name, {}, replaced(state, window) - {path})

    def _land(self, window: list[date], arrival: Arrival) -> None:
        self._note(window, digest=None)  # or after a crash, the old rows would seem current
        with self.ledger.lock("landing"):
            keep(self.landing, self.name, [arrival])

    def _note(self, days: Collection[date], **fields: str | None) -> None:
        with self.ledger.write() as transaction:
            pulls.note(transaction, self.name, days, **fields)


def replaced(state: Mapping[date, Pulled], window: Collection[date]) -> set[str]:
    """The paths that only these days have. Each is now like a file taken away: its refusal no longer stands."""
    kept = {pulled.path for day, pulled in state.items() if day not in window}
    return {pulled.path for day, pulled in state.items() if pulled.path and pulled.path not in kept}
