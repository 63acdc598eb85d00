"""Whether or not terms are guarded, neither a flag nor a candidate's own logic makes a reported figure free."""

from datetime import date

import pytest

from backfill_assets_tests.sandbox import findings, january
from backfill_assets_tests.terms.conftest import CORRECT, FISCAL, MODEL

pytestmark = pytest.mark.thorough

AHEAD = {"mart.r": {"inputs": {"staging.o": {"ahead": 60}}}}


@pytest.mark.quick
def test_an_earlier_date_does_not_reopen_a_day(books):
    books.publish(history={"close_after_days": 5}).deliver({10: 500})
    books.today = date(2025, 1, 12)

    held = books.run(code=3)

    assert (findings(held, "hold"), books.revenue(10)) == ({"closed", "tolerance"}, 100)
    assert "backfill rewind" in held["notes"][-1]


def test_a_held_change_stays_as_old_as_when_it_was_held(books):
    books.publish(end="2025-02-14").deliver({45: 500})
    books.next_day(30)
    held = books.run(code=3)
    books.next_day(-30)

    assert books.run(code=3)["backfill"] == held["backfill"]
    assert books.run(january(45), january(45), code=3)["waits_for"] == ["finance"]
    assert books.revenue(45) == 100


def test_a_rollback_does_not_turn_the_date_back(books):
    books.today = date(2025, 1, 12)
    books.publish().next_day(34)
    books.run()
    books.today = date(2025, 1, 12)
    books.do("rollback", "--by", "ana", "--reason", "to make the days young")
    books.deliver({10: 500})

    assert findings(books.run(code=3), "hold") == {"tolerance"}


def test_the_owner_can_undo_a_mistyped_date(books):
    books.today = date(2026, 2, 15)
    books.publish(end="2025-02-14").today = date(2025, 2, 15)
    books.deliver({44: 500})
    books.do("reject", books.run(code=3)["backfill"], "--by", "ana")

    rewind = books.do("rewind", "--by", "ana", "--reason", "2026 for 2025", code=3)
    assert books.approve(rewind, by="ana")["status"] == "held"
    assert books.approve(rewind)["status"] == "published"

    books.deliver({45: 500})
    assert (books.run()["notes"], books.revenue(45)) == ([], 500)
    assert "nothing to rewind" in books.do("rewind", "--by", "ana", "--reason", "again", code=2)["error"]


def test_a_window_that_looks_ahead_does_not_free_the_days_that_it_restates(books):
    books.publish().model("mart.r", MODEL.replace("sum(amount)", "sum(amount) * 2"))
    books.configure(models=AHEAD)

    held = books.run(*CORRECT, code=3)

    [breach] = [found for found in held["findings"] if found["status"] == "hold"]
    assert (breach["check"], breach["owner"], len(breach["days"])) == ("tolerance", "finance", 38)


def test_nor_does_one_that_was_released_first(books):
    books.publish().configure(models=AHEAD)
    assert findings(books.run(*CORRECT), "warn") == {"ageing"}
    books.add_a_day()
    books.model("mart.r", MODEL.replace("day, sum", "day, 1 AS one, sum"))
    books.run(*CORRECT)
    books.deliver({10: 500})

    assert findings(books.run(code=3), "hold") == {"tolerance"}


@pytest.mark.quick
def test_a_closed_period_keeps_its_days_while_new_ones_go_on(books):
    books.publish(calendars={"fiscal": FISCAL}, metrics={"revenue": {"grain": "fiscal"}})
    books.do("close", "P1", "--by", "finance")
    books.configure(calendars={"fiscal": {"periods": {"P2": "2025-02-05"}}})
    day = books.add_a_day()

    held = books.run(code=3)

    assert (held["waits_for"], books.reported("P1"), books.revenue(day)) == (["finance"], 2800, 100)
    story = books.do("why", "revenue", "P1")
    assert (story["value"], [waiting["after"] for waiting in story["waiting"]]) == (2800, [3500])

    books.approve(held)
    story = books.do("why", "revenue", "P1")
    assert [(revision["after"], revision["logic"]) for revision in story["revisions"]] == [(2800, 0), (3500, 700)]
    assert books.reported("P1") == 3500
    assert "| P1 | 2,800.00 | 3,500.00 |" in books.do("note")["markdown"]


def test_a_closed_period_cannot_grow_into_days_to_come(books):
    books.today = date(2025, 1, 29)
    books.publish(calendars={"fiscal": FISCAL}, metrics={"revenue": {"grain": "fiscal"}})
    books.do("close", "P1", "--by", "finance")
    books.configure(calendars={"fiscal": {"periods": {"P2": "2025-02-05"}}})

    assert findings(books.run(code=3), "hold") == {"calendar"}


def test_another_calendar_cannot_reuse_a_reported_period_s_name(books):
    books.publish(calendars={"fiscal": FISCAL}, metrics={"revenue": {"grain": "fiscal"}})
    other = FISCAL | {"periods": {"P1": "2025-01-01", "P2": "2025-02-05"}}
    books.configure(calendars={"other": other}, metrics={"revenue": {"grain": "other"}})

    assert (findings(books.run(code=3), "hold"), books.reported("P1")) == ({"calendar"}, 2800)


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_calendar_gains_periods_unasked(books, is_guarded):
    fiscal = {"calendars": {"fiscal": FISCAL}, "metrics": {"revenue": {"grain": "fiscal"}}}
    books.publish(history={"guard_terms": is_guarded}, **fiscal)
    books.configure(calendars={"fiscal": {"periods": {"P3": "2025-02-26"}, "end": "2025-03-25"}})

    assert not findings(books.run())


@pytest.mark.parametrize("grain", ["day", "month"])
def test_small_changes_of_formula_add_up(books, grain):
    books.publish(metrics={"revenue": {"grain": grain}})
    books.configure(metrics={"revenue": {"value": "sum(rev) * 0.985"}})
    books.run(*CORRECT)
    books.configure(metrics={"revenue": {"value": "sum(rev) * 0.97"}})

    held = books.run(*CORRECT, code=3)

    assert "counting earlier corrections" in held["findings"][-1]["message"] and "-3.00%" in str(held["findings"])
    books.approve(held)
    books.configure(metrics={"revenue": {"value": "sum(rev) * 0.955"}})
    assert books.run(*CORRECT)["status"] == "published"


def test_a_change_of_formula_and_a_correction_add_up(books):
    books.publish().deliver({10: 98.5})
    books.run()
    books.model("mart.r", MODEL.replace("AS rev", "AS net"))
    books.configure(metrics={"revenue": {"value": "sum(net)"}})
    books.run(*CORRECT)
    books.deliver({10: 97})

    assert findings(books.run(code=3), "hold") == {"tolerance"}

    books.deliver({10: 101.5})
    assert books.run()["status"] == "published"


@pytest.mark.parametrize("condition", [("--expect", "revenue unchanged"), ("--hold",), ("--canary",)])
def test_the_next_run_does_not_publish_what_a_condition_holds(books, condition):
    books.publish().add_a_day()
    books.deliver({44: 500})
    held = books.run(*condition, code=3)

    assert books.run(code=3)["backfill"] == held["backfill"]
    assert books.run(january(44), january(46), code=3)["backfill"] == held["backfill"]
    assert books.revenue(44) == 100
    assert books.approve(held)["status"] == "published"


def test_nor_the_rest_of_a_run_that_was_to_be_held_and_failed(books):
    books.publish(models={"mart.r": {"not_null": ["rev"]}}).deliver({43: "", 44: 500})
    books.run("--hold", code=1)

    books.cli("run")

    assert books.revenue(44) == 100


def test_a_check_named_like_a_built_in_one_does_not_make_that_waivable(books):
    books.publish(models={"mart.r": {"not_null": ["rev"]}}, canary={"queries": {"not_null": "SELECT true"}})
    books.deliver({44: ""})
    failed = books.run(code=1)

    result = books.cli("waive", failed["backfill"], "not_null", "--by", "ana", "--reason", "it is mine")

    assert result.code and books.revenue(44) == 100


def test_the_next_run_keeps_the_waiver_of_a_new_day_that_is_still_held(books):
    books.publish(checks={"small": {"kind": "sql", "table": "mart.r", "sql": "FROM mart.r WHERE rev > 1000"}})
    books.deliver({46: 5000})
    books.next_day()
    books.do("freeze", "revenue", "--by", "ana", "--reason", "an audit")
    failed = books.run(code=1)
    books.do("waive", failed["backfill"], "small", "--by", "ana", "--reason", "a large order")

    assert books.run(code=3)["backfill"] == failed["backfill"]
    books.do("unfreeze", "revenue", "--by", "ana")
    assert (books.run()["status"], books.revenue(46)) == ("published", 5000)
