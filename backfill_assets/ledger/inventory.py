"""The stored files that the ledger names, and which versions are more than a cache."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import sqlalchemy as sa

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.versions import Version
from backfill_assets.ledger import backfills, batches, schema, versions
from backfill_assets.ledger.database import Ledger, Transaction


@dataclass
class StoredFile:
    name: str
    sha256: str
    kind: Literal["original", "landed", "table"]
    """A delivery's bytes; its rows or bad rows as one logic read them; or days of a staging table or model."""
    batches: list[int] = field(default_factory=list)
    logic: str | None = None
    """For a landed file: the code version that read it."""
    versions: list[Version] = field(default_factory=list)
    """All that share it."""

    def by_day(self) -> dict[date, list[Version]]:
        """The versions of one day have the same rows."""
        versions_by_day = defaultdict(list)
        for version in self.versions:
            versions_by_day[version.day].append(version)
        return dict(sorted(versions_by_day.items()))


def stored_files(ledger: Ledger) -> dict[str, StoredFile]:
    """Every file that the ledger names, each after those that it is derived from."""
    # Read against the flow, so that whatever is committed meanwhile comes with what it was made from.
    built, read = list(all_versions(ledger)), ledger.read(sa.select(schema.readings).order_by("batch"))
    files: dict[str, StoredFile] = {}
    for batch in batches.all_batches(ledger).values():
        files.setdefault(batch.file, StoredFile(batch.file, batch.file_sha256, "original")).batches.append(batch.id)
    for row in read:
        for name, sha256 in ((row.file, row.sha256), (row.quarantine.get("file"), row.quarantine.get("sha256"))):
            if name:
                files.setdefault(name, StoredFile(name, sha256, "landed", logic=row.logic)).batches.append(row.batch)
    for version in built:
        for name, sha256 in version.detail.get("files", {}).items():
            files.setdefault(name, StoredFile(name, sha256, "table")).versions.append(version)
    return files


def all_versions(ledger: Ledger) -> Iterator[Version]:
    return map(versions.from_row, ledger.read(sa.select(schema.versions)))


def published_in(ledger: Ledger) -> dict[str, int]:
    """For each version that was ever published, a release that has it."""
    placed = schema.placements.c
    return dict(map(tuple, ledger.read(sa.select(placed.value, sa.func.max(placed.since)).group_by(placed.value))))


def waiting_in(ledger: Ledger) -> dict[str, Backfill]:
    """For each version in the candidate of an open backfill, that backfill."""
    return {
        id: backfill
        for backfill in backfills.in_state(ledger, *OPEN)
        for days in (backfill.change.versions.values() if backfill.change else ())
        for id in days.values()
        if id
    }


def forget(transaction: Transaction, ids: Collection[str]) -> None:
    if ids:
        delete = schema.versions.delete().where(schema.versions.c.id == sa.bindparam("old"))
        transaction.execute(delete, [{"old": id} for id in ids])


def substitute(transaction: Transaction, old: Collection[StoredFile], new: Mapping[str, str]) -> None:
    """Name the `new` files, which hold the same rows, wherever the `old` ones were. Only a table's day has several."""
    names = {file.name for file in old}
    table, readings = schema.versions, schema.readings
    for id in {version.id for file in old for version in file.versions}:
        for text in transaction.scalars(sa.select(table.c.detail).where(table.c.id == id)).all():
            detail = json.loads(text)
            detail["files"] = {name: sha256 for name, sha256 in detail["files"].items() if name not in names} | dict(
                new
            )
            transaction.execute(
                table.update().where(table.c.id == id).values(detail=json.dumps(detail, sort_keys=True))
            )
    for file in old:
        if file.kind == "table":
            continue
        [(name, sha256)] = new.items()
        if file.kind == "original":
            transaction.execute(schema.batches.update().where(schema.batches.c.file == file.name).values(file=name))
            continue
        transaction.execute(readings.update().where(readings.c.file == file.name).values(file=name, sha256=sha256))
        for row in transaction.execute(sa.select(readings).where(readings.c.logic == file.logic)).all():
            if row.quarantine.get("file") == file.name:
                update = readings.update().where(readings.c.logic == row.logic, readings.c.batch == row.batch)
                transaction.execute(update.values(quarantine=row.quarantine | {"file": name, "sha256": sha256}))
