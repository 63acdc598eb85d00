"""The verdict on a candidate's findings, and which of them people have signed for."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, Literal

from backfill_assets.core.days import runs
from backfill_assets.core.events import Action, Event
from backfill_assets.core.findings import Finding, Status
from backfill_assets.core.identity import Who
from backfill_assets.core.terms import Terms
from backfill_assets.errors import UsageError

Verdict = Literal["pass", "held", "failed"]

_CLEARED_BY: dict[Status, Action] = {"hold": "approved", "fail": "waived"}


def verdict(findings: Iterable[Finding]) -> Verdict:
    blocking = {finding.status for finding in findings if finding.blocks}
    return "failed" if "fail" in blocking else "held" if blocking else "pass"


def signature(shown: Iterable[Finding], declined_digest: str) -> dict[str, Any]:
    """The data of the event that signs these findings: each one's key with its days, and what was left out then."""
    signs: dict[str, list[tuple[str, str]]] = {}
    for finding in shown:
        signs.setdefault(finding.key, []).extend((str(first), str(last)) for first, last in runs(finding.days))
    return {"signs": signs, "without": declined_digest}


def covers(event: Event, finding: Finding, declined_digest: str) -> bool:
    """Whether an approval or a waiver was given for this finding, on the candidate as it now is."""
    signed_days = event.data["signs"].get(finding.key)
    is_as_shown = event.data.get("without", "") == declined_digest or finding.is_about_size
    if signed_days is None or not is_as_shown:
        return False
    days = finding.days if finding.is_signed_by_day else ()
    return all(any(first <= str(day) <= last for first, last in signed_days) for day in days)


def with_signatures(findings: Iterable[Finding], log: Sequence[Event], declined_digest: str) -> list[Finding]:
    """Mark the findings that a backfill's approvals and waivers clear."""

    def signer(finding: Finding) -> str | None:
        if finding.status == "fail" and not finding.can_be_waived:
            return None
        given = (event for event in reversed(log) if event.action == _CLEARED_BY.get(finding.status))
        return next((event.by for event in given if covers(event, finding, declined_digest)), None)

    return [finding.but(cleared_by=signer(finding)) for finding in findings]


def holds_to_sign(holds: Sequence[Finding], by: Who, terms: Terms) -> list[Finding]:
    """Those that `by` may approve. A name that is nearly an owner's is taken for a slip."""
    if isinstance(by, str):
        _refuse_slip(holds, by, terms)
    return [hold for hold in holds if terms.may_sign(by, hold.owner)]


def _refuse_slip(holds: Sequence[Finding], by: str, terms: Terms) -> None:
    owners = {hold.owner.casefold(): hold.owner for hold in holds if hold.owner}
    owners.pop(by.casefold(), None)
    is_known = any(terms.may_sign(by, owner) for owner in {*terms.all_owners, *terms.owners})
    if not is_known and (near := get_close_matches(by.casefold(), owners, n=1, cutoff=0.85)):
        raise UsageError(f"{by} is no owner, so nothing was signed. Did you mean {owners[near[0]]}?")
