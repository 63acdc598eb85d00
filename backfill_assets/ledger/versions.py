"""Versions: one table's rows for one day, kept as a cache of the recipe."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from sys import intern
from typing import Any, Literal, NamedTuple, TypedDict, cast

import sqlalchemy as sa
from pydantic_core import from_json

from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger


class Shape(NamedTuple):
    columns: tuple[tuple[str, str], ...]
    """Names and DuckDB types, as models see them."""
    layout: Literal["model", "raw", "staging", "dimension"] = "model"
    key: tuple[str, ...] = ()
    """A dimension's key, by which `valid_to` is derived when it is read."""
    hidden: tuple[str, ...] = ()
    """UTC twins of timestamp columns, stored but not shown."""


class Detail(TypedDict, total=False):
    files: dict[str, str]
    """Each file's path in the store, with its SHA-256. An empty day has none."""
    nulls: dict[str, int]
    """Only the columns that have some."""
    zone: list[str]
    """A key column with its least and greatest value."""
    trace: str
    """A digest of the batches that the rows came from."""
    slices: list[int]
    """For a source's tables: the admitted slices on this day."""
    account: dict[str, int]
    """For staging: what became of the day's landed rows."""
    stray: list[dict[str, Any]]
    """Sample rows that the model put outside the days being built."""
    replayed: list[int]
    """Batches that repeated a value after another had replaced it."""


class Version(NamedTuple):
    id: str
    table: str
    day: date
    logic: str
    inputs: str
    """A digest of the table, day, logic and input fingerprints: the cache key."""
    fingerprint: str
    """What downstream days depend on: `content`, but for a dimension the rows in force that day."""
    content: str
    rows: int
    shape_json: str
    detail_json: str
    built_at: str

    @property
    def shape(self) -> Shape:
        return _shape(self.shape_json)

    @property
    def detail(self) -> Detail:
        return cast(Detail, from_json(self.detail_json))  # several times as fast as `json.loads`


Days = Mapping[date, Version]
Tables = Mapping[str, Days]


@cache
def _shape(text: str) -> Shape:
    columns, layout, key, hidden = json.loads(text)
    return Shape(tuple(map(tuple, columns)), layout, tuple(key), tuple(hidden))


def from_row(row: Sequence[Any]) -> Version:
    id, table, day, logic, inputs, fingerprint, content, rows, shape, detail, built_at = row
    table, logic, shape = intern(table), intern(logic), intern(shape)  # years of versions repeat these few texts
    return Version(
        id, table, date.fromisoformat(day), logic, inputs, fingerprint, content, rows, shape, detail, built_at
    )


def add_versions(ledger: Ledger, versions: Sequence[Version]) -> None:
    if versions:
        keys = schema.versions.columns.keys()
        rows = [dict(zip(keys, each, strict=True), day=each.day.isoformat()) for each in versions]
        with ledger.write() as transaction:
            transaction.execute(schema.versions.insert(), rows)


def by_id(ledger: Ledger, ids: Iterable[str]) -> dict[str, Version]:
    return {each.id: each for each in _where_in(ledger, schema.versions.c.id, ids)}


def by_inputs(ledger: Ledger, keys: Iterable[str]) -> dict[str, Version]:
    return {each.inputs: each for each in _where_in(ledger, schema.versions.c.inputs, keys)}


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
