"""The plan of a request: what a run would build, why, and whom it concerns."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

from backfill_assets.checks.deliveries import undelivered
from backfill_assets.core.backfills import OPEN
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import describe
from backfill_assets.core.head import Head
from backfill_assets.core.plans import remaining
from backfill_assets.core.recipes import Edit, Recipe
from backfill_assets.core.requests import Request
from backfill_assets.ledger import backfills
from backfill_assets.ledger.database import Ledger
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class TablePlan:
    reasons: dict[str, list[date]]
    """The days to build, by why. For a model this is the most: an unchanged input stops the cascade."""
    reused: list[date]
    """The days asked for or reached that are built already."""
    rows: int | None
    """About how many rows the days to build will have."""

    @property
    def days(self) -> list[date]:
        return sorted(day for days in self.reasons.values() for day in days)


@dataclass(frozen=True)
class PlanSummary:
    release: int
    tables: dict[str, TablePlan]
    logic: dict[str, str]
    """How each edited table's logic would change."""
    gaps: dict[str, list[date]]
    """For each source, the days being covered that have no data."""
    consumers: dict[str, str | None]
    """Those downstream of a table that may change, with their owners."""
    estimated_seconds: float | None
    notes: list[str]


def summarize(ws: Workspace, request: Request, head: Head, candidate: Candidate, notes: list[str]) -> PlanSummary:
    """What a dry run of the request found."""
    base, decisions, edit = head.release, head.decisions, candidate.edit
    notes += [fault.message for fault in candidate.faults]
    notes += [
        finding.message
        for source in candidate.sources.values()
        for finding in undelivered(ws.settings, ws.ledger, source, decisions)
    ]
    for waiting in backfills.in_state(ws.ledger, *OPEN):
        if shared := remaining(waiting.edit, base.recipe, decisions) & edit:
            doing = "in flight" if waiting.state == "building" else waiting.state
            notes.append(f"{'This' if edit <= shared else 'Part of this'} is already {doing}, as {waiting.id}.")
    if candidate.ending:
        notes.append(f"{describe(candidate.ending)} has ended, and will be judged as a whole.")
    if edit.incomplete:
        notes.append(f"{describe(edit.incomplete)} has not ended, and will be marked as incomplete.")
    if request.days and not edit and not request.scope:
        notes.append(f"Already done: {describe(request.days)} is published, and nothing is pending for it.")

    tables = {table: _table(candidate, table, request) for table in candidate.graph.order}
    touched = {table for table, table_plan in tables.items() if table_plan.reasons or candidate.moved[table]}
    touched |= {table for table, timeline in edit.logic.items() if not timeline}
    gaps = {
        name: sorted(
            day
            for day, version in candidate.tables[f"raw.{name}"].items()
            if not version.rows and day in edit.days | request.days and day not in candidate.recipe.incomplete
        )
        for name, source in candidate.sources.items()
        if source.reading.day
    }
    consumers = ws.settings.consumers
    return PlanSummary(
        base.number,
        {table: table_plan for table, table_plan in tables.items() if table_plan.reasons or table_plan.reused},
        describe_logic_edits(edit, base.recipe),
        {name: days for name, days in gaps.items() if days},
        {name: consumer.owner for name, consumer in consumers.items() if touched.intersection(consumer.reads)},
        _seconds(ws.ledger, sum(len(table_plan.days) for table_plan in tables.values())),
        notes,
    )


def describe_logic_edits(edit: Edit, before: Recipe) -> dict[str, str]:
    """For each table or metric whose logic an edit changes, which kind of change it is."""
    changes = {}
    edited = edit.logic if before.logic else {}  # a first release has nothing to change
    for table, timeline in edited.items():
        if not timeline:
            changes[table] = "is removed"
        elif table in edit.series.values():
            changes[table] = f"starts as a new series beside {timeline[-1].logic.declared_as} (a migration)"
        elif table not in before.logic:
            changes[table] = "is new"
        elif len(timeline) > 1:
            changes[table] = f"uses its edited logic from {timeline[-1].since} on; earlier days keep the old"
        else:
            changes[table] = "uses its edited logic for all history (a correction)"
    return changes | dict.fromkeys(edit.formulas, "uses its edited formula for all history (a correction)")


def _table(candidate: Candidate, table: str, request: Request) -> TablePlan:
    stale, reused = candidate.footprint[table], candidate.reused[table]
    if candidate.graph.logic(table).reading and not candidate.missing[table]:
        stale, reused = candidate.moved[table], set()  # the plan has computed these, so it knows which days move
    reasons = defaultdict(list)
    for day in sorted(stale.keys() - reused):
        reasons[str(stale[day])].append(day)
    standing = request.days.intersection(candidate.tables[table]) - stale.keys()
    return TablePlan(dict(reasons), sorted(reused | standing), _rows(candidate, table, stale.keys() - reused))


def _rows(candidate: Candidate, table: str, days: set[date]) -> int | None:
    """A day has as many rows as it had, a new one as many as most; staging has at most what landed."""
    known = {**candidate.published(table), **candidate.tables[table]}
    filled = [version.rows for version in known.values() if version.rows]
    logic = candidate.graph.logic(table)
    if not filled and logic.kind == "staging" and not logic.parent:
        return _rows(candidate, candidate.graph.upstream(table)[0], days)
    if not filled and not days <= known.keys():
        return None
    usual = sum(filled) // max(len(filled), 1)
    return sum(known[day].rows if day in known else usual for day in days)


def _seconds(ledger: Ledger, days: int) -> float | None:
    """From the time that recent backfills took for each day of each table."""
    recent = [headline for headline in backfills.headlines(ledger) if headline["built_days"]][-20:]
    built_days = sum(headline["built_days"] for headline in recent)
    return days * sum(headline["seconds"] for headline in recent) / built_days if recent else None
