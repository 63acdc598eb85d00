"""An erasure: which of a source's rows or values must go from all of history. It names them only by keyed hashes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from backfill_assets.core.days import count
from backfill_assets.core.reading import Column
from backfill_assets.core.values import Value

ERASED = "[erased]"
"""Stands where a text had an erased value."""
_LEARNT = "key_hashes", "shared", "record_hashes"


class Erasure(Value):
    source: str
    column: str | None = None
    """The one that says whose a row is. With none, it concerns every row."""
    hashes: tuple[str, ...] = ()
    """Of that column's values."""
    key: tuple[str, ...] = ()
    key_hashes: tuple[str, ...] = ()
    """Of the keys that had such a value. Their versions that leave the column empty are the same person's."""
    shared: tuple[str, ...] = ()
    """Those of the keys that someone else has had too, whose versions go only if they name the person."""
    record_hashes: tuple[str, ...] = ()
    """Or if they are one of these, which went though they named no one."""
    before: date | None = None
    """For `retain_days`: it concerns only the rows of earlier days."""
    emptied: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()
    """The columns that become null, and those that become hashes. With neither, the rows go."""
    settings: dict[str, Column] = {}
    """Of each column that it names, by which the column is found in a file whatever the source says later."""

    @property
    def removes_rows(self) -> bool:
        return not (self.emptied or self.hashed)

    @property
    def as_asked(self) -> "Erasure":
        """Without what was learnt from the rows."""
        return self.but(**dict.fromkeys(_LEARNT, ()))

    def with_keys_of(self, other: "Erasure") -> "Erasure":
        return self.but(**{name: tuple(sorted({*getattr(self, name), *getattr(other, name)})) for name in _LEARNT})

    def learnt_since(self, before: "Erasure") -> "Erasure | None":
        new = {name: tuple({*getattr(self, name)}.difference(getattr(before, name))) for name in _LEARNT}
        return self.but(**new) if any(new.values()) else None

    def is_like(self, other: "Erasure") -> bool:
        """Whether they do the same, though perhaps to other people."""
        return self.as_asked.but(hashes=()) == other.as_asked.but(hashes=())

    def __str__(self) -> str:
        what = "the rows" if self.removes_rows else ", ".join([*self.emptied, *self.hashed])
        if self.column:
            return f"{what} of {self.source} for {count(len(self.hashes), 'value')} of {self.column}"
        return f"{what} of {self.source} " + (f"before {self.before}" if self.before else "in every row")


class Reported(Value):
    """A total that an erasure moved, kept because no row can give it again."""

    metric: str
    period: str
    first: date
    last: date
    before: str
    after: str


class Certificate(Value):
    """All that the ledger keeps of an erasure that was carried out."""

    erasure: Erasure
    backfill: str
    by: str
    reason: str
    at: str
    rows: int
    files: int
    unreadable: int = 0
    """Refused files that could not be searched, and whose stored copies were dropped."""
    other_versions: int = 0
    """Of the same keys, with another value. They stay."""
    tables: tuple[str, ...] = ()
    releases: int = 0
    moved: tuple[Reported, ...] = ()

    def __str__(self) -> str:
        tables = f", and from {', '.join(self.tables)} in {count(self.releases, 'release')}" if self.tables else ""
        left = f" Left: {count(self.other_versions, 'version')} of the same keys with another {self.erasure.column}."
        return (
            f"Erased {self.erasure}: {count(self.rows, 'row')} in {count(self.files, 'delivered file')}{tables}."
            f"{left if self.other_versions else ''} "
            f"{self.backfill}, asked for by {self.by}, done {self.at[:19]} UTC. Reason: {self.reason}"
        )


def keyed_hash(salt: str, pseudonym: str) -> str:
    """It is made from a value's pseudonym, so that it also finds the value in a column that is `personal`."""
    return hashlib.sha256(f"{salt}erased{pseudonym}".encode()).hexdigest()


def merged(erasures: Iterable[Erasure]) -> list[Erasure]:
    """As few as do the same to a new delivery."""
    alike: dict[str, list[Erasure]] = defaultdict(list)
    for erasure in erasures:
        alike[erasure.as_asked.model_dump_json(exclude={"hashes"})].append(erasure)
    return [
        own[0].but(**{name: tuple(item for one in own for item in getattr(one, name)) for name in ("hashes", *_LEARNT)})
        for own in alike.values()
    ]
