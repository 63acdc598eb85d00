"""Renaming, removing or loosening a contract never lets a figure move unseen."""

import pytest

from backfill_assets_tests.checks.test_formulas import CORRECT, rename_the_model
from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

REVENUE = {"model": "mart.daily", "value": "sum(revenue)", "tolerance": "2%", "owner": "finance"}


@pytest.mark.parametrize("renamed", ["metric", "model"])
def test_small_steps_still_add_up_after_a_rename(stocked, renamed):
    stocked.deliver(("eu1", 1, 103, "eu", 2))
    stocked.run()
    if renamed == "metric":
        stocked.configure(metrics={"revenue": None, "sales": REVENUE})
        stocked.deliver(("x", 10, 1))
    else:
        rename_the_model(stocked, "sum(usd)")
    assert stocked.run(*CORRECT)["status"] == "published"

    stocked.deliver(("eu1", 1, 106, "eu", 3))

    assert stocked.run(code=3)["waits_for"] == ["finance"]


def test_a_removed_metric_judges_the_release_that_drops_it(stocked):
    stocked.deliver(("eu1", 1, 900, "eu", 2))
    held = stocked.run(code=3)["backfill"]
    stocked.configure(metrics=None)
    stocked.deliver(("x", 10, 1))

    outcome = stocked.run(code=3)

    assert (outcome["release"], outcome["waits_for"], stocked.revenue(1)) == (2, ["finance"], 200)
    assert findings(stocked.do("approve", held, "--by", "finance"), "warn") == {"contract"}
    stocked.deliver(("eu2", 2, 900, "eu", 2))
    assert not findings(stocked.run())


def test_a_metric_stays_while_its_table_waits_to_be_removed(stocked):
    (stocked.root / "models/mart/daily.sql").unlink()
    stocked.configure(metrics=None, models={"mart.daily": None})
    stocked.deliver(("x", 10, 1))
    stocked.run()
    stocked.deliver(("eu1", 1, 900, "eu", 2))

    assert stocked.run(code=3)["waits_for"] == ["finance"]


def test_the_first_release_under_a_wider_tolerance_tells_finance(stocked):
    stocked.configure(metrics={"revenue": {"tolerance": "500%"}})
    stocked.deliver(("eu1", 1, 900, "eu", 2))

    assert findings(stocked.run()) == {"contract"}
    assert "tolerance was 2% and is 500%" in stocked.cli("note").out
    stocked.deliver(("x", 10, 1))
    assert not findings(stocked.run())


def test_a_table_with_closed_days_is_not_dropped_unasked(stocked):
    stocked.model("mart.bills", "SELECT day, id, usd FROM mart.orders")
    stocked.run()
    stocked.do("close", january(2), "--by", "finance")
    (stocked.root / "models/mart/bills.sql").unlink()

    held = stocked.run(*CORRECT, code=3)

    assert findings(held, "hold") == {"closed"}
    assert stocked.value("SELECT count(*) FROM mart.bills") == 20
    assert stocked.do("approve", held["backfill"], "--by", "ana")["status"] == "published"


def test_new_days_go_on_while_dropping_a_table_waits(stocked):
    stocked.model("mart.bills", "SELECT day, id, usd FROM mart.orders")
    stocked.run()
    stocked.do("close", january(2), "--by", "finance")
    (stocked.root / "models/mart/bills.sql").unlink()
    stocked.next_day()
    stocked.deliver(("new", 11, 7))
    stocked.run(*CORRECT, code=3)

    stocked.cli("run")

    assert stocked.revenue(11) == 7


def test_metrics_with_one_formula_are_each_renamed_to_their_own(stocked):
    monthly = REVENUE | {"grain": "month", "tolerance": "9%"}
    stocked.configure(metrics={"revenue_by_month": monthly})
    stocked.deliver(("x", 10, 1))
    stocked.run()
    stocked.configure(metrics={"revenue": None, "revenue_by_month": None, "monthly": monthly, "daily": REVENUE})
    stocked.deliver(("y", 10, 1))
    assert not findings(stocked.run())

    stocked.configure(metrics={"daily": None, "yearly": REVENUE | {"grain": "year"}})
    stocked.deliver(("z", 10, 1))
    assert findings(stocked.run()) == {"definition", "contract"}
