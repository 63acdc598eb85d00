from hypothesis import given
from hypothesis import strategies as st

from backfill_assets.core.deliveries import batch_of, day_of, is_moved, sibling_of, slice_id
from backfill_assets.core.events import Decisions
from backfill_assets.core.plans import apply, declined_digest, overtaken, remaining
from backfill_assets.core.proposal import Proposal
from backfill_assets.core.recipes import Edit, edit_between, logic_key, stamp
from backfill_assets.core.terms import History, Terms
from backfill_assets_tests.core.builders import day, days, edit, event, model, recipe, timeline

OLD, NEW, OTHER = (model("mart.daily", version=version) for version in ("v1", "v2", "v3"))
FIRST, SECOND = slice_id(day(2), batch=1), slice_id(day(2), batch=2)
edits = st.builds(
    edit,
    days=st.frozensets(st.integers(1, 5).map(day)),
    admit=st.frozensets(st.integers(1, 5)),
    terms=st.frozensets(st.sampled_from("abc")),
)


@given(edits, edits)
def test_setting_a_part_aside_loses_nothing_and_leaves_none_of_it(whole, part):
    rest, aside = whole - part, whole & part
    assert (rest | aside).causes == whole.causes
    assert not rest & part
    assert rest <= whole and aside <= whole
    assert rest.withhold == whole.days & part.days


def test_other_logic_for_the_same_table_is_no_part_of_an_edit():
    assert edit(NEW) <= edit(NEW, days=days(1))
    assert not edit(NEW) <= edit(OTHER)


def test_a_rebase_drops_what_another_release_has_done():
    left = remaining(
        edit(NEW, days=days(9, 12), admit={FIRST, SECOND}), recipe(NEW, admitted=frozenset([FIRST])), Decisions()
    )
    assert (left.days, left.admit, left.logic) == (days(11, 12), {SECOND}, {})


def test_a_rebase_drops_what_was_declined_and_the_digest_tells_that_from_work_done():
    asked, rejected = edit(NEW, admit={FIRST, SECOND}), event("rejected")
    decisions = Decisions(batches={2: rejected}, logic={logic_key("mart.daily", timeline(NEW)): rejected})
    left = remaining(asked, recipe(OLD), decisions)
    assert (left.admit, left.logic) == ({FIRST}, {})
    assert declined_digest(asked, left, recipe(OLD), {})
    assert not declined_digest(asked, left, recipe(NEW, admitted=frozenset([SECOND])), {})


def test_logic_that_was_drafted_against_other_logic_is_overtaken():
    drafted = edit(NEW, replaces={"mart.daily": stamp(timeline(OLD))})
    assert overtaken(drafted, recipe(OLD)) == []
    assert overtaken(drafted, recipe(OTHER)) == ["mart.daily"]


def test_a_migration_that_loses_its_table_in_a_rebase_leaves_the_earlier_series_in_use():
    live = recipe(OLD, model("mart.daily_v2"), series={"mart.daily": "mart.daily_v2"})
    asked = edit(model("mart.daily_v3", reads="mart.removed"), series={"mart.daily": "mart.daily_v3"})
    terms = Terms(today=day(20), history=History())

    after = apply(live, remaining(asked, live, Decisions()), Decisions(), Proposal(terms, terms), {})

    assert after.series == {"mart.daily": "mart.daily_v2"}


def test_the_edit_between_two_recipes_has_their_rows_and_their_removed_tables():
    between = edit_between(recipe(OLD, admitted=frozenset([FIRST])), recipe(admitted=frozenset([SECOND])))
    assert between == Edit(start=day(1), admit={SECOND}, retract={FIRST}, logic={"mart.daily": ()})


@given(st.dates(), st.integers(0, 2**31 - 1))
def test_a_slices_id_gives_back_its_day_and_batch(on, batch):
    plain = slice_id(on, batch)
    moved = sibling_of(plain)
    assert (day_of(moved), batch_of(moved)) == (day_of(plain), batch_of(plain)) == (on, batch)
    assert (is_moved(plain), is_moved(moved), sibling_of(moved)) == (False, True, plain)
