"""What someone has declined does not come back inside another delivery."""

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

UNDO = ("rollback", "--by", "ana", "--reason", "a test order")


@pytest.mark.quick
def test_a_file_that_has_only_grown_is_held_and_a_mended_one_is_not(stocked):
    stocked.deliver(("bad", 10, 9000), name="today.csv")
    stocked.run()
    stocked.do(*UNDO)

    stocked.deliver(("bad", 10, 9000), ("good", 10, 1), name="today.csv")
    held = stocked.run(code=3)
    assert (findings(held, "hold"), stocked.revenue(10)) == ({"declined"}, 200)

    stocked.do("reject", held["backfill"], "--by", "ana")
    stocked.deliver(("good", 10, 1), ("better", 10, 2), name="today.csv")
    stocked.run()
    assert stocked.revenue(10) == 203


def test_one_late_row_does_not_stand_for_a_day_that_was_rolled_back(stocked):
    stocked.next_day()
    stocked.deliver(("a", 11, 100), ("b", 11, 100), ("c", 11, 100))
    stocked.run()
    stocked.do(*UNDO)
    stocked.deliver(("late", 11, 1))
    assert (findings(stocked.run(code=3), "hold"), stocked.revenue(11)) == ({"declined"}, None)


@pytest.fixture
def extracts(shop):
    """Each day brings all history again, in two parts. Days 1-10 are published."""
    changes = dict.fromkeys(["key", "authority", "deleted_when"])
    shop.configure(sources={"orders": changes | {"kind": "extracts", "covers": "all"}})
    extract(shop)
    shop.first_run()
    return shop


def extract(shop, first=100, second=100, without=()):
    """`first` and `second` are the two parts' amounts on 2 January."""
    days = [day for day in range(1, shop.today.day) if day not in without]
    for part, amount in (("a", first), ("b", second)):
        rows = ((f"{part}{day}", day, amount if day == 2 else 100) for day in days)
        shop.deliver(*rows, name=f"{january(shop.today.day - 1)}_{part}.csv")


@pytest.mark.parametrize("is_rejected", [False, True])
def test_a_part_that_repeats_what_was_set_aside_goes_with_its_mended_sibling(extracts, is_rejected):
    extracts.next_day()
    extract(extracts, 900, 101)
    held = extracts.run(code=3)["backfill"]
    if is_rejected:
        extracts.do("reject", held, "--by", "finance")
    extracts.next_day()
    extract(extracts, 100, 101)
    extracts.run()
    assert extracts.revenue(2) == 201


@pytest.mark.parametrize("fault", [{"first": 900}, {"without": [2]}], ids=["one part", "emptied"])
def test_a_rejection_outlasts_the_extracts_that_repeat_it(extracts, fault):
    extracts.next_day()
    extract(extracts, **fault)
    extracts.do("reject", extracts.run(code=3)["backfill"], "--by", "finance")
    extracts.next_day()
    extract(extracts, **fault)
    extracts.run()
    assert (extracts.revenue(2), extracts.revenue(12)) == (200, 200)


def test_declined_rows_that_readers_have_anyway_hold_nothing(stocked):
    stocked.deliver(("eu10", 10, 100, "eu"))
    stocked.run()
    stocked.do(*UNDO)
    stocked.deliver(("eu10", 10, 100, "eu"), ("new", 10, 1))
    assert stocked.run()["status"] == "published"
