"""A figure that went, by a rollback, a rename or another grain, does not return with any value."""

from datetime import date

import pytest

from backfill_assets_tests.sandbox import findings, january
from backfill_assets_tests.terms.conftest import CLOSING, CORRECT, FISCAL, GUARD, MODEL, REVENUE

pytestmark = pytest.mark.thorough

ANA = ("--by", "ana")


def publish_in_two_parts(books, guard=True):
    books.configure(history={"guard_terms": guard})
    books.run(january(1), january(5))
    books.run()


def roll_back_and_readmit(books):
    rollback = books.do("rollback", "--to", "1", "--reason", "to start again", *ANA)
    books.do("readmit", rollback["backfill"], *ANA)


def test_a_settled_day_returns_with_another_figure_only_by_its_owner(books):
    publish_in_two_parts(books)
    roll_back_and_readmit(books)
    books.deliver({10: 500})

    held = books.run(code=3)

    assert findings(held, "hold") == {"returning"}
    note = books.cli("note", held["backfill"]).out
    assert "2025-01-10 goes from 100.00 to 500.00" in note and "for the first time" not in note
    assert (books.revenue(10), books.revenue(11), books.revenue(45)) == (None, 100, 100)
    assert books.approve(held, by="ana")["status"] == "held"
    assert (books.approve(held)["status"], books.revenue(10)) == ("published", 500)


def test_days_that_return_as_they_were_need_no_one(books):
    publish_in_two_parts(books)
    roll_back_and_readmit(books)

    assert (books.run()["status"], books.revenue(10)) == ("published", 100)


def test_a_day_that_was_still_settling_may_return_with_any_figure(books):
    publish_in_two_parts(books)
    roll_back_and_readmit(books)
    books.deliver({44: 500})
    books.configure(end="2025-02-14")
    books.today = date(2025, 3, 15)

    assert (books.run()["status"], books.revenue(44)) == ("published", 500)


def test_a_rollback_does_not_start_the_tolerance_afresh(books):
    publish_in_two_parts(books)
    books.deliver({10: 102})
    books.run()
    roll_back_and_readmit(books)

    assert "goes from 100.00 to 102.00" in str(books.run(code=3)["findings"])


@pytest.mark.parametrize("model", ["mart.r", "mart.renamed"])
def test_nor_may_they_return_under_other_logic(books, model):
    publish_in_two_parts(books)
    roll_back_and_readmit(books)
    (books.root / "models/mart/r.sql").unlink()
    books.model(model, "SELECT day, sum(amount) * if(day > '2025-01-05', 2, 1) AS rev FROM staging.o GROUP BY day")
    books.configure(metrics={"revenue": {"model": model}})

    assert "returning" in findings(books.run("--kind", "correction", code=3), "hold")


def test_without_the_guard_it_warns(books):
    publish_in_two_parts(books, guard=False)
    roll_back_and_readmit(books)
    books.deliver({10: 500})

    assert ("returning" in findings(books.run(), "warn"), books.revenue(10)) == (True, 500)


def test_a_name_that_a_rename_freed_does_not_get_another_formula(books):
    books.publish(history=CLOSING).add_a_day()
    books.publish(metrics={"revenue": None, "revenue_old": REVENUE})
    books.configure(metrics={"revenue": REVENUE | {"value": "sum(rev) * 2", "owner": "me"}})
    day = books.add_a_day()

    held = books.run(code=3)

    assert (findings(held, "hold"), held["waits_for"], books.revenue(day)) == ({"returning"}, ["finance"], 100)
    assert books.rows("FROM ops.metric_history WHERE is_live AND metric = 'revenue'") == []
    assert (books.approve(held)["status"], books.reported(january(10))) == ("published", 200)


def test_nor_does_that_of_a_metric_with_no_periods(books):
    books.model("mart.total", "SELECT sum(rev) AS rev FROM mart.r")
    total = REVENUE | {"model": "mart.total"}
    books.publish(history=GUARD, models={"mart.total": {"build": "unpartitioned"}}, metrics={"revenue": total})
    books.add_a_day()
    books.publish(metrics={"revenue": None, "revenue_old": total})
    books.configure(metrics={"revenue": total | {"value": "sum(rev) * 2"}})

    assert findings(books.run(code=3), "hold") == {"returning"}


@pytest.mark.parametrize("way", ["edit", "rollback"])
def test_a_closed_period_keeps_its_days_by_way_of_another_grain(books, way):
    books.publish(calendars={"fiscal": FISCAL}, metrics={"revenue": {"grain": "month"}})
    books.publish(metrics={"revenue": {"grain": "fiscal"}}).do("close", "P1", "--by", "finance")
    if way == "edit":
        books.publish(metrics={"revenue": {"grain": "month"}})
    else:
        books.do("rollback", "--reason", "to lose P1", *ANA)
    books.configure(calendars={"fiscal": {"periods": {"P2": "2025-02-05"}}}, metrics={"revenue": {"grain": "fiscal"}})
    day = books.add_a_day()

    held = books.run(code=3)

    moves = [sample for found in held["findings"] if found["status"] == "hold" for sample in found["samples"]]
    assert {"period": "P1", "before": "2,800.00", "after": "3,500.00", "change": "700.00"} in moves
    assert (3500,) not in books.rows("SELECT value FROM ops.metric_history WHERE period = 'P1'")
    assert books.revenue(day) == 100


def test_a_metric_that_returns_with_the_same_figures_needs_no_one(books):
    books.publish(history={"close_after_days": 5}).add_a_day()
    books.publish(metrics={"revenue": None})

    assert books.publish(metrics={"revenue": REVENUE}).reported(january(10)) == 100


def test_an_empty_day_of_a_reported_period_does_not_return_with_any_figure(books):
    (books.root / "landing/o/001.csv").unlink()
    books.deliver({day: 100 for day in range(1, 46) if day != 10})
    books.configure(metrics={"revenue": {"grain": "month"}})
    publish_in_two_parts(books)
    roll_back_and_readmit(books)
    books.deliver({10: 5000})

    assert "2025-01 (returning days only) goes from 2,500.00 to 7,500.00" in str(books.run(code=3)["findings"])


def test_days_are_compared_though_their_metric_was_renamed_meanwhile(books):
    publish_in_two_parts(books)
    rollback = books.do("rollback", "--reason", "to start again", *ANA)
    books.add_a_day()
    books.publish(metrics={"revenue": None, "sales": REVENUE}).do("readmit", rollback["backfill"], *ANA)
    books.deliver({10: 500})

    assert findings(books.run(code=3), "hold") == {"returning"}


def test_a_month_outside_a_calendar_that_grew_is_not_taken_for_one_that_returns(books):
    fiscal = {"periods": {"P1": "2025-01-01"}, "end": "2025-01-28"}
    books.publish(history=GUARD, calendars={"fiscal": fiscal}, metrics={"revenue": {"grain": "fiscal"}})
    books.configure(calendars={"fiscal": {"periods": {"P2": "2025-01-29"}, "end": "2025-02-15"}})
    books.run_and_approve()
    books.add_a_day()
    day = books.add_a_day()

    assert books.publish().revenue(day) == 100


@pytest.mark.parametrize(("amount", "holds"), [(100, set()), (500, {"returning"})])
def test_a_day_that_a_rollback_emptied_returns_as_it_was(books, amount, holds):
    (books.root / "landing/o/001.csv").unlink()
    books.deliver({day: 100 for day in range(1, 46) if day != 10})
    books.publish(history=GUARD).deliver({10: 100})
    books.run()
    books.do("rollback", "--reason", "a mistake", *ANA)
    books.deliver({10: amount})

    assert findings(books.run(code=3 if holds else 0), "hold") == holds


def test_longer_settling_does_not_free_a_figure_that_returns(books):
    books.publish(history=GUARD).add_a_day()
    books.publish(metrics={"revenue": None, "revenue_old": REVENUE})
    books.configure(metrics={"revenue": REVENUE | {"value": "sum(rev) * 2", "settle_days": 60}})

    assert findings(books.run(code=3), "hold") == {"returning"}


def test_nor_does_a_window_that_looks_ahead(books):
    (books.root / "models/mart/r.sql").unlink()
    books.model("mart.o", "SELECT day, id FROM staging.o")
    books.publish(history=GUARD, metrics=None).model("mart.r", MODEL)
    books.publish(metrics={"revenue": REVENUE})
    roll_back_and_readmit(books)
    books.model("mart.r", MODEL.replace("sum(amount)", "sum(amount) * 2"))
    books.configure(models={"mart.r": {"inputs": {"staging.o": {"ahead": 60}}}})

    assert findings(books.run(*CORRECT, code=3), "hold") == {"returning"}


def test_a_rollback_does_not_start_the_tolerance_afresh_after_a_renamed_column(books):
    publish_in_two_parts(books)
    books.deliver({10: 102})
    books.run()
    books.model("mart.r", MODEL.replace("AS rev", "AS net"))
    books.configure(metrics={"revenue": {"value": "sum(net)"}})
    books.run(*CORRECT)
    roll_back_and_readmit(books)

    assert "goes from 100.00 to 102.00" in str(books.run(*CORRECT, code=3)["findings"])
