"""Backfills: a request, the edit it makes, and the candidate built from it."""

import json
import re
import zlib
from datetime import date
from typing import Any, Literal

import sqlalchemy as sa

from backfill_assets.days import WHOLE
from backfill_assets.errors import ConflictError, UsageError
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction
from backfill_assets.ledger.findings import Finding
from backfill_assets.ledger.recipes import DaySet, Edit, Record
from backfill_assets.ledger.releases import Change

Kind = Literal["daily", "coverage", "correction", "definition", "migration", "retraction", "rollback", "rewind"]
State = Literal["building", "held", "failed", "published", "unchanged", "rejected", "superseded", "preview"]
OPEN: tuple[State, ...] = ("building", "held", "failed")


class Request(Record):
    days: DaySet = frozenset()
    """The range asked for. None means all that is pending."""
    kind: Kind | None = None
    reason: str | None = None
    by: str = "schedule"
    hold: bool = False
    canary: bool = False
    from_date: date | None = None
    """Edited logic applies from this day on."""
    series: str = "v2"
    """A migration's suffix for its new tables and metrics."""
    expect: tuple[str, ...] = ()
    note: str | None = None
    """The requester's own words for the restatement note."""
    select: tuple[str, ...] = ()
    where: tuple[tuple[str, str], ...] = ()
    trial: bool = False

    @property
    def is_daily(self) -> bool:
        """Whether it asks for all that is pending, under the published logic."""
        return self.kind == "daily" or not (self.days or self.kind or self.from_date or self.is_preview)

    @property
    def has_conditions(self) -> bool:
        """Whether its requester asked for more than the terms do."""
        return bool(self.hold or self.canary or self.expect)

    @property
    def is_scheduled(self) -> bool:
        """Whether it is the run that publishes what it can, and whose leftovers the next such run takes up."""
        return self.is_daily and not self.has_conditions

    def has_conditions_like(self, other: "Request") -> bool:
        """Whether it asks for a review if the other does, and expects something of all that the other does."""
        subjects = [{text.split()[0] for text in request.expect} for request in (self, other)]
        return (self.hold or self.canary or not (other.hold or other.canary)) and subjects[0] >= subjects[1]

    @property
    def is_preview(self) -> bool:
        return bool(self.select or self.where or self.trial)


class Backfill(Record):
    number: int = 0
    state: State = "building"
    kind: Kind
    """The request's, or else what the edit turned out to be."""
    request: Request
    edit: Edit
    today: date
    created_at: str
    launch: str | None = None
    """The Dagster backfill or run that feeds it."""
    note: str | None = None
    """Why it is in its state, where the findings do not say."""
    findings: list[Finding] = []
    objected: Edit | None = None
    """The part of the edit that the gate objected to. The daily run leaves it alone."""
    without: str = ""
    """A digest of the edit's parts that were declined when it was last judged. A signature holds only for that."""
    change: Change | None = None
    """The candidate, as it was last built."""
    release: int | None = None
    seconds: float = 0
    built_days: int = 0
    """Table-days computed in those seconds, as opposed to reused."""

    @property
    def id(self) -> str:
        return f"b{self.number}"

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]

    @property
    def waits_for(self) -> list[str]:
        """The owners who have yet to sign. `anyone` stands for the holds that have no owner."""
        holds = [each for each in self.blocking if self.state == "held" and not each.lasts_until]
        return sorted({each.owner for each in holds if each.owner}) or ["anyone"] * bool(holds)


def add(transaction: Transaction, backfill: Backfill) -> Backfill:
    insert = schema.backfills.insert().values(_row(backfill)).returning(schema.backfills.c.id)
    return backfill.but(number=transaction.execute(insert).scalar_one())


def save(transaction: Transaction, backfill: Backfill) -> Backfill:
    """Add a backfill, or update one that is still open."""
    if not backfill.number:
        return add(transaction, backfill)
    table = schema.backfills
    update = table.update().where(table.c.id == backfill.number, table.c.state.in_(OPEN)).values(_row(backfill))
    if not transaction.execute(update).rowcount:
        raise ConflictError(f"Backfill {backfill.id} was decided meanwhile. See `backfill show {backfill.id}`.")
    return backfill


def get(ledger: Ledger, id: str | int) -> Backfill:
    if isinstance(id, str) and id.isdecimal():  # elsewhere a bare number is a release or a batch
        raise UsageError(f"A backfill's id starts with b, and {id} does not. `backfill status` lists those that wait.")
    number = re.fullmatch(r"[bB]?(\d{1,9})", str(id))
    if number and (found := _where(ledger, schema.backfills.c.id == int(number[1]))):
        return found[0]
    raise UsageError(
        f"There is no backfill {id}. `backfill status` lists those that wait, `backfill releases` the rest."
    )


def of_launch(ledger: Ledger, launch: str) -> Backfill | None:
    return next(iter(_where(ledger, schema.backfills.c.launch == launch)), None)


def in_state(ledger: Ledger, *states: State) -> list[Backfill]:
    return _where(ledger, schema.backfills.c.state.in_(states))


def every(ledger: Ledger, last: int | None = None) -> list[Backfill]:
    newest = sa.select(sa.func.max(schema.backfills.c.id)).scalar_subquery()
    return _where(ledger, schema.backfills.c.id > newest - last if last else sa.true())


def pulse(ledger: Ledger) -> int:
    """A number that changes when an open backfill does, as when it is rebased."""
    rows = ledger.read(sa.select(schema.backfills.c.body).where(schema.backfills.c.state.in_(OPEN)).order_by("id"))
    return zlib.crc32("".join(row.body for row in rows).encode())


def headlines(ledger: Ledger) -> list[dict[str, Any]]:
    table = schema.backfills
    rows = ledger.read(sa.select(table.c.id, table.c.state, table.c.launch, table.c.headline).order_by(table.c.id))
    return [
        {"backfill": f"b{id}", "status": state, "launch": launch, **json.loads(text)}
        for id, state, launch, text in rows
    ]


def _where(ledger: Ledger, condition: sa.ColumnElement[bool]) -> list[Backfill]:
    rows = ledger.read(sa.select(schema.backfills).where(condition).order_by(schema.backfills.c.id))
    return [Backfill.model_validate_json(row.body).but(number=row.id) for row in rows]


def _row(backfill: Backfill) -> dict[str, str | None]:
    body = backfill.model_dump_json(exclude={"number"}, exclude_defaults=True)
    return {
        "state": backfill.state,
        "launch": backfill.launch,
        "headline": json.dumps(_headline(backfill), default=str),
        "body": body,
    }


def _headline(backfill: Backfill) -> dict[str, object]:
    """A backfill in one flat row, so that listing years of them does not mean loading their candidates."""
    request, changed = backfill.request, backfill.change.changed if backfill.change else {}
    days = set().union(*changed.values()) - {WHOLE}
    return {
        "kind": backfill.kind,
        "first_day": min(request.days or days, default=None),
        "last_day": max(request.days or days, default=None),
        "from_date": request.from_date,
        "reason": request.reason,
        "requested_by": request.by,
        "requested_at": backfill.created_at,
        "changed_days": len(days),
        "changed_tables": list(changed),
        "waits_for": backfill.waits_for,
        "approved_by": sorted({each.cleared_by for each in backfill.findings if each.cleared_by}),
        "redefines": sorted({each.metric for each in backfill.findings if each.check == "definition" and each.metric}),
        "release": backfill.release,
        "seconds": round(backfill.seconds, 2),
        "built_days": backfill.built_days,
    }
