"""What people decide about backfills, periods and metrics. Names are recorded, not authenticated."""

import re
from difflib import get_close_matches
from typing import Any

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.deliveries import batch_of, day_of
from backfill_assets.core.events import Action
from backfill_assets.core.findings import Finding, signature
from backfill_assets.core.recipes import keys_to_decline
from backfill_assets.core.terms import Terms
from backfill_assets.errors import UsageError, suggest
from backfill_assets.ledger import backfills, events, suspects
from backfill_assets.ledger.releases import Release
from backfill_assets.plan.backlog import whole_batches
from backfill_assets.plan.term_edits import proposal
from backfill_assets.project.ranges import parse_period
from backfill_assets.release.advance import advance, command, current
from backfill_assets.release.gate import rebased
from backfill_assets.release.outcome import Outcome, Step
from backfill_assets.workspace import Workspace


def approve(ws: Workspace, id: str, by: str, note: str | None = None) -> Outcome:
    """Sign the holds that `by` owns, as they were last shown. The backfill is published once none is left."""
    with command(ws) as outcome:
        backfill = backfills.get(ws.ledger, id)
        if backfill.state == "published":
            outcome.notes.append(f"{backfill.id} is already published, as release {backfill.release}.")
        elif _open(backfill).state == "building":
            raise UsageError(f"{backfill.id} has not been judged yet. Finish it first: backfill resume {backfill.id}")
        elif backfill.state == "failed":
            outcome.notes.append(f"{backfill.id} had failed, and no approval lifts a failure. It was judged again.")
        else:
            holds = [finding for finding in backfill.blocking if not finding.lasts_until]
            owners = {hold.owner.casefold(): hold.owner for hold in holds if hold.owner}
            owners.pop(by.casefold(), None)
            terms = _terms_in_force(ws)
            is_known = any(terms.may_sign(by, owner) for owner in {*terms.all_owners, *terms.owners})
            if not is_known and (near := get_close_matches(by.casefold(), owners, n=1, cutoff=0.85)):
                raise UsageError(f"{by} is no owner, so nothing was signed. Did you mean {owners[near[0]]}?")
            own = [hold for hold in holds if terms.may_sign(by, hold.owner)]
            _sign(ws, "approved", by, backfill, own, note=note)
            if holds and not own:
                outcome.notes.append(f"The approval is recorded, but {by} owns none of the holds that are left.")
        outcome.steps.append(step := advance(ws, backfill.number))
        if backfill.change and step.backfill.state == "held" and step.backfill.without != backfill.without:
            outcome.notes.append(
                f"A part of {backfill.id} was declined or readmitted after it was shown, so no approval so far counts. "
                "Review it as it is now, and approve it again."
            )
    return outcome


def waive(ws: Workspace, id: str, check: str, by: str, reason: str) -> Outcome:
    """Let a backfill past one of the project's own checks or canary queries. Built-in checks cannot be waived."""
    with command(ws) as outcome:
        backfill = _open(backfills.get(ws.ledger, id))
        failed = {finding.check: finding for finding in backfill.blocking if finding.status == "fail"}
        if check not in failed:
            raise UsageError(f"{backfill.id} has not failed a check named {check}. {suggest(check, failed)}")
        if check not in own_checks(ws):
            raise UsageError(
                f"{check} is built in, and cannot be waived. Correct the data or the model, and run again."
            )
        _sign(ws, "waived", by, backfill, [failed[check]], subject=check, note=reason)
        outcome.steps.append(advance(ws, backfill.number))
    return outcome


def own_checks(ws: Workspace) -> set[str]:
    """The names of the project's checks and canary queries, with those whose removal still waits."""
    terms = _terms_in_force(ws)
    return {*terms.checks, *terms.canary}


def reject(ws: Workspace, id: str, by: str, reason: str | None = None) -> Outcome:
    """Close a backfill, and decline its slices and logic so that no run brings them back."""
    with command(ws) as outcome:
        backfill = _open(backfills.get(ws.ledger, id))
        base, rules = current(ws)
        edit = rebased(ws, backfill, base, rules)
        restates = edit.logic or edit.formulas or edit.rebuild
        if base.number and restates and not (backfill.request.days or backfill.request.is_daily):
            # No one asked for the new days that a change of logic took along, and no one objects to them.
            edit = edit.but(admit=frozenset(id for id in edit.admit if day_of(id) not in edit.days))
        refused = [
            row["batch"] for finding in backfill.blocking if finding.check == "delivery" for row in finding.samples
        ]
        loosenings = sorted(edit.terms.intersection(amendment.key for amendment in proposal(ws, base).waiting))
        decline = {
            "slices": sorted(edit.admit),
            "batches": sorted(whole_batches(ws, base.recipe, edit.admit).union(refused)),
            # Tables that were only starting are not what anyone objects to.
            "logic": [*keys_to_decline(base.recipe, edit.logic, edit.formulas), *loosenings] if base.number else [],
        }
        readmit = {"batches": sorted(set(map(batch_of, edit.retract)))}
        with ws.ledger.write() as transaction:
            backfill = backfills.save(transaction, backfill.but(state="rejected", note=reason))
            suspects.clear(transaction, edit.rebuild)  # `verify --rebuild` offers them again
            events.record(
                transaction, "rejected", by, backfill=backfill.number, note=reason, decline=decline, readmit=readmit
            )
        touched = backfill.change.versions if backfill.change else dict.fromkeys(base.tables, backfill.request.days)
        live = {
            table: {day: version for day, version in base.tables.get(table, {}).items() if day in days}
            for table, days in touched.items()
        }
        outcome.steps.append(Step(backfill, {table: days for table, days in live.items() if days}))
    return outcome


def resume(ws: Workspace, id: str) -> Outcome:
    """Build and judge an open backfill again, with the range and inputs that it pinned."""
    with command(ws) as outcome:
        outcome.steps.append(advance(ws, _open(backfills.get(ws.ledger, id)).number))
    return outcome


def canary(ws: Workspace, id: str, by: str) -> Outcome:
    """Show a waiting candidate in `canary.duckdb`."""
    with command(ws) as outcome:
        backfill = _open(backfills.get(ws.ledger, id))
        if backfill.state != "held" or not backfill.change:
            raise UsageError(
                f"{backfill.id} has no candidate that passed its checks. See `backfill show {backfill.id}`."
            )
        _record(ws, "canary", by, backfill=backfill.number)
        with ws.ledger.write() as transaction:
            backfills.save(transaction, backfill.but(request=backfill.request.but(canary=True)))
        outcome.steps.append(advance(ws, backfill.number))
        if outcome.status == "held":
            outcome.notes.append(f"canary.duckdb now shows {backfill.id}.")
    return outcome


def close(ws: Workspace, period: str, by: str, name: str | None = None, reason: str | None = None) -> Outcome:
    """Close a period: from now on, any change to it needs approval. `name` is given to the live release."""
    first, last, label = parse_period(period, _terms_in_force(ws).calendars, ws.settings.limits)
    if last >= ws.today:
        raise UsageError(f"{label} runs until {last}. Close it once it has ended.")
    with command(ws) as outcome:
        number = ws.ledger.head()[0]
        if name:
            _name(ws, number, name, by)
        _record(ws, "closed", by, release=number, subject=label, note=reason, days=[str(first), str(last)])
        outcome.notes.append(f"{label} is closed as release {number} has it{f', named {name}' if name else ''}.")
    return outcome


def name_release(ws: Workspace, number: int, name: str, by: str) -> Outcome:
    with command(ws) as outcome:
        _name(ws, number, name, by)
        outcome.notes.append(f"Release {number} is now also {name}.")
    return outcome


def freeze(ws: Workspace, subject: str, by: str, reason: str) -> Outcome:
    """Stop publishing anything that changes a metric or a table. Readers see it in `ops.freezes`."""
    with command(ws) as outcome:
        base = ws.release()
        known = {*ws.settings.metrics, *ws.project.logic, *base.summary.metrics, *base.summary.outline.logic}
        if subject not in known:
            raise UsageError(f"There is no metric or table {subject}. {suggest(subject, known)}")
        _record(ws, "frozen", by, release=base.number, subject=subject, note=reason)
        outcome.notes.append(f"{subject} is frozen at release {base.number}. Whatever would change it waits.")
    return outcome


def unfreeze(ws: Workspace, subject: str, by: str, reason: str | None = None) -> Outcome:
    with command(ws) as outcome:
        if subject not in (frozen := current(ws)[1].frozen):
            raise UsageError(f"{subject} is not frozen. {suggest(subject, frozen) if frozen else 'Nothing is.'}")
        _record(ws, "unfrozen", by, subject=subject, note=reason)
        outcome.notes.append(
            f"{subject} is no longer frozen. The next run, or `backfill resume`, publishes what waited."
        )
    return outcome


def release_number(ws: Workspace, given: str | int) -> int:
    """A release, by its number, its name, or the backfill that published it."""
    if re.fullmatch(r"[bB]\d+", str(given)):
        if number := backfills.get(ws.ledger, given).release:
            return number
        raise UsageError(f"{given} is not published, so it has no release. `backfill releases` lists them.")
    names = events.release_names(ws.ledger)
    if str(given) in names:
        return names[str(given)]
    if not re.fullmatch(r"[1-9]\d{0,8}", str(given)):
        raise UsageError(f"There is no release {given}. `backfill releases` lists them.")
    return Release(ws.ledger, int(given)).summary.number


def _name(ws: Workspace, number: int, name: str, by: str) -> None:
    if not re.fullmatch(r"(?![bB]\d+$)[A-Za-z][\w.-]*", name):
        raise UsageError(f"{name!r} cannot name a release. Start with a letter and use no spaces, as close-2025-03.")
    if events.release_names(ws.ledger).get(name, number) != number:
        raise UsageError(f"{name} already names another release, and names never move. Choose another.")
    _record(ws, "named", by, release=release_number(ws, number), subject=name)


def _open(backfill: Backfill) -> Backfill:
    if backfill.state not in OPEN:
        undo = " To undo it: backfill rollback" if backfill.state == "published" else ""
        why = backfill.note if backfill.state == "superseded" else f"It is {backfill.state}."
        raise UsageError(f"{backfill.id} no longer waits. {why} `backfill status` lists what does.{undo}")
    return backfill


def _terms_in_force(ws: Workspace) -> Terms:
    return proposal(ws, ws.release()).in_force()


def _sign(ws: Workspace, action: Action, by: str, backfill: Backfill, shown: list[Finding], **more: Any) -> None:
    _record(ws, action, by, backfill=backfill.number, signs=signature(shown), without=backfill.without, **more)


def _record(ws: Workspace, action: Action, by: str, **details: Any) -> None:
    with ws.ledger.write() as transaction:
        events.record(transaction, action, by, **details)
