"""What the requester said would happen: `revenue up 1-3%`, `revenue unchanged`, `mart.orders rows 900-1100`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from backfill_assets.checks.contracts import Contract
from backfill_assets.checks.review import Review
from backfill_assets.core import figures
from backfill_assets.core.days import with_unpartitioned
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.periods import ALL_TIME
from backfill_assets.errors import UsageError, suggest
from backfill_assets.project.loader import Project

_NUMBER = r"\d+(?:\.\d+)?"
_DECIMAL_COMMA = re.compile(r"\d,(\d\d?|\d{4,})(?![\d,])|(?<![\d,])0,\d|\.\d+,\d")
_FORM = re.compile(rf"(\S+) (?:unchanged|(up|down|rows) ({_NUMBER})%?(?: ?(?:-|to) ?({_NUMBER}))?(%?))")


@dataclass(frozen=True)
class Expectation:
    subject: str
    of_rows: bool
    low: Decimal
    high: Decimal
    is_share: bool


def parse(text: str) -> Expectation:
    if _DECIMAL_COMMA.search(text):
        raise UsageError(f"In {text!r}, a comma can only separate thousands. Write a fraction with a point: 1.5.")
    match = _FORM.fullmatch(" ".join(text.replace(",", "").split()))
    if not match:
        raise UsageError(
            f'{text!r} is not an expectation. Write "revenue up 1-3%", "revenue down 0-500", "revenue unchanged" '
            'or "mart.orders rows 900-1100".'
        )
    subject, word, low, high, _ = match.groups()
    # One figure, as in "up 2%", stands for whatever rounds to it.
    slack = Decimal(5).scaleb(-1 - len(low.partition(".")[2])) if low and not high and word != "rows" else 0
    sign = -1 if word == "down" else 1
    ends = sorted([sign * (Decimal(low or 0) - slack), sign * (Decimal(high or low or 0) + slack)])
    return Expectation(subject, word == "rows", ends[0], ends[1], "%" in text)


def validate(text: str, project: Project) -> None:
    """For a new request. A backfill that waits may outlive its subject, and can still be decided."""
    expected = parse(text)
    noun, known = ("table", project.logic) if expected.of_rows else ("metric", project.settings.metrics)
    if expected.subject not in known:
        raise UsageError(f"There is no {noun} {expected.subject}. {suggest(expected.subject, known)}")


def check_expectations(review: Review, contracts: Sequence[Contract]) -> Iterator[Finding]:
    """Each is measured over the days asked for, or else over the days that change."""
    for text in review.request.expect:
        expected = parse(text)
        # After a migration, a name means the series that the project's files describe.
        recipe = review.candidate.recipe
        formula = recipe.formulas.get(expected.subject)
        model = formula.model if formula else expected.subject
        table = recipe.series.get(model, model)
        contract = next(
            (contract for contract in contracts if contract.name == expected.subject + table.removeprefix(model)), None
        )
        if not (contract or expected.of_rows):
            if review.terms_must_fit:  # Otherwise the metric is only newer than these terms.
                message = f"Expected {text}, but this backfill does not report {expected.subject}. Release that first."
                yield finding("expected", "hold", None, (), message)
            continue
        table = contract.metric.model if contract else table  # The recipe has no formula for a metric that is leaving.
        versions = review.candidate.tables.get(table, {})
        days = versions.keys() & (
            with_unpartitioned(review.request.days) if review.request.days else review.changed(table)
        )
        seen: Decimal | None = Decimal(sum(versions[day].rows for day in days))
        if contract:
            seen = _movement(contract, days, expected.is_share)
        met = seen is not None and expected.low <= seen <= expected.high
        what = (
            f"{figures.number(seen)} rows"
            if expected.of_rows
            else f"a move of {seen:+,.2f}{'%' if expected.is_share else ''}"
            if seen is not None
            else "a move from nothing"
        )
        yield finding(
            "expected", "pass" if met else "hold", table if versions else None, (),
            f"Expected {text}, and found {what}.",
            metric=contract and contract.name, owner=contract.metric.owner if contract and not met else None,
        )  # fmt: skip


def _movement(contract: Contract, days: set[date], as_share: bool) -> Decimal | None:
    total = next((move for move in contract.compare(dict.fromkeys(days, ALL_TIME)) if not move.segment), None)
    if total is None:
        return Decimal(0)
    return total.change if not as_share else total.change / abs(total.old) * 100 if total.old else None
