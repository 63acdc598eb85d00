"""What an erasure would touch, what it cannot reach, and what it has done to a figure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from backfill_assets.core.days import count, describe
from backfill_assets.core.deliveries import day_of
from backfill_assets.core.erasures import Certificate, Erasure, Reported
from backfill_assets.core.periods import Period
from backfill_assets.core.reading import Reading
from backfill_assets.core.remnants import Remnants, is_telling
from backfill_assets.explain import words
from backfill_assets.explain.document import Block, Callout, Heading, Number, TableBlock, Text
from backfill_assets.ledger import batches, erasures
from backfill_assets.ledger.database import Ledger
from backfill_assets.workspace import Workspace

if TYPE_CHECKING:
    from backfill_assets.workflow.erasure.applying import Trial

MOST_FIGURES = 24


def preview(ws: Workspace, trial: Trial) -> Iterator[Block]:
    done, known = trial.done, batches.all_batches(ws.ledger)
    found = f"{count(sum(done.rows.values()), 'row')} in {count(len(done.rows), 'delivered file')}"
    yield Callout("info", f"It would erase {done.erasure}: {found}.", "Nothing has changed yet.")
    if days := {day_of(id) for ids in done.slices.values() for id in ids}:
        yield Text(f"They are on {describe(days)}, in {words.listed(known[id].path for id in done.rows)}.")
    if changed := trial.live.change.changed if trial.live else {}:
        yield Heading("In the live release, and each earlier one that has those rows")
        yield TableBlock(
            ["table", "days", "which"], [[name, words.figure(len(on)), describe(on, 3)] for name, on in changed.items()]
        )
    if trial.judged.moved:
        yield Heading("Reported figures that would move")
        yield figures(trial.judged.moved, len(trial.judged.moved))
    elif trial.live:
        yield Text("No reported total would move.")
    for finding in trial.judged.findings:
        if finding.blocks:
            waits = (
                "It would fail." if finding.status == "fail" else f"It would wait for {finding.owner or 'approval'}."
            )
            yield Callout(finding.status, waits, finding.message)
    yield from (Callout("warn", "Note.", text) for text in cautions(ws, trial))
    yield Heading("Not reached, and yours to erase")
    yield from map(Text, out_of_reach(ws, done.erasure))


def cautions(ws: Workspace, trial: Trial) -> Iterator[str]:
    done = trial.done
    if done.erasure.column and not done.rows:
        yield "No stored row has such a value. Values are compared exactly, so check the spelling."
    if done.other_versions:
        yield (
            f"It leaves {count(done.other_versions, 'other version')} of the same keys, with another "
            f"{done.erasure.column}. If that is the same person, erase by the key."
        )
    if len(paths := [batch.path for batch in done.unreadable]) > 1:
        yield f"The stored copies of {words.listed(paths)} cannot be searched, so they are dropped. Deliver them again."
    elif paths:
        yield f"The stored copy of {paths[0]} cannot be searched, so it is dropped. Deliver it again."
    names = Remnants(filter(is_telling, done.names))
    if named := sum(bool(names.found_in(batch.path)) for batch in batches.all_batches(ws.ledger).values()):
        yield f"The value is in the path of {count(named, 'delivered file')}, and paths stay on record."


def out_of_reach(ws: Workspace, erasure: Erasure) -> list[str]:
    sources, team = ws.settings.sources, ws.settings.team
    source = sources.get(erasure.source)
    places = [
        f"The landing folder, {source.path}." if source and source.path else "The system that the rows came from."
    ]
    # A source that was renamed or removed keeps its rows in earlier releases.
    readings = [*sources.items(), *((logic.source, logic.reading) for logic in batches.readers(ws.ledger))]
    alike = dict.fromkeys(name for name, other in readings if other and _may_have(other, erasure))
    if others := [name for name in alike if name != erasure.source]:
        noun, where = ("sources", "in each") if len(others) > 1 else ("source", "there too")
        places.append(f"The {noun} {words.listed(others)}, which may have the same person. Erase {where}.")
    places.append("Backups. After a restore, apply the saved list again: backfill erasures --apply FILE --by NAME")
    places.append("Reports, exports and query results that people have saved, and notices that were sent.")
    if team.store_url_env:
        places.append("Old versions of objects in the bucket, and each machine's cache until its next command.")
    if team.ledger_url_env or team.publish_url_env or ws.settings.dagster.postgres_url_env:
        places.append("PostgreSQL's own files, log and replicas.")
    if ws.settings.publish.iceberg:
        places.append("What warehouses have cached or copied of the Iceberg tables, and old versions in their bucket.")
    return places


def _may_have(other: Reading, erasure: Erasure) -> bool:
    return erasure.column in other.columns or bool(other.parent and other.parent.source == erasure.source)


def figures(moved: Iterable[Reported], most: int = MOST_FIGURES) -> TableBlock:
    rows = [[move.metric, move.period, Number(move.before), Number(move.after)] for move in moved]
    return TableBlock(["metric", "period", "as reported", "after the erasure"], rows[:most])


def of_backfill(ledger: Ledger, id: str) -> Certificate | None:
    return next((certificate for certificate in erasures.certificates(ledger) if certificate.backfill == id), None)


def behind(ledger: Ledger, metrics: Iterable[str], period: Period) -> Iterator[Block]:
    """A figure's history is computed from rows, so it must say where rows are missing."""
    names = set(metrics)
    for certificate in erasures.certificates(ledger):
        moved = [
            move
            for move in certificate.moved
            if move.metric in names
            and (period.is_all_time or (move.first <= period.last and period.first <= move.last))
        ]
        if moved:
            text = (
                f"{certificate.backfill} erased rows from every release, and the figures here are without them. "
                "ops.metric_history has them as they were reported."
            )
            yield Callout("warn", "Erasure.", text, [figures(moved)])
