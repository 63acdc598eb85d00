"""The export for auditors: every restatement of a period, with its evidence, in one ZIP file."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from itertools import pairwise

from backfill_assets.core.days import count, is_unpartitioned
from backfill_assets.core.periods import Period
from backfill_assets.core.releases import Summary
from backfill_assets.explain import erasing, note, page, report, revisions, why, words
from backfill_assets.explain.comparison import Comparison, Replay, Side, backfill_of
from backfill_assets.explain.document import Aside, Block, Heading, Number, TableBlock, Text
from backfill_assets.explain.manifest import manifest
from backfill_assets.explain.movement import movements_of
from backfill_assets.explain.revisions import Line
from backfill_assets.explain.signatures import accountable
from backfill_assets.explain.spreadsheet import to_csv
from backfill_assets.explain.why import FigureHistory
from backfill_assets.explain.words import figure, signed
from backfill_assets.ledger import events, releases
from backfill_assets.ledger.database import now
from backfill_assets.workspace import Workspace

_CONTENTS = [
    ["figures.csv", "Each figure of the period, in each release that moved it."],
    ["audit-log.csv", "Every request, hold and decision of the project."],
    ["release-N/note.html", "The restatement, in the words of finance."],
    ["release-N/report.html", "The figures, findings, causes and sample rows."],
    ["release-N/manifest.json", "The delivered files, logic, terms and signatures, as they were recorded."],
    ["SHA256SUMS", "The digest of each file."],
]
Histories = Sequence[tuple[FigureHistory, list[Line]]]


def export(ws: Workspace, period: Period, replay: Replay) -> bytes:
    summaries = releases.summaries(ws.ledger)
    by_period, timeless = _metrics(ws, summaries)
    histories: list[tuple[FigureHistory, list[Line]]] = []
    for done, name in enumerate(by_period):
        ws.progress("Reading each metric's history", done, len(by_period))
        if not any(name in other.former_names for other, _ in histories):
            history = why.history(ws, name, period.name, replay, every=True)
            histories.append((history, [Line.of(revision) for revision in history.revisions]))
    restating = {line.release for _, lines in histories for line in lines if line.is_restatement and line.release}
    restating |= {new.number for old, new in pairwise(summaries) if _changes_reported_rows(old, new, period)}

    index = list(_index(ws, period, histories, sorted(restating), timeless))
    files = {
        "index.html": page.html(f"Restatements of {note.period_name(period)}", ws.settings.name, index).encode(),
        "figures.csv": to_csv(revisions.HEADER, (row for pair in histories for row in revisions.rows(*pair))),
        "audit-log.csv": audit_log(ws),
    }
    for done, number in enumerate(sorted(restating)):
        ws.progress("Writing each restatement's evidence", done, len(restating))
        files |= {f"release-{number}/{name}": text.encode() for name, text in _evidence(ws, number, replay).items()}
    return _zipped(files)


def audit_log(ws: Workspace) -> bytes:
    header = [
        "logged_at",
        "action",
        "by",
        "verified",
        "emergency",
        "issuer",
        "subject",
        "backfill",
        "release",
        "about",
        "note",
    ]
    rows = (
        [
            *(event.at, event.action, event.by, bool(event.identity), event.is_emergency),
            *((identity.issuer, identity.subject) if (identity := event.identity) else (None, None)),
            *(event.backfill and f"b{event.backfill}", event.release, event.subject, event.note),
        ]
        for event in events.log(ws.ledger)
    )
    return to_csv(header, rows)


def _metrics(ws: Workspace, summaries: Sequence[Summary]) -> tuple[list[str], list[str]]:
    """All that were ever reported, the latest first: those that have periods, and those that have none."""
    last = {name: summary for summary in summaries for name in summary.metrics}
    timeless = [
        name
        for name, summary in last.items()
        if is_unpartitioned(Side.of(ws, summary.number).versions(summary.metrics[name].model))
    ]
    return sorted(last.keys() - timeless, key=lambda name: (-last[name].number, name)), timeless


def _changes_reported_rows(old: Summary, new: Summary, period: Period) -> bool:
    """Also in a table that no metric reads."""
    reported = old.outline.days - old.outline.incomplete
    changed = (days for table, days in new.changed.items() if table in old.outline.logic and table[:4] != "raw.")
    return any(period.first <= day <= period.last for days in changed for day in days & reported)


def _index(
    ws: Workspace, period: Period, histories: Histories, restating: Sequence[int], timeless: Sequence[str]
) -> Iterator[Block]:
    timezone = ws.settings.timezone
    yield Text(
        f"{count(len(restating), 'release')} changed what had been reported for {period.first} to {period.last}. "
        f"This was exported {words.moment(timezone, now())}, when release {ws.ledger.head()[0]} was live."
    )
    rows = []
    for number in restating:
        backfill = backfill_of(ws.ledger, number)
        signers = "; ".join(signature.describe(timezone) for signature in accountable(ws.ledger, backfill))
        when = words.moment(timezone, ws.release(number).summary.published_at)
        reason, by = backfill.request.reason or "", backfill.request.by
        rows.append([Number(number), when, backfill.kind, reason, by, signers or "needed no signature"])
    yield TableBlock(["release", "published", "kind", "reason", "requested by", "signed by"], rows)
    yield from erasing.behind(ws.ledger, (history.name for history, _ in histories), period)
    for history, lines in histories:
        if restated := [line for line in lines if line.is_restatement]:
            yield Heading(history.name)
            yield TableBlock(
                ["release", "before", "after", "change", "due to data", "due to logic"],
                [
                    [Number(line.label), *map(figure, (line.before, line.after))]
                    + [signed(amount) for amount in (line.change, line.data, line.logic)]
                    for line in restated
                ],
            )
    if timeless:
        yield Aside(f"Not included, as they have no periods: {', '.join(timeless)}.")
    yield Heading("In this export")
    yield TableBlock(["file", "has"], _CONTENTS)


def _evidence(ws: Workspace, number: int, replay: Replay) -> dict[str, str]:
    backfill = backfill_of(ws.ledger, number)
    comparison = Comparison.of(ws, backfill, replay)
    movements = movements_of(comparison)
    said = list(note.blocks(comparison, movements))
    return {
        "note.html": page.html(note.title(comparison, movements), ws.settings.name, said),
        "report.html": report.html(comparison, backfill),
        "manifest.json": json.dumps(manifest(ws.ledger, number), indent=2),
    }


def _zipped(files: dict[str, bytes]) -> bytes:
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**files, "SHA256SUMS": sums.encode()}.items():
            archive.writestr(name, content)
    return buffer.getvalue()
