"""Having the ledger name the new files and versions, and forget the old."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from backfill_assets import sql
from backfill_assets.core.deliveries import Batch
from backfill_assets.core.versions import Version
from backfill_assets.ledger import inventory, schema
from backfill_assets.ledger.database import Transaction
from backfill_assets.store import views
from backfill_assets.workflow.erasure.deliveries import Rewritten
from backfill_assets.workflow.erasure.history import Rebuilt, new_placements
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Swap:
    placements: Sequence[Mapping[str, object]]
    successors: Mapping[str, str]
    versions: dict[str, Version]
    """All that stay: those that a release has. Any other is a cache, or part of a candidate that is built again."""


def prepare(copy: Workspace, rebuilt: Rebuilt) -> Swap:
    placements, successors = new_placements(copy, rebuilt)
    with copy.ledger.write() as transaction:
        _place(transaction, placements, successors)
    published = inventory.published_in(copy.ledger)
    kept = {version.id: version for version in inventory.all_versions(copy.ledger) if version.id in published}
    return Swap(placements, successors, kept | _repacked(copy, kept.values()))


def swap_originals(transaction: Transaction, batches: Iterable[Batch]) -> None:
    for batch in batches:
        values = {"file": batch.file, "file_sha256": batch.file_sha256, "facts": batch.facts}
        transaction.execute(schema.batches.update().where(schema.batches.c.id == batch.id).values(values))


def swap_landed(transaction: Transaction, done: Rewritten) -> None:
    readings, versions = schema.readings, schema.versions
    for logic, changed in done.contents.items():
        for id, contents in changed.items():
            transaction.execute(
                readings.update().where(readings.c.logic == logic, readings.c.batch == id).values(vars(contents))
            )
    raw = sa.select(versions.c.id, versions.c.detail).where(versions.c.table_name == f"raw.{done.erasure.source}")
    for id, text in transaction.execute(raw).all():
        if (detail := _renamed(text, done.files)) != text:
            transaction.execute(versions.update().where(versions.c.id == id).values(detail=detail))


def swap_versions(transaction: Transaction, swap: Swap) -> None:
    table = schema.versions
    stored = dict(map(tuple, transaction.execute(sa.select(table.c.id, table.c.detail)).all()))
    inventory.forget(transaction, stored.keys() - swap.versions.keys())
    for id, version in swap.versions.items():
        if id not in stored:
            row = dict(zip(table.columns.keys(), version, strict=True), day=version.day.isoformat())
            transaction.execute(table.insert(), row)
        elif stored[id] != version.detail_json:
            transaction.execute(table.update().where(table.c.id == id).values(detail=version.detail_json))
    _place(transaction, swap.placements, swap.successors)


def _place(transaction: Transaction, rows: Sequence[Mapping[str, object]], successors: Mapping[str, str]) -> None:
    placed, anchors = schema.placements, schema.anchors
    if rows:
        places = [{"n": name, "k": key} for name, key in {(row["name"], row["key"]) for row in rows}]
        transaction.execute(
            placed.delete().where(placed.c.name == sa.bindparam("n"), placed.c.key == sa.bindparam("k")), places
        )
        transaction.execute(placed.insert(), list(rows))
    for old in successors.keys() & set(transaction.scalars(sa.select(anchors.c.value))):
        transaction.execute(anchors.update().where(anchors.c.value == old).values(value=successors[old]))


def _repacked(ws: Workspace, kept: Collection[Version]) -> dict[str, Version]:
    """Small days share a file. One that has a day which no version names any more is written again without it."""
    sharing = defaultdict(list)
    for version in kept:
        for name in version.detail.get("files", ()):
            if name.endswith(views.SHARED):
                sharing[name].append(version)
    repacked: dict[str, Version] = {}
    for n, (name, path) in enumerate(zip(sharing, ws.store.paths(sharing), strict=True)):
        ws.progress("rewriting shared files", n, len(sharing))
        first, rows = views.first_piece(name), sql.parquet([path])
        pieces = sql.members({first + version.day.toordinal() for version in sharing[name]}, "BIGINT")
        if sql.value(ws.engine.db, f"SELECT count(*) FROM {rows} WHERE _piece NOT IN ({pieces})"):
            new = ws.store.new(name.rpartition("/")[0], views.SHARED)
            ws.engine.db.execute(f"""
                COPY (SELECT * REPLACE (_piece + {views.first_piece(new.name) - first} AS _piece) FROM {rows}
                      WHERE _piece IN ({pieces}) ORDER BY _piece)
                TO {sql.literal(new)} ({sql.PARQUET}, USE_TMP_FILE false)""")
            renamed = {name: ws.store.keep([new]).popitem()}
            repacked |= {old.id: old._replace(detail_json=_renamed(old.detail_json, renamed)) for old in sharing[name]}
    return repacked


def _renamed(text: str, files: Mapping[str, tuple[str, str]]) -> str:
    """A version's detail, with other files."""
    detail = json.loads(text)
    if files.keys().isdisjoint(detail.get("files", ())):
        return text
    detail["files"] = dict(files.get(name, (name, sha256)) for name, sha256 in detail["files"].items())
    return json.dumps(detail, sort_keys=True)
