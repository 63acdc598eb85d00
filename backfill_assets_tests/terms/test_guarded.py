"""With `guard_terms`, a loosening waits for its owner. Without it, it warns and reaches the note."""

import pytest
import yaml

from backfill_assets_tests.sandbox import findings, january
from backfill_assets_tests.terms.conftest import CORRECT, FISCAL, GUARD, MODEL, REVENUE

SMALL = {"kind": "sql", "table": "mart.r", "sql": "FROM mart.r WHERE rev > 1000"}
TERMS = {
    "history": {"close_after_days": 5, "owner": "ops"},
    "metrics": {"revenue": {"direction": "up"}},
    "models": {"mart.r": {"key": ["day"], "not_null": ["rev"], "row_tolerance": "10%"}},
    "checks": {"small": SMALL},
    "canary": {"queries": {"has_rows": "SELECT count(*) > 0 FROM mart.r"}},
    "backfills": {"approve_over_days": 100},
    "owners": {"finance": ["fay"]},
}
BOTH = ["finance", "ops"]
LOOSENINGS = [
    ({"metrics": {"revenue": {"tolerance": "5%"}}}, ["finance"], "tolerance was 2% and is 5%"),
    ({"metrics": {"revenue": {"tolerance": 1}}}, ["finance"], "tolerance was 2% and is 1"),
    ({"metrics": {"revenue": {"direction": None}}}, ["finance"], "direction was up and is unset"),
    ({"metrics": {"revenue": {"settle_days": 60}}}, ["finance"], "days was unset and is 60"),
    ({"metrics": {"revenue": {"owner": "me"}}}, ["finance"], "owner was finance and is me"),
    ({"metrics": {"revenue": {"grain": "year"}}}, ["finance"], "grain was day and is year"),
    ({"metrics": {"revenue": None}}, ["finance"], "revenue"),
    ({"owners": {"finance": ["fay", "me"]}}, ["finance"], "was fay and is fay, me"),
    ({"history": {"settle_days": 60}}, BOTH, "days was 7 and is 60"),
    ({"history": {"close_after_days": None}}, BOTH, "days was 5 and is unset"),
    ({"history": {"owner": None}}, ["ops"], "owner was ops and is unset"),
    ({"checks": {"small": None}}, ["ops"], "The check small is removed"),
    ({"checks": {"small": {"severity": "warn"}}}, ["ops"], "severity was fail and is warn"),
    ({"checks": {"small": {"sql": "FROM mart.r LIMIT 0"}}}, ["ops"], "LIMIT 0"),
    ({"canary": None}, ["ops"], "The canary query"),
    ({"models": {"mart.r": {"key": None}}}, ["ops"], "key was day and is unset"),
    ({"models": {"mart.r": {"not_null": None}}}, ["ops"], "null was rev and is unset"),
    ({"models": {"mart.r": {"row_tolerance": None}}}, ["ops"], "tolerance was 10% and is unset"),
    ({"backfills": None}, ["ops"], "days was 100 and is unset"),
]


@pytest.fixture
def guarded(books):
    return books.publish(history={"guard_terms": True})


@pytest.mark.thorough
def test_every_loosening_waits_for_its_owners_while_new_days_go_on(books):
    books.configure(**TERMS)
    books.publish(history={"guard_terms": True})
    turned_off = {"history": {"guard_terms": False}}, BOTH, "terms was on and is off"
    published = (books.root / "backfill.yaml").read_text()

    for edit, owners, said in [*LOOSENINGS, turned_off]:
        books.write("backfill.yaml", published)
        books.configure(**edit)
        day = books.add_a_day()
        held = books.run(code=3)
        assert (held["waits_for"], findings(held, "hold"), books.revenue(day)) == (owners, {"contract"}, 100), edit
        assert any(said in found["message"] for found in held["findings"]), edit
        assert books.approve(held, by="me")["status"] == "held", edit


def test_unguarded_every_loosening_warns_and_reaches_the_note(books):
    books.publish(**TERMS)

    # The others overwrite one of these.
    made = [LOOSENINGS[index] for index in (0, 2, 3, 4, 5, 7, 8, 9, 10, *range(12, 19))]
    for edit, _, _ in made:
        books.configure(**edit)
    books.deliver({10: 500})

    outcome = books.run()

    assert (findings(outcome, "warn"), books.revenue(10)) == ({"contract", "definition"}, 500)
    note = books.cli("note").out
    assert [said for _, _, said in made if said not in note] == []


def test_a_view_s_key_is_guarded_too(books):
    books.model("mart.v", "SELECT day, amount FROM staging.o")
    books.model("mart.r", MODEL.replace("staging.o", "mart.v"))
    books.publish(history={"guard_terms": True}, models={"mart.v": {"build": "view", "key": ["day"]}})
    books.configure(models={"mart.v": {"key": None}})
    books.write("landing/o/second.csv", f"id,d,amount,v\nsecond,{january(45)},1,1\n")

    assert (findings(books.run(code=1), "fail"), books.revenue(45)) == ({"key_unique"}, 100)


def test_validate_recommends_the_guard(books):
    assert "guard_terms: true" in books.cli("validate").out
    books.configure(history={"guard_terms": True})
    assert books.do("validate")["notes"] == []


def test_the_published_terms_judge_until_the_owner_signs(books):
    books.publish(history={"guard_terms": True, "close_after_days": 5}).deliver({10: 500})
    books.run(code=3)
    books.configure(history=None)
    books.configure(history={"settle_days": 60})

    held = books.run(code=3)
    assert findings(held, "hold") == {"closed", "tolerance", "contract"}
    assert books.run(january(10), january(10), code=3)["waits_for"] == ["finance"]
    assert books.revenue(10) == 100

    assert books.approve(held)["status"] == "published"
    books.deliver({11: 500})
    assert not findings(books.run())


def test_a_removed_check_goes_on_failing(books):
    books.publish(history={"guard_terms": True}, checks={"small": SMALL}).configure(checks=None)
    books.deliver({45: 5000})

    failed = books.run(code=1)

    assert (findings(failed, "fail"), books.revenue(45)) == ({"small"}, 100)
    books.do("waive", failed["backfill"], "small", "--by", "ana", "--reason", "a large order")
    assert books.revenue(45) == 5000


def test_a_tightening_is_released_at_once_and_is_then_guarded(books):
    books.publish().configure(history={"guard_terms": True}, metrics={"revenue": {"tolerance": "1%"}})
    assert books.run()["status"] == "published"
    assert books.do("manifest", "2")["terms"]["metrics"]["revenue"]["tolerance"] == "1%"

    books.configure(metrics={"revenue": {"tolerance": "2%"}})

    assert books.run(code=3)["waits_for"] == ["finance"]


def test_shorter_settling_does_not_thin_out_a_move_that_comes_with_it(books):
    books.publish(history={"guard_terms": True}, metrics={"revenue": {"grain": "month"}})
    books.configure(metrics={"revenue": {"settle_days": 1}})
    books.deliver({32: 120})  # 2.9% of February's 7 settled days, and 1.5% of 13

    assert books.run("2025-02-01", "2025-02-01", code=3)["waits_for"] == ["finance"]
    assert books.revenue(32) == 100


def test_a_tightening_applies_while_a_loosening_waits(guarded):
    guarded.configure(metrics={"revenue": {"tolerance": "0.5%", "owner": "me"}})
    guarded.deliver({10: 101})

    assert guarded.run(code=3)["waits_for"] == ["finance", "me"]


def test_an_approval_signs_only_the_value_that_was_shown(guarded):
    guarded.configure(metrics={"revenue": {"tolerance": "500%", "settle_days": 8}})
    held = guarded.run(code=3)
    guarded.configure(metrics={"revenue": {"tolerance": "2%"}})
    guarded.do("resume", held["backfill"], code=3)
    guarded.configure(metrics={"revenue": {"tolerance": "500%"}})
    assert guarded.approve(held)["status"] == "held"

    guarded.configure(metrics={"revenue": {"tolerance": "900%"}})
    guarded.approve(held)
    guarded.deliver({10: 200})

    assert findings(guarded.run(code=3), "hold") == {"contract", "tolerance"}


def test_an_undone_edit_ends_its_hold(guarded):
    guarded.configure(metrics={"revenue": {"tolerance": "5%"}})
    guarded.run(code=3)
    guarded.configure(metrics={"revenue": {"tolerance": "2%"}})

    assert (guarded.run()["status"], guarded.do("status")["waiting"]) == ("unchanged", [])


def test_a_rejected_loosening_stays_out_until_it_is_readmitted(guarded):
    guarded.configure(metrics={"revenue": None})
    held = guarded.run(code=3)
    guarded.do("reject", held["backfill"], "--by", "finance")
    guarded.add_a_day()
    assert "metrics.revenue was declined" in guarded.run()["notes"][0]
    assert guarded.do("status")["declined"][0]["logic"] == "the edit to metrics.revenue"

    (guarded.root / "models/mart/r.sql").rename(guarded.root / "models/mart/s.sql")
    assert guarded.run(*CORRECT, code=3)["waits_for"] == ["finance"]
    (guarded.root / "models/mart/s.sql").rename(guarded.root / "models/mart/r.sql")

    guarded.do("readmit", held["backfill"], "--by", "ana")
    assert guarded.run(code=3)["waits_for"] == ["finance"]


def test_a_range_of_new_days_does_not_wait_with_a_loosening(guarded):
    guarded.configure(metrics={"revenue": {"tolerance": "5%"}})
    guarded.run(code=3)
    day = guarded.add_a_day()

    assert guarded.run(january(day), january(day))["status"] == "published"
    assert len(guarded.do("status")["waiting"]) == 1


def test_a_rollback_does_not_bring_looser_terms_back(books):
    books.publish(metrics={"revenue": {"tolerance": "500%"}})
    books.publish(history={"guard_terms": True}, metrics={"revenue": {"tolerance": "2%"}})
    books.configure(history=None, metrics={"revenue": {"tolerance": "500%"}})
    books.do("rollback", "--by", "ana", "--reason", "to the loose terms")
    books.deliver({10: 500})

    assert findings(books.run(code=3), "hold") == {"contract", "tolerance"}


def test_a_formula_that_would_be_blind_needs_its_owner(guarded):
    guarded.configure(metrics={"revenue": {"value": "least(sum(rev), 100)"}})

    assert findings(guarded.run(*CORRECT, code=3), "hold") == {"formula"}


def test_a_rename_needs_no_one(guarded):
    (guarded.root / "models/mart/r.sql").unlink()
    guarded.model("mart.s", MODEL.replace("AS rev", "AS net"))
    guarded.configure(metrics={"revenue": {"model": "mart.s", "value": "sum(net)"}})
    assert guarded.run(*CORRECT)["status"] == "published"

    guarded.configure(metrics={"revenue": None, "sales": REVENUE | {"model": "mart.s", "value": "sum(net)"}})
    guarded.add_a_day()
    assert not findings(guarded.run())


def test_a_window_that_looks_further_ahead_is_a_loosening(guarded):
    guarded.configure(models={"mart.r": {"inputs": {"staging.o": {"ahead": 60}}}})

    held = guarded.run(*CORRECT, code=3)

    assert findings(held, "hold") == {"ageing"}
    guarded.approve(held)
    guarded.deliver({10: 500})
    assert guarded.run()["status"] == "published"


@pytest.mark.parametrize(
    "start", [(), ("--template", "orders"), ("--template", "subscriptions"), ("--from", "exports")]
)
def test_a_new_project_is_guarded(books, monkeypatch, start):
    books.write("exports/sales.csv", "id,sold_on,amount\n1,2025-01-01,10\n2,2025-01-02,20\n")
    monkeypatch.chdir(books.root)

    books.do("init", "new", *start)

    assert yaml.safe_load((books.root / "new/backfill.yaml").read_text())["history"]["guard_terms"] is True


def test_a_new_metric_does_not_take_closed_rows_from_the_owner_of_history_in_the_same_run(books):
    books.model("mart.fees", "SELECT day, 1 AS fee FROM days")
    books.publish(history={"guard_terms": True, "owner": "ops", "close_after_days": 5})
    books.model("mart.fees", "SELECT day, 9 AS fee FROM days")
    books.configure(metrics={"fees": {"model": "mart.fees", "value": "sum(fee)", "owner": "me"}})

    held = books.run(*CORRECT, "--expect", "fees up 800%", code=3)

    assert (held["waits_for"], findings(held, "hold")) == (["me", "ops"], {"closed", "tolerance"})


@pytest.mark.thorough
@pytest.mark.parametrize("owner", ["me", None])
@pytest.mark.parametrize("is_dropped", [False, True], ids=["edited", "dropped"])
def test_nor_does_it_take_them_in_a_later_run(books, owner, is_dropped):
    books.model("mart.fees", "SELECT day, 1 AS fee FROM days")
    books.publish(history={"guard_terms": True, "owner": "ops", "close_after_days": 5})
    books.publish(metrics={"fees": {"model": "mart.fees", "value": "sum(fee)", "owner": owner}})
    books.model("mart.fees", "SELECT day, 9 AS fee FROM days")
    if is_dropped:
        (books.root / "models/mart/fees.sql").rename(books.root / "models/mart/charges.sql")
        books.configure(metrics={"fees": {"model": "mart.charges"}})

    held = books.approve(books.run(*CORRECT, code=3), by="me")

    assert (held["waits_for"], books.value("SELECT sum(fee) FROM mart.fees")) == (["ops"], 45)
    assert books.approve(held, by="ops")["status"] == "published"


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        ({"calendars": {"fiscal": {"periods": {"P2": "2025-02-05"}}}}, "calendar"),
        ({"metrics": {"revenue": {"value": "sum(rev) + 0"}}}, "formula"),
        ({"models": {"mart.r": {"inputs": {"staging.o": {"ahead": 60}}}}}, "ageing"),
    ],
)
def test_a_metric_that_changes_hands_waits_for_both_owners(books, edit, check):
    books.publish(history=GUARD, calendars={"fiscal": FISCAL}, metrics={"revenue": {"grain": "fiscal"}})
    books.configure(metrics={"revenue": {"owner": "ana"}})
    books.configure(**edit)
    held = books.run(*CORRECT, code=3)
    assert check in findings(held, "hold")

    assert books.approve(held)["waits_for"] == ["ana"]
    books.add_a_day()
    books.run(code=3)
    assert [waiting["backfill"] for waiting in books.do("status")["waiting"]] == [held["backfill"]]
    assert books.approve(held, "ana")["status"] == "published"


def test_a_calendar_cannot_silently_lose_to_a_built_in_grain(books):
    books.publish()
    books.configure(calendars={"day": FISCAL})
    assert "day is a built-in grain" in books.do("validate", code=2)["error"]
    assert "day is a built-in grain" in books.cli("run").text


@pytest.mark.thorough
@pytest.mark.parametrize("history", [{}, GUARD])
def test_a_calendar_that_replaces_the_months_waits_for_the_owner(books, history):
    books.publish(history=history, metrics={"revenue": {"grain": "month"}})
    books.configure(calendars={"month": FISCAL})
    held = books.run(code=3)
    assert (held["waits_for"], books.reported("2025-01")) == (["finance"], 3100)
    books.approve(held)
    assert books.reported("P1") == 2800


@pytest.mark.thorough
def test_pairing_the_columns_of_a_join_otherwise_is_an_edit_to_its_check(books):
    join = {"kind": "unmatched", "table": "staging.o", "columns": ["d", "day"], "against": "staging.o"}
    books.publish(history=GUARD, checks={"joins": join | {"against_columns": ["d", "day"]}})
    books.configure(checks={"joins": {"against_columns": ["day", "d"]}})
    assert books.run(code=3)["waits_for"] == ["finance"]
