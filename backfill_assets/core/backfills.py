"""A backfill: a request, the edit that it makes, and the candidate built from it."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from backfill_assets.core.findings import Finding
from backfill_assets.core.recipes import Edit
from backfill_assets.core.releases import Change
from backfill_assets.core.requests import Kind, Request
from backfill_assets.core.values import Value

State = Literal["building", "held", "failed", "published", "unchanged", "rejected", "superseded", "preview"]

OPEN: tuple[State, ...] = ("building", "held", "failed")


class Backfill(Value):
    model_config = ConfigDict(serialize_by_alias=True)

    number: int = 0
    state: State = "building"
    """Only `lifecycle` changes it."""
    kind: Kind
    """The request's, or else what the edit turned out to be."""
    request: Request
    joined_by: tuple[str, ...] = ()
    """Who else asked for the same while it waited."""
    edit: Edit
    today: date
    created_at: str
    launch: str | None = None
    """The Dagster backfill or run that feeds it."""
    note: str | None = None
    """Why it is in its state, where the findings do not say."""
    findings: list[Finding] = []
    moves: list[dict[str, str]] = []
    """While it waits with no finding that has a figure: each metric's largest move, for the inbox."""
    objected: Edit | None = None
    """The part of the edit that the gate objected to. The scheduled run leaves it alone."""
    declined_digest: str = Field(default="", alias="without")
    """A digest of the edit's parts that were declined when it was last judged. A signature holds only for that."""
    change: Change | None = None
    """The candidate, as it was last built."""
    release: int | None = None
    seconds: float = 0
    built_days: int = 0
    """Table-days computed in those seconds, as opposed to reused."""

    def but(self, **changes: Any) -> Self:
        assert "state" not in changes, "use lifecycle.move"
        return super().but(**changes)

    @property
    def id(self) -> str:
        return f"b{self.number}"

    @property
    def requesters(self) -> tuple[str, ...]:
        return self.request.by, *self.joined_by

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]

    @property
    def approvable(self) -> list[Finding]:
        """The holds that an approval lifts."""
        return [finding for finding in self.blocking if self.state == "held" and not finding.lasts_until]

    @property
    def waits_for(self) -> list[str]:
        """The owners who have yet to sign. `anyone` stands for the holds that have no owner."""
        owners = sorted({hold.owner for hold in self.approvable if hold.owner})
        return ["anyone"] if self.approvable and not owners else owners
