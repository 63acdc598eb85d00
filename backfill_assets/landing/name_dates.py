"""Dates as people put them in file names: `01-22-2025`, `22.01.2025`, `Jan 22 2025`.

`01-02-2025` can be read two ways. `format.date_order` settles that, or else the source's other names do.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from backfill_assets.core.days import count
from backfill_assets.landing import paths
from backfill_assets.landing.paths import PathFacts

ORDERS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}
_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: n for n, name in enumerate(_NAMES.split(), 1) for size in (9, 4, 3)}
MONTH = rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))((?i:{'|'.join(MONTHS)}))(?![a-z])"
"""A month's name, also as in `SalesJan`."""
_NUMBER, _YEAR, _GAP = r"(0?[1-9]|[12]\d|3[01])", r"((?:19|20)\d\d)", r"[-_., /]{0,3}"
_DAY = rf"{_NUMBER}(?:st|nd|rd|th)?"
_SPELLINGS = {
    re.compile(pattern, re.ASCII): parts
    for pattern, parts in {
        rf"(?<!\d){_NUMBER}([-_. /]){_NUMBER}\2{_YEAR}(?!\d)": ("first", "mark", "second", "year"),
        rf"(?<!\d)(?=\d{{8}}(?!\d)){_NUMBER}{_NUMBER}{_YEAR}(?!\d)": ("first", "second", "year"),
        rf"(?<!\d){_DAY}(?: of )?{_GAP}{MONTH}{_GAP}{_YEAR}(?!\d)": ("day", "month", "year"),
        rf"{MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}(?!\d)": ("month", "day", "year"),
        rf"(?<!\d){_YEAR}{_GAP}{MONTH}{_GAP}{_DAY}(?!\d|{_GAP}(?:19|20)\d\d(?!\d))": ("year", "month", "day"),
        rf"(?<!\d){_YEAR} (\d\d) (\d\d)(?!\d)": ("year", "month", "day"),
    }.items()
}
_SAY_WHICH = "name the parts in `path`, as in sales_{month}-{day}-{year}.csv"


@dataclass
class Dating:
    facts: dict[str, PathFacts] = field(default_factory=dict)
    """Of each path that could be settled."""
    problem: str | None = None
    """Why the others could not, and what to do."""
    example: str | None = None
    """A name that can be read either way, if that is the problem."""


def readings(path: str, pattern: str) -> dict[str, PathFacts]:
    """The path's facts under each order that makes sense of it. Empty if it has no date, or one with the year first."""
    plain = paths.facts(path, pattern)
    named = {name.lower(): value for name, value in plain.fields.items()}
    if not plain.date and (day := _date(*(named.get(part, "") for part in ("year", "month", "day")))):
        return dict.fromkeys(("dmy", "mdy"), replace(plain, date=day))
    for text in paths.dated_texts(path, pattern):
        written = _written(text)
        # In 01-22-2025-10-30 the year may begin a date too. Anywhere else, a date that begins with its year stands.
        if any(all(other.start not in place for place in written) for other, _ in paths.year_first_dates(text)):
            return {}
        if written:
            fits = (order for order in ("dmy", "mdy") if all(order in days for days in written.values()))
            by_order = {
                order: paths.with_dates(plain, text, [(place.stop, days[order]) for place, days in written.items()])
                for order in fits
            }
            return by_order | {"ymd": plain} if by_order and plain.date else by_order
    return {}


def settle(
    arriving: Iterable[str], pattern: str, setting: str | None, landed: Mapping[str, Collection[str]], today: date
) -> Dating:
    """Dates a set of paths. `landed` has the orders that agree with the date of each earlier file, which is fixed."""
    by_path = {path: readings(path, pattern) for path in sorted(arriving)}
    fits: dict[str, Collection[str]] = {path: by_order.keys() for path, by_order in by_path.items() if by_order}
    shown = fits if setting else {**landed, **fits}
    possible = ({setting, "ymd"} if setting else set(ORDERS)).intersection(*shown.values())
    if {"dmy", "mdy"} <= possible and _has_the_day_first_by_convention(by_path, today):
        possible.remove("mdy")

    dating, unsettled = Dating(), []
    for path, by_order in by_path.items():
        is_free = {"dmy", "mdy"} <= by_order.keys() and _agree(by_order.values())
        choices = [facts for order, facts in by_order.items() if is_free or order in possible]
        if not by_order:
            dating.facts[path] = paths.facts(path, pattern)
        elif choices and _agree(choices):
            dating.facts[path] = replace(
                choices[0], orders=tuple(order for order in by_order if by_order[order] == choices[0])
            )
        else:
            unsettled.append(path)
    if unsettled:
        cause = _either(unsettled[0], by_path[unsettled[0]], possible) if possible else _clash(shown, landed, setting)
        dating.problem = f"{count(len(unsettled), 'file')} can't be dated: {cause}"
        dating.example = unsettled[0] if {"dmy", "mdy"} <= possible else None
    return dating


def without_dates(text: str) -> str:
    places = _written(text)
    return "".join(letter for at, letter in enumerate(text) if not any(at in place for place in places))


def _written(text: str) -> dict[range, dict[str, date]]:
    """Where the text has a date, with the day under each order that fits it."""
    matches = ((match, parts) for spelling, parts in _SPELLINGS.items() for match in spelling.finditer(text))
    places, end = {}, 0
    for match, parts in sorted(matches, key=lambda pair: pair[0].start()):
        part = dict(zip(parts, match.groups(), strict=True))
        first, second = part.get("first", ""), part.get("second", "")
        days = {
            order: day
            for order, (month, number) in {"dmy": (second, first), "mdy": (first, second)}.items()
            if (day := _date(part["year"], part.get("month", month), part.get("day", number)))
        }
        if days and match.start() >= end:
            places[range(*match.span())], end = days, match.end()
    return places


def _date(year: str, month: str, day: str) -> date | None:
    if re.fullmatch(r"(19|20)?\d\d (\d\d?|[a-z]+) \d\d?", f"{year} {month.lower()} {day}", re.ASCII):
        with suppress(ValueError):
            return date(int(year if year[2:] else f"20{year}"), MONTHS.get(month.lower()) or int(month), int(day))
    return None


def _agree(choices: Iterable[PathFacts]) -> bool:
    return len({(facts.first, facts.date) for facts in choices}) == 1


def _has_the_day_first_by_convention(by_path: Mapping[str, Mapping[str, PathFacts]], today: date) -> bool:
    """With points the day comes first, as it does in values, unless that would date a file in the future."""
    return all(
        re.search(r"\d\.\d\d?\.\d{4}", path) and (by_order["dmy"].date or today) <= today
        for path, by_order in by_path.items()
        if by_order and not _agree(by_order.values())
    )


def _either(path: str, by_order: Mapping[str, PathFacts], possible: Collection[str]) -> str:
    days = " or ".join(dict.fromkeys(str(facts.date) for order, facts in by_order.items() if order in possible))
    fix = _SAY_WHICH if "ymd" in possible else f"set `format.date_order` to dmy or mdy, or {_SAY_WHICH}"
    return f"{path} is ambiguous, as it could be {days}. To settle that, {fix}."


def _clash(shown: Mapping[str, Collection[str]], landed: Collection[str], setting: str | None) -> str:
    if setting:
        path = next(path for path, orders in shown.items() if setting not in orders)
        return f"{path} does not fit `format.date_order`, which is {setting}. Correct one of them, or {_SAY_WHICH}."
    decisive = next(path for path, orders in shown.items() if not {"dmy", "mdy"} <= set(orders))
    order = next(order for order in ORDERS if order in shown[decisive])
    clashing = next(path for path, orders in shown.items() if order not in orders)
    how = f"was landed with {ORDERS[order]}, and keeps that date" if decisive in landed else f"has {ORDERS[order]}"
    undo = (
        " If a landed file has the wrong date, retract it and deliver it under such a name."
        if decisive in landed
        else ""
    )
    return (
        f"{decisive} {how}, but {clashing} can't be read that way. "
        f"Rename the odd files with the year first, as 2025-01-31, or set `format.date_order`.{undo}"
    )
