"""What a command of the command line came to, kept so that Dagster can show it later."""

from datetime import date
from typing import Any, Self

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.findings import Finding
from backfill_assets.core.values import Value


class BackfillAsLeft(Value):
    """A backfill as a command left it."""

    number: int
    is_news: bool = True
    fields: dict[str, Any] = {}
    """Those that a later command may overwrite. A backfill that is closed never changes, so it needs none."""

    @classmethod
    def of(cls, backfill: Backfill, is_news: bool = True) -> Self:
        if backfill.state not in OPEN:
            return cls(number=backfill.number, is_news=is_news)
        names = {"state", "note", "findings", "release"}
        if is_news:
            names.add("change")
        return cls(number=backfill.number, is_news=is_news, fields=backfill.model_dump(mode="json", include=names))

    def restore(self, current: Backfill) -> Backfill:
        return Backfill.model_validate(current.model_dump(mode="json") | self.fields) if self.fields else current


class Command(Value):
    id: str
    """Random, so that a ledger restored from a backup never gives one out twice."""
    name: str
    today: date
    started: float
    """A Unix time."""
    release: int = 0
    """The one that was live when it ended."""
    backfills: list[BackfillAsLeft] = []
    problems: list[Finding] = []
    notes: list[str] = []
