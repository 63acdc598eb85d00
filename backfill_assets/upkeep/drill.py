"""The replay drill: build published days again from raw, with their recorded logic, and compare the rows."""

from collections.abc import Iterator
from datetime import date

import duckdb

from backfill_assets.core.days import UNPARTITIONED, count, describe, label
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.versions import Versions
from backfill_assets.errors import UsageError
from backfill_assets.workflow.replay import Replayed, recheck
from backfill_assets.workspace import Workspace

_STALE = (
    "To publish the rebuilt rows through the gate, run `backfill run --kind correction`. If they then differ again, "
    "this model or one before it depends on the clock, on chance, or on days outside its window."
)


def drill(ws: Workspace, days: frozenset[date] | None = None) -> list[Finding]:
    """A finding for each table of the live release, on these days or on all. No rows are stored."""
    live = ws.release()
    if days is not None and days.isdisjoint(live.recipe.days):
        raise UsageError(f"Nothing is published for {describe(days)}. Choose days that `backfill status` lists.")
    wanted = {
        table: {day for day in versions if days is None or day in days or day == UNPARTITIONED}
        for table, versions in live.tables.items()
    }
    # Other cuts than the published ones: even a window shorter than a chunk is split.
    chunk_days = max(min(ws.settings.engine.chunk_days, len(days or live.recipe.days)) * 2 // 3, 1)
    try:
        replayed = recheck(ws, live, wanted, chunk_days + (ws.settings.engine.chunk_days == 1))
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        message = f"The stored rows could not be read ({error}). `backfill verify` names the damage."
        return [finding("rebuild", "fail", None, (), message)]
    return [result for table, on in wanted.items() for result in _report(table, on, live.tables[table], replayed)]


def _report(table: str, days: set[date], published: Versions, replayed: Replayed) -> Iterator[Finding]:
    rebuilt, wrong = replayed.again.tables[table], sorted(replayed.differing[table] | replayed.failed[table])
    if wrong:
        why = next((fault.message for fault in replayed.again.faults if fault.table == table), None)
        why = why or ("A table that it reads could not be built." if replayed.failed[table] else _STALE)
        samples = [
            {"day": label(day), "published rows": published[day].rows, "rebuilt rows": rebuilt[day].rows}
            for day in wrong[:5]
            if day in rebuilt
        ]
        message = f"Built again from raw, it differs from what is published on {describe(wrong)}. {why}"
        yield finding("rebuild", "fail", table, wrong, message, samples=samples)
    if same := days.difference(wrong):
        message = f"{count(len(same), 'day')} built again from raw, with the same rows as are published."
        yield finding("rebuild", "pass", table, same, message)
