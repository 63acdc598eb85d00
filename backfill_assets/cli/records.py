"""The JSON of `show`, `status` and `plan`. Scripts rely on these fields, so they are only ever added to."""

from typing import Any

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.explain.preview import PlanSummary
from backfill_assets.explain.status import Status, next_step
from backfill_assets.workflow.outcome import days_to_json, finding_to_json
from backfill_assets.workspace import Workspace


def of_backfill(ws: Workspace, backfill: Backfill) -> dict[str, Any]:
    changed = backfill.change.changed if backfill.change else {}
    return {
        "backfill": backfill.id,
        "status": backfill.state,
        "kind": backfill.kind,
        "days": days_to_json(backfill.request.days),
        "reason": backfill.request.reason,
        "requested_by": backfill.request.by,
        "requested_at": backfill.created_at,
        "release": backfill.release,
        "changed": {table: days_to_json(days) for table, days in changed.items() if days},
        "removed": backfill.change.removed if backfill.change else [],
        "waits_for": backfill.waits_for,
        "findings": [finding_to_json(each) for each in backfill.findings],
        "next": next_step(ws, backfill) if backfill.state in OPEN else None,
    }


def of_status(ws: Workspace, found: Status) -> dict[str, Any]:
    def rows(each: Any) -> dict[str, Any]:
        return {"logic": each} if isinstance(each, str) else vars(each) | {"days": days_to_json(each.days)}

    return {
        "release": found.live.number or None,
        "published_at": found.live.published_at or None,
        "days": days_to_json(found.live.outline.days),
        "uncovered": found.uncovered,
        "waiting": [of_backfill(ws, each) for each in found.waiting],
        "unlanded": found.unlanded,
        "unmarked": found.unmarked,
        "pending": [rows(each) for each in found.pending],
        "outside": [rows(each) for each in found.outside],
        "declined": [rows(each.what) | {"why": each.why} for each in found.declined],
        "refused": [finding_to_json(each) for each in found.refused],
        "edits": found.edits,
        "closed": found.closed,
        "frozen": {name: {"by": event.by, "reason": event.note} for name, event in found.frozen.items()},
        "behind": found.behind,
    }


def of_plan(plan: PlanSummary) -> dict[str, Any]:
    tables = {
        table: {
            "days": days_to_json(each.days),
            "reasons": {why: days_to_json(days) for why, days in each.reasons.items()},
            "reused": days_to_json(each.reused),
            "rows": each.rows,
        }
        for table, each in plan.tables.items()
    }
    return vars(plan) | {"release": plan.release or None, "tables": tables}
