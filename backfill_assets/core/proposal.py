"""How the terms in the project's files come to replace the published ones.

A tightening applies at once. A loosening does too, unless `history.guard_terms` is on: it is then part of an edit like
any other change, and the published term stays in force until that edit is released. An edited calendar or grain always
goes that way, and so does a metric under a name that was used before, since each can move a figure by itself.
The date only ever moves on, unless an edit rewinds it.
"""

from collections.abc import Container, Set
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from backfill_assets.core.amendments import Amendment, amendments
from backfill_assets.core.events import Decisions
from backfill_assets.core.recipes import Edit
from backfill_assets.core.terms import Terms

_REWIND = "today@"


@dataclass
class Proposal:
    """The terms of a release, beside those that the project's files and the clock ask for."""

    published: Terms
    own: Terms
    returning: frozenset[str] = frozenset()
    """The metrics that the files add, under a name that has had figures before."""

    @property
    def is_guarded(self) -> bool:
        return self.published.is_guarded or self.own.is_guarded

    @cached_property
    def amendments(self) -> list[Amendment]:
        return amendments(self.published, self.own)

    @property
    def waiting(self) -> list[Amendment]:
        """Those that apply only once an edit has adopted them."""
        return [
            amendment
            for amendment in self.amendments
            if amendment.cuts_periods or amendment.metric in self.returning or (amendment.loosens and self.is_guarded)
        ]

    @property
    def offered(self) -> frozenset[str]:
        """What a run adopts. Guarded terms are released even if no row changes, since only then are they guarded."""
        return frozenset(amendment.key for amendment in (self.amendments if self.is_guarded else self.waiting))

    def in_force(self, adopted: Set[str] = frozenset()) -> Terms:
        """The terms that a release would record, if its edit adopted these."""
        kept = {amendment.path: amendment.old for amendment in self.waiting if amendment.key not in adopted}
        today = max(self.own.today, rewinds_to(adopted) or self.published.today)
        return self.own.with_values(kept).model_copy(update={"today": today})

    def without_tightenings(self) -> Terms:
        """The published terms, under the owners in force. Even a tightening can let through what these would stop.

        Settling or closing more days can thin out a move, and a table's first metric changes who signs for its rows.
        """
        kept = {amendment.path: amendment.old for amendment in self.amendments if amendment.path[-1] != "owner"}
        return self.in_force().with_values(kept)

    def remaining(self, edit: Edit, decisions: Decisions) -> frozenset[str]:
        """The terms that an edit still adopts: those that the files go on asking for, and that are not declined.

        New logic takes declined ones along, or it could drop a table from under a check that has to stay.
        """
        keys = {key for key in edit.terms & self.offered if key not in decisions.logic or _rewrites(edit)}
        if (day := rewinds_to(edit.terms)) and day < self.published.today:
            keys.add(rewind_key(day))
        return frozenset(keys)

    def notes(self, adopted: Set[str]) -> list[str]:
        """What a person should know of the terms that a run leaves as they are published."""
        notes = []
        if declined := [amendment.name for amendment in self.waiting if amendment.key not in adopted]:
            notes.append(
                f"The edit to {', '.join(declined)} was declined, so the published terms stay. "
                "Undo it in backfill.yaml. `backfill status` says how to readmit it."
            )
        if self.own.today < self.published.today:
            notes.append(
                f"A release has seen {self.published.today}, so days are settled and closed as of that date. "
                "If it was mistyped: backfill rewind --by NAME --reason TEXT"
            )
        return notes


def propose(published: Terms, own: Terms, tables: Container[str], returning: frozenset[str] = frozenset()) -> Proposal:
    """Set a release's terms beside the project's, so that a rename or a waiting removal is no difference."""
    own = own.with_tables_of(published, tables)
    return Proposal(published.with_names_of(own, never=returning), own, returning)


def rewind_key(day: date) -> str:
    return f"{_REWIND}{day}"


def rewinds_to(keys: Set[str]) -> date | None:
    return max((date.fromisoformat(key.removeprefix(_REWIND)) for key in keys if key.startswith(_REWIND)), default=None)


def _rewrites(edit: Edit) -> bool:
    return any(edit.replaces.get(table) for table in edit.logic)
