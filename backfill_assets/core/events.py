"""The audit log's events, and the standing decisions that they add up to."""

from collections.abc import Set
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, NamedTuple

from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.identity import Identity
from backfill_assets.core.portions import portions, slice_of, whole, without

Action = Literal[
    "requested",
    "held",
    "failed",
    "superseded",
    "published",
    "approved",
    "waived",
    "rejected",
    "rolled back",
    "retracted",
    "replaced",
    "readmitted",
    "reasserted",
    "closed",
    "frozen",
    "unfrozen",
    "named",
    "canary",
    "notified",
    "repaired",
    "erased",
]

BINDING: tuple[Action, ...] = (
    "rejected",
    "rolled back",
    "retracted",
    "replaced",
    "readmitted",
    "closed",
    "frozen",
    "unfrozen",
)
"""These change what any backfill may do, so one that was gated before them is gated again."""


class Event(NamedTuple):
    id: int
    at: str
    action: Action
    by: str
    backfill: int | None
    release: int | None
    subject: str | None
    note: str | None
    data: dict[str, Any]

    @property
    def identity(self) -> Identity | None:
        """Who `by` had proved to be. None for a typed name."""
        return Identity.model_validate(self.data["identity"]) if "identity" in self.data else None

    @property
    def is_emergency(self) -> bool:
        """Whether it is a rollback under a typed name, though the terms required sign-in."""
        return bool(self.data.get("emergency"))


@dataclass
class Decisions:
    """Those that still stand, and so bind every backfill."""

    count: int = 0
    """The head's count of binding decisions when these were read."""
    slices: dict[int, Event] = field(default_factory=dict)
    batches: dict[int, Event] = field(default_factory=dict)
    logic: dict[str, Event] = field(default_factory=dict)
    """`slices`, `batches` and `logic` are what is declined, each with the decision that did it."""
    parts: list[tuple[frozenset[int], Event]] = field(default_factory=list)
    """What is declined of the slices that are not declined whole, by decision."""
    closed: set[date] = field(default_factory=set)
    frozen: dict[str, Event] = field(default_factory=dict)

    @property
    def declines_rows(self) -> bool:
        return bool(self.slices or self.batches or self.parts)

    def declines(self, slice_id: int) -> Event | None:
        """The decision that declines all of a slice."""
        return self.slices.get(slice_of(slice_id)) or self.batches.get(batch_of(slice_id))

    def declines_part(self, ids: Set[int]) -> Event | None:
        """The decision that declines one part, alone or with its slice."""
        in_part = (event for declined, event in reversed(self.parts) if not without(ids, declined))
        return self.declines(min(ids)) or next(in_part, None)

    def allowed(self, ids: Set[int]) -> frozenset[int]:
        """A set of slices, less all that is declined of them."""
        left = frozenset(id for id in ids if not self.declines(id))
        for declined, _ in self.parts:
            left = without(left, declined)
        return left

    def decline_slices(self, ids: Set[int], event: Event) -> None:
        self.slices.update(dict.fromkeys(entire := whole(ids), event))
        if partial := frozenset(ids - entire):
            self.parts.append((partial, event))

    def readmit_slices(self, ids: Set[int]) -> None:
        partial = portions(ids)
        for id in self.slices.keys() & ids:
            event = self.slices.pop(id)
            if id in partial:
                self.parts.append((frozenset([id]), event))
        self.parts = [(left, event) for declined, event in self.parts if (left := without(declined, ids))]
