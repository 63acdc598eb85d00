"""Who may decide what. Each function returns why someone may not, or None.

Someone who has signed in is held to the lists under `owners`. A typed name could be anyone's, so holding it to them
would protect nothing: it may do all but sign for another, unless the terms require sign-in.
"""

from collections.abc import Iterable

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.identity import Identity, Who
from backfill_assets.core.terms import Terms


def why_not_decide(terms: Terms, who: Who, owner: str | None = None) -> str | None:
    """For what is one owner's to decide, or else any owner's."""
    if not isinstance(who, Identity):
        return None
    if not terms.review.oidc or who.issuer != terms.review.oidc.issuer:
        return f"{who.issuer} is no longer this project's provider. Sign in again."
    if not any(map(who.is_listed_as, terms.signers(owner) if owner else terms.all_signers)):
        return f"{who} does not sign for {owner or 'any owner'}. Ask someone who does."
    return None


def why_not_sign(terms: Terms, who: Who, requesters: Iterable[str] = ()) -> str | None:
    """For whatever lets a change through. The gate asks this again of each signature that it finds."""
    if terms.review.require_sign_in and not isinstance(who, Identity):
        return "This project requires sign-in, so a typed name lets nothing through."
    if terms.review.four_eyes and any(is_called(who, name) for name in requesters):
        return f"{who} asked for this backfill, so someone else must sign it."
    return None


def why_not_approve(terms: Terms, who: Who, backfill: Backfill) -> str | None:
    return why_not_sign(terms, who, backfill.requesters) or _owns_none(terms, who, backfill)


def why_not_waive(terms: Terms, who: Who, backfill: Backfill) -> str | None:
    return why_not_sign(terms, who, backfill.requesters) or why_not_decide(terms, who, terms.history.owner)


def why_not_reject(terms: Terms, who: Who, backfill: Backfill) -> str | None:
    """An owner who has approved may still change their mind while another has yet to sign."""
    owners = {finding.owner for finding in backfill.findings if finding.status == "hold"}
    if not backfill.approvable or any(terms.may_sign(who, owner) for owner in owners):
        return why_not_decide(terms, who)
    return _owns_none(terms, who, backfill)


def why_not_unfreeze(terms: Terms, who: Who, subject: str, published: Terms) -> str | None:
    """A frozen metric that the files have renamed is still published under the name that was frozen."""
    metric = terms.metrics.get(subject) or published.metrics.get(subject)
    owner = metric.owner if metric else None
    return why_not_sign(terms, who) or why_not_decide(terms, who, owner or terms.history.owner)


def is_called(who: Who, name: str) -> bool:
    return who.goes_by(name) if isinstance(who, Identity) else who.strip().casefold() == name.strip().casefold()


def _owns_none(terms: Terms, who: Who, backfill: Backfill) -> str | None:
    holds = backfill.approvable
    if isinstance(who, Identity) and holds and not any(terms.may_sign(who, hold.owner) for hold in holds):
        owners = " and ".join(backfill.waits_for).replace("anyone", terms.history.owner or "an owner")
        return f"{backfill.id} waits for {owners}, and {who} does not sign for them."
    return why_not_decide(terms, who)
