"""A launched backfill goes live whole or waits."""

from datetime import UTC, datetime, timedelta

import pytest

from backfill_assets_tests.sandbox import findings, january

ALL = january(1), january(10)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((january(5), january(1)), "The range is reversed"),
        ((january(5),), "A range needs START and END"),
        (("yesterday", "today"), "'yesterday' is not a date"),
        ((january(5), january(11)), "days run from 2025-01-01 to 2025-01-10"),
        ((january(0), january(3)), "days run from 2025-01-01 to 2025-01-10"),
        (("--select", "mart.dayly"), "Did you mean mart.daily?"),
        (("--where", "regoin=eu"), "Did you mean region?"),
        (("--where", "eu"), "Write it as region=emea"),
        (("--where", "region=eu", "--where", "region=us"), "no row has two values of region"),
    ],
)
def test_a_wrong_call_exits_2_with_the_next_step(stocked, arguments, expected):
    stocked.deliver(("x", 10, 1))
    result = stocked.cli("--json", "run", *arguments)
    assert (result.code, result.json["status"], expected in result.err) == (2, "failed", True)
    assert stocked.revenue() == 2000


def test_a_range_is_held_whole(stocked):
    stocked.deliver(("big", 2, 500), ("fine", 10, 1))
    held = stocked.run(*ALL, "--reason", "lost orders", "--by", "ana", code=3)
    assert (held["changed"], held["release"], stocked.revenue()) == ({}, 1, 2000)
    shown = stocked.do("show", held["backfill"])
    assert (shown["kind"], shown["reason"], shown["requested_by"]) == ("correction", "lost orders", "ana")
    assert stocked.do("approve", held["backfill"], "--by", "finance")["changed"]["mart.daily"] == [
        january(2),
        january(10),
    ]


def test_repeating_a_range_says_that_it_waits_or_is_done(stocked):
    stocked.deliver(("big", 2, 500))
    held = stocked.run(*ALL, code=3)["backfill"]
    again = stocked.run(*ALL, code=3)
    assert (again["backfill"], f"already held, as {held}" in again["notes"][0]) == (held, True)
    stocked.do("approve", held, "--by", "finance")
    done = stocked.run(*ALL)
    assert (done["status"], done["release"], "Already done" in done["notes"][0]) == ("unchanged", 2, True)


def test_each_breached_contract_needs_its_own_owner(stocked):
    stocked.configure(
        metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "owner": "growth"}},
        owners={"growth": ["gus"]},
    )
    stocked.deliver(("big", 2, 500))
    held = stocked.run(*ALL, code=3)["backfill"]
    stranger = stocked.do("approve", held, "--by", "mallory")
    assert (stranger["status"], stranger["waits_for"]) == ("held", ["finance", "growth"])
    for _ in range(2):
        assert stocked.do("approve", held, "--by", "finance")["waits_for"] == ["growth"]
    assert stocked.revenue() == 2000
    assert stocked.do("approve", held, "--by", "gus")["status"] == "published"
    assert stocked.do("releases")[-1]["approved_by"] == ["finance", "gus"]
    assert stocked.do("approve", held, "--by", "gus")["changed"] == {}


def test_an_old_candidate_cannot_undo_a_newer_correction(stocked):
    stocked.deliver(("eu2", 2, 300, "eu", 2), ("extra", 2, 50))
    held = stocked.run(*ALL, code=3)["backfill"]
    stocked.deliver(("eu2", 2, 101, "eu", 3))
    stocked.run(code=3)
    stocked.do("approve", held, "--by", "finance")
    assert stocked.revenue(2) == 251


def test_a_large_range_needs_approval_before_it_is_built_and_that_signs_nothing_else(stocked):
    stocked.configure(backfills={"approve_over_days": 5})
    stocked.deliver(("big", 2, 500))
    held = stocked.run(*ALL, code=3)
    assert findings(held) == {"size"}
    assert stocked.cli("query", "FROM mart.daily", "--backfill", held["backfill"]).code == 2
    assert stocked.do("approve", held["backfill"], "--by", "finance")["waits_for"] == ["finance"]
    assert stocked.do("approve", held["backfill"], "--by", "finance")["status"] == "published"


def test_backfills_can_be_kept_to_off_hours_and_the_daily_run_is_exempt(stocked):
    def hours(first, last):
        return "-".join((datetime.now(UTC) + timedelta(hours=n)).strftime("%H:%M") for n in (first, last))

    stocked.configure(backfills={"hours": hours(2, 4)})
    stocked.deliver(("a", 9, 1), ("b", 10, 2))
    held = stocked.run(january(9), january(9), code=3)["backfill"]
    assert stocked.do("approve", held, "--by", "finance")["status"] == "held"
    assert stocked.run(code=3)["changed"]["mart.daily"] == [january(10)]
    stocked.configure(backfills={"hours": hours(-1, -2)})
    assert stocked.do("resume", held)["status"] == "published"


@pytest.mark.parametrize(
    ("options", "changes", "code"),
    [
        (("--trial",), {"raw.orders": [2], "staging.orders": [2], "mart.orders": [2], "mart.daily": [2]}, 3),
        (("--select", "staging.orders"), {"raw.orders": [2, 3], "staging.orders": [2, 3]}, 0),
        (("--where", "region=eu"), None, 3),
        (("--where", "region=us"), None, 0),
    ],
)
def test_a_preview_is_built_and_judged_but_never_published(stocked, options, changes, code):
    stocked.deliver(("a", 2, 500), ("b", 3, 500))
    preview = stocked.run(january(2), january(3), *options, code=code)
    assert (preview["status"], preview["release"]) == ("preview", 1)
    if changes:
        shown = stocked.do("show", preview["backfill"])["changed"]
        assert shown == {table: [january(n) for n in days] for table, days in changes.items()}
    assert stocked.do(
        "query", "SELECT 1 AS n FROM staging.orders WHERE id = 'a'", "--backfill", preview["backfill"]
    ) == [{"n": 1}]
    assert stocked.cli("approve", preview["backfill"], "--by", "finance").code == 2
    assert (stocked.revenue(), stocked.do("status")["waiting"]) == (2000, [])


def test_the_canary_shows_a_candidate_before_everyone_gets_it(stocked):
    stocked.configure(
        consumers={"board": {"reads": ["mart.daily"], "canary": True}},
        canary={"queries": {"plausible": "SELECT sum(revenue) < 3000 FROM mart.daily"}},
    )
    stocked.deliver(("x", 10, 50))
    held = stocked.run(*ALL, "--canary", code=3)["backfill"]
    assert (stocked.revenue(), stocked.revenue(file="canary.duckdb")) == (2000, 2050)
    stocked.do("approve", held, "--by", "ana")
    assert (stocked.revenue(), stocked.revenue(file="canary.duckdb")) == (2050, 2050)

    stocked.deliver(("y", 10, 5000))
    assert findings(stocked.run(*ALL, "--canary", code=1), "fail") == {"plausible"}
    assert (stocked.revenue(), stocked.revenue(file="canary.duckdb")) == (2050, 2050)


def test_a_held_backfill_can_be_sent_to_the_canary_and_leaves_it_when_rejected(stocked):
    stocked.deliver(("big", 2, 500))
    held = stocked.run(code=3)["backfill"]
    stocked.do("canary", held, "--by", "ana")
    assert stocked.revenue(file="canary.duckdb") == 2500
    stocked.do("reject", held, "--by", "finance")
    assert stocked.revenue(file="canary.duckdb") == 2000
