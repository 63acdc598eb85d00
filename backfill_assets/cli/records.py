"""The JSON of `show`, `status` and `plan`. Scripts rely on these fields, so they are only ever added to."""

from typing import Any

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.findings import Finding
from backfill_assets.core.scopes import by_column
from backfill_assets.explain import fault_sections
from backfill_assets.explain.preview import PlanSummary
from backfill_assets.explain.status import Status, next_step
from backfill_assets.workflow.outcome import days_to_json, finding_to_json
from backfill_assets.workspace import Workspace


def of_backfill(ws: Workspace, backfill: Backfill) -> dict[str, Any]:
    changed = backfill.change.changed if backfill.change else {}
    traces = fault_sections.traces_of(ws, backfill)

    def trace_of(finding: Finding) -> dict[str, Any] | None:
        return next((fault_sections.to_json(trace) for trace in traces if trace.finding == finding), None)

    return {
        "backfill": backfill.id,
        "status": backfill.state,
        "kind": backfill.kind,
        "days": days_to_json(backfill.request.days),
        "scope": by_column(backfill.request.scope),
        "reason": backfill.request.reason,
        "requested_by": backfill.request.by,
        "requested_at": backfill.created_at,
        "release": backfill.release,
        "changed": {table: days_to_json(days) for table, days in changed.items() if days},
        "removed": backfill.change.removed if backfill.change else [],
        "incomplete": days_to_json(backfill.change.outline.incomplete) if backfill.change else [],
        "waits_for": backfill.waits_for,
        "findings": [finding_to_json(finding) | {"trace": trace_of(finding)} for finding in backfill.findings],
        "next": next_step(ws, backfill) if backfill.state in OPEN else None,
    }


def of_status(ws: Workspace, status: Status) -> dict[str, Any]:
    def rows(what: Any) -> dict[str, Any]:
        return {"logic": what} if isinstance(what, str) else vars(what) | {"days": days_to_json(what.days)}

    return {
        "release": status.live.number or None,
        "published_at": status.live.published_at or None,
        "days": days_to_json(status.live.outline.days),
        "incomplete": days_to_json(status.live.outline.incomplete),
        "uncovered": status.uncovered,
        "waiting": [of_backfill(ws, backfill) for backfill in status.waiting],
        "unlanded": status.unlanded,
        "unmarked": status.unmarked,
        "pending": [rows(pending) for pending in status.pending],
        "outside": [rows(outside) for outside in status.outside],
        "declined": [rows(declined.what) | {"why": declined.why} for declined in status.declined],
        "refused": [finding_to_json(finding) for finding in status.refused],
        "edits": status.edits,
        "closed": status.closed,
        "frozen": {name: {"by": event.by, "reason": event.note} for name, event in status.frozen.items()},
        "behind": list(status.behind),
        "releases_behind": status.behind,
    }


def of_plan(plan: PlanSummary) -> dict[str, Any]:
    tables = {
        table: {
            "days": days_to_json(table_plan.days),
            "reasons": {why: days_to_json(days) for why, days in table_plan.reasons.items()},
            "reused": days_to_json(table_plan.reused),
            "rows": table_plan.rows,
        }
        for table, table_plan in plan.tables.items()
    }
    return vars(plan) | {"release": plan.release or None, "tables": tables}
