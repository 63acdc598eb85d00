"""What a run or a decision came to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import label
from backfill_assets.core.findings import Finding
from backfill_assets.core.releases import Change
from backfill_assets.core.versions import Tables

Status = Literal["published", "unchanged", "held", "failed", "rejected", "preview"]


@dataclass(frozen=True)
class Result:
    """A backfill that was published, held, failed or rejected, with the days that this concerned."""

    backfill: Backfill
    versions: Tables = field(default_factory=dict)
    """The days that were built and checked. After a rejection or rollback: the live versions that stand again."""
    is_news: bool = True
    """False for a waiting backfill that was only found to be waiting still."""
    is_due: bool = False
    """Set for an erasure, which is judged as its command ends, when no build holds the store."""


@dataclass
class Outcome:
    release: int = 0
    """The number now live, or 0."""
    results: list[Result] = field(default_factory=list)
    problems: list[Finding] = field(default_factory=list)
    """Failures that belong to no backfill, such as a refused file for days that are already published."""
    notes: list[str] = field(default_factory=list)
    incomplete: frozenset[date] = frozenset()
    """The days that the live release marks so."""
    lifts_nothing: bool = False
    """Set for an approval by someone who owns none of the holds."""

    @property
    def backfill(self) -> Backfill | None:
        """The one that waits, if any does; else the last."""
        backfills = [result.backfill for result in reversed(self.results)]
        return min(backfills, key=lambda backfill: {"failed": 0, "held": 1}.get(backfill.state, 2), default=None)

    @property
    def status(self) -> Status:
        states = {result.backfill.state for result in self.results} | ({"failed"} if self.problems else set())
        order: tuple[Status, ...] = ("failed", "held", "published", "rejected", "preview")
        return next((status for status in order if status in states), "unchanged")

    @property
    def changed(self) -> dict[str, list[date]]:
        """The days whose published rows changed."""
        days_by_table: dict[str, set[date]] = {}
        for change in self._published:
            for table, days in change.changed.items():
                days_by_table.setdefault(table, set()).update(days)
        return {table: sorted(days) for table, days in days_by_table.items() if days}

    @property
    def removed(self) -> list[str]:
        """The tables that are no longer published."""
        return [table for change in self._published for table in change.removed]

    @property
    def _published(self) -> list[Change]:
        backfills = (result.backfill for result in self.results if result.is_news)
        return [backfill.change for backfill in backfills if backfill.state == "published" and backfill.change]

    @property
    def exit_code(self) -> int:
        blocking = [
            finding
            for result in self.results
            for finding in result.backfill.blocking
            if result.backfill.state != "rejected"
        ]
        if any(finding.is_project_error for finding in blocking):
            return 2
        if self.status == "preview":
            return 1 if any(finding.status == "fail" for finding in blocking) else 3 if blocking else 0
        return {"failed": 1, "held": 3}.get(self.status, 0)

    def to_json(self) -> dict[str, Any]:
        findings = [*self.problems, *(finding for result in self.results for finding in result.backfill.findings)]
        return {
            "status": self.status,
            "backfill": self.backfill.id if self.backfill else None,
            "release": self.release or None,
            "changed": {table: days_to_json(days) for table, days in self.changed.items()},
            "removed": self.removed,
            "incomplete": days_to_json(self.incomplete),
            "waits_for": self.backfill.waits_for if self.backfill else [],
            "findings": [finding_to_json(finding) for finding in findings if finding.status != "pass"],
            "notes": self.notes,
        }


def days_to_json(days: Iterable[date]) -> list[str]:
    """ISO days. An unpartitioned table has the one day `all`."""
    return [label(day, unpartitioned="all") for day in sorted(days)]


def finding_to_json(finding: Finding) -> dict[str, Any]:
    return finding.model_dump(mode="json") | {"days": days_to_json(finding.days)}
