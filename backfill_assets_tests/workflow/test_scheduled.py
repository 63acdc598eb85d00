"""The daily run publishes what it can, and what waits never stops tomorrow."""

import pytest

from backfill_assets_tests.sandbox import findings, january


def tomorrow(shop, *more):
    """Deliver the day that has just ended, and some other orders in the same file."""
    day = shop.today.day
    shop.next_day()
    return shop.deliver((f"eu{day}", day, 100), (f"us{day}", day, 100, "us"), *more)


def waiting(shop):
    return {each["backfill"]: each["status"] for each in shop.do("status")["waiting"]}


def test_nothing_to_do(stocked):
    outcome = stocked.run()
    assert [outcome[key] for key in ("status", "backfill", "release", "changed")] == ["unchanged", None, 1, {}]


def test_the_same_bytes_again_change_nothing_whatever_the_file_is_called(stocked):
    original = (stocked.root / "landing/orders/001.csv").read_text()
    stocked.write("landing/orders/001.csv", original)
    stocked.write("landing/orders/copy of 001.csv", original)
    outcome = stocked.run()
    assert (outcome["status"], "repeats batch 1" in outcome["notes"][0]) == ("unchanged", True)


def test_a_held_correction_in_the_days_own_file_does_not_stop_the_day(stocked):
    tomorrow(stocked, ("big", 2, 500), ("small", 3, 1))
    outcome = stocked.run(code=3)
    assert (outcome["status"], outcome["changed"]["mart.daily"]) == ("held", [january(3), january(11)])
    assert stocked.revenue() == 2201
    candidate = stocked.do("query", "SELECT sum(revenue) AS n FROM mart.daily", "--backfill", outcome["backfill"])
    assert candidate == [{"n": 2701}]


def test_a_key_taken_from_a_settled_day_waits_without_the_new_day(stocked):
    tomorrow(stocked, ("eu2", 11, 100, "eu", 2))
    held = stocked.run(code=3)["backfill"]
    assert (stocked.revenue(2), stocked.revenue(11)) == (200, 200)
    stocked.do("approve", held, "--by", "finance")
    assert (stocked.revenue(2), stocked.revenue(11)) == (100, 300)


def test_a_held_rate_correction_does_not_stop_new_days_which_use_the_published_rate(stocked):
    stocked.write("landing/rates/fix.csv", "currency,valid_from,rate\nEUR,2024-12-31,2\n")
    tomorrow(stocked)
    held = stocked.run(code=3)["backfill"]
    assert stocked.revenue() == 2200
    stocked.do("approve", held, "--by", "finance")
    assert stocked.revenue() == 4400


def test_new_causes_make_one_backfill_that_supersedes_the_old_and_needs_a_new_approval(stocked):
    stocked.configure(metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "owner": "growth"}})
    stocked.deliver(("a", 2, 500))
    first = stocked.run(code=3)["backfill"]
    stocked.do("approve", first, "--by", "finance")
    stocked.deliver(("b", 3, 500))
    second = stocked.run(code=3)
    assert (waiting(stocked), second["waits_for"]) == ({second["backfill"]: "held"}, ["finance", "growth"])
    assert stocked.do("show", first)["status"] == "superseded"


def test_a_held_mistake_that_a_later_delivery_corrects_publishes_by_itself(stocked):
    stocked.deliver(("eu2", 2, 10000, "eu", 2))
    stocked.run(code=3)
    stocked.deliver(("eu2", 2, 100, "eu", 3))
    assert (stocked.run()["status"], waiting(stocked), stocked.revenue()) == ("published", {}, 2000)


def test_one_failing_day_is_left_out_whole_and_later_days_go_on(stocked):
    stocked.model(
        "mart.calendar", "SELECT d.day, count(id) AS n FROM days d LEFT JOIN mart.orders o USING (day) GROUP BY ALL"
    )
    tomorrow(stocked, ("bad", 11, ""))
    failed = stocked.run(code=1)
    assert findings(failed, "fail") == {"not_null"}
    tomorrow(stocked, ("late", 11, 5))
    assert stocked.run(code=1)["changed"]["mart.daily"] == [january(12)]
    assert stocked.value("SELECT count(*) FROM mart.calendar WHERE day = '2025-01-11'") == 0
    assert list(waiting(stocked).values()) == ["failed"]

    stocked.deliver(("bad", 11, 1, "eu", 2))
    assert (stocked.run()["status"], stocked.revenue(11), waiting(stocked)) == ("published", 206, {})


def test_a_failure_and_a_hold_wait_apart_so_the_hold_can_be_approved(stocked):
    tomorrow(stocked, ("bad", 11, ""), ("big", 2, 500))
    outcome = stocked.run(code=1)
    assert sorted(waiting(stocked).values()) == ["failed", "held"]
    [held] = [id for id, state in waiting(stocked).items() if state == "held"]
    assert waiting(stocked)[outcome["backfill"]] == outcome["status"]
    assert stocked.do("approve", held, "--by", "finance")["status"] == "published"


def test_a_failing_file_mended_in_place_publishes(stocked):
    path = tomorrow(stocked, ("", 11, 5))
    stocked.run(code=1)
    stocked.write(path, (stocked.root / path).read_text().replace("\n,", "\nmended,"))
    assert (stocked.run()["status"], stocked.revenue(11), waiting(stocked)) == ("published", 205, {})


@pytest.mark.parametrize("remedy", ["mend", "remove", "retract"])
def test_a_malformed_file_is_refused_and_its_day_does_not_publish_as_if_complete(stocked, remedy):
    tomorrow(stocked)
    path = stocked.deliver(("good", 11, 1), ("bad", 11, "12x"))
    result = stocked.cli("run")
    assert result.code == 1
    assert path in result.out and "12x" in result.out and "amount" in result.out and "Traceback" not in result.text
    assert stocked.revenue() == 2000
    assert stocked.do("status")["refused"]

    if remedy == "mend":
        stocked.write(path, (stocked.root / path).read_text().replace("12x", "12"))
    elif remedy == "remove":
        (stocked.root / path).unlink()
    else:
        stocked.do("retract", path, "--by", "ana", "--reason", "junk")
    stocked.run()
    assert stocked.revenue(11) == (213 if remedy == "mend" else 200)
    assert waiting(stocked) == {}


def test_a_malformed_file_for_published_days_fails_the_run_until_it_is_dealt_with(stocked):
    stocked.deliver(("bad", 9, "12x"))
    for _ in range(2):
        assert (findings(stocked.run(code=1)), stocked.revenue()) == ({"delivery"}, 2000)
    stocked.run(january(9), january(9), code=1)
    stocked.run(january(1), january(2))


def test_a_first_run_in_which_every_day_fails_publishes_nothing(shop):
    shop.deliver(*((f"o{day}", day, "") for day in range(1, 11)))
    assert shop.run(code=1)["release"] is None
    assert not (shop.root / "warehouse.duckdb").exists()


@pytest.mark.parametrize("undo", ["reject", "rollback"])
def test_the_schedule_does_not_bring_back_what_was_undone_even_if_it_is_sent_again(stocked, undo):
    stocked.write("landing/rates/rates.csv", "currency,valid_from,rate\nEUR,2024-12-31,1\nEUR,2025-01-05,9\n")
    held = stocked.run(code=3)["backfill"]
    if undo == "reject":
        undone = stocked.do("reject", held, "--by", "finance")
    else:
        stocked.do("approve", held, "--by", "finance")
        undone = stocked.do("rollback", "--by", "finance", "--reason", "wrong rate")
    assert stocked.run()["status"] == "unchanged"

    tomorrow(stocked)
    stocked.write(
        "landing/rates/rates.csv", "currency,valid_from,rate\nEUR,2024-12-31,1\nEUR,2025-01-05,9\nEUR,2025-01-11,1.5\n"
    )
    assert (stocked.run()["status"], stocked.revenue()) == ("published", 2300)
    assert f"backfill readmit {undone['backfill']}" in stocked.cli("status").out


def test_a_rolled_back_day_stays_out_until_it_is_readmitted(stocked):
    tomorrow(stocked)
    stocked.run()
    undone = stocked.do("rollback", "--by", "ana", "--reason", "too early")
    assert stocked.run()["status"] == "unchanged"
    tomorrow(stocked)
    assert stocked.run()["changed"]["mart.daily"] == [january(12)]
    stocked.do("readmit", undone["backfill"], "--by", "ana")
    assert stocked.run()["changed"]["mart.daily"] == [january(11)]


def test_the_schedule_leaves_a_persons_held_backfill_alone(stocked):
    stocked.deliver(("x", 10, 1))
    held = stocked.run(january(10), january(10), "--hold", code=3)["backfill"]
    tomorrow(stocked)
    assert stocked.run(code=3)["backfill"] == held
    assert stocked.revenue() == 2200
    stocked.do("approve", held, "--by", "ana")
    assert stocked.revenue() == 2201


def test_the_first_release_has_every_table_though_a_held_backfill_brings_them_too(shop):
    shop.deliver(("a", 1, 100), ("b", 5, 100))
    shop.run(january(5), january(5), "--hold", code=3)
    shop.run(code=3)
    assert shop.revenue() == 100


@pytest.mark.parametrize("dated", [-3, 400])
def test_the_first_release_leaves_a_held_delete_that_is_dated_outside_the_project(shop, dated):
    shop.deliver(("a", 1, 100), ("b", 5, 100))
    shop.deliver(("a", dated, 100, "deleted", 2))
    held = shop.run(january(1), january(4), "--hold", code=3)["backfill"]
    shop.run(code=3)
    shop.do("reject", held, "--by", "ana")

    shop.do("readmit", "landing/orders/001.csv", "--by", "ana")
    shop.run()

    assert (shop.revenue(1), shop.revenue(5)) == (100, 100)


def test_a_day_that_fails_is_not_released_without_the_tables_that_it_fails_in(shop):
    shop.deliver(*((f"o{day}", day, "" if day == 5 else 100) for day in range(1, 11)))
    shop.do("freeze", "revenue", "--by", "ana", "--reason", "an audit")
    for _ in range(2):
        assert shop.run(code=1)["release"] is None
    shop.do("unfreeze", "revenue", "--by", "ana")
    assert (shop.run(code=1)["release"], shop.revenue()) == (1, 900)
    assert list(waiting(shop).values()) == ["failed"]


def test_nothing_is_released_while_the_first_run_keeps_failing(shop):
    working = (shop.root / "models/mart/daily.sql").read_text()
    shop.model("mart.daily", "SELECT day, no_such_column FROM mart.orders")
    shop.deliver(("a", 1, 100))
    shop.run(code=2)
    shop.next_day()
    assert shop.run(code=2)["release"] is None
    shop.model("mart.daily", working)
    assert (shop.run()["release"], shop.revenue(), shop.do("status")["waiting"]) == (1, 100, [])


def test_a_reason_stays_with_its_deliveries_when_their_backfill_is_superseded(stocked):
    stocked.deliver(("late", 2, 50))
    first = stocked.run("--reason", "a missed till", code=3)["backfill"]
    stocked.deliver(("later", 3, 50))
    second = stocked.run(code=3)["backfill"]
    assert (second != first, stocked.do("show", second)["reason"]) == (True, "a missed till")
