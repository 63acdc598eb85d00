"""A request: what a person or the schedule asks for."""

from datetime import date
from typing import Literal

from backfill_assets.core.values import DaySet, Value

Kind = Literal["daily", "coverage", "correction", "definition", "migration", "retraction", "rollback", "rewind"]


class Request(Value):
    days: DaySet = frozenset()
    """The range asked for. None means all that is pending."""
    kind: Kind | None = None
    reason: str | None = None
    by: str = "schedule"
    hold: bool = False
    canary: bool = False
    from_date: date | None = None
    """Edited logic applies from this day on."""
    series: str = "v2"
    """A migration's suffix for its new tables and metrics."""
    expect: tuple[str, ...] = ()
    note: str | None = None
    """The requester's own words for the restatement note."""
    select: tuple[str, ...] = ()
    where: tuple[tuple[str, str], ...] = ()
    trial: bool = False

    @property
    def is_daily(self) -> bool:
        """Whether it asks for all that is pending, under the published logic."""
        return self.kind == "daily" or not (self.days or self.kind or self.from_date or self.is_preview)

    @property
    def has_conditions(self) -> bool:
        """Whether its requester asked for more than the terms do."""
        return bool(self.hold or self.canary or self.expect)

    @property
    def is_scheduled(self) -> bool:
        """Whether it is the run that publishes what it can, and whose leftovers the next such run takes up."""
        return self.is_daily and not self.has_conditions

    def has_conditions_like(self, other: "Request") -> bool:
        """Whether it asks for a review if the other does, and expects something of all that the other does."""
        subjects = [{text.split()[0] for text in request.expect} for request in (self, other)]
        return (self.hold or self.canary or not (other.hold or other.canary)) and subjects[0] >= subjects[1]

    @property
    def is_preview(self) -> bool:
        return bool(self.select or self.where or self.trial)
