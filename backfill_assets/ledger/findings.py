"""Findings: what every check, contract and rule returns."""

from typing import Any, Literal

from backfill_assets.ledger.recipes import DaySet, Record

Status = Literal["pass", "warn", "hold", "fail"]


class Finding(Record):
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
    cleared_by: str | None = None
    """Who approved the hold, or waived the failure."""

    @property
    def key(self) -> str:
        """What a signature is given for."""
        return ":".join(part for part in (self.check, self.metric or self.table, self.owner) if part)

    @property
    def blocks(self) -> bool:
        return self.status in {"hold", "fail"} and self.cleared_by is None
