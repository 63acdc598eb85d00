"""What people decide about backfills, periods and metrics."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from backfill_assets.core import lifecycle, permissions
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.backlog import batches_within
from backfill_assets.core.days import describe
from backfill_assets.core.deliveries import batch_of, day_of
from backfill_assets.core.events import Action
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.identity import Who
from backfill_assets.core.lifecycle import Trigger
from backfill_assets.core.recipes import keys_to_decline
from backfill_assets.core.signatures import holds_to_sign, signature
from backfill_assets.core.terms import Terms
from backfill_assets.errors import NotAllowedError, UsageError, suggest
from backfill_assets.ledger import backfills, events, suspects
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.names import release_number
from backfill_assets.project.ranges import parse_period
from backfill_assets.workflow import planning
from backfill_assets.workflow.advance import advance
from backfill_assets.workflow.command import command
from backfill_assets.workflow.outcome import Outcome, Result
from backfill_assets.workflow.shown import as_shown, require_live
from backfill_assets.workflow.transitions import transition
from backfill_assets.workspace import Workspace


def approve(ws: Workspace, id: str, by: Who, note: str | None = None, shown: str | None = None) -> Outcome:
    """Sign the holds that `by` owns, as they were last judged. The backfill is published once none is left.

    With `shown`, a fingerprint, nothing is signed unless the candidate still has it.
    """
    with command(ws) as outcome, _deciding(ws, id) as waiting:
        waiting, terms = as_shown(ws, waiting, shown, outcome), _terms_in_force(ws)
        if waiting.state == "published":
            outcome.notes.append(f"{waiting.id} is already published, as release {waiting.release}.")
        elif lifecycle.require(waiting, "approve").state == "failed":
            outcome.notes.append(f"{waiting.id} had failed, and no approval lifts a failure. It was judged again.")
        elif _has_signed(waiting, by, terms):
            outcome.notes.append(f"{by} has already approved {waiting.id}.")
        else:
            _refuse(ws, permissions.why_not_approve(terms, by, waiting), by, waiting)
            own = holds_to_sign(waiting.approvable, by, terms)
            _sign(ws.ledger, waiting, "approve", by, own, note=note)
            if waiting.approvable and not own:
                outcome.lifts_nothing = True
                outcome.notes.append(f"The approval is recorded, but {by} owns none of the holds that are left.")
        outcome.results.append(advance(ws, waiting.number))
        judged = outcome.results[-1].backfill
        if waiting.change and judged.state == "held" and judged.declined_digest != waiting.declined_digest:
            outcome.notes.append(
                f"A part of {waiting.id} was declined or readmitted after it was shown, so no approval so far counts. "
                "Review it as it is now, and approve it again."
            )
    return outcome


def waive(ws: Workspace, id: str, check: str, by: Who, reason: str, shown: str | None = None) -> Outcome:
    """Let a backfill past one of the project's own checks or canary queries. Built-in checks cannot be waived."""
    with command(ws) as outcome, _deciding(ws, id) as waiting:
        backfill = lifecycle.require(as_shown(ws, waiting, shown, outcome), "waive")
        _refuse(ws, permissions.why_not_waive(_terms_in_force(ws), by, backfill), by, backfill)
        failed = {finding.check: finding for finding in backfill.blocking if finding.status == "fail"}
        if check not in failed:
            raise UsageError(f"{backfill.id} has not failed a check named {check}. {suggest(check, failed)}")
        if check not in waivable(ws, backfill):
            raise UsageError(
                f"{check} is built in, and cannot be waived. Correct the data or the model, and run again."
            )
        _sign(ws.ledger, backfill, "waive", by, [failed[check]], subject=check, note=reason)
        outcome.results.append(advance(ws, backfill.number))
    return outcome


def waivable(ws: Workspace, backfill: Backfill) -> list[str]:
    """The project's own checks that a backfill has failed. They go by name, as format 1 did not mark their findings."""
    terms = _terms_in_force(ws)
    failed = {finding.check for finding in backfill.blocking if finding.status == "fail"}
    return sorted(failed & {*terms.checks, *terms.canary})


def reject(ws: Workspace, id: str, by: Who, reason: str | None = None) -> Outcome:
    """Close a backfill, and decline its slices and logic so that no run brings them back."""
    with command(ws) as outcome, _deciding(ws, id) as waiting:
        backfill, head = lifecycle.require(waiting, "reject"), ws.head()
        _refuse(ws, permissions.why_not_reject(head.proposal.in_force(), by, backfill), by)
        base, edit = head.release, planning.rebased(ws, head, backfill)
        restates = edit.logic or edit.formulas or edit.rebuild
        if base.number and restates and not (backfill.request.days or backfill.request.is_routine):
            # No one asked for the new days that a change of logic took along, and no one objects to them.
            edit = edit.but(admit=frozenset(id for id in edit.admit if day_of(id) not in edit.days))
        refused = {
            row["batch"]
            for finding in backfill.blocking
            if finding.is_built_in(BuiltIn.DELIVERY)
            for row in finding.samples
        }
        refused -= set(map(batch_of, base.recipe.admitted))  # only the rejected settings could not read those
        loosenings = sorted(edit.terms.intersection(amendment.key for amendment in head.proposal.waiting))
        decline = {
            "slices": sorted(edit.admit),
            "batches": sorted(batches_within(planning.sources(ws, base.recipe.logic), edit.admit).union(refused)),
            # Tables that were only starting are not what anyone objects to.
            "logic": [*keys_to_decline(base.recipe, edit.logic, edit.formulas), *loosenings] if base.number else [],
        }
        readmit = {"batches": sorted(set(map(batch_of, edit.retract)))}
        with ws.ledger.write() as transaction:
            backfill = backfill.but(note=reason)
            backfill = transition(transaction, backfill, "reject", by, note=reason, decline=decline, readmit=readmit)
            suspects.clear(transaction, edit.rebuild)  # `verify --rebuild` offers them again
        touched = backfill.change.versions if backfill.change else dict.fromkeys(base.tables, backfill.request.days)
        live = {
            table: {day: version for day, version in base.tables.get(table, {}).items() if day in days}
            for table, days in touched.items()
        }
        outcome.results.append(Result(backfill, {table: days for table, days in live.items() if days}))
    return outcome


def resume(ws: Workspace, id: str) -> Outcome:
    """Build and judge an open backfill again, with the range and inputs that it pinned."""
    with command(ws) as outcome:
        outcome.results.append(advance(ws, _get(ws.ledger, id, "resume").number))
    return outcome


def canary(ws: Workspace, id: str, by: str) -> Outcome:
    """Show a waiting candidate in `canary.duckdb`."""
    with command(ws) as outcome:
        backfill = _get(ws.ledger, id, "show on canary")
        if not backfill.change:
            raise lifecycle.has_no_candidate(backfill)
        with ws.ledger.write() as transaction:
            transition(transaction, backfill, "show on canary", by)
            backfills.save(transaction, backfill.but(request=backfill.request.but(canary=True)))
        outcome.results.append(advance(ws, backfill.number))
        if outcome.status == "held":
            outcome.notes.append(f"canary.duckdb now shows {backfill.id}.")
    return outcome


def close(
    ws: Workspace, period: str, by: Who, name: str | None = None, reason: str | None = None, shown: int | None = None
) -> Outcome:
    """Close a period: from now on, any change to it needs approval. `name` is given to the live release.

    With `shown`, a release's number, nothing is closed unless that is still the live one.
    """
    _refuse(ws, permissions.why_not_decide(_terms_in_force(ws), by), by)
    first, last, label = parse_period(period, _terms_in_force(ws).calendars, ws.settings.limits)
    if last >= ws.today:
        raise UsageError(f"{label} runs until {last}. Close it once it has ended.")
    with command(ws) as outcome:
        live = ws.release()
        require_live(live.number, shown)
        if incomplete := [day for day in live.summary.outline.incomplete if first <= day <= last]:
            raise UsageError(
                f"{label} has {describe(incomplete)}, which is still published as incomplete. "
                "Close it once `backfill run` has taken that as ended."
            )
        number = live.number
        if name:
            _name(ws.ledger, number, name, by)
        _record(ws.ledger, "closed", by, release=number, subject=label, note=reason, days=[str(first), str(last)])
        outcome.notes.append(f"{label} is closed as release {number} has it{f', named {name}' if name else ''}.")
    return outcome


def name_release(ws: Workspace, number: int, name: str, by: str) -> Outcome:
    with command(ws) as outcome:
        _name(ws.ledger, number, name, by)
        outcome.notes.append(f"Release {number} is now also {name}.")
    return outcome


def freeze(ws: Workspace, subject: str, by: str, reason: str) -> Outcome:
    """Stop publishing anything that changes a metric or a table. Readers see it in `ops.freezes`."""
    with command(ws) as outcome:
        base = ws.release()
        known = {*ws.settings.metrics, *ws.project.logic, *base.summary.metrics, *base.summary.outline.logic}
        if subject not in known:
            raise UsageError(f"There is no metric or table {subject}. {suggest(subject, known)}")
        _record(ws.ledger, "frozen", by, release=base.number, subject=subject, note=reason)
        outcome.notes.append(f"{subject} is frozen at release {base.number}. Whatever would change it waits.")
    return outcome


def unfreeze(ws: Workspace, subject: str, by: Who, reason: str | None = None) -> Outcome:
    with command(ws) as outcome:
        if subject not in (frozen := events.decisions(ws.ledger).frozen):
            raise UsageError(f"{subject} is not frozen. {suggest(subject, frozen) if frozen else 'Nothing is.'}")
        _refuse(ws, permissions.why_not_unfreeze(_terms_in_force(ws), by, subject, ws.terms_of(ws.release())), by)
        _record(ws.ledger, "unfrozen", by, subject=subject, note=reason)
        outcome.notes.append(
            f"{subject} is no longer frozen. The next run, or `backfill resume`, publishes what waited."
        )
    return outcome


@contextmanager
def _deciding(ws: Workspace, id: str) -> Iterator[Backfill]:
    """People who decide on one backfill at once take turns, and each finds it as the last left it."""
    number = backfills.get(ws.ledger, id).number
    with ws.ledger.lock(f"deciding-{number}"):
        yield backfills.get(ws.ledger, number)


def _refuse(ws: Workspace, why: str | None, by: Who, backfill: Backfill | None = None) -> None:
    if why and isinstance(by, str) and _terms_in_force(ws).review.require_sign_in:
        why += f" Decide in the review app: {ws.project.review_link(backfill.id if backfill else None)}"
    if why:
        raise NotAllowedError(why)


def _has_signed(backfill: Backfill, by: Who, terms: Terms) -> bool:
    """Whether `by` has signed, and has nothing left to sign."""
    is_left = any(terms.may_sign(by, hold.owner) for hold in backfill.approvable)
    return not is_left and any(hold.cleared_by == str(by) for hold in backfill.findings if hold.status == "hold")


def _get(ledger: Ledger, id: str, trigger: Trigger) -> Backfill:
    return lifecycle.require(backfills.get(ledger, id), trigger)


def _terms_in_force(ws: Workspace) -> Terms:
    return ws.head().proposal.in_force()


def _sign(ledger: Ledger, backfill: Backfill, trigger: Trigger, by: Who, shown: list[Finding], **event: Any) -> None:
    with ledger.write() as transaction:
        transition(transaction, backfill, trigger, by, **signature(shown, backfill.declined_digest), **event)


def _record(ledger: Ledger, action: Action, by: Who, **details: Any) -> None:
    with ledger.write() as transaction:
        events.record(transaction, action, by, **details)


def _name(ledger: Ledger, number: int, name: str, by: Who) -> None:
    if not re.fullmatch(r"(?![bB]\d+$)[A-Za-z][\w.-]*", name):
        raise UsageError(f"{name!r} cannot name a release. Start with a letter and use no spaces, as close-2025-03.")
    if events.release_names(ledger).get(name, number) != number:
        raise UsageError(f"{name} already names another release, and names never move. Choose another.")
    _record(ledger, "named", by, release=release_number(ledger, number), subject=name)
