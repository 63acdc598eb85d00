"""Finding a release by any name that people give it."""

import re

from backfill_assets.errors import UsageError
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease


def release_number(ledger: Ledger, given: str | int) -> int:
    """A release, by its number, its name, or the backfill that published it."""
    if re.fullmatch(r"[bB]\d+", str(given)):
        if number := backfills.get(ledger, given).release:
            return number
        raise UsageError(f"{given} is not published, so it has no release. `backfill releases` lists them.")
    names = events.release_names(ledger)
    if str(given) in names:
        return names[str(given)]
    if not re.fullmatch(r"[1-9]\d{0,8}", str(given)):
        raise UsageError(f"There is no release {given}. `backfill releases` lists them.")
    return StoredRelease(ledger, int(given)).summary.number
