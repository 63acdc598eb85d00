"""Signing exactly what was shown: a page carries a candidate's fingerprint, and a decision names it."""

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.values import digest
from backfill_assets.errors import ChangedError
from backfill_assets.ledger import versions
from backfill_assets.workflow.advance import advance
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


def fingerprint(ws: Workspace, backfill: Backfill) -> str:
    """What the gate objects to, and the rows before and after. Others' signatures and other days leave it the same."""
    objections = [
        (finding.key, finding.status, finding.message, sorted(finding.days))
        for finding in backfill.findings
        if finding.status in {"hold", "fail"}
    ]
    rows = []
    if change := backfill.change:
        for table, days in sorted(change.changed.items()):
            ids = [change.versions.get(table, {}).get(day) for day in sorted(days)]
            old, new = ws.release(change.base).table(table, days or None), versions.by_id(ws.ledger, filter(None, ids))
            for day, id in zip(sorted(days), ids, strict=True):
                rows.append((table, day, day in old and old[day].content, id in new and new[str(id)].content))
    return digest(sorted(objections), rows, backfill.declined_digest)


def as_shown(ws: Workspace, backfill: Backfill, shown: str | None, outcome: Outcome) -> Backfill:
    """The backfill as it would be published now. Raises if it is still open, and is not what was `shown`."""
    if shown is None or backfill.state not in OPEN:
        return backfill
    if backfill.change and backfill.change.base != ws.ledger.head()[0]:
        result = advance(ws, backfill.number)
        backfill = result.backfill
        outcome.results += [result] if result.is_news else []
    if backfill.state in OPEN and fingerprint(ws, backfill) != shown:
        raise ChangedError(f"{backfill.id} has changed since it was shown, so nothing was signed. Review it again.")
    return backfill


def require_live(live: int, shown: int | None) -> None:
    if shown is not None and live != shown:
        raise ChangedError(f"Release {live} was published after this was shown, so nothing was done. Review it again.")
