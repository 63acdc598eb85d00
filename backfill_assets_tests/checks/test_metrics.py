"""Metric contracts: history moves only within them, or with a named approval."""

import pytest

from backfill_assets_tests.sandbox import findings, january


def contract(shop, **settings):
    shop.configure(metrics={"revenue": settings})


@pytest.mark.parametrize(
    ("settings", "order", "code"),
    [
        ({}, ("x", 7, 4), 0),
        ({}, ("x", 7, "4.01"), 3),
        ({}, ("x", 7, -5), 3),
        ({}, ("x", 8, 900), 0),
        ({"settle_days": 0}, ("x", 10, 900), 3),
        ({"settle_days": 9}, ("x", 2, 900), 0),
        ({"tolerance": 50}, ("x", 2, 50), 0),
        ({"tolerance": 50}, ("x", 2, 51), 3),
        ({"by": ["region"]}, ("x", 2, 3), 3),
        ({"by": ["region"], "tolerance": "900%"}, ("x", 2, 0, "mars"), 3),
        ({"by": ["region"], "tolerance": 1000}, ("us2", 2, 100, "eu", 2), 3),
        ({"filter": "region = 'us'"}, ("x", 2, 900), 0),
        ({"filter": "region = 'mars'"}, ("x", 2, 1, "mars"), 3),
        ({"value": "sum(revenue) - 200"}, ("x", 2, "0.01"), 3),
        ({"value": "sum(revenue) / sum(orders)"}, ("x", 2, 100), 0),
        ({"value": "sum(revenue) / sum(orders)"}, ("x", 2, 50), 3),
        ({"direction": "up"}, ("x", 2, 1), 0),
        ({"direction": "up"}, ("x", 2, -1), 3),
        ({"grain": "month"}, ("x", 2, 28), 0),  # 2% of the seven settled days, and not of all ten
        ({"grain": "month"}, ("x", 2, 29), 3),
        ({"grain": "week"}, ("x", 2, 20), 0),  # 1-5 January
        ({"grain": "week"}, ("x", 6, 20), 3),  # 6-7 January are settled
        ({"grain": "fiscal"}, ("x", 2, 12), 0),  # P1 is 1-3 January
        ({"grain": "fiscal"}, ("x", 2, 13), 3),
        ({"grain": "fiscal"}, ("x", 7, 5), 3),  # after the calendar ends, days still have a period
    ],
)
def test_what_a_contract_allows(shop, settings, order, code):
    shop.configure(calendars={"fiscal": {"periods": {"P1": january(1), "P2": january(4)}, "end": january(6)}})
    contract(shop, **settings)
    shop.stock()
    shop.deliver(order)
    outcome = shop.run(code=code)
    assert (outcome["release"], outcome["waits_for"]) == ((1, ["finance"]) if code else (2, []))


def test_ten_small_corrections_do_not_slip_under_the_tolerance(stocked):
    codes = []
    for n in range(10):
        stocked.deliver((f"x{n}", 2, 1))  # 0.5% each
        codes.append(stocked.cli("run").code)
    assert codes == [0] * 4 + [3] * 6
    assert stocked.revenue(2) == 204
    [waiting] = stocked.do("status")["waiting"]
    stocked.do("approve", waiting["backfill"], "--by", "finance")
    stocked.deliver(("after", 2, 4))  # measured from the approved 210
    stocked.run()
    assert stocked.revenue(2) == 214


def test_a_rollback_restores_the_figure_that_drift_is_measured_from(stocked):
    stocked.deliver(("a", 2, 3))
    stocked.run()
    stocked.deliver(("b", 2, 100))
    stocked.run_and_approve()
    stocked.do("rollback", "--by", "ana", "--reason", "wrong")
    stocked.deliver(("c", 2, 2))
    stocked.run(code=3)


def test_a_period_with_no_published_rows_is_new_coverage(shop):
    shop.deliver(("a", 1, 100))
    shop.run()
    shop.deliver(("b", 2, 100))
    assert shop.run()["status"] == "published"


def test_covering_more_of_an_old_month_moves_no_figure(shop):
    contract(shop, grain="month")
    shop.next_day(100)
    shop.deliver(*((f"o{day}", day, 100) for day in range(1, 11)))
    shop.run(january(1), january(5))
    assert shop.run(january(6), january(10))["status"] == "published"


def test_any_change_to_a_closed_period_needs_approval(stocked):
    stocked.do("close", "2025-01-01..2025-01-09", "--by", "finance", "--name", "close-early-jan")
    stocked.deliver(("x", 9, "0.01"), ("y", 10, 50))
    held = stocked.run(code=3)
    assert (findings(held), held["waits_for"], stocked.revenue()) == ({"closed"}, ["finance"], 2050)
    stocked.do("approve", held["backfill"], "--by", "finance")
    total = "SELECT sum(revenue) AS n FROM mart.daily"
    assert stocked.do("query", total, "--release", "close-early-jan") == [{"n": 2000}]


def test_filling_an_empty_day_of_a_closed_period_needs_approval(shop):
    shop.deliver(("a", 1, 100))
    shop.run()
    shop.do("close", january(2), "--by", "finance")
    shop.deliver(("b", 2, 100))
    assert findings(shop.run(code=3), "hold") == {"closed"}


def test_a_month_closes_by_age(shop):
    shop.configure(end=january(10), history={"close_after_days": 5})
    shop.stock()
    shop.next_day(25)  # 5 February
    shop.deliver(("a", 2, 1))
    shop.run()
    shop.next_day()
    shop.deliver(("b", 2, 1))
    assert findings(shop.run(code=3)) == {"closed"}


def test_a_coverage_backfill_that_changes_a_published_figure_is_held(stocked):
    stocked.next_day()
    stocked.deliver(("new", 11, 100), ("old", 10, 1))
    stocked.run(january(11), january(11), "--kind", "coverage")
    assert findings(stocked.run(january(10), january(11), "--kind", "coverage", code=3)) == {"coverage"}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("expected", "code"),
    [
        ("revenue up 1-3%", 0),
        ("revenue up 2%", 0),
        ("revenue up 3-5%", 3),
        ("revenue down 1-3%", 3),
        ("revenue up 5-10", 0),
        ("revenue unchanged", 3),
        ("mart.orders rows 5", 0),
        ("mart.orders rows 10-20", 3),
        ("revenu up 1%", 2),
        ("more money", 2),
    ],
)
def test_what_the_requester_expected_is_checked(stocked, expected, code):
    stocked.deliver(("x", 10, 8))
    stocked.run(january(9), january(10), "--expect", expected, code=code)
    assert stocked.revenue() == (2000 if code else 2008)


def test_an_edited_contract_applies_to_a_waiting_candidate(stocked):
    stocked.deliver(("x", 2, 10))
    held = stocked.run(january(2), january(2), code=3)["backfill"]
    stocked.configure(metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "owner": "growth"}})
    assert stocked.do("approve", held, "--by", "finance")["waits_for"] == ["growth"]
    stocked.configure(metrics={"orders": {"tolerance": "50%"}})
    assert stocked.do("resume", held)["status"] == "published"


def test_a_pass_shows_only_the_figures_that_this_backfill_moves(shop):
    shop.configure(metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "tolerance": "60%"}})
    shop.stock()
    shop.deliver(("x", 2, 1))
    shop.run()

    shop.deliver(("x", 2, 2, "eu", 2))
    said = shop.cli("run").out

    assert "revenue stays within its tolerance (2%, counting earlier corrections): 2025-01-02 goes from 200.00" in said
    assert "orders stays" not in said


@pytest.mark.parametrize("waits_for", ["its column", "its owner"])
def test_an_expectation_of_a_metric_that_is_not_reported_yet_is_not_met(stocked, waits_for):
    if waits_for == "its column":
        stocked.model("mart.daily", "SELECT day, region, sum(usd) AS revenue, 1 AS n FROM mart.orders GROUP BY ALL")
        stocked.configure(metrics={"n": {"model": "mart.daily", "value": "sum(n)"}})
    else:
        stocked.configure(review={"require_sign_in": True})
        stocked.run()
        stocked.configure(metrics={"n": {"model": "mart.daily", "value": "sum(orders)", "owner": "growth"}})
        stocked.run(code=3)
    stocked.deliver(("late", 9, 5))
    days = () if waits_for == "its column" else (january(9), january(9))

    held = stocked.run(*days, "--expect", "n up 1-3", code=3)["findings"][0]

    assert "does not report n" in held["message"] and stocked.revenue(9) == 200
