"""Building published days again with their recorded logic, to check them or to explain a change."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date

from backfill_assets.build.compare import differing_versions
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.events import Decisions
from backfill_assets.core.plans import Plan, apply
from backfill_assets.core.recipes import Edit, Recipe, edit_between
from backfill_assets.core.releases import Release
from backfill_assets.ledger import suspects
from backfill_assets.workflow import planning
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
    plan = Plan(Release(), Edit(start=recipe.start), recipe, planning.catalogs(ws, recipe.logic))
    return ws.builder.build(plan, only=wanted, reuse=False, chunk_days=chunk_days)


def with_old_logic(ws: Workspace, old: Release, new: Recipe, wanted: Mapping[str, Iterable[date]]) -> Candidate:
    """Build a newer recipe's rows with an older release's logic. The versions go into the cache, and no release."""
    back = Edit(start=new.start, logic=edit_between(new, old.recipe).logic)
    with ws.writing():
        catalogs = planning.catalogs(ws, old.recipe.logic, new.logic)
        recipe = apply(new, back, Decisions(), ws.head().proposal, catalogs)
        return ws.builder.build(Plan(old, back.emptied(), recipe, catalogs), only=wanted)


def recheck(ws: Workspace, live: Release, wanted: Mapping[str, Collection[date]], chunk_days: int) -> Replayed:
    """Replay some published days in a scratch copy. The ledger notes those that differ, for a correction to take."""
    with ws.scratch() as copy:
        again = replay(copy, live.recipe, wanted, chunk_days)
        failed = {table: set(days) - again.tables[table].keys() for table, days in wanted.items()}
        differing, size = {}, ws.settings.engine.chunk_days
        for table, days in wanted.items():
            built = set(days) - failed[table]
            differing[table] = set(
                differing_versions(copy.engine, live.tables[table], again.tables[table], built, size)
            )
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
