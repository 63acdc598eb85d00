"""Signing exactly what was shown: a page carries a candidate's fingerprint, and a decision names it."""

from collections import defaultdict
from contextlib import suppress

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.values import digest
from backfill_assets.errors import ChangedError, ConflictError
from backfill_assets.ledger import backfills, versions
from backfill_assets.workflow import gate
from backfill_assets.workflow.advance import advance, conclude
from backfill_assets.workflow.command import command
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


def fingerprint(ws: Workspace, backfill: Backfill) -> str:
    """What the gate objects to, and the rows before and after. Others' signatures and other days leave it the same."""
    objections = [finding for finding in backfill.findings if finding.status in {"hold", "fail"}]
    rows = []
    if change := backfill.change:
        concerned = defaultdict(set, {table: set(days) for table, days in change.changed.items()})
        for finding in objections:  # A new formula or calendar moves the figures of rows that stay as they are.
            if finding.table:
                concerned[finding.table] |= finding.days
        for table, days in sorted(concerned.items()):
            old = ws.release(change.base).table(table, days) if days else {}
            built = versions.by_id(ws.ledger, filter(None, change.versions.get(table, {}).values()))
            new = {version.day: version for version in built.values()}
            rows += [(table, day, *(day in side and side[day].content for side in (old, new))) for day in sorted(days)]
    said = sorted((finding.key, finding.status, finding.message, sorted(finding.days)) for finding in objections)
    return digest(said, rows, backfill.declined_digest)


def up_to_date(ws: Workspace, number: int) -> Backfill:
    """A backfill to show. One that is held is first judged on the live release, but looking never publishes it."""
    if _is_stale(ws, backfills.get(ws.ledger, number)):
        with command(ws), ws.ledger.lock(f"backfill-{number}"), suppress(ConflictError):
            if _is_stale(ws, backfill := backfills.get(ws.ledger, number)):
                attempt = gate.attempt(ws, ws.head(), backfill)
                if attempt.verdict == "held":
                    conclude(ws, backfill, attempt)
    return backfills.get(ws.ledger, number)


def _is_stale(ws: Workspace, backfill: Backfill) -> bool:
    return backfill.state == "held" and backfill.change is not None and backfill.change.base != ws.ledger.head()[0]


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
