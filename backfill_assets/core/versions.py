"""Versions: one table's rows for one day, kept as a cache of the recipe."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from typing import Any, Literal, NamedTuple, TypedDict, cast

from pydantic_core import from_json


class Shape(NamedTuple):
    columns: tuple[tuple[str, str], ...]
    """Names and DuckDB types, as models see them."""
    layout: Literal["model", "raw", "staging", "dimension"] = "model"
    key: tuple[str, ...] = ()
    """A dimension's key, by which `valid_to` is derived when it is read."""
    hidden: tuple[str, ...] = ()
    """What is stored and not shown: the UTC twins of timestamp columns, or the `day` added to a dbt model."""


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
    """For a source's tables: the admitted slices on this day. For a child's staging: those that it is built from."""
    label: list[str]
    """For raw, if `slices` has some only in part: the columns that tell the parts apart."""
    account: dict[str, int]
    """For staging: what became of the day's landed rows."""
    stray: list[dict[str, Any]]
    """Sample rows that the model put outside the days being built."""
    waiting: int
    """On the first day of a model that is split by a column: its rows for days that are not covered."""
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

    def key_range(self, column: str) -> tuple[str, str] | None:
        """The column's least and greatest value as text, if they were noted."""
        zone = self.detail.get("zone")
        return (zone[1], zone[2]) if zone and zone[0] == column else None


Versions = Mapping[date, Version]
"""One table, by partition."""

Tables = Mapping[str, Versions]


def built_from(table: Versions, days: Iterable[date]) -> set[int]:
    """The slices that some days of a source's table name."""
    return {id for day in days if day in table for id in table[day].detail.get("slices", ())}


@cache
def _shape(text: str) -> Shape:
    columns, layout, key, hidden = json.loads(text)
    return Shape(tuple(map(tuple, columns)), layout, tuple(key), tuple(hidden))
