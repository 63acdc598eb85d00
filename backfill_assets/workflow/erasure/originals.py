"""Writing the originals again. It is slow and no table depends on it, so it waits until the gate has passed."""

from collections.abc import Mapping
from contextlib import suppress

from backfill_assets.core.deliveries import Batch
from backfill_assets.landing.formats import redacted
from backfill_assets.landing.formats.erased import Eraser
from backfill_assets.landing.formats.table import Refusal, TextTable
from backfill_assets.landing.originals import DROPPED
from backfill_assets.ledger import batches
from backfill_assets.workflow.erasure.deliveries import Rewritten, opened, readers_of
from backfill_assets.workspace import Workspace


def rewrite(ws: Workspace, done: Rewritten) -> list[Batch]:
    """Returns the batches that have a new original."""
    known, new = batches.all_batches(ws.ledger), {}
    for n, (id, cut) in enumerate(done.cuts.items()):
        ws.progress("rewriting originals", n, len(done.cuts))
        assert cut.logic.reading is not None
        with opened(ws, cut.logic, known[id]) as (delivery, table):
            eraser = Eraser(done.erasure, delivery, table, cut.logic.reading, ws.ledger.salt())
            new[id] = _replaced(ws, known[id], eraser.without(cut.records, cut.bad_lines))
    for batch in done.unreadable:
        empty = _replaced(ws, batch, TextTable(("unreadable, and dropped by an erasure",), lambda: iter(())))
        new[batch.id] = empty._replace(facts=empty.facts | {"erased": DROPPED})
    _share(ws, known, new, done.erasure.source)
    return list(new.values())


def _replaced(ws: Workspace, batch: Batch, table: TextTable) -> Batch:
    """It keeps the delivered file's SHA-256, by which a replay is known."""
    path = ws.store.new(f"originals/{batch.source}")
    redacted.write(table, path)
    name, sha256 = ws.store.keep([path]).popitem()
    return batch._replace(file=name, file_sha256=sha256, facts=batch.facts | {"erased": True})


def _share(ws: Workspace, known: Mapping[int, Batch], new: dict[int, Batch], source: str) -> None:
    """Repeats share their original's file. Another source that read the same workbook keeps only its own sheet."""
    digests = {batch.sha256 for batch in new.values()}
    for id, batch in known.items():
        if id in new:
            continue
        if batch.repeats and (first := new.get(batch.repeats)):
            facts = batch.facts | {"erased": first.facts["erased"]}
            new[id] = batch._replace(file=first.file, file_sha256=first.file_sha256, facts=facts)
        elif batch.source != source and batch.sha256 in digests:
            for logic in readers_of(ws, batch.source)[:1]:
                with suppress(Refusal), opened(ws, logic, batch) as (_, table):
                    if table.sheet is not None:
                        new[id] = _replaced(ws, batch, table)
