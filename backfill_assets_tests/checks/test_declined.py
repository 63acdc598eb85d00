"""What someone has declined does not come back inside another delivery."""

from backfill_assets_tests.sandbox import findings

UNDO = ("rollback", "--by", "ana", "--reason", "a test order")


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
