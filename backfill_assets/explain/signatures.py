"""The people who signed for a backfill, and whether each had proved who they were."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.events import Event
from backfill_assets.core.findings import Finding
from backfill_assets.core.identity import Identity
from backfill_assets.core.signatures import covers
from backfill_assets.explain import words
from backfill_assets.ledger import events
from backfill_assets.ledger.database import Ledger

EMERGENCY = "an emergency rollback, made with no sign-in though that was required"


@dataclass(frozen=True)
class Signature:
    action: str
    by: str
    at: str
    owners: list[str]
    """On whose behalf."""
    check: str | None
    """For a waiver: what was waived."""
    note: str | None
    identity: Identity | None

    @property
    def signer(self) -> str:
        owners = [owner for owner in self.owners if owner.casefold() != self.by.casefold()]
        return self.by + (f" for {words.listed(owners)}" if owners else "")

    def describe(self, timezone: str) -> str:
        """Who signed, when and how, with their remark."""
        note = f": {self.note}" if self.note else ""
        return f"{self.signer}, {words.moment(timezone, self.at)} ({proof(self.identity)}){note}"

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "identity"} | proof_to_json(self.identity)


def signatures(ledger: Ledger, backfill: Backfill) -> list[Signature]:
    """The approvals and waivers that cleared something."""
    log, signed = events.log(ledger, ["approved", "waived"], backfill.number), []

    def clears(event: Event, finding: Finding) -> bool:
        covering = [given for given in log if covers(given, finding, backfill.declined_digest)]
        # A typed name is signed over only when it has stopped counting.
        return event in ([given for given in covering if given.identity] or covering)

    for event in log:
        if cleared := [finding for finding in backfill.findings if finding.cleared_by and clears(event, finding)]:
            owners = sorted({finding.owner for finding in cleared if finding.owner})
            signed.append(
                Signature(event.action, event.by, event.at, owners, event.subject, event.note, event.identity)
            )
    return signed


def accountable(ledger: Ledger, backfill: Backfill) -> list[Signature]:
    """Those who signed for a backfill. No one signs for a rollback, so for one it is whoever made it."""
    return signatures(ledger, backfill) or [
        Signature(event.action, event.by, event.at, [], None, EMERGENCY if event.is_emergency else None, event.identity)
        for event in events.log(ledger, ["rolled back"], backfill.number)
    ]


def approvers(signed: Sequence[Signature]) -> list[str]:
    return list(dict.fromkeys(signature.signer for signature in signed if signature.action == "approved"))


def proof(identity: Identity | None) -> str:
    return f"verified by {identity.issuer}" if identity else "typed name, not verified"


def proof_to_json(identity: Identity | None) -> dict[str, Any]:
    """Nothing for a typed name, so that the manifests of earlier releases keep their digests."""
    return {"verified": {"issuer": identity.issuer, "subject": identity.subject}} if identity else {}
