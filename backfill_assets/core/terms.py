"""Terms: all that decides whether a change needs a signature, and whose.

A release records its terms, so that a candidate cannot choose its own judge by editing `backfill.yaml` or the date.
"""

from collections.abc import Container, Mapping
from datetime import date
from typing import Any, Self

from pydantic import Field

from backfill_assets.core.contracts import Calendar, Check, Metric
from backfill_assets.core.days import UNPARTITIONED, month_end
from backfill_assets.core.identity import Identity, Signing, Who, can_be_proved
from backfill_assets.core.values import Section

Path = tuple[str, ...]
"""Where a term is in `backfill.yaml`, as `("metrics", "revenue", "tolerance")`."""


class History(Section):
    settle_days: int = Field(default=7, ge=0)
    """How many of the newest days may change without approval. Older ones are settled."""
    close_after_days: int | None = Field(default=None, ge=0)
    """A month closes this many days after its end."""
    owner: str | None = None
    """Who approves the holds that belong to no metric. Anyone, unless set."""
    guard_terms: bool = False
    """An edit that loosens the terms, such as a wider tolerance, waits for their owner. Otherwise it only warns."""


class TableTerms(Section):
    """What is asked of a model's or a source's rows. A source's key is not here: it is part of its logic."""

    key: tuple[str, ...] = ()
    not_null: tuple[str, ...] = ()
    row_tolerance: str | None = None
    files_per_day: int | None = None


class Terms(Section):
    today: date
    """The latest date that a release has seen. Days age by it."""
    history: History
    metrics: dict[str, Metric] = {}
    calendars: dict[str, Calendar] = {}
    checks: dict[str, Check] = {}
    canary: dict[str, str] = {}
    owners: dict[str, tuple[str, ...]] = {}
    models: dict[str, TableTerms] = {}
    sources: dict[str, TableTerms] = {}
    approve_over_days: int | None = None
    review: Signing = Field(default_factory=Signing)

    @property
    def is_guarded(self) -> bool:
        """Sign-in or a second signer would protect nothing if the tolerances could be widened without them."""
        return self.history.guard_terms or self.review.require_sign_in or self.review.four_eyes

    @property
    def default_owner(self) -> str | None:
        """Who alone can sign what has no owner. Unless sign-in is required, any typed name can."""
        return self.history.owner if self.review.require_sign_in else None

    @property
    def all_owners(self) -> set[str]:
        return {owner for owner in (self.history.owner, *(metric.owner for metric in self.metrics.values())) if owner}

    @property
    def all_signers(self) -> set[str]:
        return {signer for owner in {*self.all_owners, *self.owners} for signer in self.signers(owner)}

    def signers(self, owner: str) -> tuple[str, ...]:
        return owner, *self.owners.get(owner, ())

    def may_sign(self, who: Who, owner: str | None) -> bool:
        """What has no owner is for any typed name to sign. Of those who sign in, it is for the owner of history."""
        if isinstance(who, Identity):
            owner = owner or self.history.owner
            return any(map(who.is_listed_as, self.signers(owner) if owner else self.all_signers))
        return owner is None or who.casefold() in {signer.casefold() for signer in self.signers(owner)}

    def can_sign_in(self, owner: str) -> bool:
        """Whether anyone is listed for an owner by email or by group."""
        return any(map(can_be_proved, self.signers(owner)))

    def is_closed_by_age(self, day: date) -> bool:
        after = self.history.close_after_days
        return day != UNPARTITIONED and after is not None and (self.today - month_end(day)).days > after

    def with_values(self, values: Mapping[Path, Any]) -> Self:
        """These terms with some set otherwise. None takes one out."""
        if not values:
            return self
        tree = self.model_dump()
        for (*parents, name), value in values.items():
            block = tree
            for parent in parents:
                block = block[parent]
            if value is None:
                block.pop(name, None)
            else:
                block[name] = value
        return self.model_validate(tree)

    def with_tables_of(self, other: "Terms", tables: Container[str]) -> Self:
        """These terms, and the other's for those of `tables` that these lack. They hold while a removal waits."""
        models = {name: terms for name, terms in other.models.items() if name in tables}
        sources = {name: terms for name, terms in other.sources.items() if f"staging.{name}" in tables}
        return self.model_copy(update={"models": models | self.models, "sources": sources | self.sources})

    def with_names_of(self, other: "Terms", never: Container[str] = ()) -> Self:
        """These terms, with each metric that `other` has only renamed under its new name, unless that is in `never`."""
        gone = {name: metric for name, metric in self.metrics.items() if name not in other.metrics}
        metrics = dict(self.metrics)
        for name, metric in other.metrics.items():
            if name not in self.metrics and name not in never and (former := claim_former_name(gone, metric)):
                metrics[name] = metrics.pop(former)
        return self.model_copy(update={"metrics": metrics})


def claim_former_name(gone: dict[str, Metric], metric: Metric) -> str | None:
    """Take from `gone` the metric that this one is under another name, if there is one."""
    alike = [name for name, old in gone.items() if old.formula == metric.formula]
    name = max(alike, key=lambda name: gone[name].definition == metric.definition, default=None)
    gone.pop(name or "", None)
    return name
