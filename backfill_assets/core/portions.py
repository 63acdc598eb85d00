"""Sets of slices, of which some are there only in part.

A slice of a source with a `scope` has a part for each tenant, region or entity. Nothing is stored for a part, so a
thousand tenants cost what one does, until some parts of a slice are admitted, held or declined without the others.

A set of ids that has such a slice has its id, and beside it **marks**: "only this part" or "all but this part". A mark
is an integer with the slice's id in its low bits. So it goes wherever ids are stored or hashed, and `day_of` and
`batch_of` apply to it. Combine such sets with `joined`, `common` and `without`, never with `|`, `&` and `-`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import lru_cache

_ONLY, _ALL_BUT, _TAG_AT = 1 << 62, 1 << 63, 64
_MANY = 500


@dataclass(frozen=True)
class Portion:
    """Some of one slice's parts: those with these tags, or else the rest."""

    tags: frozenset[int] = frozenset()
    is_rest: bool = False

    def __contains__(self, tag: int) -> bool:
        return (tag in self.tags) != self.is_rest

    def __invert__(self) -> "Portion":
        return Portion(self.tags, not self.is_rest)

    def __and__(self, other: "Portion") -> "Portion":
        if self.is_rest and other.is_rest:
            return Portion(self.tags | other.tags, is_rest=True)
        return Portion(frozenset(tag for tag in self.tags | other.tags if tag in self and tag in other))

    def marks(self, slice_id: int) -> list[int]:
        return [tag << _TAG_AT | (_ALL_BUT if self.is_rest else _ONLY) | slice_id for tag in sorted(self.tags)]

    def ids(self, slice_id: int) -> list[int]:
        """What stands for it in a set."""
        return [slice_id, *self.marks(slice_id)] if self.tags or self.is_rest else []


WHOLE, NOTHING = Portion(is_rest=True), Portion()


def is_mark(id: int) -> bool:
    return id >= _ONLY


def slice_of(id: int) -> int:
    """The id of the slice that a mark is on. A slice's id gives itself."""
    return id & (_ONLY - 1)


def portions(ids: Iterable[int]) -> Mapping[int, Portion]:
    """The slices of a set that are there only in part."""
    ids = frozenset(ids)
    return _remembered(ids) if len(ids) > _MANY else _portions(ids)


def portion_of(ids: Iterable[int]) -> Portion:
    """What one slice's id and marks stand for."""
    marks = list(filter(is_mark, ids))
    return Portion(frozenset(mark >> _TAG_AT for mark in marks), is_rest=not marks or bool(marks[0] & _ALL_BUT))


def _portions(ids: frozenset[int]) -> Mapping[int, Portion]:
    marks = defaultdict(list)
    for mark in filter(is_mark, ids) if is_mark(max(ids, default=0)) else ():
        marks[slice_of(mark)].append(mark)
    return {id: portion_of(own) for id, own in marks.items() if id in ids}


_remembered = lru_cache(maxsize=4)(_portions)  # a recipe's slices are asked about for every day that is built


def whole(ids: Set[int]) -> set[int]:
    """The slices that a set has all of."""
    return {id for id in ids if not is_mark(id)} - portions(ids).keys()


def replaced(ids: Iterable[int], others: Mapping[int, Portion]) -> frozenset[int]:
    """A set with other portions of some slices."""
    if not others:
        return frozenset(ids)
    kept = frozenset(id for id in ids if slice_of(id) not in others)
    return kept.union(*(portion.ids(id) for id, portion in others.items()))


def as_in(ids: Set[int], slices: Iterable[int]) -> set[int]:
    """As much of these slices as a set has."""
    partial = portions(ids)
    found = {id for id in slices if id in ids}
    return found.union(*(partial[id].marks(id) for id in found & partial.keys()))


def joined(left: Set[int], right: Set[int]) -> frozenset[int]:
    return _combined(left, right, left | right, lambda one, other: ~(~one & ~other))


def common(left: Set[int], right: Set[int]) -> frozenset[int]:
    return _combined(left, right, left & right, lambda one, other: one & other)


def without(left: Set[int], right: Set[int]) -> frozenset[int]:
    """All but every part of a slice is nothing, but only its catalog can tell: see `Catalog.exact`."""
    return _combined(left, right, left - right, lambda one, other: one & ~other)


def _combined(
    left: Set[int], right: Set[int], if_whole: Set[int], combine: Callable[[Portion, Portion], Portion]
) -> frozenset[int]:
    ours, theirs = portions(left), portions(right)
    return replaced(
        if_whole,
        {
            id: combine(
                ours.get(id, WHOLE if id in left else NOTHING), theirs.get(id, WHOLE if id in right else NOTHING)
            )
            for id in ours.keys() | theirs.keys()
        },
    )
