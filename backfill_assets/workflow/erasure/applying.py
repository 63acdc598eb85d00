"""Carrying out an erasure.

All of it is worked out on a copy of the ledger, into new files. One transaction then swaps those in, so readers and a
crash find all of it or none. What is left after that is only removal, which `finishing.py` can take up at any point.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from backfill_assets.core import lifecycle
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.erasures import Certificate, Erasure
from backfill_assets.core.events import Event
from backfill_assets.core.findings import BuiltIn, Finding, finding
from backfill_assets.core.remnants import is_telling
from backfill_assets.core.requests import Request
from backfill_assets.core.signatures import verdict, with_signatures
from backfill_assets.core.versions import Versions
from backfill_assets.ledger import backfills, erasures, releases, schema
from backfill_assets.ledger.copying import copy_ledger
from backfill_assets.ledger.database import Ledger, Transaction, now
from backfill_assets.store.files import Store
from backfill_assets.workflow import gate
from backfill_assets.workflow.erasure import deliveries, history, lost, originals, records, swapping
from backfill_assets.workflow.erasure.deliveries import Rewritten
from backfill_assets.workflow.erasure.history import RebuildError, Rebuilt
from backfill_assets.workflow.erasure.judging import Judged, judge, terms_today, with_earlier
from backfill_assets.workflow.erasure.records import Scrub
from backfill_assets.workflow.outcome import Result
from backfill_assets.workflow.releasing import reported_anew, write_release
from backfill_assets.workflow.transitions import transition, wait
from backfill_assets.workspace import Workspace

FOLDER = "erasing"
"""In `.backfill`, so that what a crash leaves there is found again."""


@dataclass(frozen=True)
class Trial:
    """An erasure, worked out for the deliveries and the live release."""

    done: Rewritten
    live: Candidate | None
    judged: Judged
    rebuilt: Rebuilt | None
    """Every release. That is put off while the live one alone is held for every metric."""


@contextmanager
def working_copy(ws: Workspace) -> Iterator[Workspace]:
    """The caller holds the store's lock."""
    folder = ws.project.state_folder / FOLDER
    with ws.ledger.lock("erasing"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            ledger, store = Ledger(folder), Store(folder / "store", beneath=ws.store)
            with replace(ws, ledger=ledger, store=store, is_scratch=True) as copy:
                copy_ledger(ws.ledger, ledger)
                yield copy
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def try_out(copy: Workspace, request: Request, erasure: Erasure, signed: Sequence[Event] = ()) -> Trial:
    done = deliveries.rewrite(copy, erasure)
    with copy.ledger.write() as transaction:
        swapping.swap_landed(transaction, done)
        # A source's versions are cached by their slices' ids, which now stand for other rows.
        of_sources = sa.or_(*(schema.versions.c.table_name.startswith(layer) for layer in ("raw.", "staging.")))
        transaction.execute(schema.versions.update().where(of_sources).values(inputs=""))
    copy.forget_caches()
    number = copy.ledger.head()[0]
    live = history.rebuild_release(copy, number, done) if number else None
    judged = judge(copy, request, erasure, live)
    findings = with_signatures(judged.findings, signed, "")
    held = {finding.metric for finding in findings if finding.check == BuiltIn.ERASURE and finding.status == "hold"}
    if verdict(findings) == "failed" or (verdict(findings) == "held" and held >= judged.metrics):
        return Trial(done, live, judged, None)
    rebuilt = history.rebuild_all(copy, done, live)
    return Trial(done, live, with_earlier(copy, judged, rebuilt), rebuilt)


def carry_out(ws: Workspace, number: int) -> Result:
    """Erase, unless the gate objects. The caller holds the store's lock alone."""
    if (backfill := backfills.get(ws.ledger, number)).state not in OPEN:
        return Result(backfill, is_news=False)
    assert backfill.request.erasure is not None
    head = ws.head()
    signed = gate.signatures(ws.ledger, head, backfill)
    if _waits_for_another(backfill, findings := with_signatures(backfill.findings, signed, "")):
        return wait(ws.ledger, backfill, "hold", backfill.but(findings=findings))
    with working_copy(ws) as copy:
        try:
            trial = try_out(copy, backfill.request, backfill.request.erasure, signed)
        except RebuildError as error:
            return wait(ws.ledger, backfill, "fail", backfill.but(findings=[_failure(error)]))
        findings, rebuilt = with_signatures(trial.judged.findings, signed, ""), trial.rebuilt or Rebuilt()
        if trial.live and not trial.rebuilt:
            rebuilt.add(head.release.number, trial.live)
        scrub = _scrub(ws, copy, trial, rebuilt, findings, backfill)
        judged = backfill.but(findings=scrub.findings(findings))
        if (trigger := lifecycle.after_judging(judged, has_work=True)) != "publish":
            return wait(ws.ledger, backfill, trigger, judged)
        return Result(_commit(ws, copy, judged, trial, rebuilt, scrub))


def _waits_for_another(backfill: Backfill, findings: list[Finding]) -> bool:
    """One owner has just signed, and another has yet to. It is worked out again when the last one does."""
    left = [finding for finding in findings if finding.blocks and not finding.lasts_until]
    return backfill.state == "held" and 0 < len(left) < len(backfill.approvable)


def _failure(error: RebuildError) -> Finding:
    return finding(BuiltIn.BUILD, "fail", None, (), str(error))


def _scrub(
    ws: Workspace, copy: Workspace, trial: Trial, rebuilt: Rebuilt, findings: list[Finding], own: Backfill
) -> Scrub:
    done, tables = trial.done, rebuilt.tables
    texts = [
        *records.texts(ws.ledger),
        *(finding.model_dump_json(include={"message", "samples"}) for finding in findings),
    ]
    values = lost.quoted(lost.candidates(copy, done, rebuilt.pairs.values()), texts)
    gone = lost.gone(copy, done, values, _live_tables(trial, tables))
    slices = set().union(*done.slices.values())
    unpublished = {
        backfill.number
        for backfill in backfills.every(ws.ledger)
        if not backfill.release and backfill.number != own.number and _had_the_rows(backfill, slices, rebuilt)
    }
    reported = (summary.metrics for summary in releases.summaries(ws.ledger))
    metrics = {name for own in reported for name, metric in own.items() if metric.model in tables}
    return Scrub(lost.telling(gone), gone, metrics, rebuilt.reach, unpublished)


def _live_tables(trial: Trial, names: list[str]) -> list[Versions]:
    tables = trial.live.tables if trial.live else {}
    return [tables[name] for name in names if name in tables and not name.startswith(("raw.", "staging."))]


def _had_the_rows(backfill: Backfill, slices: set[int], rebuilt: Rebuilt) -> bool:
    built = backfill.change.versions if backfill.change else {}
    is_reached = any(rebuilt.reach.get(table, set()) & days.keys() for table, days in built.items())
    return is_reached or not slices.isdisjoint(backfill.edit.admit | backfill.edit.retract)


def _commit(
    ws: Workspace, copy: Workspace, backfill: Backfill, trial: Trial, rebuilt: Rebuilt, scrub: Scrub
) -> Backfill:
    done, live, head, request = trial.done, trial.live, ws.head(), backfill.request
    afresh = trial.judged.anchor_edits(backfill.findings)
    swap, new_originals = swapping.prepare(copy, rebuilt), originals.rewrite(copy, done)
    change = live.change if live and live.change.changed else None
    figures = reported_anew(copy, copy.release(), live.tables, change.changed) if live and change else {}
    _move_files(copy.store, ws.store)
    certificate = Certificate(
        erasure=done.erasure,
        backfill=backfill.id,
        by=request.by,
        reason=request.reason or "",
        at=now(),
        rows=sum(done.rows.values()),
        files=len(done.rows),
        unreadable=len(done.unreadable),
        other_versions=done.other_versions,
        tables=tuple(rebuilt.tables),
        releases=rebuilt.releases(head.release.number),
        moved=tuple(trial.judged.moved),
    )
    with ws.ledger.write() as transaction:
        swapping.swap_originals(transaction, new_originals)
        swapping.swap_landed(transaction, done)
        swapping.swap_versions(transaction, swap)
        _forget_readings(transaction, ws, done.erasure)
        scrub.ledger(transaction)
        backfill = backfill.but(request=request.but(reason=scrub.remnants.scrub(certificate.reason)), change=change)
        if change:
            summary = head.release.summary.but(restores=None, terms=terms_today(ws, head.release))
            entries = {schema.figures: figures, **afresh}
            backfill = write_release(transaction, ws, backfill, summary, entries, head.decisions.count)
        else:
            backfill = transition(transaction, backfill, "find unchanged", by=None)
        quoted = lost.gone(copy, done, scrub.dropped, _live_tables(trial, rebuilt.tables)) | set(scrub.segments)
        left = {
            "values": sorted(filter(is_telling, quoted)),
            "days": sorted(map(str, set().union(*rebuilt.reach.values()))),
        }
        erasures.record(transaction, certificate.but(reason=backfill.request.reason), backfill.number, left)
    ws.forget_caches()
    return backfill


def _forget_readings(transaction: Transaction, ws: Workspace, erasure: Erasure) -> None:
    """Those by settings that were only tried, and that nothing can search. They are read again if need be."""
    readings, known = schema.readings.c, sa.select(schema.logic.c.version)
    is_unusable: sa.ColumnElement[bool] = readings.logic.not_in(known)
    if own := ws.project.logic.get(f"raw.{erasure.source}"):
        is_published = transaction.execute(
            sa.select(schema.versions).where(schema.versions.c.logic == own.version)
        ).first()
        # Settings that have just made a column personal refused the files that still had it.
        is_refused = bool(erasure.hashed and not is_published)
        is_unusable = (
            is_unusable | (readings.logic == own.version)
            if is_refused
            else is_unusable & (readings.logic != own.version)
        )
    of_source = sa.select(schema.batches.c.id).where(schema.batches.c.source == erasure.source)
    transaction.execute(schema.readings.delete().where(is_unusable, readings.batch.in_(of_source)))


def _move_files(made: Store, store: Store) -> None:
    """Until the ledger names them they are litter."""
    moved: list[Path] = []
    for name, _ in list(made.listing()):
        (store.root / name).parent.mkdir(parents=True, exist_ok=True)
        moved.append((made.root / name).replace(store.root / name))
    store.keep(moved)
