"""The parts of a slice: its rows for one scope, which is one value in each of the source's `scope` columns.

A row's **label** says which part it is in. An extract's is its scope, as text. A change's is stored when it lands, as
the digests of the scopes that it belongs to: two, if it takes its key from one to another.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from backfill_assets.core.deliveries import Slice
from backfill_assets.core.portions import Portion
from backfill_assets.core.reading import Reading
from backfill_assets.core.values import digest

DIGITS = 15
"""Of MD5, in hexadecimal. DuckDB computes the same."""


class Size(NamedTuple):
    rows: int = 0
    digest: str = ""


class Part(NamedTuple):
    tag: int
    """Made from its label, so it is the same in every slice and however often the file is read."""
    owners: Sequence[Mapping[str, str]]
    """The scopes that it belongs to, each as the digest of its value in each column."""
    slice: Slice
    """The slice, cut down to this part."""


def value_digest(text: str) -> str:
    return hashlib.md5(text.encode(errors="surrogatepass"), usedforsecurity=False).hexdigest()[:DIGITS]


def tag_of(label: str) -> int:
    return int(value_digest(label), 16)


def part_ids(slice_id: int, label: str | None) -> set[int]:
    """The set that has just the part with this label. With none, it has the slice."""
    return {slice_id} if label is None else set(Portion(frozenset([tag_of(label)])).ids(slice_id))


def parts_of(reading: Reading, slice: Slice, sizes: Mapping[str, Size], replaced: Iterable[str]) -> Iterator[Part]:
    """An extract also speaks for the scopes that it empties: its own, and those of the bytes that it `replaced`."""
    is_extract = reading.replaces
    for label in sorted({*sizes, *slice.scopes, *replaced} if is_extract else sizes):
        tag, (rows, content) = tag_of(label), sizes.get(label, Size())
        cut = slice._replace(rows=rows, digest=content, marks=Portion(frozenset([tag])).marks(slice.id))
        if is_extract:
            scopes = [list(map(value_digest, label.split("\x1f", len(reading.scope) - 1)))]
            cut = cut._replace(scopes=[label], cover=slice.cover if label in slice.scopes else "withdrawn")
        else:
            scopes = [scope.split(",") for scope in label.split()]
        yield Part(tag, [dict(zip(reading.scope, scope, strict=True)) for scope in scopes], cut)


def cut_down(reading: Reading, slice: Slice, parts: Iterable[Part], portion: Portion) -> Slice:
    kept = [part.slice for part in parts if part.tag in portion]
    return slice._replace(
        rows=sum(part.rows for part in kept),
        digest=digest([part.digest for part in kept if part.rows]),
        scopes=[scope for scope in slice.scopes if tag_of(scope) in portion] if reading.replaces else slice.scopes,
        marks=portion.marks(slice.id),
    )


def shortest(parts: Sequence[Part], portion: Portion) -> Portion:
    """The one way in which these parts of a slice are written, so that equal sets of rows have equal ids."""
    inside = frozenset(part.tag for part in parts if part.tag in portion)
    outside = frozenset(part.tag for part in parts) - inside
    return Portion(inside) if len(inside) <= len(outside) else Portion(outside, is_rest=True)
