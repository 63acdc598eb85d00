"""Running a request, from landing to the gate. This is the place to start reading."""

from contextlib import suppress
from functools import partial

from backfill_assets.build.validation import validate
from backfill_assets.checks import expectations
from backfill_assets.checks.carried import delivery_failures
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import DAY, dated, describe
from backfill_assets.core.head import Head
from backfill_assets.core.overlaps import is_judged_alike
from backfill_assets.core.recipes import Edit
from backfill_assets.core.requests import Request, kind_of, previewed
from backfill_assets.errors import ConflictError, UsageError, suggest
from backfill_assets.landing.pulls.land import pull_missing
from backfill_assets.landing.scan import land
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import now
from backfill_assets.store import views
from backfill_assets.workflow import planning, scoping
from backfill_assets.workflow.advance import advance
from backfill_assets.workflow.command import command
from backfill_assets.workflow.editions import check_readings
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workflow.replay import check_inherited
from backfill_assets.workflow.scheduled import run_scheduled
from backfill_assets.workspace import Workspace


def run(ws: Workspace, request: Request) -> Outcome:
    """Land, plan, build, check, and publish or hold."""
    request = checked(ws, request)
    with command(ws, first=partial(land_and_expire, ws, request)) as outcome:
        if request.mode == "scheduled":
            run_scheduled(ws, request, outcome)
            return outcome
        edit, notes = draft_with_pulls(ws, request)
        outcome.notes += notes
        if not edit and request.days and not request.scope:
            outcome.notes.append(f"Already done: {describe(request.days)} is published, and nothing is pending for it.")
        if edit or request.days:
            backfill = pin(ws, request, edit, outcome)
            if backfill.kind == "correction" and not request.kind and _only_adds_tables(edit):
                outcome.notes.append(
                    f"{backfill.id} only adds tables. It is called a correction because its days are already published."
                )
            outcome.results.append(advance(ws, backfill.number))
    return outcome


def land_and_expire(ws: Workspace, request: Request, outcome: Outcome, *, only_late: bool = False) -> bool:
    """Take what is new, and ask for what `retain_days` erases. Returns whether that must go before any build."""
    outcome.notes += take_deliveries(ws, request)
    expires = any(column.retain_days for source in ws.settings.sources.values() for column in source.columns.values())
    if not expires or request.mode == "preview" or ws.is_scratch:
        return False
    from backfill_assets.workflow.erasure import requests  # the readers are slow to import

    due = requests.due_by_age(ws, request.by)
    late = [expiry for expiry in due if requests.has_late_values(ws, expiry)]
    for expiry in late if only_late else due:
        requests.ask(ws, expiry, outcome)
    return bool(late)


def _only_adds_tables(edit: Edit) -> bool:
    return bool(edit.logic) and not any(edit.replaces.values()) and not edit.but(logic={}, terms=frozenset())


def dry_run(ws: Workspace, request: Request) -> tuple[Head, Candidate, list[str]]:
    """What a `checked` request would build. New files are landed, as only their rows say which days they touch."""
    with ws.writing():
        notes, head = land(ws.landing), ws.head()
        edit, drafted = planning.draft(ws, head, request)
        plan = planning.plan(ws, head, edit)
        return head, ws.builder.build(plan, only=previewed(request, plan.recipe), dry=True), notes + drafted


def take_deliveries(ws: Workspace, request: Request) -> list[str]:
    """Land what is new, and look once at what an older format left. Returns what a person should know."""
    return land(ws.landing, request) + check_inherited(ws) + check_readings(ws, request)


def draft_with_pulls(ws: Workspace, request: Request) -> tuple[Edit, list[str]]:
    """Only the draft knows which other days the request's windows read, and those may have to be pulled first."""
    head = ws.head()
    edit, notes = planning.draft(ws, head, request)
    if pull_missing(ws.landing, edit.days | head.recipe.days):
        edit, notes = planning.draft(ws, head, request)
    if request.days and not (edit.logic or edit.formulas):
        # Days need not wait for an edit to the terms that is with its owners already.
        held = (backfill.edit.terms for backfill in backfills.in_state(ws.ledger, "held") if not backfill.request.days)
        edit = edit.but(terms=edit.terms.difference(*held))
    return edit, notes


def pin(ws: Workspace, request: Request, edit: Edit, outcome: Outcome, launch: str | None = None) -> Backfill:
    """Record a request with its edit, unless an open backfill is already doing the same."""
    head = ws.head()
    with ws.ledger.lock("requests"):
        for twin in backfills.in_state(ws.ledger, *OPEN) if edit and request.mode != "preview" else ():
            is_taken = launch and twin.launch and twin.state == "building"
            if is_taken or not is_judged_alike(twin.request, request):
                continue
            if planning.rebased(ws, head, twin).causes == edit.causes and not _is_outdated(ws, head, twin):
                doing = "is in flight" if twin.state == "building" else f"is already {twin.state}"
                outcome.notes.append(f"The same backfill {doing}, as {twin.id}. This run goes on with it.")
                with suppress(ConflictError), ws.ledger.write() as transaction:
                    joined = twin.but(launch=launch or twin.launch)
                    if twin.state != "building" and request.by not in twin.requesters:
                        joined = joined.but(joined_by=(*twin.joined_by, request.by))
                    return twin if joined == twin else backfills.save(transaction, joined)
        kind = kind_of(request, edit, head.recipe)
        backfill = Backfill(kind=kind, request=request, edit=edit, today=ws.today, created_at=now(), launch=launch)
        with ws.ledger.write() as transaction:
            backfill = backfills.add(transaction, backfill)
            events.record(transaction, "requested", request.by, backfill=backfill.number, note=request.reason)
            if request.canary:
                events.record(transaction, "canary", request.by, backfill=backfill.number)
        return backfill


def _is_outdated(ws: Workspace, head: Head, twin: Backfill) -> bool:
    """Whether a source that failed it has had files since, which may fail it even if a new plan takes none of them."""
    failed = {failure.table for failure in delivery_failures(twin.findings)}
    sources = planning.sources(ws, {**head.recipe.logic, **twin.edit.logic}) if failed else {}
    return any(
        batch.landed_at > twin.created_at
        for name, source in sources.items()
        if f"raw.{name}" in failed and (twin.request.scope or not source.reading.day)
        for batch in source.batches.values()
    )


def checked(ws: Workspace, request: Request) -> Request:
    """Refuse a wrong request before anything lands, and give a trial its one day."""
    for text in request.expect:
        expectations.validate(text, ws.project)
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
    if request.scope:
        request = request.but(scope=scoping.resolved(ws, request.scope))
    days = dated(request.days)
    newest = ws.today - DAY if ws.settings.start < ws.today == ws.last_day else ws.last_day  # today may be empty
    return request.but(days=frozenset([min(days, default=newest)]) if request.trial else days)


def _check_where(ws: Workspace, request: Request) -> None:
    tables = ws.release().tables if request.where else {}
    columns = {name for versions in tables.values() for name in views.columns(versions)}
    for name, _ in request.where:
        if columns and name not in columns:
            raise UsageError(f"No table has a column {name}. {suggest(name, columns)}")
