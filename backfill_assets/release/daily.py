"""The daily run: publish all that is pending, less whatever the gate objects to.

What is set aside waits as at most one held and one failed backfill, so neither stops tomorrow.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from backfill_assets.checks.deliveries import undelivered
from backfill_assets.days import count, describe
from backfill_assets.errors import ConflictError
from backfill_assets.landing.catalog import Catalog, catalogs
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.backfills import OPEN, Backfill, Request
from backfill_assets.ledger.batches import batch_of
from backfill_assets.ledger.database import now
from backfill_assets.ledger.events import Rules
from backfill_assets.ledger.recipes import Edit, Recipe
from backfill_assets.plan import edits
from backfill_assets.plan.blame import on_days
from backfill_assets.release import gate
from backfill_assets.release.advance import advance, conclude, current
from backfill_assets.release.gate import Attempt
from backfill_assets.release.outcome import Outcome, Step
from backfill_assets.workspace import Workspace


def run_daily(ws: Workspace, request: Request, outcome: Outcome) -> None:
    with ws.ledger.lock("daily"):
        while True:
            with suppress(ConflictError):  # someone else published or decided, so plan again
                outcome.notes += _Daily(ws, request, outcome).run()
                return


@dataclass
class Pending:
    """All that is pending, sorted by who has it in hand."""

    everything: Edit
    fresh: Edit
    """What no open backfill has."""
    own: dict[str, tuple[Backfill, Edit]]
    """The held and the failed backfill of earlier daily runs, each with what it would do now."""
    launched: list[Backfill]
    """People's backfills, whose objected parts are left alone."""
    sources: dict[str, Catalog]
    notes: list[str]


def pending(ws: Workspace, recipe: Recipe, request: Request, rules: Rules) -> Pending:
    everything, notes = edits.draft(ws, recipe, request, rules)
    sources = catalogs(ws, edits.apply(ws, recipe, everything, rules))
    found = Pending(
        everything, everything - _declined_days(ws, everything, recipe, sources, rules), {}, [], sources, notes
    )
    for backfill in backfills.in_state(ws.ledger, *OPEN):
        is_own = backfill.request.is_daily and not (backfill.request.hold or backfill.request.canary)
        if is_own and backfill.state != "building":
            claim = backfill.edit
        elif backfill.state == "held" or backfill.request.hold:
            claim = backfill.objected or backfill.edit
        else:
            continue
        # A day that waits takes its later deliveries along: without the rest, they would look like the whole day.
        part = (found.fresh & claim) | on_days(found.fresh, claim.days, sources)
        if not recipe.logic:  # A first release needs every table, and leaves no published figure to review.
            part = on_days(part, () if is_own and backfill.state != "building" else part.days, sources)
        found.fresh -= part
        if backfill.state == "held":
            found.fresh -= _repeats(found.fresh, part, sources)
        if is_own:
            earlier = found.own.get(backfill.state)
            found.own[backfill.state] = backfill, part | earlier[1] if earlier else part
        elif part and backfill.state == "held":
            found.launched.append(backfill)
    if not (recipe.logic or found.fresh.days):
        found.fresh -= found.fresh
    return found


def _repeats(edit: Edit, held: Edit, sources: dict[str, Catalog]) -> Edit:
    """Slices that only say again what is held, as each day's full extract does. They wait for that decision."""
    ids: set[int] = set()
    for source in sources.values():
        said = {source.slices[id].content for id in source.slices.keys() & held.admit}
        ids.update(*source.repeating(edit.admit, said))
    return Edit(start=edit.start, admit=frozenset(ids))


def _declined_days(ws: Workspace, edit: Edit, recipe: Recipe, sources: dict[str, Catalog], rules: Rules) -> Edit:
    """New days on which all that was delivered is declined. Covering them would report them as empty."""
    dated = [source for source in sources.values() if source.reading.day] if edit.days else []
    days = set()
    for source in dated:
        waiting = edits.backlog(ws, source, recipe, rules)
        days |= source.by_day(waiting.declined, edit.start).keys() - source.by_day(waiting.pending, edit.start).keys()
    return on_days(edit, days, sources)


@dataclass
class _Daily:
    ws: Workspace
    request: Request
    outcome: Outcome
    attempts: dict[object, Attempt] = field(default_factory=dict)

    def run(self) -> list[str]:
        ws = self.ws
        base, rules = current(ws)
        self.pending = found = pending(ws, base.recipe, self.request, rules)
        if "failed" in found.own and self._decline_replaced(found.own["failed"][1]):
            raise ConflictError("plan again without the replaced files")
        nothing = Edit(start=found.everything.start)
        self.aside = {"failed": nothing, "held": nothing}
        self._sift(found.fresh)
        for state in self.aside:
            if state in found.own:
                backfill, part = found.own[state]
                edit, self.aside[state] = part | self.aside[state], nothing
                # A held correction is what its owners are reviewing, so it stays whole unless there is more to it.
                if state == "held" and edit <= backfill.edit and not edit.days:
                    self.aside[state] = edit
                else:
                    self._sift(edit)
        for state, edit in self.aside.items():
            self._set_aside(edit, found.own[state][0] if state in found.own else None)
        self.outcome.steps += [Step(backfill, {}, is_news=False) for backfill in found.launched]
        self._report_refusals(rules)
        return found.notes + self._withheld()

    def _sift(self, edit: Edit) -> None:
        """Publish as much of an edit as passes, and set the rest aside."""
        while edit:
            backfill, attempt = self._attempt(edit)
            if attempt.verdict == "pass":
                self.outcome.steps.append(conclude(self.ws, backfill, attempt))
                return
            part = attempt.objected() or edit
            if not (attempt.candidate.base.recipe.days or (edit - part).days):
                part = edit  # a first release needs a day
            self.aside[attempt.verdict] |= part
            edit -= part

    def _set_aside(self, edit: Edit, waiting: Backfill | None) -> None:
        if waiting and edit <= waiting.edit and backfills.get(self.ws.ledger, waiting.number).state in OPEN:
            step = advance(self.ws, waiting.number)  # keeps its id, and so its approvals
            if step.backfill.state not in {"superseded", "unchanged"}:
                self.outcome.steps.append(step)
        elif edit:
            self.outcome.steps.append(conclude(self.ws, *self._attempt(edit)))

    def _attempt(self, edit: Edit) -> tuple[Backfill, Attempt]:
        base, rules = current(self.ws)
        edit = edit.but(withhold=self.pending.everything.days - edit.days)
        backfill = Backfill(kind="daily", request=self.request, edit=edit, today=self.ws.today, created_at=now())
        key = base.number, rules.count, edit.causes
        if key not in self.attempts:
            self.attempts[key] = gate.attempt(self.ws, base, backfill, rules)
        return backfill, self.attempts[key]

    def _decline_replaced(self, failed: Edit) -> bool:
        """A file that failed and was then mended in place: the same path, mainly about the same day."""
        stale: set[int] = set()
        for source in self.pending.sources.values():
            newest = {batch.path: batch.id for batch in source.batches.values() if batch.id in source.contents}
            for id in {batch_of(each) for each in source.slices.keys() & failed.admit}:
                old, new = (source.contents[each].slices for each in (id, newest[source.batches[id].path]))
                main_days = {max(slices, key=lambda each: each.rows).day if slices else None for slices in (old, new)}
                if old is not new and len(main_days) == 1:
                    stale |= failed.admit.intersection(each.id for each in old)
        if stale:
            with self.ws.ledger.write() as transaction:
                note = "It failed, and its file has been delivered anew."
                events.record(transaction, "replaced", self.request.by, note=note, decline={"slices": sorted(stale)})
        return bool(stale)

    def _report_refusals(self, rules: Rules) -> None:
        told = {each.message for step in self.outcome.steps for each in step.backfill.blocking}
        for source in self.pending.sources.values():
            self.outcome.problems += [each for each in undelivered(self.ws, source, rules) if each.message not in told]
        logged = {event.note for event in events.log(self.ws.ledger, ["failed"])} if self.outcome.problems else set()
        for message in {each.message.replace("\0", "\ufffd") for each in self.outcome.problems} - logged:
            with self.ws.ledger.write() as transaction:
                events.record(transaction, "failed", self.request.by, note=message)

    def _withheld(self) -> list[str]:
        waiting = (step.backfill.edit.days for step in self.outcome.steps)
        days = self.pending.everything.days.difference(self.ws.release().recipe.days, *waiting)
        return [
            f"Left out, {count(len(days), 'day')} declined or in another backfill's hands: {describe(days)}."
        ] * bool(days)
