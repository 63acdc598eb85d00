"""Which former names readers get.

The setting alone gives none, or an edit to `backfill.yaml` could point a published name at any rows. The ledger must
show that the table took the old one's place, in the release that dropped it.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from backfill_assets.core.candidate import changed_days
from backfill_assets.core.findings import BuiltIn, former_name_term
from backfill_assets.core.releases import Snapshot
from backfill_assets.ledger import backfills, releases
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.project.loader import Project


def asked_for(project: Project, today: date) -> dict[str, str]:
    """The former names whose date has not passed, each with its table."""
    return {old: new for old, (new, until) in project.settings.former_names.items() if not until or today <= until}


def with_former_names(project: Project, ledger: Ledger, today: date, snapshot: Snapshot, number: int) -> Snapshot:
    """`snapshot` is of the release of that number, or is a candidate on it."""
    release = StoredRelease(ledger, number)
    names = {
        old: new
        for old, new in asked_for(project, today).items()
        if snapshot.tables.get(new) and old not in snapshot.recipe.logic
        # A candidate that drops the table is still before the gate, and shows what it asks for.
        if old in release.summary.outline.logic or _has_replaced(project, release, ledger, old, new)
    }
    return replace(snapshot, former_names=names)


def refusals(project: Project, ledger: Ledger, today: date) -> Iterator[str]:
    """Why readers lack a name that the settings ask for."""
    for old, new in asked_for(project, today).items():
        live = StoredRelease(ledger, ledger.head()[0])
        tables = live.summary.outline.logic
        if new not in tables or old in tables or _has_replaced(project, live, ledger, old, new):
            continue
        if releases.has_had(ledger, old):
            yield (
                f"Readers do not get {old}: no release put {new} in its place. Take it out of `former_names`. "
                f"To give it those rows through the gate, add a model {old} that selects them."
            )
        else:
            yield f"`former_names` of {new} lists {old}, which no release has had. Correct the name."


def _has_replaced(project: Project, release: StoredRelease, ledger: Ledger, old: str, new: str) -> bool:
    """Directly, or by way of its other former names."""
    names = {name for name, (table, _) in project.settings.former_names.items() if table == new} | {new}
    while old != new:
        if not (dropping := _dropping(ledger, release, old)):
            return False
        names.discard(old)
        successors = (name for name in sorted(names, key=new.__ne__) if _took_over(ledger, dropping, old, name))
        if not (old := next(successors, "")):
            return False
    return True


def _dropping(ledger: Ledger, release: StoredRelease, table: str) -> StoredRelease | None:
    """The release that dropped a table which `release` lacks. A rollback stands for the one that it restores."""
    while release.summary.restores:
        release = StoredRelease(ledger, release.summary.restores)
    if table in release.summary.outline.logic or not (number := releases.last_edit(ledger, table, release.number)):
        return None
    dropping = StoredRelease(ledger, number)
    return _dropping(ledger, dropping, table) if dropping.summary.restores else dropping


def _took_over(ledger: Ledger, dropping: StoredRelease, old: str, new: str) -> bool:
    """Whether the gate passed that name; or, for one declared later, whether it was plainly a rename."""
    if new not in dropping.summary.outline.logic:
        return False
    findings = backfills.get(ledger, dropping.summary.backfill).findings
    if any(finding.term == former_name_term(old, new) for finding in findings):
        return True
    last = StoredRelease(ledger, dropping.number - 1)
    if watching := [name for name, metric in last.summary.metrics.items() if metric.model == old]:
        moved = {name for name, metric in dropping.summary.metrics.items() if metric.model == new}
        changes_closed_days = any(finding.check == BuiltIn.CLOSED and finding.status == "warn" for finding in findings)
        return moved.issuperset(watching) and not changes_closed_days
    before = last.table(old)
    after = {day: version for day, version in dropping.table(new).items() if day in before}
    return not changed_days({old: before}, {old: after})
