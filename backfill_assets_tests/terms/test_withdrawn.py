"""A rollback needs no signature, so the settled days that it takes out must not return with any figure."""

from datetime import date

import pytest

from backfill_assets_tests.sandbox import findings, january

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

    assert findings(held, "hold") == {"withdrawn"}
    assert "2025-01-10 goes from 100.00 to 500.00" in str(held["findings"])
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

    assert "withdrawn" in findings(books.run("--kind", "correction", code=3), "hold")


def test_without_the_guard_it_warns(books):
    publish_in_two_parts(books, guard=False)
    roll_back_and_readmit(books)
    books.deliver({10: 500})

    assert ("withdrawn" in findings(books.run(), "warn"), books.revenue(10)) == (True, 500)
