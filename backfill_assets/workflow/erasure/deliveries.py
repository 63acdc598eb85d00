"""Finding an erasure's rows in a source's deliveries, and writing the landed files again without them.

The ledger that is changed here is a copy. Landed files are edited and not read again, so that no other row can change.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.deliveries import Batch, Contents, Slice
from backfill_assets.core.erasures import Erasure
from backfill_assets.core.logic import Logic
from backfill_assets.core.reading import Reading
from backfill_assets.landing import index
from backfill_assets.landing.formats import erased, headers, unpack
from backfill_assets.landing.formats.erased import Eraser
from backfill_assets.landing.formats.table import IS_ERASED, DeliveredFile, Refusal, TextTable
from backfill_assets.landing.originals import facts_of
from backfill_assets.ledger import batches, inventory
from backfill_assets.project.limits import FileLimits
from backfill_assets.store.damage import require_intact
from backfill_assets.workflow.erasure import search
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Cut:
    """What goes from one batch, as one version of the settings numbers it."""

    logic: Logic
    records: dict[int, int]
    """Each one's line, by its number."""
    bad_lines: set[int]
    extras: list[str]
    """The headers of the erased columns, should these settings not declare them."""
    hashed: set[str]
    """The erasure's columns that the batch has as hashes already."""


@dataclass
class Rewritten:
    erasure: Erasure
    """With the keys that were found."""
    cuts: dict[int, Cut] = field(default_factory=dict)
    """By batch. The first settings that find anything in an original give the one that replaces it."""
    contents: dict[str, dict[int, Contents]] = field(default_factory=lambda: defaultdict(dict))
    """By the code version that read them."""
    slices: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """Those whose rows changed, by code version too."""
    files: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each landed file that is replaced, the new one's name and SHA-256."""
    days_built_from: dict[int, set[date]] = field(default_factory=lambda: defaultdict(set))
    """For a child's slices: the days of its staging that have read each."""
    unreadable: list[Batch] = field(default_factory=list)
    other_versions: int = 0
    """Of the same keys, with another value. They stay."""
    names: set[str] = field(default_factory=set)
    """The values that were asked for, as the files have them."""
    cells: set[str] = field(default_factory=set)
    """All text that is erased."""

    @property
    def rows(self) -> dict[int, int]:
        """How many each batch had."""
        return {id: len(self.cuts[id].records) for id in sorted(self.cuts)}


def rewrite(ws: Workspace, erasure: Erasure) -> Rewritten:
    """Write the new landed and quarantined files."""
    done, refused_before = Rewritten(erasure), set[int]()
    readers = readers_of(ws, erasure.source)
    searches = [search.landed_rows(ws, ws.catalogs.as_read(logic), erasure) for logic in readers]
    by_any = defaultdict[int, set[int]](set)
    for found in searches if erasure.column else ():
        for id, numbers in found.rows.items():
            by_any[id].update(numbers)
    for logic, found in zip(readers, searches, strict=True):
        source = ws.catalogs.as_read(logic)
        landed, done.other_versions = found.rows, max(done.other_versions, found.other_versions)
        is_first = logic is readers[0]
        suspects = {*refused_before, *by_any, *landed, *_unlanded(source, erasure, with_unread=is_first)}
        suspects &= source.batches.keys() if is_first else source.contents.keys()
        cuts = {}
        for n, id in enumerate(sorted(suspects, key=lambda id: (id not in landed, id))):  # keys are learnt first
            ws.progress(f"searching {erasure.source}", n, len(suspects))
            with suppress(Refusal):
                cuts[id] = _cut(ws, logic, source, source.batches[id], landed.get(id, {}), by_any.get(id, set()), done)
        refused_before |= suspects - cuts.keys()
        if is_first:
            unopened = suspects - cuts.keys()
        unopened -= cuts.keys()
        cuts = {id: cut for id, cut in cuts.items() if cut.records}
        for id, cut in cuts.items():
            by_any[id].update(cut.records)
        done.cuts = cuts | done.cuts
        _rewrite_landed(ws, logic, source, cuts, done)
    if any(logic.parent for logic in readers):
        for version in inventory.all_versions(ws.ledger):
            for id in version.detail.get("slices", ()) if version.table == f"staging.{erasure.source}" else ():
                done.days_built_from[id].add(version.day)
    known = batches.all_batches(ws.ledger)
    done.unreadable = [known[id] for id in sorted(unopened)]
    return done


def readers_of(ws: Workspace, source: str) -> list[Logic]:
    """The raw logic of each version of a source's settings that has read a batch. The project's own is first."""
    own = ws.project.logic.get(f"raw.{source}")
    stored = [logic for logic in batches.readers(ws.ledger) if logic.source == source]
    return [*filter(None, [own]), *(logic for logic in stored if not own or logic.version != own.version)]


def _unlanded(source: Catalog, erasure: Erasure, *, with_unread: bool) -> Iterator[int]:
    """The batches that may have rows which no landed file shows."""
    for id, batch in source.batches.items():
        contents = source.contents.get(id)
        is_unseen = (contents.refusal or contents.quarantine) if contents else with_unread and not batch.repeats
        if is_unseen and _is_of_age(batch, erasure):
            yield id


def _cut(
    ws: Workspace,
    logic: Logic,
    source: Catalog,
    batch: Batch,
    landed: Mapping[int, bool],
    found_by_any: set[int],
    done: Rewritten,
) -> Cut:
    erasure, contents = done.erasure, source.contents.get(batch.id)
    bad_lines = _bad_lines(ws, contents)
    is_read = contents is not None and not contents.refusal
    # The landed rows have been searched, and each version told from its key's others. Only the rest is searched here.
    is_searched = is_read and (not erasure.column or bool(erased.declared_as(erasure.column, erasure, source.reading)))
    # These settings may have landed the value otherwise than those that found it: as 7 for 007, or as a hash.
    missed = set() if _reads_alike(erasure, source.reading) else found_by_any - landed.keys()
    is_due = not erasure.column and _is_of_age(batch, erasure)
    with opened(ws, logic, batch) as (delivery, table):
        eraser = Eraser(erasure, delivery, table, source.reading, ws.ledger.salt())
        if not is_read:
            with unpack.scratch_folder() as scratch:
                eraser.require_column(ws.engine.db, scratch)
        places = eraser.places([*erasure.emptied, *erasure.hashed])
        places = [at for at in places if table.header[at] not in table.hashed or not erasure.hashed]
        where = eraser.places(filter(None, [erasure.column]))
        matches = eraser.search() if erasure.column and (bad_lines or missed or not is_searched) else set()
        records = {}
        for number, record in enumerate(table.records(), 1):
            is_bad = bool(record.fault) or record.line in bad_lines
            is_unseen = is_bad or number in missed or not is_searched
            if number in landed:
                eraser.remember(record, is_shared=landed[number])
            elif record.fault == IS_ERASED or not (is_unseen and (is_due or number in matches)):
                continue
            cells = record.cells if is_bad or erasure.removes_rows else [record.cells[at] for at in places]
            if any(cell is not None for cell in cells):
                records[number] = record.line
                done.cells.update(filter(None, cells))
                named = () if record.fault else (record.cells[at] for at in where)
                done.names.update(cell for cell in named if cell and cell in cells)
        done.erasure = eraser.with_keys()
        hashed = {name for name in erasure.hashed for at in eraser.places([name]) if table.header[at] in table.hashed}
        return Cut(logic, records, bad_lines, [headers.distinct(table.header)[at] for at in places], hashed)


def _reads_alike(erasure: Erasure, reading: Reading) -> bool:
    """Whether these settings read the column that says whose a row is as the erasure does."""
    if not (name := erasure.column):
        return True
    return name in reading.columns and reading.columns[name].model_dump() == erasure.settings[name].model_dump()


def _is_of_age(batch: Batch, erasure: Erasure) -> bool:
    """Rows that could not be read have no day, so they age from when they landed."""
    return not erasure.before or batch.landed_on < erasure.before.isoformat()


@contextmanager
def opened(ws: Workspace, logic: Logic, batch: Batch) -> Iterator[tuple[DeliveredFile, TextTable]]:
    assert logic.reading is not None
    require_intact(ws.store, batch.file, batch.file_sha256)
    limits = FileLimits(**batch.facts.get("limits", {}))
    delivery = DeliveredFile(batch.id, ws.store.path(batch.file), batch.path, facts_of(batch), limits)
    with unpack.scratch_folder() as scratch:
        yield delivery, erased.open_bare(ws.engine.db, delivery, logic.reading, scratch)


def _bad_lines(ws: Workspace, contents: Contents | None) -> set[int]:
    if not (contents and contents.quarantine):
        return set()
    rows = sql.parquet(ws.store.paths([contents.quarantine["file"]]))
    return {
        line for (line,) in ws.engine.db.execute(f"SELECT line FROM {rows} WHERE _batch = {contents.batch}").fetchall()
    }


def _rewrite_landed(ws: Workspace, logic: Logic, source: Catalog, cuts: Mapping[int, Cut], done: Rewritten) -> None:
    db, changed = ws.engine.db, done.contents[logic.version]
    read = {id: source.contents[id] for id in cuts if id in source.contents}
    db.execute("CREATE OR REPLACE TEMP TABLE cut (_batch INTEGER, _row BIGINT)")
    db.execute("CREATE OR REPLACE TEMP TABLE cut_lines (_batch INTEGER, line BIGINT)")
    for id in read:
        db.execute(f"INSERT INTO cut SELECT {id}, * FROM ({sql.members(cuts[id].records, 'BIGINT')})")
        db.execute(f"INSERT INTO cut_lines SELECT {id}, * FROM ({sql.members(cuts[id].records.values(), 'BIGINT')})")

    files = sorted({(contents.file, contents.sha256) for contents in read.values() if contents.file})
    for n, (file, sha256) in enumerate(files):
        ws.progress(f"rewriting {logic.source}", n, len(files))
        require_intact(ws.store, file, str(sha256))
        old = sql.parquet(ws.store.paths([file]))
        touched = [
            id
            for (id,) in db.execute(f"SELECT DISTINCT _slice FROM {old} SEMI JOIN cut USING (_batch, _row)").fetchall()
        ]
        if not touched:
            continue
        name, sha256 = done.files[file] = _copy(ws, f"landed/{logic.source}", _without(old, logic, done.erasure, cuts))
        done.slices[logic.version].update(touched)
        left = f"{sql.parquet(ws.store.paths([name]))} WHERE _slice IN ({sql.members(touched, 'BIGINT')})"
        by_batch = index.slices_of(db, left, source.reading, logic.timezone, {})
        measured = {part.id: part for slices in by_batch.values() for part in slices}
        for id, contents in source.contents.items():
            if contents.file == file:
                slices = [_as_left(part, measured, source) if part.id in touched else part for part in contents.slices]
                changed[id] = replace(contents, file=name, sha256=sha256, slices=slices)

    for file in {contents.quarantine["file"] for contents in read.values() if contents.quarantine}:
        left = f"FROM {sql.parquet(ws.store.paths([file]))} ANTI JOIN cut_lines USING (_batch, line)"
        name, sha256 = _copy(ws, f"quarantine/{logic.source}", left)
        counts = dict(db.execute(f"SELECT _batch, count(*) FROM ({left}) GROUP BY 1").fetchall())
        for id, contents in source.contents.items():
            if contents.quarantine.get("file") == file:
                quarantine = {"file": name, "sha256": sha256, "rows": counts[id]} if id in counts else {}
                changed[id] = replace(changed.get(id, contents), quarantine=quarantine)


def _without(rows: str, logic: Logic, erasure: Erasure, cuts: Mapping[int, Cut]) -> str:
    """A query for a landed file's rows, less what `cut` has."""
    assert logic.reading is not None
    if erasure.removes_rows:
        return f"FROM {rows} ANTI JOIN cut USING (_batch, _row) ORDER BY _slice"
    extras = {header for cut in cuts.values() for header in cut.extras}
    patch = ", ".join(f"{sql.literal(header)}, NULL" for header in extras)
    values = {"_extra": f"nullif(json_merge_patch(_extra, json_object({patch}))::VARCHAR, '{{}}')::JSON"}
    for own in (*erasure.emptied, *erasure.hashed):
        for name in erased.declared_as(own, erasure, logic.reading):
            is_hashed = own in erasure.hashed and logic.reading.types[name] == "VARCHAR"
            value = f"sha256(getvariable('salt') || {sql.name(name)})" if is_hashed else "NULL"
            already = [id for id, cut in cuts.items() if is_hashed and own in cut.hashed]
            values[name] = f"if(_batch IN {already}, {sql.name(name)}, {value})" if already else value
    replaced = ", ".join(
        f"if(_is_cut, {value}, {sql.name(name)}) AS {sql.name(name)}" for name, value in values.items()
    )
    marked = f"{rows} LEFT JOIN (SELECT *, true AS _is_cut FROM cut) USING (_batch, _row)"
    return f"SELECT * EXCLUDE (_is_cut) REPLACE ({replaced}) FROM {marked} ORDER BY _slice"


def _copy(ws: Workspace, folder: str, query: str) -> tuple[str, str]:
    path: Path = ws.store.new(folder, ".parquet")
    ws.engine.db.execute("SET VARIABLE salt = ?", [ws.ledger.salt()])
    ws.engine.db.execute(f"COPY ({query}) TO {sql.literal(path)} ({sql.PARQUET}, USE_TMP_FILE false)")
    return ws.store.keep([path]).popitem()


def _as_left(old: Slice, measured: Mapping[int, Slice], source: Catalog) -> Slice:
    """A slice keeps its id, since recipes name it, also when no row is left. An extract keeps what it replaces."""
    new = measured.get(old.id, Slice(old.id, 0))
    scopes = old.scopes if source.reading.replaces else new.scopes
    return old._replace(rows=new.rows, digest=new.digest, low=new.low, high=new.high, scopes=scopes)
