"""The replay drill: build published days again from raw, with their recorded logic, and compare."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date

import duckdb

from backfill_assets.build.builder import build
from backfill_assets.build.candidate import Candidate
from backfill_assets.build.writer import stored_content
from backfill_assets.checks.review import finding
from backfill_assets.days import WHOLE, count, describe
from backfill_assets.errors import UsageError
from backfill_assets.ledger.findings import Finding
from backfill_assets.ledger.recipes import Recipe
from backfill_assets.ledger.releases import Release
from backfill_assets.ledger.versions import Days, Version
from backfill_assets.workspace import Workspace


def drill(ws: Workspace, days: frozenset[date] | None = None) -> list[Finding]:
    """A finding for each table of the live release, on these days or on all. Nothing is stored."""
    with ws.scratch() as copy:
        live = copy.release()
        if days is not None and days.isdisjoint(live.recipe.days):
            raise UsageError(f"Nothing is published for {describe(days)}. Choose days that `backfill status` lists.")
        wanted = {
            table: {day for day in versions if days is None or day in days or day == WHOLE}
            for table, versions in live.tables.items()
        }
        # Other cuts than the published ones: even a window shorter than a chunk is split.
        chunk_days = max(min(ws.settings.engine.chunk_days, len(days or live.recipe.days)) * 2 // 3, 1)
        try:
            again = replay(copy, live.recipe, wanted, chunk_days + (ws.settings.engine.chunk_days == 1))
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            message = f"The landed rows could not be read ({error}). `backfill verify` names the damage."
            return [finding("rebuild", "fail", None, (), message)]
        return [each for table, on in wanted.items() for each in _compare(copy, table, on, live.tables[table], again)]


def replay(
    ws: Workspace, recipe: Recipe, wanted: Mapping[str, Iterable[date]], chunk_days: int | None = None
) -> Candidate:
    """Build some days of a recipe from the landed rows alone, trusting no version. The caller holds `ws.writing()`."""
    return build(ws, Release(ws.ledger, 0), recipe, only=wanted, reuse=False, chunk_days=chunk_days)


def _compare(ws: Workspace, table: str, days: set[date], published: Days, again: Candidate) -> Iterator[Finding]:
    rebuilt = again.tables[table]
    wrong = sorted(day for day in days if day not in rebuilt or _content(ws, published[day]) != rebuilt[day].content)
    if wrong:
        why = next((each.message for each in again.faults if each.table == table), None) or (
            "If `backfill verify` finds no damage, this model or one before it depends on the clock, on chance, "
            "or on days outside its window."
        )
        samples = [
            {"day": str(day), "published rows": published[day].rows, "rebuilt rows": rebuilt[day].rows}
            for day in wrong[:5]
            if day in rebuilt
        ]
        message = f"Built again from raw, it differs from what is published on {describe(wrong)}. {why}"
        yield finding("rebuild", "fail", table, wrong, message, samples=samples)
    if same := days.difference(wrong):
        message = f"{count(len(same), 'day')} built again from raw, with the same rows as are published."
        yield finding("rebuild", "pass", table, same, message)


def _content(ws: Workspace, version: Version) -> str | None:
    """The fingerprint of what readers get, and not the one that the ledger remembers."""
    if version.shape.layout == "raw":
        return version.content  # raw is no copy: it is the landed files themselves
    try:
        return stored_content(ws, version)
    except duckdb.Error:
        return None
