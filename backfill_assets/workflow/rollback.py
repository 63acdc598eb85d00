"""A rollback. No one signs it, so it loosens no term, replaces no owner and makes no day younger."""

from datetime import date
from typing import Any

from backfill_assets.core.ageing import Ages
from backfill_assets.core.amendments import amendments
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.backlog import batches_within
from backfill_assets.core.candidate import changed_days
from backfill_assets.core.catalog import raw_logic
from backfill_assets.core.contracts import Formula, Metric
from backfill_assets.core.days import describe
from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.graph import Graph
from backfill_assets.core.head import Head
from backfill_assets.core.identity import Who
from backfill_assets.core.permissions import why_not_decide, why_not_sign
from backfill_assets.core.recipes import Edit, Recipe, edit_between, formula_key, keys_to_decline, logic_key
from backfill_assets.core.releases import Change, Release, Summary
from backfill_assets.core.requests import Request
from backfill_assets.core.terms import Terms
from backfill_assets.errors import NotAllowedError, UsageError
from backfill_assets.ledger import erasures, releases, schema
from backfill_assets.ledger.database import now
from backfill_assets.store.calculator import Calculator
from backfill_assets.workflow import planning
from backfill_assets.workflow.command import command
from backfill_assets.workflow.outcome import Outcome, Result
from backfill_assets.workflow.releasing import reported_anew, write_release
from backfill_assets.workflow.shown import require_live
from backfill_assets.workspace import Workspace

_WHO_SIGNS = {"review", "owners"}
"""An earlier provider, or fewer signers, could leave no one who is able to sign."""


def roll_back(ws: Workspace, by: Who, reason: str, to: int | None = None, shown: int | None = None) -> Outcome:
    """Publish an earlier release's recipe and versions as a new release, and decline what that undoes.

    If someone publishes meanwhile this fails, and is not tried again: it would undo work that `by` has not seen.
    So does it if the live release is not the one that was `shown`.
    """
    with command(ws) as outcome:
        head = ws.head()
        live, terms = ws.release(head.release.number), head.proposal.in_force()
        if why := why_not_decide(terms, by):
            raise NotAllowedError(why)
        live_tables = live.tables  # loaded first, so that the target reads only the days that differ
        target = ws.release(live.number - 1 if to is None else to)
        if not 0 < target.number < live.number:
            raise UsageError(
                f"Release {live.number} is live, and a rollback restores an earlier one. See `backfill releases`."
                if live.number > 1
                else "There is no earlier release to restore. To take out a delivery, use `backfill retract`."
            )
        if to is not None and live.summary.restores == to:  # as when a script tries again after a crash
            outcome.notes.append(f"Already done: release {live.number} restores release {to}.")
            return outcome
        require_live(live.number, shown)
        undone, then = live.recipe, target.recipe
        edit = edit_between(undone, then)
        maps = (schema.admissions, schema.placements, schema.anchors, schema.drifts, schema.figures)
        entries = {table: releases.entries_to_reach(live.entries(table), target.entries(table)) for table in maps}
        if any(done.at > target.summary.published_at and done.tables for done in erasures.certificates(ws.ledger)):
            # What that release reported still counts rows that were erased since.
            restated = {**target.entries(schema.figures), **reported_anew(ws, target, target.tables, target.tables)}
            entries[schema.figures] = releases.entries_to_reach(live.entries(schema.figures), restated)
        versions: dict[str, dict[date, str | None]] = {}
        for (table, day), id in entries[schema.placements].items():
            versions.setdefault(table, {})[date.fromisoformat(day)] = id
        summary = restored_summary(ws, live, target)
        change = Change(
            base=live.number,
            outline=summary.outline,
            admitted=edit.admit,
            dropped=edit.retract,
            versions=versions,
            changed=changed_days(live_tables, target.tables, {table: set(days) for table, days in versions.items()}),
        )
        request = Request(kind="rollback", by=str(by), reason=reason)
        backfill = Backfill(kind="rollback", request=request, edit=edit, today=ws.today, created_at=now())
        unverified = _unverified(terms, by)
        backfill = backfill.but(change=change, findings=[*unverified, *_warnings(head, change)])
        decision: dict[str, Any] = {"decline": _to_decline(ws, edit, undone, then), "readmit": _to_readmit(edit, then)}
        decision |= {"emergency": True} if unverified else {}
        with ws.ledger.write() as transaction:
            backfill = write_release(
                transaction, ws, backfill, summary, entries, head.decisions.count, "roll back", by, **decision
            )
        restored = {
            table: {day: target.tables[table][day] for day, id in days.items() if id}
            for table, days in versions.items()
            if any(days.values())
        }
        outcome.results.append(Result(backfill, restored))
        outcome.notes.append(
            "What this undid is declined, so no run brings it back. "
            f"To allow it again, or one of its files: backfill readmit {backfill.id} --by NAME"
        )
        if edit.logic or any(then.formulas.get(name, formula) != formula for name, formula in undone.formulas.items()):
            outcome.notes.append("The project's files still have the logic that this undid. Undo it there too.")
    return outcome


def _unverified(terms: Terms, by: Who) -> list[Finding]:
    """The provider may be down just when a bad release must go, so a typed name is flagged and not refused."""
    message = f"It was made under the typed name {by}, though this project requires sign-in. Confirm who made it."
    return [finding("emergency", "warn", None, (), message)] if why_not_sign(terms, by) else []


def _warnings(head: Head, change: Change) -> list[Finding]:
    terms, changed = head.proposal.in_force(), set().union(*change.changed.values())
    changed |= change.outline.incomplete - head.recipe.incomplete
    closed = {day for day in changed if day in head.decisions.closed or terms.is_closed_by_age(day)}
    message = f"It changes {describe(closed)}, which is closed. A rollback does not wait for approval."
    return [finding("closed", "warn", None, closed, message)] if closed else []


def _to_decline(ws: Workspace, edit: Edit, undone: Recipe, then: Recipe) -> dict[str, list[Any]]:
    """Where source settings are undone too, a batch's rows may lie on other days again."""
    sources, slices = planning.sources(ws, then.logic), set(edit.retract)
    for logic in raw_logic(edit.logic):
        if logic.table in undone.logic:
            new, old = (
                planning.catalog(ws, undone.newest(logic.table)).slices.keys(),
                sources[logic.source].slices.keys(),
            )
            recut, never_live = set(map(batch_of, slices & (new - old))), new - undone.admitted
            slices = (slices - (new - old)) | {id for id in old - then.admitted - never_live if batch_of(id) in recut}
    return {
        "slices": sorted(slices),
        "batches": sorted(batches_within(sources, slices)),
        "logic": keys_to_decline(then, {table: undone.logic.get(table, ()) for table in edit.logic}, undone.formulas),
    }


def _to_readmit(edit: Edit, then: Recipe) -> dict[str, list[Any]]:
    logic = [logic_key(table, timeline[-1:]) for table, timeline in edit.logic.items()]
    formulas = [formula_key(name, formula) for name, formula in then.formulas.items()]
    return {"slices": sorted(edit.admit), "batches": sorted(set(map(batch_of, edit.admit))), "logic": logic + formulas}


def restored_summary(ws: Workspace, live: Release, target: Release) -> Summary:
    """What a rollback to `target` would publish."""
    terms = _terms(ws.terms_of(live), ws.terms_of(target), ws.today)
    shared = {table: table for table in target.recipe.logic if table in live.recipe.logic}
    aged = Ages(Graph(live.recipe), live.summary.aged_through).carried_to(Graph(target.recipe), shared, terms.today)
    return target.summary.but(
        restores=target.number,
        terms=terms,
        metrics=_metrics(ws.calculator, live, target, terms),
        outline=target.summary.outline.but(formulas=_formulas(live, target)),
        aged_through=target.summary.aged_through | aged,
    )


def _terms(now: Terms, then: Terms, today: date) -> Terms:
    then = then.with_names_of(now)
    calendars = now.calendars | then.calendars  # the figures that come back were cut by those of their time
    restored = {
        amendment.path: amendment.new
        for amendment in amendments(now, then)
        if (not amendment.loosens and amendment.new is not None and amendment.path[0] not in _WHO_SIGNS)
        or (
            amendment.path[2:] == ("grain",) and amendment.metric and {amendment.old, amendment.new} <= calendars.keys()
        )
    }
    return now.with_values(restored).model_copy(update={"today": max(now.today, today), "calendars": calendars})


def _metrics(calculator: Calculator, live: Release, target: Release, terms: Terms) -> dict[str, Metric]:
    """The target's under today's owners, and those added since that its tables can give."""
    today = terms.metrics | live.summary.metrics
    metrics = {
        name: metric.model_copy(update={"owner": today.get(name, metric).owner or metric.owner})
        for name, metric in target.summary.metrics.items()
    }
    former_formulas = {metric.formula for name, metric in metrics.items() if name not in live.summary.metrics}
    for name, metric in live.summary.metrics.items():
        rows = target.tables.get(metric.model)
        is_added = name not in metrics and metric.formula not in former_formulas
        if rows and is_added and not calculator.problem(metric, rows):
            metrics[name] = metric
    return metrics


def _formulas(live: Release, target: Release) -> dict[str, Formula]:
    """A metric added since keeps its formula too. The next run would otherwise take any from the project's files."""
    models = {timeline[-1].logic.declared_as for timeline in target.recipe.logic.values()}
    kept = {name: formula for name, formula in live.recipe.formulas.items() if formula.model in models}
    return kept | dict(target.recipe.formulas)
