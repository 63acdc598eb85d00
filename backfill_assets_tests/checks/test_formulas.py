"""A metric's formula is logic: the daily run keeps the published one, and an edit goes through the gate."""

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

CORRECT = ("--kind", "correction")


def reported(shop):
    return shop.value(f"SELECT value FROM ops.metric_history WHERE is_live AND period = '{january(2)}'")


def rename_the_model(shop, revenue):
    (shop.root / "models/mart/daily.sql").unlink()
    shop.model("mart.totals", f"SELECT day, region, {revenue} AS revenue FROM mart.orders GROUP BY ALL")
    shop.configure(models={"mart.daily": None}, metrics={"revenue": {"model": "mart.totals"}})


@pytest.fixture
def doubled(stocked):
    stocked.configure(metrics={"revenue": {"value": "sum(revenue) * 2"}})
    return stocked


def test_the_daily_run_keeps_the_published_formula(doubled):
    doubled.deliver(("x", 10, 1))
    assert "An edit to revenue is waiting" in doubled.run()["notes"][0]
    assert (reported(doubled), doubled.do("status")["edits"]) == (200, ["revenue"])


@pytest.mark.quick
def test_a_new_formula_needs_its_owner_and_stays_out_after_a_rollback(doubled):
    held = doubled.run(*CORRECT, code=3)
    assert (findings(held, "hold"), held["waits_for"], reported(doubled)) == ({"tolerance"}, ["finance"], 200)
    doubled.do("approve", held["backfill"], "--by", "finance")
    assert reported(doubled) == 400

    undone = doubled.do("rollback", "--by", "ana", "--reason", "not agreed")
    assert doubled.run(*CORRECT)["status"] == "unchanged" and reported(doubled) == 200
    doubled.do("readmit", undone["backfill"], "--by", "ana")
    doubled.run_and_approve(*CORRECT)
    assert reported(doubled) == 400


def test_a_rejected_formula_is_not_offered_again(doubled):
    doubled.do("reject", doubled.run(*CORRECT, code=3)["backfill"], "--by", "finance")
    assert "The edit to revenue was declined" in doubled.run(january(1), january(10))["notes"][0]
    assert reported(doubled) == 200


@pytest.mark.quick
def test_a_frozen_metric_cannot_be_redefined(doubled):
    doubled.do("freeze", "revenue", "--by", "ana", "--reason", "audit")
    assert "frozen" in findings(doubled.run(*CORRECT, code=3), "hold")


@pytest.mark.parametrize(("revenue", "code"), [("sum(usd)", 0), ("sum(usd) * 1.015", 3)])
def test_renaming_its_model_is_held_only_if_a_closed_figure_moves(stocked, revenue, code):
    stocked.do("close", f"{january(1)}..{january(5)}", "--by", "finance")
    rename_the_model(stocked, revenue)
    stocked.run()
    assert findings(stocked.run(*CORRECT, code=code), "hold") == ({"closed"} if code else set())
    assert reported(stocked) == 200


def test_after_a_column_is_renamed_a_small_correction_still_passes(stocked):
    stocked.model("mart.daily", "SELECT day, region, sum(usd) AS net FROM mart.orders GROUP BY ALL")
    stocked.configure(metrics={"revenue": {"value": "sum(net)"}})
    stocked.run(*CORRECT)
    stocked.deliver(("x", 2, 0.5))
    assert stocked.run()["status"] == "published"
    stocked.deliver(("y", 2, 3.75))
    assert findings(stocked.run(code=3), "hold") == {"tolerance"}


def test_a_formula_rejected_with_a_faulty_model_is_offered_with_the_mended_one(stocked):
    stocked.configure(metrics={"revenue": {"value": "sum(net)"}})
    stocked.model("mart.daily", "SELECT day, region, sum(usd) * 2 AS net FROM mart.orders GROUP BY ALL")
    stocked.do("reject", stocked.run(*CORRECT, code=3)["backfill"], "--by", "finance")
    stocked.model("mart.daily", "SELECT day, region, sum(usd) AS net FROM mart.orders GROUP BY ALL")
    assert (stocked.run(*CORRECT)["status"], reported(stocked)) == ("published", 200)


def test_retiring_a_series_waits_if_its_figures_are_frozen_or_closed(stocked):
    stocked.model("mart.daily", "SELECT day, region, sum(usd) * 2 AS revenue FROM mart.orders GROUP BY ALL")
    stocked.run_and_approve("--kind", "migration")
    stocked.do("close", january(1), "--by", "finance")
    stocked.do("freeze", "revenue", "--by", "ana", "--reason", "audit")
    stocked.configure(retired=["mart.daily", "mart.dialy"])
    held = stocked.run(*CORRECT, code=3)
    assert (findings(held, "hold"), held["waits_for"]) == ({"frozen", "closed"}, ["finance"])
    assert "mart.dialy, which no release has had" in held["notes"][0]
