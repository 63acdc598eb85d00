"""Saving and finding backfills."""

import json
import re
import zlib
from itertools import chain
from typing import Any

import sqlalchemy as sa

from backfill_assets.core.backfills import OPEN, Backfill, State
from backfill_assets.core.days import dated
from backfill_assets.core.findings import BuiltIn
from backfill_assets.core.lifecycle import decided_meanwhile
from backfill_assets.errors import UsageError
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction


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
        raise decided_meanwhile(backfill)
    return backfill


def get(ledger: Ledger, id: str | int) -> Backfill:
    if isinstance(id, str) and id.isdecimal():  # elsewhere a bare number is a release or a batch
        raise UsageError(f"A backfill's id starts with b, and {id} does not. `backfill status` lists those that wait.")
    number = re.fullmatch(r"[bB]?(\d{1,9})", str(id))
    if number and (matches := _where(ledger, schema.backfills.c.id == int(number[1]))):
        return matches[0]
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


def checksum(ledger: Ledger) -> int:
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
    days = dated(chain(*changed.values()))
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
        "approved_by": sorted({finding.cleared_by for finding in backfill.findings if finding.cleared_by}),
        "redefines": sorted(
            {finding.metric for finding in backfill.findings if finding.check == BuiltIn.DEFINITION and finding.metric}
        ),
        "release": backfill.release,
        "seconds": round(backfill.seconds, 2),
        "built_days": backfill.built_days,
    }
