"""Saving and finding versions, and the proofs that logic has passed."""

from collections.abc import Iterable, Sequence
from datetime import date
from sys import intern
from typing import Any

import sqlalchemy as sa

from backfill_assets.core.versions import Version
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger


def from_row(row: Sequence[Any]) -> Version:
    id, table, day, logic, inputs, fingerprint, content, rows, shape, detail, built_at = row
    table, logic, shape = intern(table), intern(logic), intern(shape)  # years of versions repeat these few texts
    return Version(
        id, table, date.fromisoformat(day), logic, inputs, fingerprint, content, rows, shape, detail, built_at
    )


def add_versions(ledger: Ledger, versions: Sequence[Version]) -> None:
    if versions:
        keys = schema.versions.columns.keys()
        rows = [dict(zip(keys, version, strict=True), day=version.day.isoformat()) for version in versions]
        with ledger.write() as transaction:
            transaction.execute(schema.versions.insert(), rows)


def by_id(ledger: Ledger, ids: Iterable[str]) -> dict[str, Version]:
    return {version.id: version for version in _where_in(ledger, schema.versions.c.id, ids)}


def by_inputs(ledger: Ledger, keys: Iterable[str]) -> dict[str, Version]:
    return {version.inputs: version for version in _where_in(ledger, schema.versions.c.inputs, keys)}


def reuse_only_published(ledger: Ledger) -> None:
    """For a copy of a ledger: the original's `gc` may free the files of any other version."""
    unpublished = schema.versions.c.id.not_in(sa.select(schema.placements.c.value))
    with ledger.write() as transaction:
        transaction.execute(schema.versions.update().where(unpublished).values(inputs=""))


def _where_in(ledger: Ledger, column: sa.Column[str], values: Iterable[str]) -> list[Version]:
    wanted = list(values)
    queries = (sa.select(schema.versions).where(column.in_(wanted[n : n + 5000])) for n in range(0, len(wanted), 5000))
    return [from_row(row) for query in queries for row in ledger.read(query)]


def proved_days(ledger: Ledger, logic: str) -> int:
    rows = ledger.read(sa.select(schema.proofs.c.days).where(schema.proofs.c.logic == logic))
    return int(rows[0].days) if rows else 0


def add_proof(ledger: Ledger, logic: str, days: int) -> None:
    with ledger.write() as transaction:
        transaction.execute(schema.proofs.delete().where(schema.proofs.c.logic == logic))
        transaction.execute(schema.proofs.insert().values(logic=logic, days=days))
