"""An unpartitioned table moves with each day. Only what settled days or logic do to it is a restatement."""

import pytest

from backfill_assets_tests.sandbox import Shop, findings, january
from backfill_assets_tests.terms.conftest import CORRECT

pytestmark = pytest.mark.thorough

LIFETIME = {"model": "mart.lifetime", "value": "sum(amount)", "tolerance": "1%", "owner": "growth", "direction": "up"}


@pytest.fixture
def lifetime(books):
    books.model("mart.lifetime", "SELECT id, sum(amount) AS amount FROM staging.o GROUP BY id")
    return books.publish(
        models={"mart.lifetime": {"build": "unpartitioned", "row_tolerance": "1%"}},
        metrics={"revenue": None, "lifetime": LIFETIME},
    )


def test_new_and_settling_days_move_it_freely(lifetime):
    lifetime.add_a_day()
    lifetime.deliver({44: 1})
    assert not findings(lifetime.run())

    day = lifetime.add_a_day()
    assert not findings(lifetime.run(january(day), january(day), "--kind", "coverage"))
    assert lifetime.reported("all", "lifetime") == 4601
    assert "corrected" not in lifetime.cli("note").out


def test_a_new_day_does_not_hide_a_settled_one(lifetime):
    lifetime.add_a_day()
    lifetime.deliver({10: 0})

    held = lifetime.run(*CORRECT, code=3)

    assert "goes from 4,600.00 to 4,500.00" in held["findings"][0]["message"]
    assert (lifetime.run(code=3)["waits_for"], lifetime.reported("all", "lifetime")) == (["growth"], 4600)


def test_small_corrections_add_up_between_new_days(lifetime):
    lifetime.add_a_day()
    lifetime.deliver({10: 130})
    assert not findings(lifetime.run(*CORRECT))
    lifetime.add_a_day()
    lifetime.run()
    lifetime.deliver({11: 130})

    held = lifetime.run(code=3)

    assert "counting earlier corrections" in held["findings"][0]["message"]
    lifetime.approve(held, by="growth")
    lifetime.deliver({12: 130})
    assert not findings(lifetime.run())


def test_new_logic_is_measured_apart_from_new_days(lifetime):
    lifetime.add_a_day()
    lifetime.model("mart.lifetime", "SELECT id, sum(amount) * 0.98 AS amount FROM staging.o GROUP BY id")

    assert "tolerance" in findings(lifetime.run(*CORRECT, code=3), "hold")


def test_no_page_gives_it_a_date(lifetime, tmp_path):
    lifetime.write("landing/o/gone.csv", f"id,d,amount,v\nextra,{january(3)},900,1\n")
    held = lifetime.run(code=3)["backfill"]
    lifetime.do("report", held, "--output", tmp_path / "report.html")

    commands = [("show", held), ("diff", held), ("note", held), ("why", "lifetime"), ("plan",), ("status",)]
    pages = [lifetime.cli(*form, *command).out for command in commands for form in ((), ("--json",))]
    lifetime.do("approve", held, "--by", "growth")
    pages += [lifetime.cli("--json", "manifest", "2").out, (tmp_path / "report.html").read_text()]

    assert all(pages) and not [page for page in pages if "0001-01" in page]


def test_retracting_settling_rows_is_no_restatement(books):
    books.model("mart.total", "SELECT sum(rev) AS rev FROM mart.r")
    books.publish(models={"mart.total": {"build": "unpartitioned"}}, metrics={"revenue": {"model": "mart.total"}})
    books.deliver({10: 101, 44: 900})
    books.publish().do("retract", "002.csv", "--by", "ana", "--reason", "a wrong file")

    assert books.reported("all") == 4500


def test_an_earlier_start_only_adds_days_though_a_dimension_moves_its_opening_rows(tmp_path):
    shop = Shop(tmp_path, "2025-02-15")
    shop.model("mart.total", "SELECT sum(revenue) AS rev FROM mart.daily")
    total = {"model": "mart.total", "value": "sum(rev)"}
    shop.configure(start=january(5), models={"mart.total": {"build": "unpartitioned"}}, metrics={"total": total})
    shop.stock(45)
    shop.configure(start=january(1))

    assert (shop.run()["status"], shop.value("FROM mart.total")) == ("published", 9000)


def test_earlier_closing_does_not_let_a_settling_day_hide_a_settled_one(books):
    books.model("mart.lifetime", "SELECT id, sum(amount) AS amount FROM staging.o GROUP BY id")
    books.publish(
        history={"guard_terms": True, "settle_days": 20},
        models={"mart.lifetime": {"build": "unpartitioned"}},
        metrics={"revenue": None, "lifetime": LIFETIME},
    )
    books.configure(history={"close_after_days": 0})
    books.deliver({10: 600, 30: -399})

    assert "growth" in books.run(*CORRECT, code=3)["waits_for"]


@pytest.mark.parametrize(("deleted", "owners"), [("o10", {"growth"}), ("none", set())])
def test_a_sources_new_settings_are_measured_apart_from_new_days(lifetime, deleted, owners):
    lifetime.add_a_day()
    lifetime.configure(sources={"o": {"deleted_when": f"id = '{deleted}'", "columns": {"amount": "decimal(19,2)"}}})

    outcome = lifetime.run(*CORRECT, "--hold", code=3)

    assert set(outcome["waits_for"]) - {"anyone"} == owners


def test_a_new_day_does_not_hide_a_settled_one_by_leaving_the_rows_as_they_were(books):
    books.model("mart.total", "SELECT sum(rev) AS rev FROM mart.r")
    books.publish(models={"mart.total": {"build": "unpartitioned"}}, metrics={"revenue": {"model": "mart.total"}})
    books.add_a_day()
    books.deliver({10: 0})

    held = books.run(code=3)

    assert (held["waits_for"], books.reported("all")) == (["finance"], 4600)
