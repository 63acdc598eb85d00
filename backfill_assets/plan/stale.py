"""Offering, as a correction, the published days that were found to differ from their recipe."""

from collections.abc import Mapping
from datetime import date

from backfill_assets.core.days import UNPARTITIONED, describe
from backfill_assets.core.requests import Request
from backfill_assets.ledger import suspects
from backfill_assets.ledger.database import Ledger


def to_rebuild(ledger: Ledger, request: Request) -> tuple[frozenset[str], list[str]]:
    """The stale versions that a request builds again, and what a person should know. Only a correction takes any."""
    is_correction = request.kind == "correction" or (request.kind is None and bool(request.days))
    taken: set[str] = set()
    notes = []
    for table, ids in suspects.live(ledger, "stale").items():
        asked = {day: id for day, id in ids.items() if not request.days or day in request.days or day == UNPARTITIONED}
        if asked and is_correction and not request.from_date:
            taken.update(asked.values())
            notes.append(f"{_named(table, asked)} was found stale, so this backfill builds it again.")
        else:
            notes.append(offer(table, ids))
    return frozenset(taken), notes


def offer(table: str, days: Mapping[date, str]) -> str:
    return (
        f"{_named(table, days)} is stale: built again from raw, it has other rows than are published. "
        "Correct it with `backfill run --kind correction`."
    )


def _named(table: str, days: Mapping[date, str]) -> str:
    return table if UNPARTITIONED in days else f"{table} for {describe(days)}"
