"""Landing pulled sources, window by window. A pull that fails is noted in the ledger, for the gate to find."""

from collections.abc import Collection
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.requests import Request
from backfill_assets.errors import BackfillError
from backfill_assets.landing.context import Landing
from backfill_assets.landing.originals import Arrival, keep
from backfill_assets.landing.paths import PathFacts
from backfill_assets.landing.pulls import due
from backfill_assets.ledger import batches, pulls
from backfill_assets.ledger.pulls import Pulled

_COSTLY_FAILURES = 3
"""After this many windows in a row have used up their retries or were too large, the rest are left for the next run."""


def pull_for(landing: Landing, request: Request) -> None:
    for name in _pulled(landing):
        with landing.writing(), landing.ledger.lock(f"pull-{name}"):
            state = pulls.of_source(landing.ledger, name)
            if not request.days:
                _pull(landing, name, due.for_scheduled_run(landing, name, state))
            elif (
                landing.settings.start <= min(request.days) <= max(request.days) <= landing.last_day
            ):  # else it is refused
                days = due.for_range(landing, name, request.days, state)
                with landing.ledger.write() as transaction:
                    pulls.note(transaction, name, days, owed_to=due.range_name(request.days))
                _pull(landing, name, days)


def pull_missing(landing: Landing, days: Collection[date]) -> bool:
    """Pull what these days need and no run has asked for. Returns whether there was any."""
    was_missing = False
    for name in _pulled(landing):
        with landing.writing(), landing.ledger.lock(f"pull-{name}"):
            missing = (
                landing.settings.sources[name].days_to_pull(days, landing.settings.start)
                - pulls.of_source(landing.ledger, name).keys()
            )
            _pull(landing, name, missing)
            was_missing |= bool(missing)
    return was_missing


def _pulled(landing: Landing) -> list[str]:
    return [name for name, source in landing.settings.sources.items() if source.pull]


def _pull(landing: Landing, name: str, days: Collection[date]) -> None:
    """Each window is kept as soon as it is complete, so a failure or a crash loses only that one."""
    if not days:
        return
    from backfill_assets.landing.pulls.fetch import PullFailed, Remote  # its clients are slow to import
    from backfill_assets.landing.pulls.watch import TookTooLong

    windows, failures = due.windows(landing, name, days, pulls.of_source(landing.ledger, name)), 0
    with Remote(landing.project, name) as remote, TemporaryDirectory(prefix="backfill-pull-") as folder:
        file = Path(folder, "rows.csv")
        for n, window in enumerate(windows, 1):
            try:
                _keep_window(landing, name, window, file, remote.fetch(*due.bounds(landing, name, window), file))
                failures = 0
            except BackfillError as error:
                with landing.ledger.write() as transaction:
                    pulls.note(transaction, name, window, error=str(error))
                failures = failures + 1 if isinstance(error, PullFailed) and error.is_costly else 0
                if failures == _COSTLY_FAILURES or isinstance(error, TookTooLong):
                    return
            landing.progress(f"pulling {name}", n, len(windows))


def _keep_window(landing: Landing, name: str, window: list[date], file: Path, digest: str) -> None:
    first, last = due.bounds(landing, name, window)
    if window != [UNPARTITIONED]:
        path, facts = f"pull/{name}/{first}_{last}.csv", PathFacts(last, first, {})
    else:
        taken = last if landing.settings.sources[name].snapshots else None
        path, facts = f"pull/{name}/{taken or 'all'}.csv", PathFacts(taken, None, {})
    state = pulls.of_source(landing.ledger, name)
    if any(state.get(day, Pulled())[:2] != (path, digest) for day in window):
        with landing.ledger.write() as transaction:
            pulls.note(transaction, name, window, digest=None)  # or after a crash, the old rows would seem current
        with landing.ledger.lock("landing"):
            keep(landing, name, [Arrival(path, file, facts, digest, is_pulled=True)])
    # A window that others have wholly replaced is like a file taken away: its refusal no longer stands.
    gone = {state.pop(day, Pulled()).path for day in window} - {path, *(pulled.path for pulled in state.values())}
    with landing.ledger.write() as transaction:
        pulls.note(transaction, name, window, path=path, digest=digest, error=None, owed_to=None)
        batches.note_files(transaction, name, {}, filter(None, gone))
