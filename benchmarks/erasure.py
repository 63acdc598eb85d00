"""Erasing one customer from the year's workload, against its first build. CPU seconds hold up on a shared machine."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from backfill_assets import sql
from benchmarks import stages
from benchmarks.timing import Clock
from benchmarks.tools import Backfill

CUSTOMER = "c2352"
HERS = f"customer_id = '{CUSTOMER}'"
REQUEST = "--where", f"customer_id={CUSTOMER}", "--by", "ana", "--reason", "benchmark"


def erasure(work: Path) -> Iterator[tuple[str, str]]:
    tool = Backfill(work, "erasure")
    command = partial(tool.command, with_history=False)
    tool.deliver(stages.generate(work / "stages/full", 365, 10_000))
    command(first := Clock(), "run")
    yield "First build of the year", _shown(first, first)
    others = f"SELECT sum(hash({stages.COMPARED['mart.orders']})) FROM mart.orders WHERE NOT {HERS}"
    before, days = _value(tool, others), _value(tool, f"SELECT count(DISTINCT day) FROM mart.orders WHERE {HERS}")

    seen = command(clock := Clock(), "erase", "orders", *REQUEST)
    yield f"Preview: {seen['rows']} events in {seen['files']} files, for orders on {days} days", _shown(clock, first)
    for source in ("orders", "customers"):
        outcome = command(clock := Clock(), "erase", source, *REQUEST, "--apply")
        yield f"`erase {source} --apply`, which ends {outcome['status']}", _shown(clock, first)
        for owner in outcome["waits_for"]:
            outcome = command(clock := Clock(), "approve", outcome["backfill"], "--by", owner)
            yield f"`approve` by {owner}, which ends {outcome['status']}", _shown(clock, first)
        assert _value(tool, f"SELECT count(*) FROM staging.{source} WHERE {HERS}") == 0
    assert days and _value(tool, others) == before


def _value(tool: Backfill, query: str) -> Any:
    with sql.connect() as db:
        sql.use_published(db, tool.warehouse, "published")
        return sql.value(db, query)


def _shown(clock: Clock, first: Clock) -> str:
    share = clock.cpu_seconds / first.cpu_seconds
    return f"{clock.seconds:.1f} s, {clock.cpu_seconds:.1f} CPU s, {share:.2f} of a first build"
