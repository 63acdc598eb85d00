"""The daily run: publish all that is pending, less whatever the gate objects to.

What is set aside waits as at most one held and one failed backfill, so neither stops tomorrow.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from backfill_assets.checks.deliveries import undelivered
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count, describe
from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.events import Decisions
from backfill_assets.core.recipes import Edit
from backfill_assets.core.requests import Request
from backfill_assets.errors import ConflictError
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import now
from backfill_assets.plan import edits
from backfill_assets.release import gate
from backfill_assets.release.advance import advance, conclude, current, end
from backfill_assets.release.gate import Attempt
from backfill_assets.release.outcome import Outcome, Step
from backfill_assets.release.pending import pending
from backfill_assets.workspace import Workspace


def run_daily(ws: Workspace, request: Request, outcome: Outcome) -> None:
    with ws.ledger.lock("daily"):
        while True:
            with suppress(ConflictError):  # someone else published or decided, so plan again
                outcome.notes += _Daily(ws, request, outcome).run()
                return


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
                # So do new days with a waiver, which another backfill would not have.
                has_waiver = any(finding.status == "fail" for finding in backfill.findings)
                if state == "held" and edit <= backfill.edit and (has_waiver or not edit.days):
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
        if self.aside["failed"] and not self.ws.release().number:
            # The tables are in one part. Without them, the other would pass and be released with no table at all.
            self.aside["failed"] |= self.aside["held"]
            self.aside["held"] = Edit(start=edit.start)

    def _set_aside(self, edit: Edit, waiting: Backfill | None) -> None:
        if waiting and self._has_lost_a_table(waiting):
            end(self.ws, waiting, self.request.by, "It has a table that the project's files no longer have.")
        if waiting and edit <= waiting.edit and backfills.get(self.ws.ledger, waiting.number).state in OPEN:
            step = advance(self.ws, waiting.number)  # keeps its id, and so its approvals
            if step.backfill.state not in {"superseded", "unchanged"}:
                self.outcome.steps.append(step)
        elif edit:
            self.outcome.steps.append(conclude(self.ws, *self._attempt(edit)))

    def _has_lost_a_table(self, waiting: Backfill) -> bool:
        base, rules = current(self.ws)
        left = edits.remaining(waiting.edit, base.recipe, rules)
        return bool(left.logic.keys() - self.pending.everything.logic.keys())

    def _attempt(self, edit: Edit) -> tuple[Backfill, Attempt]:
        base, rules = current(self.ws)
        edit = edit.but(withhold=self.pending.everything.days - edit.days)
        # What someone said of the deliveries that waited stays with them.
        request = self.request
        for earlier in (
            backfill.request for backfill, _ in self.pending.own.values() if backfill.edit.admit & edit.admit
        ):
            request = request.but(reason=request.reason or earlier.reason, note=request.note or earlier.note)
        backfill = Backfill(kind="daily", request=request, edit=edit, today=self.ws.today, created_at=now())
        key = base.number, rules.count, edit.causes
        if key not in self.attempts:
            self.attempts[key] = gate.attempt(self.ws, base, backfill, rules)
        return backfill, self.attempts[key]

    def _decline_replaced(self, failed: Edit) -> bool:
        """A file that failed and was then mended in place: the same path, mainly about the same day."""
        stale: set[int] = set()
        for source in self.pending.sources.values():
            newest = {batch.path: batch.id for batch in source.batches.values() if batch.id in source.contents}
            for id in {batch_of(slice_id) for slice_id in source.slices.keys() & failed.admit}:
                old, new = (source.contents[batch].slices for batch in (id, newest[source.batches[id].path]))
                main_days = {max(slices, key=lambda slice: slice.rows).day if slices else None for slices in (old, new)}
                if old is not new and len(main_days) == 1:
                    stale |= failed.admit.intersection(slice.id for slice in old)
        if stale:
            with self.ws.ledger.write() as transaction:
                note = "It failed, and its file has been delivered anew."
                events.record(transaction, "replaced", self.request.by, note=note, decline={"slices": sorted(stale)})
        return bool(stale)

    def _report_refusals(self, rules: Decisions) -> None:
        told = {finding.message for step in self.outcome.steps for finding in step.backfill.blocking}
        for source in self.pending.sources.values():
            self.outcome.problems += [
                finding for finding in undelivered(self.ws, source, rules) if finding.message not in told
            ]
        for finding in self.outcome.problems:
            events.record_once(self.ws.ledger, "failed", self.request.by, finding.message)

    def _withheld(self) -> list[str]:
        waiting = (step.backfill.edit.days for step in self.outcome.steps)
        days = self.pending.everything.days.difference(self.ws.release().recipe.days, *waiting)
        why = "the rows are declined, or another backfill has them. See `backfill status`"
        return [f"Not published, {count(len(days), 'day')} ({describe(days)}): {why}."] if days else []
