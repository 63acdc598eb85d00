"""What `faults.py` found, for people and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from backfill_assets.core.days import count, dated, describe
from backfill_assets.explain import words
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Callout, CodeBlock, Text
from backfill_assets.store import views

if TYPE_CHECKING:
    from backfill_assets.core.backfills import Backfill
    from backfill_assets.core.findings import Finding
    from backfill_assets.explain.faults import DeliveredRow, FailingRow, Trace
    from backfill_assets.explain.remedies import Remedy
    from backfill_assets.workspace import Workspace

MOST_SAMPLES = 5
"""A finding with as many may have more failing rows than it keeps."""


def traces_of(ws: Workspace, backfill: Backfill) -> list[Trace]:
    """Tracing loads the SQL parser and the file readers, which a backfill with no failure should not wait for."""
    if not any(finding.blocks and finding.status == "fail" for finding in backfill.findings):
        return []
    from backfill_assets.explain.faults import traces

    return traces(Comparison.of(ws, backfill))


def trace_of(finding: Finding, traces: Sequence[Trace]) -> Trace | None:
    """None for a refused file, whose message says it all."""
    return next((trace for trace in traces if trace.finding == finding and (trace.rows or trace.narrowed)), None)


def summary(traces: Sequence[Trace]) -> Iterator[Callout]:
    """The files that are known to be at fault, to be read before any figure."""
    at_fault = {remedy.batch.id: remedy for trace in traces for remedy in trace.remedies if remedy.is_at_fault}
    for remedy in list(at_fault.values())[:3]:
        where = ", ".join(filter(None, [remedy.batch.path, words.listed(map(str, remedy.places), 3)]))
        yield Callout("fail", "At fault:", f"{where}.", list(_remedy(remedy)))


def samples(trace: Trace) -> list[dict[str, Any]]:
    """The samples, numbered where the text refers to them. `_row` is left out, as it would be taken for the line."""
    rows = trace.finding.samples
    if not any(row.made_of for row in trace.rows):
        return rows
    kept = ({name: value for name, value in row.items() if name not in dict(views.TRACE)} for row in rows)
    return [{"sample #": str(n), **row} for n, row in enumerate(kept, 1)]


def blocks(trace: Trace) -> Iterator[Text | CodeBlock]:
    """What follows a finding's sample rows."""
    said: dict[str, list[int]] = {}
    for row in trace.rows:
        said.setdefault(_account(row), []).extend(row.samples)
    for account, samples in said.items():
        numbers = sorted(set(samples))
        which = f"Sample{'s' if len(numbers) > 1 else ''} {words.listed(map(str, numbers))}: "
        yield Text(account if len(said) == 1 and not trace.rows[0].made_of else which + account)
    for remedy in trace.remedies:
        yield from _remedy(remedy)
    if trace.remedies and len(trace.finding.samples) >= MOST_SAMPLES:
        yield Text("Only the samples are traced. Other files may have failing rows too.")
    if paths := [change.batch.path + (" (taken out)" if change.is_withdrawn else "") for change in trace.narrowed]:
        days = f" on {describe(trace.finding.days, 3)}" if dated(trace.finding.days) else ""
        which = "this file changes" if len(paths) == 1 else f"these {len(paths):,} files change"
        yield Text(f"Of the backfill's files, {which} what is checked{days}: {words.listed(paths, 10)}.")


def standings(traces: Sequence[Trace]) -> dict[int, str]:
    """What to say of each batch that a failure leads to. Those at fault are first, then suspects, then the rest."""
    remedies = [(remedy, trace.finding) for trace in traces for remedy in trace.remedies]
    said: dict[int, str] = {}
    for remedy, finding in sorted(remedies, key=lambda pair: not pair[0].is_at_fault):
        where = words.listed(map(str, remedy.places), 3)
        what = f"{where} ({finding.check})" if where else finding.check
        said.setdefault(remedy.batch.id, f"{'at fault' if remedy.is_at_fault else 'suspect'}: {what}")
    for change in (change for trace in traces for change in trace.narrowed):
        said.setdefault(change.batch.id, "bears on a failing day")
    return said


def to_json(trace: Trace) -> dict[str, Any]:
    return {
        "rows": [
            {"samples": row.samples, "from": list(map(_row_to_json, row.made_of)), "doubt": row.doubt or None}
            for row in trace.rows
        ],
        "files": [
            {
                "batch": remedy.batch.id,
                "path": remedy.batch.path,
                "at_fault": remedy.is_at_fault,
                "command": remedy.command,
                "published_rows": remedy.published_rows,
            }
            for remedy in trace.remedies
        ],
        "narrowed_to": [{"batch": change.batch.id, "path": change.batch.path} for change in trace.narrowed],
    }


def _row_to_json(row: DeliveredRow) -> dict[str, Any]:
    place = vars(row.place) if row.place else dict.fromkeys(("unit", "number", "sheet"))
    return {"batch": row.batch.id, "path": row.batch.path, **place, "new": row.is_new, "suspect": row.is_suspect}


def _account(row: FailingRow) -> str:
    is_any_new = any(one.is_new for one in row.made_of)
    parts = [
        f"{one.batch.path}, {one.place or 'at a line that cannot be read from the kept copy'}"
        + (" (published)" if is_any_new and not one.is_new else "")
        for one in sorted(row.made_of, key=lambda one: not one.is_suspect)
    ]
    return " ".join(filter(None, [f"from {'; and '.join(parts)}." if parts else "", row.doubt]))


def _remedy(remedy: Remedy) -> Iterator[Text | CodeBlock]:
    path = remedy.batch.path
    name = f"{path} (batch {remedy.batch.id}, which has been overwritten since)" if remedy.is_overwritten else path
    if not remedy.command:
        yield Text(f"{name} is set aside already.")
        return
    live = f", and take out its {count(remedy.published_rows, 'published row')} too" if remedy.published_rows else ""
    start = f"To set {name} aside" if remedy.is_at_fault else f"If {name} is wrong, to set it aside"
    yield Text(f"{start}{live}, use this with your name, and then run again:")
    yield CodeBlock(remedy.command)
