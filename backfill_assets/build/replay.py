"""Building published days again from raw, with their recorded logic, to see whether they come out the same."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date

from backfill_assets import sql
from backfill_assets.build.builder import build
from backfill_assets.build.candidate import Candidate
from backfill_assets.build.compare import Noise, differing_days
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.recipes import Recipe
from backfill_assets.core.versions import Days
from backfill_assets.ledger import suspects
from backfill_assets.ledger.releases import Release
from backfill_assets.store import views
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Replayed:
    again: Candidate
    """Its files are gone, and its counts and faults remain."""
    differing: dict[str, set[date]]
    failed: dict[str, set[date]]
    """The days that could not be built again."""


def replay(
    ws: Workspace, recipe: Recipe, wanted: Mapping[str, Iterable[date]], chunk_days: int | None = None
) -> Candidate:
    """Build some days of a recipe from the landed rows alone, trusting no version. The caller holds `ws.writing()`."""
    return build(ws, Release(ws.ledger, 0), recipe, only=wanted, reuse=False, chunk_days=chunk_days)


def recheck(ws: Workspace, live: Release, wanted: Mapping[str, Collection[date]], chunk_days: int) -> Replayed:
    """Replay some published days in a scratch copy. The ledger notes those that differ, for a correction to take."""
    with ws.scratch() as copy:
        again = replay(copy, live.recipe, wanted, chunk_days)
        failed = {table: set(days) - again.tables[table].keys() for table, days in wanted.items()}
        differing = {
            table: set(_differing(copy, live.tables[table], again.tables[table], set(days) - failed[table]))
            for table, days in wanted.items()
        }
    with ws.ledger.write() as transaction:
        for table, days in wanted.items():
            suspects.clear(transaction, [live.tables[table][day].id for day in days])
            suspects.mark_stale(transaction, [live.tables[table][day].id for day in differing[table]])
    return Replayed(again, differing, failed)


def check_inherited(ws: Workspace) -> list[str]:
    """Recheck, once, the published versions that format 1 built. Returns what a person should know."""
    if ws.is_scratch or not suspects.live(ws.ledger, "unchecked"):
        return []
    import duckdb

    with ws.ledger.lock("recheck"):
        live, unchecked = ws.release(), suspects.live(ws.ledger, "unchecked")
        wanted = {table: days.keys() & live.tables.get(table, {}).keys() for table, days in unchecked.items()}
        if not (wanted := {table: days for table, days in wanted.items() if days}):
            return []
        try:
            failed = recheck(ws, live, wanted, ws.settings.engine.chunk_days).failed
        except (duckdb.IOException, duckdb.InvalidInputException):
            return ["A stored file cannot be read, so history was not checked for stale days. Run `backfill verify`."]
    return [
        f"{table} could not be checked for stale days. `backfill verify --rebuild` says why."
        for table, days in failed.items()
        if days
    ]


def _differing(ws: Workspace, published: Days, rebuilt: Days, days: Collection[date]) -> Iterator[date]:
    by_shape = defaultdict(list)
    for day in sorted(days):
        old, new = published[day], rebuilt[day]
        if old.rows != new.rows or (old.rows and old.shape.columns != new.shape.columns):
            yield day
        elif old.shape.layout == "raw":  # raw is no copy: it is these slices of the landed files
            if old.detail.get("slices") != new.detail.get("slices"):
                yield day
        elif old.rows:
            by_shape[old.shape].append(day)
    for shape, alike in by_shape.items():
        size = len(alike) if shape.layout == "dimension" else ws.settings.engine.chunk_days
        for n in range(0, len(alike), size):
            chunk = alike[n : n + size]
            published_rows, other = (_rows(ws, side, chunk) for side in (published, rebuilt))
            yield from differing_days(ws.db, shape, published_rows, other, Noise()).intersection(chunk)


def _rows(ws: Workspace, table: Days, days: list[date]) -> str:
    """What readers get of these days, with each row's `_day`."""
    if table[days[0]].shape.layout == "dimension":  # `valid_to` is right only if all of it is read
        day = (
            f"greatest(valid_from::DATE, {sql.literal(min(table))})"
            if UNPARTITIONED not in table
            else sql.literal(UNPARTITIONED)
        )
        return f"SELECT {day} AS _day, * FROM ({views.select(ws.store, table)})"
    rows = views.select(ws.store, {day: table[day] for day in days})
    return f"SELECT {sql.literal(UNPARTITIONED) if UNPARTITIONED in days else 'day'} AS _day, * FROM ({rows})"
