"""The gate: build an edit on the live release, judge the candidate, and apply the signatures it has."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from backfill_assets import sql
from backfill_assets.build.builder import build
from backfill_assets.build.candidate import Candidate
from backfill_assets.checks.contracts import Contract
from backfill_assets.checks.review import Review
from backfill_assets.checks.suite import judge
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import UNPARTITIONED, count
from backfill_assets.core.events import Decisions, Event
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.recipes import Edit, Recipe
from backfill_assets.core.requests import Request
from backfill_assets.core.values import digest
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.releases import Release
from backfill_assets.plan import edits
from backfill_assets.plan.blame import blame, declined_days
from backfill_assets.plan.term_edits import proposal
from backfill_assets.release.carried import carried_holds
from backfill_assets.workspace import Workspace

Verdict = Literal["pass", "held", "failed"]


@dataclass(frozen=True)
class Attempt:
    review: Review
    """Under the terms that its release would record."""
    contracts: Sequence[Contract]
    findings: list[Finding]
    seconds: float
    without: str

    @property
    def candidate(self) -> Candidate:
        return self.review.candidate

    @property
    def verdict(self) -> Verdict:
        return verdict(self.findings)

    def objected(self) -> Edit:
        """The part of the edit behind the worst findings."""
        worst = "fail" if self.verdict == "failed" else "hold"
        found = [finding for finding in self.findings if finding.blocks and finding.status == worst]
        edit = self.candidate.edit
        others = [finding for finding in found if finding.term not in edit.terms]
        terms = Edit(start=edit.start, terms=edit.terms.intersection(finding.term for finding in found))
        return self._causes_of(others) | terms if others else terms

    def _causes_of(self, found: list[Finding]) -> Edit:
        candidate, edit = self.candidate, self.candidate.edit
        restates = edit.formulas or edit.rebuild or any(edit.replaces[table] for table in edit.logic)
        if (
            restates
            and not self.review.request.is_daily
            and all(finding.table or finding.metric or finding.days for finding in found)
        ):
            # Whatever else it took along, the daily run can judge by itself under the published logic.
            return Edit(start=edit.start, logic=edit.logic, formulas=edit.formulas, rebuild=edit.rebuild)
        return blame(found, edit, candidate.graph, candidate.sources, candidate.moved)


def verdict(findings: Iterable[Finding]) -> Verdict:
    blocking = {each.status for each in findings if each.blocks}
    return "failed" if "fail" in blocking else "held" if blocking else "pass"


def rebased(ws: Workspace, backfill: Backfill, base: Release, rules: Decisions) -> Edit:
    """What a backfill still has to do. Unless it was asked for by date, it covers no day whose rows are declined."""
    edit = edits.remaining(backfill.edit, base.recipe, rules)
    if backfill.edit.terms:
        edit = edit.but(terms=proposal(ws, base).remaining(edit.but(terms=backfill.edit.terms), rules))
    if edit.rebuild:
        edit = edit.but(rebuild=edit.rebuild & {each.id for days in base.tables.values() for each in days.values()})
    return edit if backfill.request.days or not base.number else edit - declined_days(ws, edit, base.recipe, rules)


def attempt(ws: Workspace, base: Release, backfill: Backfill, rules: Decisions) -> Attempt:
    """Rebase a backfill on `base`, build what is not built yet, and judge it."""
    began, request = time.perf_counter(), backfill.request
    edit = rebased(ws, backfill, base, rules)
    without = _name(edits.remaining(backfill.edit, base.recipe, Decisions()) - edit.but(rebuild=backfill.edit.rebuild))
    conflicts = edits.overtaken(edit, base.recipe)
    if conflicts:
        edit = Edit(start=edit.start)
    recipe = edits.apply(ws, base.recipe, edit, rules)
    only = previewed(request, recipe)
    candidate = build(ws, base, recipe, edit, only=only)
    sql.use_zone(ws.db, candidate.graph.timezone)
    terms = proposal(ws, base)
    built = only and {table: frozenset(stale) for table, stale in candidate.footprint.items()}
    review = Review(ws, candidate, request, rules, terms.in_force(edit.terms), built)
    findings, contracts = judge(review, terms, _first_held_on(ws, edit))
    if conflicts:
        message = f"Another release has changed the logic of {', '.join(conflicts)} since. Run the backfill again."
        findings.append(finding("rebase", "fail", None, (), message))
    if edit and (request.hold or request.canary):
        why = "shown on the canary first" if request.canary else "held for review"
        findings.append(finding("requested", "hold", None, (), f"{request.by} asked for it to be {why}."))
    findings += [each for each in backfill.findings if each.check == "size"]
    findings += carried_holds(review, backfill, findings, is_guarded=terms.is_guarded)
    return Attempt(
        review, contracts, signed(ws, backfill.but(without=without), findings), time.perf_counter() - began, without
    )


def before_building(ws: Workspace, base: Release, backfill: Backfill, rules: Decisions) -> list[Finding]:
    """The project's limits on when, and how large, a launched backfill may be."""
    if backfill.change or not backfill.edit or backfill.request.is_daily or backfill.request.is_preview:
        return []
    return signed(ws, backfill, _limits(ws, base, backfill, rules))


def signed(ws: Workspace, backfill: Backfill, findings: Iterable[Finding]) -> list[Finding]:
    """Mark the findings that this backfill's approvals and waivers clear."""
    log = events.log(ws.ledger, ["approved", "waived"], backfill.number) if backfill.number else []
    actions = {"hold": "approved", "fail": "waived"}

    def signer(found: Finding) -> str | None:
        if found.status == "fail" and not found.can_be_waived:
            return None
        given = (event for event in reversed(log) if event.action == actions.get(found.status))
        return next((event.by for event in given if is_signed(backfill, found, event)), None)

    return [each.but(cleared_by=signer(each)) for each in findings]


def is_signed(backfill: Backfill, found: Finding, event: Event) -> bool:
    """Whether an approval or waiver covers a finding. A size is approved before any rows are built or shown."""
    is_as_shown = event.data.get("without", "") == backfill.without or found.check == "size"
    return is_as_shown and found.is_among(event.data["signs"])


def _first_held_on(ws: Workspace, edit: Edit) -> date:
    """A change that was held stays as old as it was then, even if no release has seen that date."""
    held = backfills.in_state(ws.ledger, "held")
    return max((backfill.today for backfill in held if (backfill.edit & edit).but(terms=frozenset())), default=date.min)


def _name(part: Edit) -> str:
    return digest(sorted(part.days), sorted(part.admit), sorted([*part.logic, *part.formulas])) if part else ""


def _limits(ws: Workspace, base: Release, backfill: Backfill, rules: Decisions) -> Iterator[Finding]:
    limits = ws.settings.backfills
    if not limits.allows(datetime.now(ZoneInfo(ws.settings.timezone)).time()):
        message = f"Backfills start only during {limits.hours} ({ws.settings.timezone})."
        yield finding(
            "hours", "hold", None, (), message, lasts_until=f"backfill resume {backfill.id}, during those hours"
        )
    terms = proposal(ws, base).in_force()
    if terms.approve_over_days:
        edit = rebased(ws, backfill, base, rules)
        plan = build(ws, base, edits.apply(ws, base.recipe, edit, rules), edit, dry=True)
        reached = (stale for table, stale in plan.footprint.items() if not plan.graph.logic(table).is_dimension)
        days = backfill.request.days.union(*reached) - {UNPARTITIONED}
        if len(days) > terms.approve_over_days:
            rule = f"over {terms.approve_over_days} need approval before they are built"
            message = f"It reaches {count(len(days), 'day')}; {rule}."
            yield finding("size", "hold", None, (), message, owner=terms.history.owner)


def previewed(request: Request, recipe: Recipe) -> dict[str, frozenset[date]] | None:
    """The part of the candidate that a preview builds."""
    if not request.is_preview:
        return None
    tables = [recipe.series.get(table, table) for table in request.select]
    return dict.fromkeys(tables or recipe.logic, (request.days if request.trial else recipe.days) | {UNPARTITIONED})
