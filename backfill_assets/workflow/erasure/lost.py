"""The values that an erasure takes away and that the ledger quotes: as they were delivered, or as models made them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from backfill_assets import sql
from backfill_assets.core.remnants import Remnants, is_telling
from backfill_assets.core.versions import Version, Versions
from backfill_assets.store import views
from backfill_assets.workflow.erasure.deliveries import Rewritten, readers_of
from backfill_assets.workspace import Workspace

_MOST_NAMES = 10_000


def candidates(ws: Workspace, done: Rewritten, pairs: Iterable[tuple[Version, Version]]) -> set[str]:
    """All text that was in an erased cell, or that a rebuilt day has lost."""
    values, rounds = set(done.cells), defaultdict[tuple[str, int], list[tuple[Version, Version]]](list)
    seen = defaultdict[tuple[str, object], int](int)
    for old, new in pairs:
        if old.content != new.content and old.shape.layout == "model":
            seen[old.table, old.day] += 1  # A query reads one version of each day.
            rounds[old.table, seen[old.table, old.day]].append((old, new))
    for own in rounds.values():
        before, after = (_texts(ws, {version.day: version for version in side}) for side in zip(*own, strict=True))
        values.update(text for (text,) in ws.engine.db.execute(f"({before}) EXCEPT ({after})").fetchall() if text)
    return values


def quoted(values: Iterable[str], texts: Iterable[str]) -> set[str]:
    remnants = Remnants(values)
    return {value for text in texts for value in remnants.found_in(text)}


def gone(ws: Workspace, done: Rewritten, values: Set[str], tables: Iterable[Versions]) -> set[str]:
    """Those that no other row has, such as a name and not a region. What was asked for by name always counts."""
    left = set(values)
    for query in _still_there(ws, done, tables) if left else ():
        found = f"SELECT DISTINCT text FROM ({query}) WHERE text IN (SELECT unnest(?::VARCHAR[]))"
        left -= {text for (text,) in ws.engine.db.execute(found, [list(left)]).fetchall()}
    return left | (done.names if len(done.names) <= _MOST_NAMES else done.names & values)


def telling(values: Iterable[str]) -> Remnants:
    return Remnants(filter(is_telling, values))


def _still_there(ws: Workspace, done: Rewritten, tables: Iterable[Versions]) -> Iterator[str]:
    for logic in readers_of(ws, done.erasure.source):
        source = ws.catalogs.as_read(logic)
        if files := source.files(source.slices):
            yield _unpivoted(sql.parquet(ws.store.paths(files)), source.reading.types)
    yield from (_texts(ws, versions) for versions in tables if versions)


def _texts(ws: Workspace, versions: Versions) -> str:
    return _unpivoted(f"({views.select(ws.store, versions)})", views.columns(versions))


def _unpivoted(rows: str, types: dict[str, str]) -> str:
    """A query for the distinct values of the columns that can hold a name or an id."""
    names = [
        name for name, kind in types.items() if not kind.startswith(("DATE", "TIME", "DEC", "DOUB", "FLOAT", "BOOL"))
    ]
    selects = [f"SELECT DISTINCT {sql.name(name)}::VARCHAR AS text FROM {rows}" for name in names]
    return " UNION ALL ".join(selects) or "SELECT NULL::VARCHAR AS text"
