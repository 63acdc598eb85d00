"""Finding a source's landed rows by their key, or by their parent's, without reading all of history."""

from collections.abc import Iterable, Mapping, Sequence, Set

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.portions import as_in
from backfill_assets.store import parts, views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.key_ranges import KeyRange, Place, may_hold

_EVERY_KEY = ("", chr(0x10FFFF))


def scan(engine: QueryEngine, source: Catalog, ids: Iterable[int], zone: str) -> str:
    """The rows of some slices, or of those parts of them that the marks among `ids` name."""
    ids = sorted(ids)
    if files := source.files(ids):
        wanted = parts.among_sql(ids, parts.label_columns(source.reading))
        return f"(FROM {sql.parquet(engine.store.paths(files))} WHERE {wanted})"
    columns = [*source.reading.stored(zone).items(), *views.TRACE, ("_slice", "BIGINT"), ("_day", "DATE")]
    return f"({views.nothing(columns)})"


def as_keys(columns: Sequence[str]) -> str:
    """Selects a key under the names that the other functions here expect, whatever its source calls it."""
    return ", ".join(f"{sql.name(name)} AS _key_{n}" for n, name in enumerate(columns))


def matches(columns: Sequence[str]) -> str:
    return " AND ".join(f"{sql.name(name)} = _key_{n}" for n, name in enumerate(columns))


def with_keys(engine: QueryEngine, source: Catalog, among: Set[int], keys: str, zone: str) -> str:
    """The rows of those slices that may have a version of a key in the table `keys`."""
    slices = (source.slices[id] for id in source.slices.keys() & among)
    ranges = {slice.id: None if slice.low is None else (slice.low, str(slice.high)) for slice in slices}
    return scan(engine, source, as_in(among, near(engine, ranges, keys)), zone)


def with_parents(engine: QueryEngine, source: Catalog, among: Set[int], keys: str, zone: str) -> str:
    """The rows of those slices of a child that may name a parent in the table `keys`."""
    slices = (source.slices[id] for id in source.slices.keys() & among)
    ranges = {slice.id: (slice.scopes[0], slice.scopes[1]) for slice in slices if slice.scopes}
    return scan(engine, source, as_in(among, near(engine, ranges, keys)), zone)


def near(engine: QueryEngine, ranges: Mapping[Place, KeyRange | None], keys: str) -> list[Place]:
    """The places that may have a key of the table `keys`. One whose range is not known may have any."""
    texts = f"SELECT _key_0::VARCHAR AS text FROM {keys}"
    own = engine.db.execute(f"SELECT min(text), max(text) FROM ({texts}) HAVING count(text) > 0").fetchall()
    return may_hold(engine.db, {place: known or _EVERY_KEY for place, known in ranges.items()}, own, texts)
