"""The scheduled run: publish all that is pending, less whatever the gate objects to.

What is set aside waits as at most one held and one failed backfill, so neither stops tomorrow.
"""

from contextlib import suppress
from dataclasses import replace

from backfill_assets.checks.deliveries import undelivered
from backfill_assets.core.backfills import OPEN, Backfill, State
from backfill_assets.core.blame import on_days
from backfill_assets.core.catalog import in_short
from backfill_assets.core.culprits import Search
from backfill_assets.core.days import count, describe
from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.open_day import waiting_for_rows
from backfill_assets.core.pending import share_out
from backfill_assets.core.plans import remaining
from backfill_assets.core.portions import as_in, common
from backfill_assets.core.recipes import Edit
from backfill_assets.core.requests import Request
from backfill_assets.core.signatures import Verdict
from backfill_assets.errors import ConflictError
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import now
from backfill_assets.workflow import followers, gate, planning, scoping
from backfill_assets.workflow.advance import advance, conclude
from backfill_assets.workflow.gate import Attempt
from backfill_assets.workflow.outcome import Outcome, Result
from backfill_assets.workflow.transitions import supersede
from backfill_assets.workspace import Workspace

_COMPACT_EVERY = 7
"""Releases. It is left to the daily run, so that no approval or rollback waits for it."""


def run_scheduled(ws: Workspace, request: Request, outcome: Outcome) -> None:
    with ws.ledger.lock("daily"):
        before = ws.ledger.head()[0]
        while True:
            with suppress(ConflictError):  # someone else published or decided, so plan again
                _ScheduledRun(ws, request, outcome).run()
                break
    if ws.ledger.head()[0] // _COMPACT_EVERY > before // _COMPACT_EVERY:
        outcome.notes += followers.compact(ws)


class _ScheduledRun:
    def __init__(self, ws: Workspace, request: Request, outcome: Outcome) -> None:
        self.ws, self.request, self.outcome = ws, request, outcome
        head = ws.head()
        self.base, self.decisions = head.release.number, head.decisions
        self.everything, self.notes = planning.draft(ws, head, request)
        self.sources = planning.sources(ws, {**head.recipe.logic, **self.everything.logic})
        self.pending = share_out(head, self.everything, self.sources, backfills.in_state(ws.ledger, *OPEN))
        self.aside: dict[State, Edit] = dict.fromkeys(("failed", "held"), self.everything.emptied())
        self.attempts: dict[object, Attempt] = {}

    def run(self) -> None:
        own = self.pending.own
        if "failed" in own and self._decline_replaced(own["failed"][1]):
            raise ConflictError("plan again without the replaced files")
        self._sift(self.pending.unclaimed)
        for state in self.aside:
            if state in own:
                self._try_again(*own[state])
        for state, edit in self.aside.items():
            self._set_aside(edit, own[state][0] if state in own else None)
        repeated = (backfills.get(self.ws.ledger, held.number) for held in self.pending.repeated)
        if any(held.state not in OPEN for held in repeated) and self.ws.ledger.head()[0] != self.base:
            raise ConflictError("plan again with the deliveries that waited for what is now published")
        self.outcome.results += [Result(backfill, is_news=False) for backfill in self.pending.launched]
        self._report_refusals()
        self.outcome.notes += [*dict.fromkeys(self.notes), *self.pending.notes, *self._withheld()]

    def _try_again(self, waiting: Backfill, its_part: Edit) -> None:
        """Sift what an earlier run set aside, together with what this one has."""
        edit = in_short(its_part | self.aside[waiting.state], self.sources)
        # A held correction is what its owners are reviewing, so it is not split unless there is more to it.
        # Nor are new days with a waiver, which another backfill would not have.
        has_waiver = any(finding.status == "fail" for finding in waiting.findings)
        if waiting.state == "held" and edit <= waiting.edit and (has_waiver or not edit.days):
            self.aside["held"] = edit
        else:
            self.aside[waiting.state] = self.everything.emptied()
            self._sift(edit)

    def _sift(self, edit: Edit) -> None:
        """Publish as much of an edit as passes, and set the rest aside."""
        while edit:
            backfill, attempt = self._attempt(edit)
            if (verdict := attempt.verdict) == "pass":
                self.outcome.results.append(conclude(self.ws, backfill, attempt))
                return
            part = self._narrowed(attempt.objected() or edit, edit, verdict)
            part |= on_days(edit, waiting_for_rows(attempt.candidate.base.recipe, part, self.sources), self.sources)
            if not (attempt.candidate.base.recipe.days or (edit - part).days):
                part = edit  # a first release needs a day
            self.aside[verdict] = in_short(self.aside[verdict] | part, self.sources)
            edit = in_short(edit - part, self.sources)
        if self.aside["failed"] and not self.ws.release().number:
            # The tables are in one part. Without them, the other would pass and be released with no table at all.
            self.aside["failed"] |= self.aside["held"]
            self.aside["held"] = edit.emptied()

    def _narrowed(self, part: Edit, edit: Edit, verdict: Verdict) -> Edit:
        """Of the corrections in the objected part of an edit, only those of the scopes that are at fault."""
        corrections = part.emptied().but(admit=part.admit)
        has_scopes = any(source.reading.has_parts and source.own(part.admit) for source in self.sources.values())
        if not has_scopes or part.days or part.logic or not (search := Search(corrections, self.sources)).has_choice:
            return part

        def is_objected(tried: Edit) -> bool:
            return self._attempt(in_short(tried, self.sources))[1].verdict in {verdict, "failed"}

        # Corrections that pass alone may still clash with the new days.
        rest = edit.emptied() if is_objected(corrections) else in_short(edit - part, self.sources)
        if rest and is_objected(rest):
            return part
        at_fault = search.at_fault(lambda tried: is_objected(rest | tried))
        if search.has_given_up:
            self.notes.append(
                "Too many scopes are objected to for each to be tried, so some that would pass may wait with them. "
                "To release one: backfill run START END --scope COLUMN=VALUE"
            )
        elif at_fault != corrections and (names := scoping.scopes_in(self.ws, at_fault.admit, self.sources)):
            self.notes.append(f"Set aside as {verdict}, apart from other scopes' corrections: {names}.")
        return part.but(admit=at_fault.admit)

    def _set_aside(self, edit: Edit, waiting: Backfill | None) -> None:
        if waiting and self._has_lost_a_table(waiting):
            supersede(
                self.ws.ledger, waiting, self.request.by, "It has a table that the project's files no longer have."
            )
        if waiting and edit <= waiting.edit and backfills.get(self.ws.ledger, waiting.number).state in OPEN:
            result = advance(self.ws, waiting.number)  # keeps its id, and so its approvals
            for earlier in [told for told in self.outcome.results if told.backfill.number == waiting.number]:
                self.outcome.results.remove(earlier)  # from before this run planned again
                result = replace(result, is_news=result.is_news or earlier.is_news)
            if result.backfill.state not in {"superseded", "unchanged"}:
                self.outcome.results.append(result)
        elif edit:
            self.outcome.results.append(conclude(self.ws, *self._attempt(edit)))

    def _has_lost_a_table(self, waiting: Backfill) -> bool:
        head = self.ws.head()
        left = remaining(waiting.edit, head.recipe, head.decisions)
        return bool(left.logic.keys() - self.everything.logic.keys())

    def _attempt(self, edit: Edit) -> tuple[Backfill, Attempt]:
        head = self.ws.head()
        edit = edit.but(withhold=self.everything.days - edit.days)
        # What someone said of the deliveries that waited stays with them.
        request = self.request
        for earlier in (
            backfill.request for backfill, _ in self.pending.own.values() if common(backfill.edit.admit, edit.admit)
        ):
            request = request.but(reason=request.reason or earlier.reason, note=request.note or earlier.note)
        backfill = Backfill(kind="daily", request=request, edit=edit, today=self.ws.today, created_at=now())
        key = head.release.number, head.decisions.count, edit.causes
        if key not in self.attempts:
            self.attempts[key] = gate.attempt(self.ws, head, backfill)
        return backfill, self.attempts[key]

    def _decline_replaced(self, failed: Edit) -> bool:
        """A file that failed and was then mended in place: the same path, mainly about the same day."""
        stale: set[int] = set()
        for source in self.sources.values():
            newest = {batch.path: batch.id for batch in source.batches.values() if batch.id in source.contents}
            for id in {batch_of(slice_id) for slice_id in source.slices.keys() & failed.admit}:
                old, new = (source.contents[batch].slices for batch in (id, newest[source.batches[id].path]))
                main_days = {max(slices, key=lambda slice: slice.rows).day if slices else None for slices in (old, new)}
                if old is not new and len(main_days) == 1:
                    stale |= as_in(failed.admit, (slice.id for slice in old))
        if stale:
            with self.ws.ledger.write() as transaction:
                note = "It failed, and its file has been delivered anew."
                events.record(transaction, "replaced", self.request.by, note=note, decline={"slices": sorted(stale)})
        return bool(stale)

    def _report_refusals(self) -> None:
        told = {finding.message for result in self.outcome.results for finding in result.backfill.blocking}
        for source in self.sources.values():
            self.outcome.problems += [
                finding
                for finding in undelivered(self.ws.settings, self.ws.ledger, source, self.decisions)
                if finding.message not in told
            ]
        for finding in self.outcome.problems:
            events.record_once(self.ws.ledger, "failed", self.request.by, finding.message)

    def _withheld(self) -> list[str]:
        waiting, live = (result.backfill.edit.days for result in self.outcome.results), self.ws.release().recipe
        left = live.uncovered(self.everything.days.difference(*waiting), self.everything.incomplete)
        why = "the rows are declined, or another backfill has them. See `backfill status`"
        notes = []
        if days := left - live.days:
            notes.append(f"Not published, {count(len(days), 'day')} ({describe(days)}): {why}.")
        if days := left & live.days:
            notes.append(
                f"Not taken as ended, {count(len(days), 'day')} ({describe(days)}): {why}. "
                f"To end a day without its declined rows: backfill run {min(days)} {min(days)}"
            )
        return notes
