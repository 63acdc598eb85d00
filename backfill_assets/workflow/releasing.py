"""Publishing: one compare-and-swap in the ledger makes a candidate the next release."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import sqlalchemy as sa

from backfill_assets.checks.anchors import Anchors
from backfill_assets.checks.contracts import Contract
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.contracts import Formula, Metric
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.identity import Who
from backfill_assets.core.lifecycle import Trigger
from backfill_assets.core.periods import Period, around
from backfill_assets.core.releases import Summary
from backfill_assets.core.terms import Terms
from backfill_assets.core.versions import Tables, Versions
from backfill_assets.ledger import releases, schema
from backfill_assets.ledger.database import Transaction
from backfill_assets.ledger.releases import Entries, StoredRelease
from backfill_assets.project.revision import revision
from backfill_assets.store.calculator import Calculator
from backfill_assets.workflow.gate import Attempt
from backfill_assets.workflow.transitions import transition
from backfill_assets.workspace import Workspace


def publish(ws: Workspace, backfill: Backfill, attempt: Attempt) -> Backfill:
    """Publish an attempt that passed. Raises ConflictError if its base or the decisions are no longer current."""
    assert attempt.verdict == "pass" and attempt.review.only is None
    change = attempt.candidate.change
    entries = releases.entries_for(change, attempt.candidate.recipe.admitted)
    contracts = {contract.name: contract for contract in attempt.contracts if not contract.is_leaving}
    base = ws.release(change.base)
    entries[schema.figures] = _figure_edits(attempt.review.calculator, base, contracts)
    entries |= _anchor_edits(base, contracts, attempt.findings)
    summary = Summary(
        outline=change.outline,
        metrics={name: contract.metric for name, contract in contracts.items()},
        terms=_with_formulas(attempt.review.terms, change.outline.formulas),
        aged_through=_aged_through(attempt),
        required={
            table: attempt.review.required(table).model_dump(include={"key", "not_null"})
            for table in change.outline.logic
            if not table.startswith("raw.")
        },
    )
    with ws.ledger.write() as transaction:
        return write_release(transaction, ws, backfill, summary, entries, attempt.review.decisions.count)


def write_release(
    transaction: Transaction,
    ws: Workspace,
    backfill: Backfill,
    summary: Summary,
    entries: Mapping[sa.Table, Entries],
    decision_count: int,
    trigger: Trigger = "publish",
    by: Who | None = None,
    **data: Any,
) -> Backfill:
    change, request = backfill.change, backfill.request
    assert change is not None
    summary = summary.but(today=ws.today, changed=change.changed, revision=revision(ws.project.root))
    number = releases.swap_head(transaction, change.base, decision_count)
    backfill = backfill.but(release=number)
    backfill = transition(transaction, backfill, trigger, by or request.by, release=number, note=request.reason, **data)
    releases.add(transaction, summary.but(number=number, backfill=backfill.number), entries)
    return backfill


def reported_anew(
    ws: Workspace, release: StoredRelease, tables: Tables, changed: Mapping[str, Iterable[date]]
) -> Entries:
    """A release's figures for the periods of some days, from these tables. An erasure parts the two."""
    calendars, figures = ws.terms_of(release).calendars, dict[tuple[str, str], str | None]()
    for name, metric in release.summary.metrics.items():
        versions, days = tables.get(metric.model, {}), changed.get(metric.model, ())
        periods = around(days, versions, metric.grain, calendars)
        figures |= {(name, period.name): None for period in periods.values()}
        figures |= _stored_figures(ws.calculator, name, metric, versions, periods)
    return figures


def _stored_figures(
    calculator: Calculator, name: str, metric: Metric, versions: Versions, periods: Mapping[date, Period]
) -> dict[tuple[str, str], str]:
    stored = {}
    for period, values in calculator.compute(metric, versions, periods).items():
        if listed := sorted(([list(segment), value] for segment, value in values.items()), key=str):
            body = {"first": period.first, "last": period.last, "by": metric.by, "values": listed}
            stored[name, period.name] = json.dumps(body, default=str)
    return stored


def _with_formulas(terms: Terms, formulas: Mapping[str, Formula]) -> Terms:
    """The terms with the published formulas, in place of any edit to one that still waits."""
    metrics = {
        name: metric.model_copy(update=formulas.get(name, metric.formula)._asdict())
        for name, metric in terms.metrics.items()
    }
    return terms.model_copy(update={"metrics": metrics})


def _aged_through(attempt: Attempt) -> dict[str, date]:
    """Days keep their age under a wider window, unless an owner has signed for their getting younger."""
    review, candidate = attempt.review, attempt.candidate
    if not (candidate.edit.logic or candidate.edit.formulas):
        return candidate.base.summary.aged_through
    successors = {table: table for table in candidate.recipe.logic}
    successors |= {
        contract.metric.model: contract.as_published.model for contract in attempt.contracts if contract.is_redefined
    }
    signed = {finding.table for finding in attempt.findings if finding.check == BuiltIn.AGEING and finding.cleared_by}
    kept = {new: old for new, old in successors.items() if old in candidate.base.recipe.logic and new not in signed}
    return review.published_ages.carried_to(candidate.graph, kept, review.terms.today)


def _anchor_edits(
    base: StoredRelease, contracts: Mapping[str, Contract], findings: list[Finding]
) -> dict[sa.Table, Entries]:
    ids: dict[tuple[str, str], str] = {}
    drifts: dict[tuple[str, str], str] = {}
    for name, contract in contracts.items():
        by_day, by_period = Anchors(contract).after_publishing(findings)
        ids |= {(name, day): id for day, id in by_day.items()}
        drifts |= {(name, period): drift for period, drift in by_period.items()}
    return {
        schema.anchors: releases.entries_to_reach(base.entries(schema.anchors), ids),
        schema.drifts: releases.entries_to_reach(base.entries(schema.drifts), drifts),
    }


def _figure_edits(calculator: Calculator, base: StoredRelease, contracts: Mapping[str, Contract]) -> Entries:
    """The figures that this release reports anew: those of the periods that changed, or all of a new formula."""
    have = base.entries(schema.figures)
    reported = {metric for metric, _ in have}
    edits: dict[tuple[str, str], str | None] = {key: None for key in have if key[0] not in contracts}
    for contract in contracts.values():
        old = base.summary.metrics.get(contract.name)
        is_same = old and old.definition == contract.metric.definition and contract.name in reported
        calendars = contract.review.terms.calendars.keys() | contract.review.head.proposal.published.calendars
        anew = not is_same or contract.metric.grain in calendars
        if anew:
            edits |= {key: None for key in have if key[0] == contract.name}
        edits |= {(contract.name, period.name): None for period in contract.periods(contract.changed).values()}
        periods = contract.periods(contract.new) if anew else contract.around(contract.changed, contract.new)
        edits |= _stored_figures(calculator, contract.name, contract.metric, contract.new, periods)
    return {key: value for key, value in edits.items() if have.get(key) != value}
