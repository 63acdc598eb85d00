"""A signature covers what was shown, for as long as that is what waits."""

import pytest

from backfill_assets_tests.sandbox import findings, january

RANGE = january(1), january(10)


@pytest.fixture
def two_owners(shop):
    shop.configure(metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "owner": "ops"}})
    return shop


def test_a_day_closed_since_needs_a_new_approval(two_owners):
    shop = two_owners
    shop.stock()
    shop.do("close", january(2), "--by", "finance")
    shop.deliver(("x", 2, 1), ("eu9", 9, 9000, "eu", 2))
    held = shop.run(*RANGE, code=3)["backfill"]
    shop.do("approve", held, "--by", "finance")
    shop.do("close", january(9), "--by", "finance")

    shop.do("resume", held, code=3)
    assert shop.do("approve", held, "--by", "ops")["waits_for"] == ["finance"]
    assert shop.revenue(9) == 200
    assert shop.do("approve", held, "--by", "finance")["status"] == "published"


def test_a_waiver_does_not_cover_days_that_fail_later(stocked):
    def forbid(rows):
        stocked.configure(checks={"odd": {"kind": "sql", "table": "mart.orders", "sql": f"FROM mart.orders {rows}"}})

    forbid("WHERE usd > 1000")
    stocked.deliver(("x", 2, 5000), ("y", 3, -700))
    id = stocked.run(*RANGE, code=1)["backfill"]
    stocked.do("waive", id, "odd", "--by", "ana", "--reason", "x is real")
    forbid("WHERE usd > 1000 OR usd < 0")
    assert findings(stocked.do("approve", id, "--by", "finance", code=1), "fail") == {"odd"}


def test_owners_sign_on_different_days_while_each_full_extract_repeats_the_correction(two_owners):
    shop = two_owners
    changes = dict.fromkeys(["key", "authority", "deleted_when"])
    shop.configure(sources={"orders": changes | {"kind": "extracts", "covers": "all"}})

    def extract(last, *more):
        shop.deliver(*((f"eu{day}", day, 100) for day in range(1, last + 1)), *more, name=f"{january(last)}.csv")

    extract(10)
    shop.run()
    held = set()
    for day, owner in ((11, "finance"), (12, "ops")):
        shop.next_day()
        extract(day, ("late", 2, 50))
        held.add(id := shop.run(code=3)["backfill"])
        shop.do("approve", id, "--by", owner)
    assert (len(held), shop.revenue(), list(shop.run()["changed"])) == (1, 1250, ["raw.orders"])


def test_a_bare_number_is_not_taken_for_a_backfill(stocked):
    stocked.deliver(("late", 2, 50))
    assert stocked.run(code=3)["backfill"] == "b2"
    assert "starts with b" in stocked.do("approve", "2", "--by", "finance", code=2)["error"]


def test_readmitting_a_batch_closes_its_waiting_retraction(stocked):
    path = stocked.deliver(("x", 2, 500))
    stocked.run_and_approve()
    stocked.do("retract", path, "--by", "ana", "--reason", "a test", code=3)
    stocked.do("readmit", path, "--by", "ana")
    assert (stocked.do("status")["waiting"], stocked.revenue(2)) == ([], 700)


def test_a_misspelt_owner_signs_nothing(stocked):
    stocked.deliver(("late", 2, 50))
    held = stocked.run(code=3)["backfill"]
    assert "Did you mean finance?" in stocked.do("approve", held, "--by", "finace", code=2)["error"]
    assert [each["action"] for each in stocked.do("show", held)["log"]] == ["held"]


def test_an_approval_does_not_publish_what_a_retraction_uncovered(stocked):
    stocked.deliver(("eu1", 1, 9000, "eu", 2))
    mended = stocked.deliver(("eu1", 1, 110, "eu", 3))
    held = stocked.run(code=3)["backfill"]
    stocked.do("retract", mended, "--by", "ana", "--reason", "sent by mistake")

    outcome = stocked.do("approve", held, "--by", "finance", "--note", "for 110")

    assert (outcome["status"], stocked.revenue(1)) == ("held", 200)
    assert "approve it again" in outcome["notes"][0]
    assert stocked.do("approve", held, "--by", "finance")["status"] == "published"
    assert stocked.revenue(1) == 9100
    assert "for 110" not in stocked.cli("note").out


def test_an_approval_does_not_publish_what_was_readmitted_after_it_was_shown(stocked):
    stocked.deliver(("eu1", 1, 110, "eu", 2))
    doubtful = stocked.deliver(("eu2", 2, 9000, "eu", 2))
    held = stocked.run(code=3)["backfill"]
    stocked.do("retract", doubtful, "--by", "ana", "--reason", "looks wrong")
    stocked.run(code=3)
    stocked.do("readmit", doubtful, "--by", "ana")

    assert stocked.do("approve", held, "--by", "finance")["status"] == "held"
    assert stocked.revenue() == 2000


def test_a_held_correction_does_not_cover_a_day_that_was_rolled_back_since(stocked):
    stocked.next_day()
    stocked.deliver(("new", 11, 100))
    stocked.model("mart.daily", "SELECT day, region, 2 * sum(usd) AS revenue FROM mart.orders GROUP BY ALL")
    held = stocked.run("--kind", "correction", code=3)["backfill"]
    stocked.run()
    stocked.do("rollback", "--by", "ana", "--reason", "a test order")
    stocked.do("resume", held, code=3)

    assert stocked.do("approve", held, "--by", "finance")["status"] == "published"
    assert stocked.do("status")["uncovered"] == [january(11)]


def test_a_day_whose_rows_were_retracted_is_not_covered_for_the_sake_of_a_later_file(stocked):
    stocked.next_day()
    wrong = stocked.deliver(("a", 11, 1))
    held = stocked.run("--hold", code=3)["backfill"]
    stocked.do("retract", wrong, "--by", "ana", "--reason", "wrong")
    stocked.deliver(("b", 11, 2))
    stocked.cli("run")

    assert stocked.do("approve", held, "--by", "ana")["status"] == "unchanged"
    stocked.run()
    assert stocked.revenue(11) == 2
