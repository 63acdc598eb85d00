"""A request: what a person or the schedule asks for."""

from datetime import date
from typing import Literal

from backfill_assets.core.days import with_unpartitioned
from backfill_assets.core.erasures import Erasure
from backfill_assets.core.recipes import Edit, Recipe
from backfill_assets.core.scopes import Scope
from backfill_assets.core.values import DaySet, Value

Kind = Literal[
    "daily", "coverage", "correction", "definition", "migration", "retraction", "rollback", "rewind", "erasure"
]


Mode = Literal["scheduled", "launched", "preview"]
"""A scheduled run publishes what it can, a launched backfill all or nothing, and a preview nothing."""


class Request(Value):
    days: DaySet = frozenset()
    """The range asked for. With no days, it asks for all that is pending."""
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
    scope: Scope = ()
    """Only rows in it are admitted, and none outside it may change."""
    select: tuple[str, ...] = ()
    where: tuple[tuple[str, str], ...] = ()
    trial: bool = False
    erasure: Erasure | None = None

    @property
    def mode(self) -> Mode:
        if self.select or self.where or self.trial:
            return "preview"
        return "scheduled" if self.is_routine and not self.has_conditions else "launched"

    @property
    def is_routine(self) -> bool:
        """Whether it asks for all that is pending, under the published logic. With conditions, it is launched."""
        return self.kind == "daily" or not any(
            [self.days, self.kind, self.from_date, self.select, self.where, self.trial]
        )

    @property
    def has_conditions(self) -> bool:
        """Whether its requester asked for more than the terms do."""
        return bool(self.hold or self.canary or self.expect or self.scope)

    def has_conditions_like(self, other: "Request") -> bool:
        """Whether it asks for a review, and scopes each column, if the other does, and expects as much."""
        subjects = [{text.split()[0] for text in request.expect} for request in (self, other)]
        is_reviewed = self.hold or self.canary or not (other.hold or other.canary)
        return is_reviewed and subjects[0] >= subjects[1] and dict(self.scope).keys() >= dict(other.scope).keys()


def kind_of(request: Request, edit: Edit, recipe: Recipe) -> Kind:
    """The request's own, or else what its edit turned out to be."""
    if request.from_date:
        return "definition"
    if request.kind or request.is_routine:
        return request.kind or "daily"
    restates = not request.days.isdisjoint(recipe.days) or not edit.logic.keys().isdisjoint(recipe.logic)
    return "correction" if restates or edit.formulas or edit.rebuild else "coverage"


def previewed(request: Request, recipe: Recipe) -> dict[str, frozenset[date]] | None:
    """The part of the candidate that a preview builds."""
    if request.mode != "preview":
        return None
    tables = [recipe.series.get(table, table) for table in request.select]
    return dict.fromkeys(tables or recipe.logic, with_unpartitioned(request.days if request.trial else recipe.days))
