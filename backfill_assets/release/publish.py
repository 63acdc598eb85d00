"""Publishing: one compare-and-swap in the ledger makes a candidate the next release."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from backfill_assets.checks import figures, metrics
from backfill_assets.ledger import backfills, events, releases, schema
from backfill_assets.ledger.backfills import Backfill
from backfill_assets.ledger.releases import Entries, Release, Summary
from backfill_assets.release.gate import Attempt
from backfill_assets.workspace import Workspace


def publish(ws: Workspace, backfill: Backfill, attempt: Attempt) -> Backfill:
    """Publish an attempt that passed. Raises ConflictError if its base or its rules are no longer current."""
    assert attempt.verdict == "pass" and attempt.review.only is None
    change = attempt.candidate.change
    entries = releases.entries_for(change, attempt.candidate.recipe.admitted)
    contracts = {each.name: each for each in attempt.contracts if not each.is_leaving}
    base = attempt.candidate.base
    entries[schema.figures] = _figure_edits(ws, base, contracts)
    entries[schema.anchors] = {key: None for key in base.entries(schema.anchors) if key[0] not in contracts} | {
        key: id for each in contracts.values() for key, id in metrics.anchor_edits(each, attempt.findings).items()
    }
    summary = Summary(
        outline=change.outline,
        metrics={name: each.metric for name, each in contracts.items()},
        required={
            table: attempt.review.required(table).model_dump(include={"key", "not_null"})
            for table in change.outline.logic
            if not table.startswith("raw.")
        },
    )
    return commit(ws, backfill, summary, entries, attempt.review.rules.count)


def commit(
    ws: Workspace,
    backfill: Backfill,
    summary: Summary,
    entries: Mapping[sa.Table, Entries],
    rules: int,
    action: events.Action = "published",
    **data: Any,
) -> Backfill:
    """Write a backfill's release, whole or not at all."""
    change = backfill.change
    assert change is not None
    summary = summary.but(today=ws.today, changed=change.changed, revision=_revision(ws.project.root))
    with ws.ledger.write() as transaction:
        number = releases.swap_head(transaction, change.base, rules)
        backfill = backfills.save(transaction, backfill.but(state="published", release=number, objected=None))
        releases.add(transaction, summary.but(number=number, backfill=backfill.number), entries)
        request = backfill.request
        events.record(
            transaction, action, request.by, backfill=backfill.number, release=number, note=request.reason, **data
        )
    return backfill


def _figure_edits(ws: Workspace, base: Release, contracts: Mapping[str, metrics.Contract]) -> Entries:
    """The figures that this release reports anew: those of the periods that changed, or all of a new formula."""
    have = base.entries(schema.figures)
    edits: dict[tuple[str, str], str | None] = {key: None for key in have if key[0] not in contracts}
    for each in contracts.values():
        old = base.summary.metrics.get(each.name)
        anew = old is None or old.definition != each.metric.definition or each.metric.grain in ws.settings.calendars
        if anew:
            edits |= {key: None for key in have if key[0] == each.name}
        edits |= {(each.name, period.name): None for period in each.periods(each.changed).values()}
        periods = each.periods(each.new) if anew else each.around(each.changed, each.new)
        for period, values in figures.compute(ws, each.metric, each.new, periods).items():
            listed = sorted(([list(segment), value] for segment, value in values.items()), key=str)
            if listed:
                body = {"first": period.first, "last": period.last, "by": each.metric.by, "values": listed}
                edits[each.name, period.name] = json.dumps(body, default=str)
    return {key: value for key, value in edits.items() if have.get(key) != value}


def _revision(root: Path) -> str | None:
    """The project's git commit, marked `-dirty` if tracked files differ from it."""
    try:
        command = ["git", "--no-optional-locks", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
        return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
