"""What the checks said of the published rows. It shows again after a rejection or a rollback, warnings and all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from datetime import date

from backfill_assets.core.findings import Finding
from backfill_assets.core.releases import Summary
from backfill_assets.ledger import backfills
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease


def releases_behind(ledger: Ledger, number: int) -> Iterator[Summary]:
    """A release and those that it builds on, newest first, less rollbacks and what they undid."""
    while number:
        summary = StoredRelease(ledger, number).summary
        if summary.restores is None:
            yield summary
        number = number - 1 if summary.restores is None else summary.restores


def day_findings(
    ledger: Ledger, number: int, days: Mapping[str, Set[date]]
) -> dict[tuple[str, str, date], list[Finding]]:
    """By table, check and day: the last findings on some days of a release, back to the one that changed each."""
    found: dict[tuple[str, str, date], list[Finding]] = {}
    left = {table: set(of_table) for table, of_table in days.items()}
    for summary in releases_behind(ledger, number):
        if not (wanted := set().union(*left.values())):
            break
        if all(map(wanted.isdisjoint, summary.changed.values())):
            continue
        of_release = defaultdict(list)
        for finding in backfills.get(ledger, summary.backfill).findings:
            for day in finding.days & left.get(table := finding.table or "", set()):
                of_release[table, finding.check, day].append(finding)
        found = of_release | found
        for table, changed in summary.changed.items():
            left.get(table, set()).difference_update(changed)
    return found
