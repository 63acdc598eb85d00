"""Findings: what every check, contract and rule returns."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, Literal

from backfill_assets.core.days import runs
from backfill_assets.core.values import DaySet, Value

Status = Literal["pass", "warn", "hold", "fail"]


class Finding(Value):
    check: str
    status: Status
    message: str
    table: str | None = None
    days: DaySet = frozenset()
    """The days that it is about. None means the backfill as a whole."""
    metric: str | None = None
    owner: str | None = None
    """Who can approve a hold. Anyone, if there is none."""
    lasts_until: str | None = None
    """For a hold that no approval lifts: what does."""
    samples: list[dict[str, Any]] = []
    numbers: dict[str, float] = {}
    """Measurements, plotted in Dagster's check history."""
    term: str | None = None
    """For a hold on an edit to the terms: that term, with its new value."""
    can_be_waived: bool = False
    """Only the project's own checks can, whatever they are named."""
    cleared_by: str | None = None
    """Who approved the hold, or waived the failure."""

    @property
    def key(self) -> str:
        """What a signature is given for."""
        return ":".join(part for part in (self.check, self.metric or self.table, self.owner, self.term) if part)

    def is_among(self, signs: Mapping[str, Sequence[Sequence[str]]]) -> bool:
        """Whether a signature covers it. A closing or a failure binds to its days; other holds grow as days settle."""
        if self.key not in signs or (self.status == "hold" and self.check != "closed"):
            return self.key in signs
        return all(any(first <= str(day) <= last for first, last in signs[self.key]) for day in self.days)

    @property
    def clearance(self) -> str:
        return f"{'Approved' if self.status == 'hold' else 'Waived'} by {self.cleared_by}"

    @property
    def blocks(self) -> bool:
        return self.status in {"hold", "fail"} and self.cleared_by is None


def signature(findings: Iterable[Finding]) -> dict[str, list[tuple[str, str]]]:
    """What signing these findings records: each one's key, with its runs of days."""
    signs: dict[str, list[tuple[str, str]]] = {}
    for finding in findings:
        signs.setdefault(finding.key, []).extend((str(first), str(last)) for first, last in runs(finding.days))
    return signs


def finding(check: str, status: Status, table: str | None, days: Iterable[date], message: str, **more: Any) -> Finding:
    return Finding(check=check, status=status, table=table, days=frozenset(days), message=message, **more)
