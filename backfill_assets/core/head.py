"""All that a backfill is planned on and judged by, as it was read at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from backfill_assets.core.days import End, last_day_of
from backfill_assets.core.events import Decisions
from backfill_assets.core.logic import Logic
from backfill_assets.core.proposal import Proposal
from backfill_assets.core.recipes import Recipe
from backfill_assets.core.releases import Release
from backfill_assets.core.terms import Terms


@dataclass(frozen=True)
class Declared:
    """What the project's files and the clock ask for."""

    start: date
    end: End
    logic: Mapping[str, Logic]
    terms: Terms
    retired: tuple[str, ...] = ()

    @property
    def today(self) -> date:
        return self.terms.today

    @property
    def last_day(self) -> date:
        return last_day_of(self.end, self.today)


@dataclass(frozen=True)
class Head:
    """Publishing compares and swaps it, so a backfill goes through the gate again if it has moved."""

    release: Release
    decisions: Decisions
    declared: Declared
    proposal: Proposal

    @property
    def recipe(self) -> Recipe:
        return self.release.recipe

    @property
    def start(self) -> date:
        """The first day. Published days stay when the project's `start` moves past them."""
        return min(self.recipe.start, self.declared.start)
