"""Findings: what every check, contract and rule returns."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from datetime import date
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainSerializer

from backfill_assets.core.days import UNPARTITIONED, label
from backfill_assets.core.values import DaySet, Value

Status = Literal["pass", "warn", "hold", "fail"]
_Partition = Annotated[
    date,
    BeforeValidator(lambda day: UNPARTITIONED if day == "all" else day),
    PlainSerializer(lambda day: label(day, unpartitioned="all"), when_used="json"),
]
Steps = tuple[tuple[_Partition, int | float | None], ...]
"""A number for each day, kept only for the days on which it changes. Ten years of zeros are one step."""


class BuiltIn(StrEnum):
    """The built-in checks whose findings other code acts on. A check that no one looks for needs only its name."""

    AGEING = "ageing"
    BUILD = "build"
    CALENDAR = "calendar"
    CLOSED = "closed"
    COMPILE = "compile"
    CONTRACT = "contract"
    DEFINITION = "definition"
    DELIVERY = "delivery"
    EMPTY_DAYS = "empty_days"
    ERASURE = "erasure"
    EXPECTED = "expected"
    FORMER_NAME = "former_name"
    FORMULA = "formula"
    KEY_UNIQUE = "key_unique"
    REBASE = "rebase"
    REQUESTED = "requested"
    RETURNING = "returning"
    ROW_COUNT = "row_count"
    SCOPE = "scope"
    SIZE = "size"
    STALE = "stale"
    TOLERANCE = "tolerance"
    UPGRADE = "upgrade"


class Finding(Value):
    check: str
    status: Status
    message: str
    table: str | None = None
    days: DaySet = frozenset()
    """The days that it is about. With none, it is about the backfill as a whole."""
    metric: str | None = None
    owner: str | None = None
    """Who can approve a hold. Anyone, if there is none."""
    lasts_until: str | None = None
    """For a hold that no approval lifts: what does."""
    samples: list[dict[str, Any]] = []
    numbers: dict[str, float] = {}
    """What it measured over all of its days, plotted in Dagster's check history."""
    daily: dict[str, Steps] = {}
    """What it measured on each of its days."""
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

    def is_built_in(self, *checks: BuiltIn) -> bool:
        """Whether it is from one of these, and is not a failure of the project's own check of that name."""
        return self.check in checks and not self.can_be_waived

    @property
    def is_from_conditions(self) -> bool:
        """Whether the requester asked for it, with `--hold`, `--canary`, `--expect` or `--scope`."""
        return self.is_built_in(BuiltIn.REQUESTED, BuiltIn.EXPECTED, BuiltIn.SCOPE)

    @property
    def is_project_error(self) -> bool:
        """Whether a project file is wrong, whatever the data."""
        return self.is_built_in(BuiltIn.COMPILE)

    @property
    def stops_the_build(self) -> bool:
        return self.is_built_in(BuiltIn.BUILD, BuiltIn.COMPILE, BuiltIn.REBASE)

    @property
    def is_about_size(self) -> bool:
        """Such a hold is approved before any rows are built or shown."""
        return self.check == BuiltIn.SIZE and self.status == "hold"

    @property
    def is_signed_by_day(self) -> bool:
        """A signature for a closing or a failure covers just its days. Other holds grow as days settle."""
        return self.status != "hold" or self.check == BuiltIn.CLOSED

    @property
    def clearance(self) -> str:
        return f"{'Approved' if self.status == 'hold' else 'Waived'} by {self.cleared_by}"

    @property
    def blocks(self) -> bool:
        return self.status in {"hold", "fail"} and self.cleared_by is None

    def measured_on(self, day: date) -> dict[str, float]:
        numbers = {}
        for name, steps in self.daily.items() if day in self.days else ():
            reached = bisect_right(steps, day, key=lambda step: step[0])
            if reached and (number := steps[reached - 1][1]) is not None:
                numbers[name] = number
        return numbers


def daily(days: Iterable[date], measures: Mapping[str, Mapping[date, float]]) -> dict[str, Steps]:
    """A finding's `daily`, from each measure's numbers by day. A day that has none is not given its neighbour's."""
    in_order = sorted(days)
    return {name: steps for name, numbers in measures.items() if (steps := _steps(in_order, numbers))}


def _steps(days: Iterable[date], numbers: Mapping[date, float]) -> Steps:
    steps: list[tuple[date, float | None]] = []
    last = None
    for day in days:
        number = round(numbers[day], 6) if day in numbers and math.isfinite(numbers[day]) else None
        if number != last:
            steps.append((day, number))
            last = number
    return tuple(steps)


def former_name_term(old: str, new: str) -> str:
    return f"former_names.{old}@{new}"


def finding(check: str, status: Status, table: str | None, days: Iterable[date], message: str, **more: Any) -> Finding:
    return Finding(check=check, status=status, table=table, days=frozenset(days), message=message, **more)
