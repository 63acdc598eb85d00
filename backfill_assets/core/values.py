"""The base classes and small types that settings and stored values are made of."""

import hashlib
import json
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from backfill_assets.core.days import runs, union


class Section(BaseModel):
    """A block of settings. An unknown key is an error, so that a misspelling never passes as a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _zone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{value} is not a time zone. Use a name such as UTC or Europe/London") from None
    return value


def _identifier(value: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", value):
        raise ValueError(f"{value!r} becomes a name in SQL and Dagster. Use lower-case letters, digits and _")
    return value


def _cron(value: str) -> str:
    """Dagster's own parser would take a second to import."""
    ranges = range(60), range(24), range(1, 32), range(1, 13), range(8)
    if not re.fullmatch(r"([\d*,/-]+ ){3}[\w*,/-]+ [\w*,/#-]+", value) or any(
        int(number) not in allowed
        for field, allowed in zip(value.split(), ranges, strict=True)
        for number in re.findall(r"(?<![/#\d])\d+", field)
    ):
        raise ValueError(f"{value!r} is not cron. Write five fields, such as 0 2 * * * for 02:00 each day")
    return value


def _amount(value: Any) -> str:
    if not re.fullmatch(r"\d+(\.\d+)? ?%?", str(value)):
        raise ValueError(f"{value!r} is not an amount. Write a share such as 2%, or a number such as 500")
    return str(value).replace(" ", "")


def allowed(amount: str, of: Decimal | int) -> Decimal:
    """What an amount such as `2%` or `500` comes to, for a figure of the size `of`."""
    return Decimal(amount[:-1]) * abs(Decimal(of)) / 100 if amount.endswith("%") else Decimal(amount)


Names = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Zone = Annotated[str, AfterValidator(_zone)]
Cron = Annotated[str, AfterValidator(_cron)]
Identifier = Annotated[str, AfterValidator(_identifier)]
Amount = Annotated[str, BeforeValidator(_amount, json_schema_input_type=str | float)]


def digest(*parts: object) -> str:
    """A short, stable hash of plain values."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def _from_runs(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], list):
        return union((date.fromisoformat(first), date.fromisoformat(last)) for first, last in value)
    return value


DaySet = Annotated[frozenset[date], BeforeValidator(_from_runs), PlainSerializer(runs, when_used="json")]
"""Days, stored as their unbroken runs."""


class Value(BaseModel):
    """An immutable value that the ledger stores as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and of how much."""


def no_progress(task: str, done: int, total: int) -> None:
    """For work that no one watches."""
