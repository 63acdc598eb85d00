"""The diff of two sides, for people and as JSON: figures per period and segment, then rows by key."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from backfill_assets.core.days import count, describe, is_unpartitioned
from backfill_assets.explain import causes, sections, words
from backfill_assets.explain.causes import BatchChange, LogicChange
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Aside, Block, Callout, Fold, Heading, Number, TableBlock, Text
from backfill_assets.explain.headline import Headline
from backfill_assets.explain.movement import Movement, Shift, movements_of
from backfill_assets.explain.rows import KINDS, Kind, Profile, Sample, TableDiff, diff_tables
from backfill_assets.explain.sections import cell
from backfill_assets.explain.words import figure, signed
from backfill_assets.workflow.outcome import days_to_json


def blocks(comparison: Comparison, *, most: int = 12, samples: int = 2, only: Collection[str] = ()) -> Iterator[Block]:
    yield from sections.scope(comparison)
    movements = [movement for movement in movements_of(comparison) if not only or movement.metric.model in only]
    if movements:
        yield Heading("Figures")
        yield from sections.overview(comparison, movements)
        yield from sections.hints([movement for movement in movements if movement.moved])
    for movement in movements:
        if movement.is_restated and movement.shifts != [movement.total]:  # a single figure is in the overview already
            yield Fold(f"{movement.name} by {movement.metric.grain}", list(sections.figures(movement, most)))
    yield Heading("Rows")
    yield from tables(comparison, diff_tables(comparison, samples, only), raw=bool(only))


def title(comparison: Comparison) -> str:
    old, new, backfill = comparison.old.release.number, comparison.new.release.number, comparison.backfill
    before = f"release {old}" if old else "nothing"
    if backfill and not backfill.release:
        return f"From {before} to the candidate of {backfill.id} ({backfill.state})"
    return f"From {before} to release {new}" + (f" ({backfill.id})" if backfill else "")


def tables(comparison: Comparison, diffs: Sequence[TableDiff], *, raw: bool = False) -> Iterator[Block]:
    """A line for each table, then its detail. Raw tables only grow as files land, so their detail is left out."""
    if not diffs:
        yield Text("No row differs." if comparison.is_complete else "No row differs in what was built.")
        return
    kinds: list[Kind] = ["added", "removed", "changed", "moved", "duplicated"]
    rows = [
        [
            diff.table,
            "whole" if is_unpartitioned(diff.days) else figure(len(diff.days)),
            _pair(diff.old.rows, diff.new.rows),
            _pair(diff.old.keys, diff.new.keys) if diff.key else Number("no key"),
            *(Number(figure(diff.counts[kind]) if diff.counts[kind] else "") for kind in kinds),
        ]
        for diff in diffs
    ]
    header = ["table", "days", "rows", "distinct keys", "added", "removed", "changed", "moved", "duplicated keys"]
    yield TableBlock(header, rows).trimmed()
    yield Aside("Counts are over the days that differ, or all of a dimension. A moved row is on another day.")
    for diff in diffs:
        yield from _warnings(diff)
    for diff in diffs:
        if raw or not diff.table.startswith("raw."):
            by = f"by {', '.join(diff.key)}" if diff.key else "no key, so compared as whole rows"
            yield Fold(f"{diff.table} ({by}): {describe(diff.days, 2)}", list(_detail(diff)))


def to_json(comparison: Comparison, *, samples: int = 2, only: Collection[str] = ()) -> dict[str, Any]:
    backfill = comparison.backfill
    return {
        "from": comparison.old.release.number or None,
        "to": None if backfill and not backfill.release else comparison.new.release.number,
        "backfill": backfill and backfill.id,
        "status": backfill and backfill.state,
        "where": dict(comparison.where),
        "complete": comparison.is_complete,
        "incomplete": days_to_json(comparison.new.outline.incomplete),
        "logic_changes": [logic_change_to_json(change) for change in causes.logic_changes(comparison)],
        "batches": [batch_change_to_json(delivery) for delivery in causes.deliveries(comparison)],
        "metrics": {
            movement.name: {
                "grain": movement.metric.grain,
                "overall": movement.total and shift_to_json(movement, movement.total),
                "reported": [
                    shift_to_json(movement, line.total) | {"days": days_to_json(line.days)}
                    for line in Headline(movement).periods
                ],
                "figures": [shift_to_json(movement, shift) for shift in movement.shifts],
                "days": days_to_json(movement.moved_days),
            }
            for movement in movements_of(comparison)
            if movement.changed and (not only or movement.metric.model in only)
        },
        "tables": {diff.table: _table_to_json(diff) for diff in diff_tables(comparison, samples, only)},
    }


def shift_to_json(movement: Movement, shift: Shift) -> dict[str, Any]:
    return {
        "period": shift.period.name,
        "segment": dict(zip(movement.metric.by, shift.segment, strict=False)),
        "before": shift.old,
        "after": shift.new,
        "change": shift.change,
        "data": shift.data,
        "logic": shift.logic,
    }


def batch_change_to_json(delivery: BatchChange) -> dict[str, Any]:
    batch = delivery.batch
    return {
        "batch": batch.id,
        "source": batch.source,
        "path": batch.path,
        "sha256": batch.sha256,
        "landed_at": batch.landed_at,
        "withdrawn": delivery.is_withdrawn,
        "rows": delivery.rows,
        "days": days_to_json(delivery.days),
    }


def logic_change_to_json(change: LogicChange) -> dict[str, Any]:
    return {"table": change.table, "scope": change.scope, "from_date": change.since, "patch": change.patch}


def _table_to_json(diff: TableDiff) -> dict[str, Any]:
    return {
        "days": days_to_json(diff.days),
        "key": diff.key,
        **{kind: diff.counts[kind] for kind in KINDS},
        "before": asdict(diff.old),
        "after": asdict(diff.new),
        "schema": {name: {"before": old, "after": new} for name, (old, new) in diff.schema_changes.items()},
        "columns": {
            column.name: {"rows": column.rows, "up": column.up, "down": column.down, "offsets": column.offsets}
            for column in diff.columns
        },
        "samples": [{"kind": sample.kind, "before": sample.old, "after": sample.new} for sample in diff.samples],
    }


def _warnings(diff: TableDiff) -> Iterator[Block]:
    if n := diff.counts["duplicated"]:
        text = f"{diff.table} has {count(n, 'key')} with several rows. They cannot be paired, so none is a match."
        yield Callout("fail", "Duplicate keys.", text)
    for column in diff.columns:
        if column.offsets and column.up and column.down:
            moves = f"rises by {figure(column.up)} in some rows and falls by {figure(-column.down)} in others"
            yield Callout("warn", "Offsetting changes.", f"In {diff.table}, {column.name} {moves}.")
    edits = [f"{name} {_schema_change(old, new)}" for name, (old, new) in diff.schema_changes.items()]
    if edits:
        text = f"In {diff.table}, {words.listed(edits, 12)}. Rows are compared on the columns that both sides have."
        yield Callout("info", "Columns.", text)


def _schema_change(old: str | None, new: str | None) -> str:
    if old and new:
        return f"goes from {old} to {new}"
    return "is added" if new else "is dropped"


def _detail(diff: TableDiff) -> Iterator[Block]:
    changes = {column.name: column for column in diff.columns}
    names, rows = list(diff.new.types | diff.old.types), []
    for name in names:
        change, nulls = changes.get(name), [_null_rate(side, name) for side in (diff.old, diff.new)]
        has_nulls = diff.old.nulls.get(name) or diff.new.nulls.get(name)
        if change or has_nulls or name in diff.schema_changes:
            counts = ["", "", ""]
            if change:
                counts = [figure(change.rows) if change.rows else "", signed(change.up), signed(change.down)]
            rows.append([name, *counts, Number(" → ".join(dict.fromkeys(nulls)))])
    if rows:
        yield TableBlock(["column", "rows changed", "sum of rises", "sum of falls", "null rate"], rows).trimmed()
    if diff.samples:
        yield TableBlock(["sample", *names], [row for sample in diff.samples for row in _sample(sample, names)])


def _sample(sample: Sample, names: Sequence[str]) -> Iterator[list[str]]:
    if sample.kind in {"changed", "moved"}:
        [old], [new] = sample.old, sample.new
        values = ([cell(row[name]) for row in (old, new) if name in row] for name in names)
        yield [sample.kind, *(cells[0] if len(set(cells)) == 1 else " → ".join(cells) for cells in values)]
        return
    for side, rows in (("before", sample.old), ("after", sample.new)):
        label = f"duplicated, {side}" if sample.kind == "duplicated" else sample.kind
        yield from ([label, *(cell(row.get(name, "")) for name in names)] for row in rows)


def _null_rate(side: Profile, name: str) -> str:
    if name not in side.nulls or not side.rows:
        return "none"
    return f"{100 * side.nulls[name] / side.rows:.3g}%"


def _pair(old: int | None, new: int | None) -> Number:
    return figure(new) if old == new else Number(f"{figure(old)} → {figure(new)}")
