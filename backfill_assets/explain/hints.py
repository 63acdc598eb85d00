"""Hints: the shapes of change that usually mean a mistake. They are judged on a week of days, so they stay quick."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from backfill_assets.core.days import DAY, count, dated, describe, is_unpartitioned, with_unpartitioned
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.movement import Movement
from backfill_assets.explain.rows import TableDiff, diff_table, key_of
from backfill_assets.store import views

SAMPLE_DAYS = 7


@dataclass(frozen=True)
class Hint:
    kind: Literal["duplicate keys", "time-zone shift"]
    evidence: str

    def __str__(self) -> str:
        article = "a " if self.kind == "time-zone shift" else ""
        return f"This looks like {article}{self.kind}: {self.evidence}"


def hints_for(movement: Movement) -> list[Hint]:
    """At most one of each kind, from the table nearest to the source that shows it."""
    restated = sorted(movement.moved_days & movement.old.keys())
    if not restated:
        return []
    by_kind: dict[str, Hint] = {}
    for hint in [*_in_tables(movement, restated[:SAMPLE_DAYS]), *_multiples(movement)]:
        by_kind.setdefault(hint.kind, hint)
    return list(by_kind.values())


def _in_tables(movement: Movement, moved: Sequence[date]) -> Iterator[Hint]:
    comparison = movement.comparison
    moved_days = sorted(dated(moved))
    near = {day + n * DAY for day in moved_days for n in (-1, 0, 1)}
    near |= {day + n * DAY for day in moved_days[:1] for n in range(SAMPLE_DAYS)}  # a shift may move only its end days
    for table in comparison.new.upstream(movement.metric.model):
        logic, days = comparison.new.graph.logic(table), comparison.changed(table) & with_unpartitioned(near)
        if logic.kind == "raw" or logic.is_dimension or not days or not comparison.old.versions(table):
            continue
        key, columns = _likely_key(comparison, table), views.columns(comparison.new.versions(table))
        undated_columns = [name for name, kind in columns.items() if not kind.startswith(("DATE", "TIME"))]
        by_key = diff_table(comparison, table, days, key or list(columns))
        yield from _repeats(by_key, f"the same {', '.join(key)} as another row" if key else "an identical twin")
        if key and logic.reading and by_key.counts["added"] > 2:
            rest = diff_table(comparison, table, days, [name for name in columns if name not in key])
            yield from _repeats(rest, f"the same values as another row, under another {', '.join(key)}")
        yield from _shifted(by_key if key else diff_table(comparison, table, days, undated_columns))


def _likely_key(comparison: Comparison, table: str) -> Sequence[str]:
    """What should identify a row: its declared key, or else that of a source whose key columns it still has."""
    columns = views.columns(comparison.new.versions(table)).keys()
    graph = comparison.new.graph
    upstream = map(graph.logic, comparison.new.upstream(table))
    sources = (logic.table for logic in upstream if logic.is_partitioned and not logic.is_dimension)  # not lookups
    keys = (key_of(comparison, name) for name in (table, *sources))
    return next((key for key in keys if key and set(key) <= columns), ())


def _repeats(diff: TableDiff, having: str) -> Iterator[Hint]:
    """Repeats that explain most of the rows gained or lost."""
    repeats, rows = diff.new.duplicates - diff.old.duplicates, diff.new.rows - diff.old.rows
    if repeats * rows > 0 and abs(repeats) * 2 > abs(rows):
        verb = "gains" if repeats > 0 else "loses"
        where = "" if is_unpartitioned(diff.days) else f" on {describe(diff.days)}"
        yield Hint("duplicate keys", f"{diff.table} {verb} {count(abs(repeats), 'row')} with {having}{where}.")


def _shifted(diff: TableDiff) -> Iterator[Hint]:
    """Several rows that all cross midnight the same way."""
    for step, rows in Counter(diff.steps).most_common(1):
        if abs(step) == 1 and rows >= 3 and rows * 10 >= diff.counts["moved"] * 9:
            way = "later" if step > 0 else "earlier"
            evidence = f"{count(rows, 'row')} of {diff.table} moved one day {way}, on {describe(diff.days)}."
            yield Hint("time-zone shift", evidence)


def _multiples(movement: Movement) -> Iterator[Hint]:
    """Every restated day exactly doubles or triples."""
    ratios = [shift.new / shift.old for shift in movement.day_shifts if shift.old and shift.new and not shift.segment]
    if len(ratios) > 1 and len(set(ratios)) == 1 and ratios[0] in {2, 3, 4}:
        evidence = f"{movement.name} is exactly {ratios[0]:.0f} times what it was on each of {len(ratios)} days."
        yield Hint("duplicate keys", evidence)
