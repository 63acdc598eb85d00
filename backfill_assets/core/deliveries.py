"""Deliveries: a batch is one delivered file, and a slice is its rows for one day."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, NamedTuple


class Batch(NamedTuple):
    id: int
    source: str
    path: str
    sha256: str
    size: int
    file: str
    """The copy in the store: the original bytes, unless personal columns were removed."""
    file_sha256: str
    facts: dict[str, Any]
    """What its path said: `date`, `first`, `orders`, `part` and `fields`. Also `pulled`, `erased` and `limits`."""
    landed_at: str
    landed_on: str
    repeats: int | None = None
    """The earlier batch with the same bytes. A repeat has no slices."""
    reasserts: int | None = None
    """The earlier batch whose rows a person has declared the freshest again."""

    @property
    def part(self) -> str:
        """What tells it from the other files of its date, even after its source's folder has moved."""
        return str(self.facts.get("part", self.path))

    @property
    def is_freshest(self) -> bool:
        """Whether it outranks what landed before it, even with rows that were seen before."""
        return bool(self.reasserts) or "pulled" in self.facts


EDITION = 2
"""Of the rules for reading a batch. What an earlier edition read keeps its rows, until a correction reads it again.

In edition 1 a tombstone needed a day, a version outside the project's days ended no key, a tied version counted only
where it was first seen, and two spellings of a JSON key were two columns.
"""

Cover = Literal["rows", "declared", "inferred", "withdrawn"]


class Slice(NamedTuple):
    """A batch's rows for one day. Those that take a key from another day form a slice of their own."""

    id: int
    rows: int
    digest: str = ""
    low: str | None = None
    high: str | None = None
    """`low` and `high` bound the first key column, so a search for a key can skip most slices."""
    links: Sequence[int] = ()
    """The earlier slices, on other days, that share a key with this one."""
    cover: Cover = "rows"
    """Why an extract has a slice for a day on which it has no rows."""
    scopes: Sequence[str] = ()
    """An extract's scopes. For a child, the least and greatest value of the first column that names its parent."""
    edition: int = 1
    """The rules that it was read by. See `EDITION`."""
    marks: Sequence[int] = ()
    """If it has been cut down to some of its parts, which. See `core/portions.py`. The ledger has only whole ones."""

    @property
    def ids(self) -> list[int]:
        """What stands for it in a set of slices."""
        return [self.id, *self.marks]

    @property
    def day(self) -> date:
        return day_of(self.id)

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for two slices of a source that say the same of the same day."""
        return day_number(self.id), self.digest, self.cover, *self.scopes

    @property
    def batch(self) -> int:
        return batch_of(self.id)


def ids_of(slices: Iterable[Slice]) -> list[int]:
    return [id for slice in slices for id in slice.ids]


_DAY_BITS = (1 << 22) - 1


# A slice's id is made of its day, batch and moved flag, so it stays the same when the originals are read again.
def slice_id(day: date, batch: int) -> int:
    return day.toordinal() << 32 | batch << 1


def day_number(slice_id: int) -> int:
    """The ordinal of its day, which is cheaper than the date."""
    return slice_id >> 32 & _DAY_BITS


def day_of(slice_id: int) -> date:
    return date.fromordinal(slice_id >> 32 & _DAY_BITS)


def batch_of(slice_id: int) -> int:
    return (slice_id & 0xFFFFFFFF) >> 1


def is_moved(slice_id: int) -> bool:
    return bool(slice_id & 1)


def sibling_of(slice_id: int) -> int:
    """The other slice that the same batch can have on the same day: the one with moved keys, or the one without."""
    return slice_id - 1 if is_moved(slice_id) else slice_id + 1


@dataclass(frozen=True)
class Contents:
    """What a batch holds, under one version of its source's settings."""

    batch: int
    file: str | None = None
    sha256: str | None = None
    slices: Sequence[Slice] = ()
    quarantine: dict[str, Any] = field(default_factory=dict)
    """`file`, `sha256` and `rows`, if any rows were set aside."""
    refusal: dict[str, Any] = field(default_factory=dict)
    """`message` and the `days` that it may touch, if the file could not be read."""
    is_encoding_guessed: bool = False
