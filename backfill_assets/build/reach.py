"""How much history it takes to show that a model reads past its window.

A 90-day sum declared with `lookback: 60` is right for as long as there are only 61 days. So each distance that a model
declares, or that its code names, is tried once history has grown past it.
"""

import re

from backfill_assets.core.logic import Input, Logic
from backfill_assets.core.windows import Extent, Window

_DAYS_IN = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_PERIOD = "|".join(_DAYS_IN)
_DISTANCES = re.compile(
    rf"""
      (?: interval | to_(?P<function>{_PERIOD})s ) [\s'(]* (?P<number>\d+) [\s')]* (?P<unit>{_PERIOD})?
    | \b (?P<keyword>{_PERIOD})s \s*=\s* (?P<argument>\d+)
    | (?: day\w* | date\w* | _on | _at ) ["\s)]* (?: [-+] | [<=]+ | between \s+ -?\d+ \s+ and ) \s* (?P<offset>\d+)
    | (?P<rows>\d+) \s+ (?: preceding | following )
    | \b (?: (?:lag|lead) \s*\( [^,]+, | (?:rolling|shift|diff|timedelta) \( ) [\s"'-]* (?P<steps>\d+)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def distances(logic: Logic, seen_anyway: int) -> set[int]:
    """The bounded sides of the model's windows, and the distances in its code that a plain sample is too short for."""
    declared = {_days(side) for read in logic.inputs.values() for _, side in read.window if side and side != "all"}
    named = set()
    for match in _DISTANCES.finditer(logic.all_sql):
        number = next(filter(None, match.group("number", "argument", "offset", "rows", "steps")))
        unit = match["unit"] or match["function"] or match["keyword"] or "day"
        named.add(int(number) * _DAYS_IN[unit.lower()])
    return declared | {days for days in named if days >= seen_anyway - 1}


def widened(logic: Logic, names: list[str], days: int) -> Logic:
    """The logic, seeing at least so many days of these inputs on both sides. A right window gives the same rows."""

    def wider(read: Input) -> Input:
        sides = {side: extent if extent == "all" else max(_days(extent), days) for side, extent in read.window}
        return Input(table=read.table, window=Window.model_validate(sides))

    return logic.model_copy(update={"inputs": logic.inputs | {name: wider(logic.inputs[name]) for name in names}})


def _days(extent: Extent) -> int:
    return extent if isinstance(extent, int) else _DAYS_IN[extent]
