"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import ROUND_FLOOR, Decimal
from functools import lru_cache

from backfill_assets.landing.formats.table import BadValue
from backfill_assets.landing.name_dates import MONTHS

ORDERS = ("dmy", "mdy")
_FLAGS = re.ASCII | re.IGNORECASE
_CLOCK = r"(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<part>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
_OFFSET = r"(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<oh>\d\d)(?::?(?P<om>[0-5]\d))?)?"
_DATETIME = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.{{6,24}}?)(?:(?:T|,? +| at ){_CLOCK} ?{_OFFSET})?", _FLAGS
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII)
_TIME = re.compile(_CLOCK, _FLAGS)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|((?:19|20)\d\d)(\d\d)(\d\d)", _FLAGS)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})", _FLAGS)
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ](?:\d\d?|[a-z]{3,9})[-/. ])(\d\d)(?=$|[ T,])", _FLAGS)
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]+)\.?", r"(?P<year>\d{4})"
_WORDED = [
    re.compile(pattern, _FLAGS)
    for pattern in (f"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}", f"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}")
]
_EPOCH, _DAY_LONG = datetime(1970, 1, 1, tzinfo=UTC), Decimal(86_400 * 10**6)
EPOCHS = {
    "epoch": (_EPOCH, Decimal(10**6)),
    "epoch_ms": (_EPOCH, Decimal(10**3)),
    "epoch_us": (_EPOCH, Decimal(1)),
    "epoch_ns": (_EPOCH, Decimal("0.001")),
    "epoch_days": (datetime(1970, 1, 1), _DAY_LONG),
    "excel": (datetime(1899, 12, 30), _DAY_LONG),
}
"""Each way of counting time: from when, and the microseconds in its unit."""
_UNIX_DIGITS = {10: "epoch", 13: "epoch_ms", 16: "epoch_us", 19: "epoch_ns"}
_TOO_FINE = "is finer than a microsecond. Set `format.round: true` to drop the further digits."


def readings(text: str, rounds: bool = False) -> dict[str, datetime]:
    """The datetime under each date order that makes sense of it: `03/04/2025` has two, and `13/04/2025` has one."""
    match = _DATETIME.fullmatch(text.replace("\u202f", " ").replace("\u00a0", " "))
    if not match or not (days := _days(match["date"])):
        return {}
    since = _since_midnight(match, rounds) if match["h"] else timedelta()
    if since is None:
        return {}
    try:
        zone = _zone(match)
        return {order: datetime.combine(day, time(), zone) + since for order, day in days.items()}
    except (ValueError, OverflowError):
        return {}


def with_century(text: str, years_from: int | None) -> str:
    """`1/22/25` as `1/22/2025`: a last year of two digits is one of the hundred that begin with `years_from`."""
    if not years_from:
        return text
    return _SHORT_YEAR.sub(lambda match: f"{match[1]}{years_from + (int(match[2]) - years_from) % 100}", text)


def iso(text: str) -> datetime | None:
    """A shortcut past `readings` for the commonest spelling."""
    try:
        return datetime.fromisoformat(text) if _ISO.fullmatch(text) else None
    except ValueError:
        return None


def by_format(text: str, pattern: str, rounds: bool = False) -> datetime | None:
    """The datetime under a column's `format`: a strptime pattern, or a way of counting from a fixed day."""
    if pattern in EPOCHS:
        return _from_epoch(text, pattern, rounds)
    with suppress(ValueError, ArithmeticError, re.error):
        parsed = datetime.strptime(text, pattern)
        if parsed.tzinfo or not (pattern.endswith("Z") or "%Z" in pattern):
            return parsed
        # strptime reads a zone's name and then forgets it.
        return parsed.replace(tzinfo=UTC) if re.search(r"UTC|GMT|\dZ$", text) else None
    return None


def unix_unit(text: str) -> str | None:
    """The format under which a number is a time between 2001 and 2286."""
    match = re.fullmatch(r"([0-9]+)(\.[0-9]+)?", text)
    return _UNIX_DIGITS.get(len(match[1])) if match else None


def _from_epoch(text: str, pattern: str, rounds: bool) -> datetime | None:
    if not re.fullmatch(r"-?\d{1,20}(\.\d+)?", text):
        return None
    origin, unit = EPOCHS[pattern]
    exact = Decimal(text) * unit
    if pattern == "epoch_ns":
        if exact != (floored := exact.to_integral_value(ROUND_FLOOR)) and not rounds:
            raise BadValue(_TOO_FINE)
        exact = floored
    try:  # A spreadsheet's fraction of a day is only good to the millisecond.
        return origin + timedelta(microseconds=int(round(exact, -3 if pattern == "excel" else 0)))
    except ArithmeticError:
        return None


def time_of_day(text: str, rounds: bool = False) -> time | None:
    match = _TIME.fullmatch(text)
    since = _since_midnight(match, rounds) if match else None
    return None if since is None or since.days else (datetime.min + since).time()


def advice(text: str) -> str:
    """The next step for text that is no date we know."""
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return "If it is a spreadsheet's serial number, give the column `format: excel`."
    if unit := unix_unit(text):
        return f"If it is Unix time, give the column `format: {unit}`."
    if re.match(r"\d\d?[-/.]\w+[-/.]\d\d\b", text):
        return 'A year of two digits needs a `format` on the column, such as "%d/%m/%y", or `format.years_from`.'
    return 'Correct it, or give the column a `format` such as "%d/%m/%Y %H:%M".'


@lru_cache(maxsize=4096)
def _days(text: str) -> dict[str, date]:
    parts: dict[str, tuple[str | int, ...]] = {}
    if match := _YEAR_FIRST.fullmatch(text):
        parts = dict.fromkeys(ORDERS, match.group(1, 3, 4) if match[1] else match.group(5, 6, 7))
    elif match := _YEAR_LAST.fullmatch(text):
        parts = {"dmy": match.group(4, 3, 1), "mdy": match.group(4, 1, 3)}
        if match[2] == ".":  # With points, the day comes first unless a setting says otherwise.
            parts["mdy"] = parts["dmy"]
    elif match := _WORDED[0].fullmatch(text) or _WORDED[1].fullmatch(text):
        parts = dict.fromkeys(ORDERS, (match["year"], MONTHS.get(match["month"].lower(), 0), match["day"]))
    days = {}
    for order, (year, month, day) in parts.items():
        with suppress(ValueError):
            days[order] = date(int(year), int(month), int(day))
    return days


def _since_midnight(match: re.Match[str], rounds: bool) -> timedelta | None:
    hours, minutes, seconds, part = int(match["h"]), int(match["m"]), int(match["s"] or 0), match["part"] or ""
    if match["half"]:
        if hours > 12:
            return None
        hours = hours % 12 + (12 if match["half"] in "pP" else 0)
    if part[6:].strip("0") and not rounds:
        raise BadValue(_TOO_FINE)
    since = timedelta(0, hours * 3600 + minutes * 60 + seconds, int(part[:6].ljust(6, "0")))
    return since if max(minutes, seconds) < 60 and since <= timedelta(days=1) else None


def _zone(match: re.Match[str]) -> timezone | None:
    if match["sign"]:
        offset = timedelta(hours=int(match["oh"]), minutes=int(match["om"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    return UTC if match["utc"] else None
