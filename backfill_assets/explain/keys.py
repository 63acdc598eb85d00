"""One key of a source: every version of it that was delivered, and why the winner won."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import duckdb
import sqlalchemy as sa

from backfill_assets import sql
from backfill_assets.build import staging
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import Batch
from backfill_assets.core.logic import Logic
from backfill_assets.core.parts import part_ids
from backfill_assets.core.portions import without
from backfill_assets.core.pseudonyms import pseudonym
from backfill_assets.core.reading import Reading
from backfill_assets.errors import UsageError, suggest
from backfill_assets.explain import words
from backfill_assets.explain.comparison import Side
from backfill_assets.explain.document import Block, Callout, Number, TableBlock
from backfill_assets.explain.sections import cell
from backfill_assets.ledger import events, schema
from backfill_assets.ledger.database import Ledger
from backfill_assets.store import parts, views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.workspace import Workspace

Fate = Literal["wins", "loses", "repeat", "pending", "declined"]
_AGAIN = "the same row again, which makes it no fresher"


@dataclass(frozen=True)
class KeyVersion:
    batch: Batch
    row: int
    values: sql.Row
    fate: Fate
    why: str
    release: int | None
    """The first release that admitted it."""


def history(
    ws: Workspace, name: str, key: Sequence[str], release: int | None, load_catalog: Callable[[Logic], Catalog]
) -> list[KeyVersion]:
    """In the order of delivery, as a release (by default the live one) judged them."""
    side, name = Side.of(ws, release or ws.ledger.head()[0]), name.removeprefix("staging.").removeprefix("raw.")
    if f"raw.{name}" not in side.outline.logic:
        sources = [table.removeprefix("raw.") for table in side.outline.logic if table.startswith("raw.")]
        raise UsageError(f"No source {name} is published. {suggest(name, sources) if sources else 'Run first.'}")
    source = load_catalog(side.graph.logic(f"raw.{name}"))
    condition = _condition(ws, source, key)
    rows = _landed(ws.engine, source, condition)
    live = [row for row in rows if not without(row["_ids"], side.recipe.admitted)]
    judged = _judged(side, source, condition, {row["_slice"] for row in live})
    decisions, since = events.decisions(ws.ledger), _first_admitted(ws.ledger, {row["_batch"] for row in rows})
    validity = _validity(side, source, condition)
    versions = []
    for row in rows:
        first = next((number for number, ids in since if not without(row["_ids"], ids)), None)
        fate: Fate
        if row in live:
            fate, why = _fate(source, row, rows, judged)
            if fate == "wins" and _row_id(row) in validity:
                why += f", and is in force {validity[_row_id(row)]}"
            elif fate == "wins" and source.reading.parent and not judged[_row_id(row)][1]:
                why += _place_of_child(side, source, condition)
            elif fate == "wins" and source.reading.snapshots:
                fate, why = "repeat", "the same values as in the snapshot before"
        elif decision := decisions.declines_part(row["_ids"]):
            fate, why = "declined", f"{decision.action} by {decision.by}"
        else:
            fate, why = "pending", f"not admitted in release {side.release.number}"
        values = {column: row[column] for column in source.reading.types}
        versions.append(KeyVersion(source.batches[row["_batch"]], row["_row"], values, fate, why, first))
    repeats = [
        replace(version, batch=batch, fate="repeat", why=_AGAIN, release=None)
        for batch in source.batches.values()
        if batch.repeats
        for version in versions
        if version.batch.id == batch.repeats
    ]
    return sorted(versions + repeats, key=lambda version: version.batch.id)


def blocks(name: str, key: Sequence[str], versions: Sequence[KeyVersion]) -> Iterator[Block]:
    subject = f"{', '.join(key)} of {name}"
    if not versions:
        yield Callout("info", f"No delivery has a row for {subject}.")
        return
    winners = [version for version in versions if version.fate == "wins"]
    said = f"The row from {winners[0].batch.path} wins: {winners[0].why}." if len(winners) == 1 else ""
    times = "once" if len(versions) == 1 else f"{len(versions)} times"
    yield Callout("info", f"{subject} was delivered {times}.", said if winners else "None of them is published.")
    # Values that every version shares would only make the table wider.
    names = [
        column
        for column in versions[0].values
        if len(versions) == 1 or len({version.values[column] for version in versions}) > 1
    ]
    rows = []
    for version in versions:
        values = [cell(version.values[column]) for column in names]
        rows.append([version.fate, *values, version.batch.path, Number(version.release or ""), version.why])
    yield TableBlock(["", *names, "delivered in", "release", "why"], rows)
    if same := [f"{column} = {cell(value)}" for column, value in versions[0].values.items() if column not in names]:
        yield Callout("info", "In all of them:", ", ".join(same))


def to_json(versions: Sequence[KeyVersion]) -> list[dict[str, Any]]:
    return [
        vars(version) | {"batch": version.batch.id, "path": version.batch.path, "landed_at": version.batch.landed_at}
        for version in versions
    ]


def _condition(ws: Workspace, source: Catalog, key: Sequence[str]) -> str:
    reading = source.reading
    if not reading.key:
        raise UsageError(f"{source.source} has no key. Find its rows with: backfill query 'FROM raw.{source.source}'")
    if len(key) != len(reading.key):
        raise UsageError(
            f"The key of {source.source} is {', '.join(reading.key)}. Give --key once for each, in that order."
        )
    terms = []
    for column, value in zip(reading.key, key, strict=True):
        if reading.columns[column].personal:  # it is stored as a hash, which can be given too
            either = (value, pseudonym(ws.ledger.salt(), value))
            terms.append(f"{sql.name(column)} IN ({', '.join(map(sql.literal, either))})")
            continue
        typed = f"{sql.literal(value)}::{reading.types[column]}"
        try:
            sql.value(ws.engine.db, f"SELECT {typed}::VARCHAR")
        except duckdb.ConversionException:
            raise UsageError(
                f"{column} is a {reading.columns[column].type}, and {value!r} is not one. Correct it."
            ) from None
        terms.append(f"{sql.name(column)} = {typed}")
    return " AND ".join(terms)


def _landed(engine: QueryEngine, source: Catalog, condition: str) -> list[sql.Row]:
    files = source.files(source.slices)
    columns = ", ".join(f"{sql.name(name)}::VARCHAR AS {sql.name(name)}" for name in source.reading.types)
    if source.reading.has_parts:
        columns += f", {parts.text_sql(parts.label_columns(source.reading))} AS _label"
    query = f"SELECT _slice, _batch, _row, {columns} FROM {sql.parquet(engine.store.paths(files))} WHERE {condition}"
    rows = sql.rows(engine.db, f"{query} ORDER BY _batch, _row") if files else []
    return [row | {"_ids": part_ids(row["_slice"], row.get("_label"))} for row in rows]


def _judged(side: Side, source: Catalog, condition: str, ids: set[int]) -> dict[tuple[int, int], tuple[bool, bool]]:
    """Whether each distinct version wins, and is a tombstone. The build's own judge decides, on just the key's days."""
    if not ids:
        return {}
    ws, admitted, start = side.ws, side.recipe.admitted, side.graph.first
    slices = source.by_day(admitted, start, {source.day(id, start) for id in ids})
    if source.reading.parent:
        slices = {UNPARTITIONED: source.among(ids)}
    linked = source.linked((slice.id for on_day in slices.values() for slice in on_day), admitted)
    staging.judge(ws.engine, side.graph.logic(f"staging.{source.source}"), source, slices, linked, start)
    rows = ws.engine.db.execute(f"SELECT _batch, _row, _wins, _deleted FROM judged WHERE {condition}").fetchall()
    return {(batch, row): (wins, deleted) for batch, row, wins, deleted in rows}


def _validity(side: Side, source: Catalog, condition: str) -> dict[tuple[int, int], str]:
    """When each of a dimension's published rows applies."""
    if source.reading.kind != "dimension" or not (versions := side.versions(f"staging.{source.source}")):
        return {}
    span = "'from ' || valid_from || coalesce(' until ' || valid_to, '')"
    query = f"SELECT _batch, _row, {span} FROM ({views.select(side.ws.store, versions, trace=True)}) WHERE {condition}"
    return {(batch, row): text for batch, row, text in side.ws.engine.db.execute(query).fetchall()}


def _place_of_child(side: Side, source: Catalog, condition: str) -> str:
    rows = views.select(side.ws.store, side.versions(f"staging.{source.source}"))
    day = sql.value(side.ws.engine.db, f"SELECT min(day) FROM ({rows}) WHERE {condition}")
    return f", and is on its parent's day, {day}" if day else ", but is an orphan: its parent is not published"


def _fate(
    source: Catalog, row: sql.Row, rows: Sequence[sql.Row], judged: dict[tuple[int, int], tuple[bool, bool]]
) -> tuple[Fate, str]:
    reading = source.reading
    if _row_id(row) not in judged:
        return "repeat", _AGAIN
    wins, is_deleted = judged[_row_id(row)]
    if reading.replaces:
        return ("wins", "it is in the latest file for its day") if wins else ("loses", "a later file replaced its day")
    rivals = [
        other for other in rows if _row_id(other) in judged and other is not row and _same(reading.identity, other, row)
    ]
    authority = words.listed(reading.authority)
    if wins:
        if not rivals:
            why = "it is the only version"
        elif any(_same(reading.authority, rival, row) for rival in rivals):
            why = _tie(reading, source.batches[row["_batch"]])
        else:
            why = f"it has the highest {authority}"
        return "wins", f"{why}, and it deletes the key" if is_deleted else why
    is_tied = any(judged[_row_id(rival)][0] and _same(reading.authority, rival, row) for rival in rivals)
    same = f"the same {authority}, but " if authority else ""
    return "loses", f"{same}first seen before the winner" if is_tied else f"a lower {authority}"


def _tie(reading: Reading, batch: Batch) -> str:
    among = f" among those with the highest {words.listed(reading.authority)}" if reading.authority else ""
    return f"it was {'reasserted' if batch.reasserts else 'first seen last'}{among}"


def _row_id(row: sql.Row) -> tuple[int, int]:
    return row["_batch"], row["_row"]


def _same(columns: Sequence[str], one: sql.Row, other: sql.Row) -> bool:
    return all(one[name] == other[name] for name in columns)


def _first_admitted(ledger: Ledger, batches: set[int]) -> list[tuple[int, set[int]]]:
    """What each release admitted of these batches, oldest first."""
    admitted = schema.admissions.c
    query = sa.select(admitted.since, admitted.value).where(admitted.key.in_(map(str, batches)))
    return [(since, set(json.loads(ids))) for since, ids in ledger.read(query.order_by(admitted.since))]
