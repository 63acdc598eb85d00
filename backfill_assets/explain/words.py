"""Figures, times and lists, as they are written in every explanation."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from backfill_assets.core.figures import Segment, number
from backfill_assets.explain.document import Number


def figure(value: Decimal | int | None) -> Number:
    return Number("none" if value is None else number(Decimal(value)))


def signed(value: Decimal | int | None) -> Number:
    if not value:
        return Number("" if value is None else "0")
    return Number(f"+{figure(value)}") if value > 0 else figure(value)


def percent(share: Decimal | None) -> Number:
    """A share, with as many decimals as it takes to tell it from nothing."""
    if not share:
        return Number("" if share is None else "0%")
    return Number(f"{share:+,.2%}" if abs(share) >= Decimal("0.00005") else f"{float(share) * 100:+.1g}%")


def segment(values: Segment) -> str:
    return ", ".join(value or "(null)" for value in values)


def moment(timezone: str, iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone(ZoneInfo(timezone)).strftime("%Y-%m-%d %H:%M:%S %Z")


def listed(items: Iterable[str], most: int = 6) -> str:
    """`a, b and c`."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def sentence(text: str) -> str:
    text = text.strip()
    return text if text.endswith((".", "!", "?")) else f"{text}."
