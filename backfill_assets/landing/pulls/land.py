"""Landing pulled sources, window by window. A pull that fails is noted in the ledger, for the gate to find."""

from collections.abc import Collection
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.requests import Request
from backfill_assets.errors import BackfillError
from backfill_assets.landing.originals import Arrival, keep
from backfill_assets.landing.paths import PathFacts
from backfill_assets.landing.pulls import due
from backfill_assets.ledger import batches, pulls
from backfill_assets.ledger.pulls import Pulled
from backfill_assets.workspace import Workspace

_COSTLY_FAILURES = 3
"""After this many windows in a row have used up their retries or were too large, the rest are left for the next run."""


def pull_for(ws: Workspace, request: Request) -> None:
    for name in _pulled(ws):
        with ws.writing(), ws.ledger.lock(f"pull-{name}"):
            state = pulls.of_source(ws.ledger, name)
            if not request.days:
                _pull(ws, name, due.for_daily_run(ws, name, state))
            elif ws.settings.start <= min(request.days) <= max(request.days) <= ws.last_day:  # else it is refused
                days = due.for_range(ws, name, request.days, state)
                with ws.ledger.write() as transaction:
                    pulls.note(transaction, name, days, owed_to=due.range_name(request.days))
                _pull(ws, name, days)


def pull_missing(ws: Workspace, days: Collection[date]) -> bool:
    """Pull what these days need and no run has asked for. Returns whether there was any."""
    found = False
    for name in _pulled(ws):
        with ws.writing(), ws.ledger.lock(f"pull-{name}"):
            missing = (
                ws.settings.sources[name].days_to_pull(days, ws.settings.start)
                - pulls.of_source(ws.ledger, name).keys()
            )
            _pull(ws, name, missing)
            found |= bool(missing)
    return found


def _pulled(ws: Workspace) -> list[str]:
    return [name for name, source in ws.settings.sources.items() if source.pull]


def _pull(ws: Workspace, name: str, days: Collection[date]) -> None:
    """Each window is kept as soon as it is complete, so a failure or a crash loses only that one."""
    if not days:
        return
    from backfill_assets.landing.pulls.fetch import PullFailed, Remote  # its clients are slow to import
    from backfill_assets.landing.pulls.watch import TookTooLong

    windows, failures = due.windows(ws, name, days, pulls.of_source(ws.ledger, name)), 0
    with Remote(ws.project, name) as remote, TemporaryDirectory(prefix="backfill-pull-") as folder:
        file = Path(folder, "rows.csv")
        for n, window in enumerate(windows, 1):
            try:
                _keep_window(ws, name, window, file, remote.fetch(*due.bounds(ws, name, window), file))
                failures = 0
            except BackfillError as error:
                with ws.ledger.write() as transaction:
                    pulls.note(transaction, name, window, error=str(error))
                failures = failures + 1 if isinstance(error, PullFailed) and error.is_costly else 0
                if failures == _COSTLY_FAILURES or isinstance(error, TookTooLong):
                    return
            ws.progress(f"pulling {name}", n, len(windows))


def _keep_window(ws: Workspace, name: str, window: list[date], file: Path, digest: str) -> None:
    first, last = due.bounds(ws, name, window)
    if window != [UNPARTITIONED]:
        path, facts = f"pull/{name}/{first}_{last}.csv", PathFacts(last, first, {})
    else:
        taken = last if ws.settings.sources[name].snapshots else None
        path, facts = f"pull/{name}/{taken or 'all'}.csv", PathFacts(taken, None, {})
    state = pulls.of_source(ws.ledger, name)
    if any(state.get(day, Pulled())[:2] != (path, digest) for day in window):
        with ws.ledger.write() as transaction:
            pulls.note(transaction, name, window, digest=None)  # or after a crash, the old rows would seem current
        with ws.ledger.lock("landing"):
            keep(ws, name, [Arrival(path, file, facts, digest, is_pulled=True)])
    # A window that others have wholly replaced is like a file taken away: its refusal no longer stands.
    gone = {state.pop(day, Pulled()).path for day in window} - {path, *(each.path for each in state.values())}
    with ws.ledger.write() as transaction:
        pulls.note(transaction, name, window, path=path, digest=digest, error=None, owed_to=None)
        batches.note_files(transaction, name, {}, filter(None, gone))
