"""How an outcome reads in Dagster."""

from collections.abc import Mapping, Sequence
from typing import Any

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import describe
from backfill_assets.core.findings import Finding
from backfill_assets.defs.translator import Translator
from backfill_assets.explain.document import TableBlock, markdown
from backfill_assets.explain.status import state_of
from backfill_assets.workflow.outcome import Outcome


def summary(translator: Translator, outcome: Outcome) -> str:
    """The whole outcome in plain text, for a run's log."""
    lines = [verdict(translator, result.backfill) for result in outcome.results]
    lines += [reason(finding) for finding in outcome.problems] + outcome.notes
    live = f"Readers see release {outcome.release}." if outcome.release else "Nothing is published yet."
    if outcome.incomplete:
        live += f" Incomplete: {describe(outcome.incomplete)}."
    return "\n".join([*(lines or ["Nothing was pending."]), live])


def verdict(translator: Translator, backfill: Backfill) -> str:
    """What became of a backfill, why, and what to do next."""
    return " ".join(
        filter(None, [headline(backfill), *map(reason, backfill.blocking[:3]), next_step(translator, backfill)])
    )


def headline(backfill: Backfill) -> str:
    if backfill.state == "building":
        return f"Backfill {backfill.id} is built and checked for these days. `release` publishes it."
    is_done = backfill.state in {"published", "unchanged"}
    return f"Backfill {backfill.id} {state_of(backfill)}{'' if is_done else ', and is not published'}."


def reason(finding: Finding) -> str:
    about = f"{finding.table}: " if finding.table and not finding.metric else ""
    cleared = f" {finding.clearance}." if finding.cleared_by else ""
    return f"{about}{finding.message}{cleared}"


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    cells = [["null" if value is None else str(value) for value in row.values()] for row in rows]
    return markdown([TableBlock(list(rows[0]), cells)])


def next_step(translator: Translator, backfill: Backfill) -> str:
    approve, reject, resume = map(translator.name, ["approve", "reject", "resume"])
    if backfill.waits_for:
        return f"Launch the job {approve} or {reject} with backfill: {backfill.id}."
    if backfill.state == "held":
        conditions = [finding.lasts_until for finding in backfill.blocking if finding.lasts_until]
        return f"It waits for: {'; '.join(conditions)}."
    if backfill.state == "failed":
        return f"Correct the cause, then launch the job {resume} or {reject} with backfill: {backfill.id}."
    return backfill.note or ""
