"""Running a backfill: the calls that the command line and Dagster share.

`run` does everything in one call: the command line, the schedule, and `release` materialized by itself.
A backfill from the Dagster UI takes three, since its days are spread over runs:

1. `launch(ws, request, key)` pins the recipe. Every run of the backfill calls it with the same key (the root backfill
   id, or the run id of a one-day launch) and the whole backfill's days; only the first call lands and plans.
2. `build_part(ws, backfill, wanted)` builds or reuses some days of some tables, and runs their daily checks.
3. `finish(ws, backfill)` completes the footprint, gates, and publishes or holds. It trusts nothing about earlier runs.

`interrupted` notes why a launched backfill stopped, for `status`. Other decisions are in `decisions.py`.
Each call returns an `Outcome`, whose steps list the versions and findings to record in Dagster.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date

from backfill_assets.build.builder import build
from backfill_assets.build.editions import check_readings
from backfill_assets.build.replay import check_inherited
from backfill_assets.build.validation import validate
from backfill_assets.checks import expectations
from backfill_assets.checks.deliveries import check_deliveries
from backfill_assets.checks.review import Review
from backfill_assets.checks.tables import check_tables
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import UNPARTITIONED, describe
from backfill_assets.core.recipes import Edit, Recipe
from backfill_assets.core.requests import Kind, Request
from backfill_assets.errors import ConflictError, UsageError, suggest
from backfill_assets.landing.catalog import catalog
from backfill_assets.landing.pulls.land import pull_missing
from backfill_assets.landing.scan import land
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import now
from backfill_assets.plan import edits
from backfill_assets.plan.term_edits import proposal
from backfill_assets.release import gate
from backfill_assets.release.advance import advance, command, current, wait
from backfill_assets.release.daily import run_daily
from backfill_assets.release.outcome import Outcome, Step
from backfill_assets.store import views
from backfill_assets.workspace import Workspace


def run(ws: Workspace, request: Request) -> Outcome:
    """Land, plan, build, check, gate and publish."""
    request = checked(ws, request)
    with command(ws) as outcome:
        outcome.notes += land(ws, request) + check_inherited(ws) + check_readings(ws, request)
        if request.is_scheduled:
            run_daily(ws, request, outcome)
            return outcome
        edit, notes = _draft(ws, request)
        outcome.notes += notes
        if not edit and request.days:
            outcome.notes.append(f"Already done: {describe(request.days)} is published, and nothing is pending for it.")
        if edit or request.days:
            backfill = pin(ws, request, edit, outcome)
            outcome.steps.append(advance(ws, backfill.number))
    return outcome


def launch(ws: Workspace, request: Request, key: str) -> Backfill:
    """The backfill that a Dagster launch feeds. If the project's limits stop it, it is held before it is built."""
    if ws.settings.team.store_url_env and not backfills.of_launch(ws.ledger, key):
        _help_to_land(ws, request)
    with ws.ledger.lock(f"launch-{re.sub(r'[^A-Za-z0-9]', '', key)}"):
        if found := backfills.of_launch(ws.ledger, key):
            return found
        with command(ws) as outcome:
            request = checked(ws, request)
            land(ws, request)
            check_inherited(ws)
            check_readings(ws, request)
            backfill = pin(ws, request, _draft(ws, request)[0], outcome, key)
            base, rules = current(ws)
            limits = gate.before_building(ws, base, backfill, rules)
            if gate.verdict(limits) != "pass":
                return wait(ws, backfill, backfill.but(state="held", findings=limits, objected=backfill.edit)).backfill
            return backfill


def _help_to_land(ws: Workspace, request: Request) -> None:
    """The first runs of a backfill each take a share of the files, instead of waiting for the one that pins it."""
    checked(ws, request)
    land(ws)
    for logic in ws.project.logic.values():
        if logic.kind == "raw":
            catalog(ws, logic)


def build_part(ws: Workspace, backfill: Backfill, wanted: Mapping[str, Iterable[date]]) -> Outcome:
    """Build some days (UNPARTITIONED for an unpartitioned table), and check them.

    The one step has the wanted versions that exist, and its backfill has these days' findings alone. A day that a
    `fail` finding names must not be shown as materialized; a `hold` is for `finish` to decide. Status `held` means
    that nothing was built, because the backfill may not start yet.
    """
    with command(ws) as outcome:
        backfill = backfills.get(ws.ledger, backfill.number)
        base, rules = current(ws)
        limits = gate.before_building(ws, base, backfill, rules) if backfill.state == "held" else []
        if gate.verdict(limits) != "pass":
            outcome.steps.append(Step(backfill, {}, is_news=False))
            return outcome
        if backfill.state in {"rejected", "superseded"}:
            raise UsageError(f"Backfill {backfill.id} was {backfill.state}. Launch a new one.")
        edit = gate.rebased(ws, backfill, base, rules)
        wanted = {table: set(days) for table, days in wanted.items()}
        candidate = build(ws, base, edits.apply(ws, base.recipe, edit, rules), edit, only=wanted)
        review = Review(ws, candidate, backfill.request, rules, proposal(ws, base).in_force(edit.terms), wanted)
        days = set().union(*wanted.values())
        refused = [
            finding
            for finding in check_deliveries(review)
            if finding.status == "fail" and (not finding.days or finding.days & days)
        ]
        part = backfill.but(state="building", findings=[*candidate.faults, *refused, *check_tables(review)])
        shown = {table: {day: candidate.tables[table][day] for day in on} for table, on in review.scope.items() if on}
        if gate.verdict(part.findings) == "failed":
            part = part.but(state="failed")
            with suppress(ConflictError), ws.ledger.lock(f"backfill-{backfill.number}"):
                latest = backfills.get(ws.ledger, backfill.number)
                earlier = [finding for finding in latest.blocking if finding not in part.findings]
                wait(ws, latest, latest.but(state="failed", findings=[*earlier, *part.blocking]))
        outcome.steps.append(Step(part, shown))
    return outcome


def finish(ws: Workspace, backfill: Backfill) -> Outcome:
    """Also resumes a backfill that was cancelled, crashed, or waits for something other than an approval."""
    with command(ws) as outcome:
        outcome.steps.append(advance(ws, backfill.number))
    return outcome


def interrupted(ws: Workspace, key: str, why: str) -> None:
    """Note why a launch's backfill stopped short of the gate, if it did."""
    backfill = backfills.of_launch(ws.ledger, key)
    if backfill and backfill.state == "building" and backfill.note != why:
        with suppress(ConflictError), ws.ledger.write() as transaction:
            backfills.save(transaction, backfill.but(note=why))


def pin(ws: Workspace, request: Request, edit: Edit, outcome: Outcome, key: str | None = None) -> Backfill:
    """Record a request with its edit, unless an open backfill is already doing the same."""
    base, rules = current(ws)
    with ws.ledger.lock("requests"):
        for twin in backfills.in_state(ws.ledger, *OPEN) if edit and not request.is_preview else ():
            # Asking again without its conditions does not get a backfill past them.
            is_stricter = twin.request.hold or (twin.request.has_conditions and not request.has_conditions)
            alike = is_stricter or _conditions(twin.request) == _conditions(request)
            is_taken = key and twin.launch and twin.state == "building"
            if alike and not is_taken and gate.rebased(ws, twin, base, rules).causes == edit.causes:
                doing = "is in flight" if twin.state == "building" else f"is already {twin.state}"
                outcome.notes.append(f"The same backfill {doing}, as {twin.id}. This run goes on with it.")
                with suppress(ConflictError), ws.ledger.write() as transaction:
                    return backfills.save(transaction, twin.but(launch=key)) if key else twin
        backfill = Backfill(
            kind=_kind(request, edit, base.recipe),
            request=request,
            edit=edit,
            today=ws.today,
            created_at=now(),
            launch=key,
        )
        with ws.ledger.write() as transaction:
            backfill = backfills.add(transaction, backfill)
            events.record(transaction, "requested", request.by, backfill=backfill.number, note=request.reason)
            if request.canary:
                events.record(transaction, "canary", request.by, backfill=backfill.number)
        return backfill


def checked(ws: Workspace, request: Request) -> Request:
    """Refuse a wrong request before anything lands, and give a trial its one day."""
    for text in request.expect:
        expectations.parse(text, ws.project)
    for table in request.select:
        if table not in ws.project.logic:
            raise UsageError(f"There is no table {table}. {suggest(table, ws.project.logic)}")
    if request.from_date and not ws.settings.start < request.from_date <= ws.today:
        raise UsageError(
            f"The from-date must be after {ws.settings.start} and no later than {ws.today}. Choose another."
        )
    if request.from_date:
        validate(ws.project, only_logic=True)  # The new logic may have no day yet on which to fail.
    if request.series != Request().series and request.kind != "migration":
        raise UsageError("A series is started by a migration. Add --kind migration, or leave out --series.")
    _check_where(ws, request)
    days = request.days - {UNPARTITIONED}
    return request.but(days=frozenset([min(days, default=ws.last_day)]) if request.trial else days)


def _draft(ws: Workspace, request: Request) -> tuple[Edit, list[str]]:
    """Only the draft knows which other days the request's windows read, and those may have to be pulled first."""
    base, rules = current(ws)
    edit, notes = edits.draft(ws, base.recipe, request, rules)
    if pull_missing(ws, edit.days | base.recipe.days):
        edit, notes = edits.draft(ws, base.recipe, request, rules)
    if request.days and not (edit.logic or edit.formulas):
        # Days need not wait for an edit to the terms that is with its owners already.
        held = (backfill.edit.terms for backfill in backfills.in_state(ws.ledger, "held") if not backfill.request.days)
        edit = edit.but(terms=edit.terms.difference(*held))
    return edit, notes


def _check_where(ws: Workspace, request: Request) -> None:
    tables = ws.release().tables if request.where else {}
    columns = {name for versions in tables.values() for name in views.columns(versions)}
    for name, _ in request.where:
        if columns and name not in columns:
            raise UsageError(f"No table has a column {name}. {suggest(name, columns)}")


def _conditions(request: Request) -> tuple[object, ...]:
    """What, beside the edit, decides how a backfill is judged."""
    return request.kind == "coverage", request.hold, request.canary, request.expect


def _kind(request: Request, edit: Edit, recipe: Recipe) -> Kind:
    if request.from_date:
        return "definition"
    if request.kind or request.is_daily:
        return request.kind or "daily"
    restates = not request.days.isdisjoint(recipe.days) or not edit.logic.keys().isdisjoint(recipe.logic)
    return "correction" if restates or edit.formulas or edit.rebuild else "coverage"
