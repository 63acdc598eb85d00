"""Edits that look harmless one by one, and together would move a figure unsigned or stop the new days."""

from datetime import date

import pytest
import yaml

from backfill_assets_tests.sandbox import findings, january
from backfill_assets_tests.terms.conftest import CLOSING, CORRECT, FISCAL, GUARD, MODEL, REVENUE

pytestmark = pytest.mark.thorough

DAY = january(10)
NO_REGION = {"kind": "sql", "table": "mart.r", "sql": "FROM mart.r WHERE region IS NULL"}


def roll_back(books):
    return books.do("rollback", "--by", "ana", "--reason", "a mistake")


def rename_the_model(books, sql=MODEL):
    (books.root / "models/mart/r.sql").unlink()
    books.model("mart.s", sql)
    books.configure(models=None, metrics={"revenue": {"model": "mart.s"}})


def rename_the_source(books, **settings):
    source = yaml.safe_load((books.root / "backfill.yaml").read_text())["sources"]["o"]
    books.configure(sources={"o": None, "p": source | settings})


class TestOwners:
    def test_one_who_is_only_proposed_cannot_move_the_anchor(self, books):
        books.publish(history=GUARD).configure(metrics={"revenue": {"owner": "me", "tolerance": "0.01"}})
        books.run(code=3)
        books.deliver({10: 98.5})
        assert books.approve(books.run(DAY, DAY, code=3), by="me")["status"] == "published"
        books.deliver({10: 97})

        assert books.run(DAY, DAY, code=3)["waits_for"] == ["finance", "me"]

    def test_naming_one_for_history_needs_those_who_signed_in_that_place(self, books):
        books.publish(history=GUARD).configure(history={"owner": "me"})

        assert books.run(code=3)["waits_for"] == ["finance"]

    def test_they_can_sign_a_rewind_on_different_days(self, books):
        books.today = date(2026, 2, 15)
        books.publish(end="2025-02-14", history={"owner": "ops"}).today = date(2025, 2, 15)
        rewind = books.do("rewind", "--by", "ana", "--reason", "2026 for 2025", code=3)
        assert books.approve(rewind)["waits_for"] == ["ops"]
        books.next_day()

        assert books.approve(rewind, by="ops")["status"] == "published"


class TestRollbacks:
    def test_an_earlier_owner_does_not_come_back(self, books):
        books.publish(history=GUARD, metrics={"revenue": {"owner": None}})
        roll_back(books.publish(metrics={"revenue": {"owner": "finance"}}))
        books.configure(models={"mart.r": {"inputs": {"staging.o": {"ahead": 60}}}})

        assert books.run(*CORRECT, code=3)["waits_for"] == ["finance"]

    def test_a_metric_added_since_keeps_its_formula(self, books):
        books.publish(history=GUARD, metrics={"revenue": None})
        roll_back(books.publish(metrics={"revenue": REVENUE}))
        books.configure(metrics={"revenue": {"value": "sum(rev) * 0.5"}})
        books.add_a_day()

        assert books.publish().reported(DAY) == 100
        assert findings(books.run(*CORRECT, code=3), "hold") == {"formula", "tolerance"}

    def test_new_days_go_on_after_another_calendar_is_undone(self, books):
        books.publish(history=GUARD, calendars={"fiscal": FISCAL}, metrics={"revenue": {"grain": "fiscal"}})
        other = FISCAL | {"periods": {"P1": "2025-01-01", "P2": "2025-02-05"}}
        books.configure(calendars={"other": other}, metrics={"revenue": {"grain": "other"}})
        books.approve(books.run(code=3))
        roll_back(books)
        day = books.add_a_day()

        assert "calendar" in findings(books.run(code=3), "hold")
        assert (books.revenue(day), books.reported("P1")) == (100, 2800)

    @pytest.mark.parametrize(
        ("added", "undone"),
        [
            ({"models": {"mart.r": {"not_null": ["region"]}}}, {"models": None}),
            ({"metrics": {"revenue": {"by": ["region"]}}}, {"metrics": {"revenue": {"by": None}}}),
            ({"checks": {"c": NO_REGION}}, {"checks": None}),
            ({"metrics": {"eu": REVENUE | {"filter": "region = 'eu'"}}}, {"metrics": {"eu": None}}),
        ],
        ids=["not_null", "by", "check", "metric"],
    )
    def test_new_days_go_on_while_terms_wait_that_the_restored_table_does_not_fit(self, books, added, undone):
        books.publish(history=GUARD).model("mart.r", MODEL.replace("AS rev", "AS rev, 'eu' AS region"))
        books.configure(**added)
        books.run_and_approve(*CORRECT)
        roll_back(books)
        books.model("mart.r", MODEL)
        books.configure(**undone)
        day = books.add_a_day()

        held = books.run(code=3)

        assert (findings(held, "hold"), books.revenue(day)) == ({"contract"}, 100)
        assert books.approve(held)["status"] == "published"

    def test_new_days_go_on_without_a_table_that_a_check_reads(self, books):
        books.publish().model("mart.n", "SELECT day, count(*) AS n FROM staging.o GROUP BY day")
        books.publish(checks={"c": {"kind": "sql", "table": "mart.r", "sql": "FROM mart.n WHERE n < 0"}})
        roll_back(books)
        day = books.add_a_day()

        assert (findings(books.run(), "warn"), books.revenue(day)) == ({"c"}, 100)

    def test_a_new_formula_is_measured_across_a_rename_that_was_undone(self, books):
        books.publish().add_a_day()
        roll_back(books.publish(metrics={"revenue": None, "sales": REVENUE}))
        books.configure(metrics={"sales": {"value": "sum(if(day >= '2025-02-09', 2, 1) * rev)"}})
        books.next_day(30)

        assert findings(books.run(*CORRECT, code=3), "hold") == {"tolerance"}

    def test_a_new_formula_needs_its_owner_though_its_table_was_taken_away(self, books):
        (books.root / "models/mart/r.sql").unlink()
        books.publish(history=GUARD, metrics=None).model("mart.r", MODEL)
        books.do("readmit", roll_back(books.publish(metrics={"revenue": REVENUE}))["backfill"], "--by", "ana")
        books.configure(metrics={"revenue": {"value": "least(sum(rev), 100)"}})

        held = books.run(code=3)

        assert (findings(held, "hold"), held["waits_for"]) == ({"formula"}, ["finance"])


class TestRenames:
    def test_a_source_does_not_bring_back_what_was_retracted(self, books):
        books.publish().deliver({44: 999})
        books.publish().do("retract", "002.csv", "--by", "ana", "--reason", "a wrong file")
        rename_the_source(books)
        books.model("mart.r", MODEL.replace("staging.o", "staging.p"))

        assert (findings(books.run(*CORRECT, code=3), "hold"), books.revenue(44)) == ({"declined"}, 100)

    @pytest.mark.parametrize("renamed", ["source", "model"])
    def test_a_table_that_no_metric_reads_keeps_what_is_asked_of_it(self, books, renamed):
        books.model("mart.v", "SELECT day, id, amount FROM staging.o")
        books.model("mart.r", MODEL.replace("staging.o", "mart.v"))
        books.publish(history=GUARD, sources={"o": {"not_null": ["amount"]}}, models={"mart.v": {"key": ["id"]}})
        if renamed == "source":
            rename_the_source(books, not_null=[])
            books.model("mart.v", "SELECT day, id, amount FROM staging.p")
        else:
            (books.root / "models/mart/v.sql").rename(books.root / "models/mart/w.sql")
            books.model("mart.r", MODEL.replace("staging.o", "mart.w"))
            books.configure(models=None)

        assert findings(books.run(*CORRECT, code=3), "hold") == {"contract"}

    def test_an_old_series_keeps_its_formula(self, books):
        halved = REVENUE | {"value": "sum(rev) * 0.5"}
        books.publish(history=CLOSING).model("mart.r", MODEL.replace("AS rev", "AS rev, 1 AS one"))
        books.configure(metrics={"revenue": halved})
        books.approve(books.run("--kind", "migration", code=3))
        books.add_a_day()

        books.publish(metrics={"revenue": None, "sales": halved})
        assert (books.reported(DAY, "sales"), books.reported(DAY, "sales_v2")) == (100, 50)

        books.configure(metrics={"sales": None, "revenue": halved})
        books.approve(books.run(code=3))
        assert (books.reported(DAY), books.reported(DAY, "revenue_v2")) == (100, 50)

    def test_a_model_keeps_its_closed_rows(self, books):
        books.model("mart.r", MODEL.replace("AS rev", "AS rev, 1 AS n"))
        rename_the_model(books.publish(history=CLOSING), MODEL.replace("AS rev", "AS rev, 9 AS n"))

        assert findings(books.run(*CORRECT, code=3), "hold") == {"closed"}

    def test_a_model_with_the_same_closed_rows_needs_no_one(self, books):
        rename_the_model(books.publish(history=CLOSING))

        assert books.run(*CORRECT)["status"] == "published"

    def test_a_model_keeps_what_is_asked_of_it_also_while_the_rename_waits(self, books):
        asked = {"key": ["day"], "not_null": ["rev"], "row_tolerance": "1%"}
        rename_the_model(books.publish(history=GUARD, models={"mart.r": asked}))
        books.add_a_day()
        books.run()

        held = books.run(*CORRECT, code=3)

        assert all(f"models.mart.r.{term} was" in str(held["findings"]) for term in asked)
        assert books.approve(held)["status"] == "published"

    def test_a_canary_query_can_follow_a_column(self, books):
        books.publish(history=GUARD, canary={"queries": {"q": "SELECT sum(rev) > 0 FROM mart.r"}})
        books.model("mart.r", MODEL.replace("rev", "net"))
        queries = {"q": "SELECT sum(net) > 0 FROM mart.r"}
        books.configure(metrics={"revenue": {"value": "sum(net)"}}, canary={"queries": queries})

        assert books.approve(books.run(*CORRECT, code=3))["status"] == "published"


class TestConditions:
    def test_a_part_of_what_they_hold_waits_too(self, books):
        books.publish().add_a_day()
        books.deliver({44: 500})
        books.run("--expect", "revenue unchanged", code=3)

        part = books.run(january(44), january(44), code=3)

        assert (part["waits_for"], books.revenue(44)) == (["finance"], 100)
        assert (books.approve(part)["status"], books.revenue(44)) == ("published", 500)

    @pytest.mark.parametrize("other", [("--expect", "mart.r rows 0-1000"), ("--hold",)])
    def test_another_one_does_not_lift_a_missed_expectation(self, books, other):
        books.publish().deliver({44: 500})
        books.run("--expect", "revenue unchanged", code=3)

        again = books.run(*other, code=3)

        assert (books.approve(again, by="ana")["waits_for"], books.revenue(44)) == (["finance"], 100)

    @pytest.mark.parametrize(("amount", "code", "daily_code"), [(100, 3, 3), ("", 1, 0)], ids=["held", "failed"])
    def test_a_backfill_of_other_days_with_the_same_new_model_does_not_end_them(self, books, amount, code, daily_code):
        books.publish(models={"mart.r": {"not_null": ["rev"]}}).deliver({44: 500, 45: amount})
        books.model("mart.s", MODEL)
        first = books.run(january(44), january(45), "--hold", code=code)["backfill"]

        books.approve(books.run(DAY, DAY, "--hold", code=3))
        books.run(code=daily_code)

        assert ([waiting["backfill"] for waiting in books.do("status")["waiting"]], books.revenue(44)) == ([first], 100)

    def test_the_daily_run_says_what_to_do_about_a_failed_backfill_that_has_them(self, books):
        books.publish(models={"mart.r": {"not_null": ["rev"]}}).deliver({46: ""})
        books.next_day()
        failed = books.run("--hold", code=1)["backfill"]
        books.deliver({46: 100})

        assert f"{failed} has failed" in str(books.run()["notes"])
        assert (books.approve(books.run("--hold", code=3))["status"], books.revenue(46)) == ("published", 100)
        assert books.do("status")["waiting"] == []


def test_another_time_zone_is_a_new_definition(books):
    seen = "(day::TIMESTAMP + INTERVAL 12 HOUR) AT TIME ZONE 'UTC' AS seen"
    books.model("mart.r", MODEL.replace("AS rev", f"AS rev, {seen}"))
    value = "sum(CASE WHEN hour(seen) >= 9 THEN rev ELSE rev / 2 END)"
    books.publish(metrics={"revenue": {"grain": "month", "value": value}}).deliver({10: 101})

    assert books.publish(timezone="America/New_York").reported("2025-01") == 3101

    held = books.run(*CORRECT, code=3)
    assert findings(held, "hold") == {"tolerance"}
    assert (books.approve(held)["status"], books.reported("2025-01")) == ("published", 1550.5)


def test_an_unpartitioned_table_built_from_raw_is_protected(books):
    books.model("mart.total", "SELECT sum(amount) AS rev FROM raw.o")
    books.publish(models={"mart.total": {"build": "unpartitioned"}}, metrics={"revenue": {"model": "mart.total"}})
    books.deliver({10: 5000})
    books.add_a_day()

    assert (findings(books.run(code=3), "hold"), books.reported("all")) == ({"tolerance"}, 4600)


def test_a_tolerance_of_zero_holds_the_total_as_a_percentage_does(books):
    segments = "SELECT day, 'a' AS g, amount AS n, amount AS rev FROM staging.o UNION ALL SELECT day, 'b', 100, 0"
    books.model("mart.r", f"{segments} FROM staging.o")
    books.publish(metrics={"revenue": {"value": "sum(rev) / sum(n)", "by": ["g"], "tolerance": 0}}).deliver({10: 900})

    assert "goes from 0.5 to 0.9" in str(books.run(code=3)["findings"])


def test_a_freeze_holds_another_grain(books):
    books.publish().do("freeze", "revenue", "--by", "finance", "--reason", "an audit")
    books.configure(metrics={"revenue": {"grain": "month"}})

    assert (findings(books.run(code=3), "hold"), books.reported(DAY)) == ({"frozen"}, 100)


class TestWhatIsSaid:
    def test_figures_that_become_one_total_do_not_stay_as_they_are(self, books):
        books.publish().model("mart.r", "SELECT sum(amount) AS rev FROM staging.o")
        books.configure(models={"mart.r": {"build": "unpartitioned"}})

        note = books.cli("note", books.run(*CORRECT, code=3)["backfill"]).out

        assert "Revenue would be reported as one total" in note and "would stay as it is" not in note

    def test_a_renamed_metric_does_not_end(self, books):
        books.publish().add_a_day()

        note = books.publish(metrics={"revenue": None, "sales": REVENUE}).cli("note").out

        assert "Revenue is now called sales." in note and "no longer" not in note

    def test_a_removed_metric_gets_no_other_periods(self, books):
        books.publish(history=GUARD, calendars={"fiscal": FISCAL}, metrics={"revenue": {"grain": "fiscal"}})
        books.configure(calendars=None, metrics=None)

        assert findings(books.run(code=3), "hold") == {"contract"}


def test_a_new_metric_does_not_take_a_checks_calendar_from_the_owner_of_history(books):
    tie_out = {"kind": "reconcile", "table": "mart.r", "value": "sum(rev)", "grain": "fiscal"}
    tie_out |= {"against": "staging.o", "against_value": "sum(amount)"}
    books.publish(history=GUARD | {"owner": "controller"}, calendars={"fiscal": FISCAL}, checks={"tie_out": tie_out})
    books.publish(metrics={"mine": REVENUE | {"grain": "fiscal", "owner": "sales"}})
    books.configure(calendars={"fiscal": {"periods": {"P2": "2025-01-22"}}})

    assert sorted(books.run(code=3)["waits_for"]) == ["controller", "sales"]
