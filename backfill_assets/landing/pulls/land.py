"""Landing the pulled sources that a request needs."""

from collections.abc import Collection, Iterator
from datetime import date

from backfill_assets.core.requests import Request
from backfill_assets.landing.context import Landing
from backfill_assets.landing.pulls.iceberg.puller import IcebergPuller
from backfill_assets.landing.pulls.puller import Puller


def pull_for(landing: Landing, request: Request) -> None:
    for puller in _pullers(landing):
        with landing.writing(), landing.ledger.lock(f"pull-{puller.name}"):
            if not request.days:
                puller.pull_scheduled()
            elif puller.start <= min(request.days) <= max(request.days) <= landing.last_day:  # else it is refused
                puller.pull_range(request.days)


def pull_missing(landing: Landing, days: Collection[date]) -> bool:
    """Pull what these days need and no run has asked for. Returns whether there was any."""
    was_missing = False
    for puller in _pullers(landing):
        with landing.writing(), landing.ledger.lock(f"pull-{puller.name}"):
            was_missing |= puller.pull_missing(puller.source.days_to_pull(days, puller.start))
    return was_missing


def _pullers(landing: Landing) -> Iterator[Puller]:
    for name, source in landing.sources.items():
        if source.pull and name not in landing.skipped:
            yield (IcebergPuller if source.pull.iceberg else Puller)(landing, name, source.pull)
