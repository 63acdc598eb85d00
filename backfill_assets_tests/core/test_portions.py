"""Sets of slices with marks behave as the sets of parts that they stand for."""

from datetime import date

from hypothesis import given
from hypothesis import strategies as st

from backfill_assets.core.deliveries import batch_of, day_of, slice_id
from backfill_assets.core.portions import NOTHING, WHOLE, Portion, common, joined, portions, without

SLICES = [slice_id(date(2025, 1, 1), 1), slice_id(date.max, 2**31 - 1) + 1]
TAGS = [0, 1, 2**60 - 1]
any_portion = st.builds(Portion, st.frozensets(st.sampled_from(TAGS)), st.booleans())
sets = st.tuples(any_portion, any_portion).map(
    lambda chosen: frozenset(id for slice, portion in zip(SLICES, chosen, strict=True) for id in portion.ids(slice))
)


def parts(ids):
    """With a tag that no mark names, which only the rest of a slice has."""
    own = {id: portions(ids).get(id, WHOLE if id in ids else NOTHING) for id in SLICES}
    return {(id, tag) for id in SLICES for tag in (*TAGS, 7) if tag in own[id]}


@given(sets, sets)
def test_the_operations_are_those_of_sets(left, right):
    assert parts(joined(left, right)) == parts(left) | parts(right)
    assert parts(common(left, right)) == parts(left) & parts(right)
    assert parts(without(left, right)) == parts(left) - parts(right)
    assert without(joined(left, without(right, left)), without(left, right)) == right  # as a candidate is stored
    assert bool(without(left, right)) == bool(parts(left) - parts(right))


@given(sets)
def test_a_mark_has_the_day_and_batch_of_its_slice(ids):
    assert {(day_of(id), batch_of(id)) for id in ids} == {(day_of(id), batch_of(id)) for id in SLICES if id in ids}
