"""Gives a source's new files the dates in their paths. A file that has landed keeps the date that it got."""

from collections.abc import Collection, Iterable
from datetime import date

from backfill_assets.core.days import count
from backfill_assets.core.deliveries import Batch
from backfill_assets.landing import name_dates, paths
from backfill_assets.landing.context import Landing
from backfill_assets.landing.name_dates import Dating
from backfill_assets.landing.paths import PathFacts
from backfill_assets.ledger import batches, events
from backfill_assets.ledger.database import Ledger
from backfill_assets.project.sources import Source


def date_files(landing: Landing, name: str, pattern: str, arriving: Collection[str]) -> Dating:
    source = landing.settings.sources[name]
    plain = {path: paths.facts(path, pattern) for path in arriving}
    readings = {path: by_order for path in arriving if (by_order := name_dates.readings(path, pattern))}
    if not readings or _goes_by_year_first_only(source, pattern, earlier := _standing(landing.ledger, name)):
        return Dating(plain)
    landed = {batch.path: batch.facts["orders"] for batch in earlier if batch.facts.get("orders")}
    dating = name_dates.settle(arriving, pattern, source.format.date_order, landed, landing.today)
    if dating.problem and not (source.replaces or _needs_dates(source)):
        # All that the dates would decide is the order of landing.
        under = ({path: readings.get(path, {}).get(order, plain[path]) for path in plain} for order in ("dmy", "mdy"))
        if all(_in_order(facts) == _in_order(plain) for facts in under):
            return Dating(plain)
    return dating


def dated_otherwise(landing: Landing, name: str, present: Collection[str]) -> list[str]:
    """A note, if `format.date_order` would give another date to files that have landed."""
    source = landing.settings.sources[name]
    if not (order := source.format.date_order):
        return []
    newest = {batch.path: batch for batch in _standing(landing.ledger, name) if batch.path in present}
    others = [batch for batch in newest.values() if order not in (batch.facts.get("orders") or [order])]
    if not (others := [batch for batch in others if order in name_dates.readings(batch.path, source.path or "")]):
        return []
    return [
        f"`format.date_order` of {name} does not change the date of {count(len(others), 'landed file')}: "
        f"{others[0].path} stays {others[0].facts['date']}. If that is wrong, rename the file with its year first, "
        f"and run: backfill retract {others[0].id} --by NAME --reason TEXT"
    ]


def _standing(ledger: Ledger, name: str) -> list[Batch]:
    retracted = events.decisions(ledger).batches
    return [batch for id, batch in batches.all_batches(ledger, name).items() if id not in retracted]


def _goes_by_year_first_only(source: Source, pattern: str, earlier: Iterable[Batch]) -> bool:
    """Format 1 read no other dates. Where that served a source, reading them would change which file replaces which.

    Its batches are those with no `orders`.
    """
    return any(
        "orders" not in batch.facts
        and ("date" in batch.facts or not _needs_dates(source))
        and name_dates.readings(batch.path, pattern)
        for batch in earlier
    )


def _needs_dates(source: Source) -> bool:
    """Whether no day can be published from files that have no date."""
    from_path = any(column.from_path == "date" for column in source.columns.values())
    return from_path or source.covers not in ("rows", "all") or bool(source.files_per_day)


def _in_order(facts: dict[str, PathFacts]) -> list[str]:
    return sorted(facts, key=lambda path: (facts[path].date or date.min, path))
