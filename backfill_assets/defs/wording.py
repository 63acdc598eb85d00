"""How an outcome reads in Dagster."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import describe
from backfill_assets.core.findings import Finding
from backfill_assets.defs.translator import Translator
from backfill_assets.explain.document import TableBlock, escaped, markdown
from backfill_assets.explain.status import is_stopped, needs_sign_in, rejection, state_of
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


def summary(ws: Workspace, translator: Translator, outcome: Outcome) -> str:
    """The whole outcome in plain text, for a run's log."""
    lines = [verdict(ws, translator, result.backfill) for result in outcome.results]
    lines += [reason(finding) for finding in outcome.problems] + outcome.notes
    live = readers(outcome.release)
    if outcome.incomplete:
        live += f" Incomplete: {describe(outcome.incomplete)}."
    return "\n".join([*(lines or ["Nothing was pending."]), live])


def readers(release: int) -> str:
    return f"Readers see release {release}." if release else "Nothing is published yet."


def verdict(ws: Workspace, translator: Translator, backfill: Backfill) -> str:
    """What became of a backfill, why, and what to do next."""
    if backfill.state == "rejected":
        return " ".join(rejection(ws, backfill))
    if backfill.state == "building" and not is_stopped(ws, backfill):
        return f"Backfill {backfill.id} is being built."
    parts = [headline(backfill), *map(reason, backfill.blocking[:3]), next_step(ws, translator, backfill)]
    return " ".join(filter(None, parts))


def headline(backfill: Backfill) -> str:
    is_done = backfill.state in {"published", "unchanged"}
    return f"Backfill {backfill.id} {state_of(backfill)}{'' if is_done else ', and is not published'}."


def reason(finding: Finding) -> str:
    about = f"{finding.table}: " if finding.table and not finding.metric else ""
    cleared = f" {finding.clearance}." if finding.cleared_by else ""
    return f"{about}{finding.message}{cleared}"


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    cells = [["null" if value is None else str(value) for value in row.values()] for row in rows]
    return markdown([TableBlock(list(rows[0]), cells)])


def next_step(ws: Workspace, translator: Translator, backfill: Backfill) -> str:
    approve, reject, resume = map(translator.name, ["approve", "reject", "resume"])
    link, finish = ws.project.review_link(backfill.id), f"the job {resume} or {reject} with backfill: {backfill.id}"
    if backfill.waits_for and needs_sign_in(ws):
        return f"Sign in at {link} to approve or reject it."
    if backfill.waits_for:
        return f"Decide at {link} or launch the job {approve} or {reject} with backfill: {backfill.id}."
    if backfill.state == "held":
        conditions = [finding.lasts_until for finding in backfill.blocking if finding.lasts_until]
        return f"It waits for: {'; '.join(conditions)}. See {link} for more."
    if backfill.state == "failed":
        return f"See {link} and correct the cause, then launch {finish}."
    if backfill.state == "building":
        return f"{backfill.note or 'It was interrupted.'} Launch {finish}."
    return backfill.note or ""


def links(ws: Workspace, backfill: Backfill | None) -> dict[str, Any]:
    """Metadata that leads to the review app."""
    page = {"review": dg.MetadataValue.url(ws.project.review_link(backfill.id))} if backfill else {}
    return page | {"review inbox": dg.MetadataValue.url(ws.project.review_link())}


def linked(ws: Workspace, backfill: Backfill, markdown: str) -> str:
    """Escaped text in which a backfill's address in the review app, and no other, is a link."""
    link = ws.project.review_link(backfill.id)
    return markdown.replace(f" {escaped(link)} ", f" <{link}> ")
