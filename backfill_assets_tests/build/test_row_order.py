"""Logic that depends on the order of rows is caught while it is new."""

import random

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

PICK = "SELECT day, id FROM staging.sales QUALIFY row_number() OVER (PARTITION BY day ORDER BY {}) = 1"
UNORDERED = {
    "row_number": (PICK.format("amount"), "row_number() OVER (ORDER BY t, id)"),
    "first": ("SELECT day, first(id) AS id FROM staging.sales GROUP BY day", "first(x ORDER BY t, id)"),
    "arg_max": ("SELECT day, arg_max(id, amount) AS id FROM staging.sales GROUP BY day", "arg_max(x, (t, id))"),
    "list": ("SELECT day, string_agg(id) AS ids FROM staging.sales GROUP BY day", "list(x ORDER BY t, id)"),
    "distinct on": ("SELECT DISTINCT ON (day) day, id FROM staging.sales ORDER BY day, amount", "DISTINCT ON"),
}


def tie(till, day):
    till.write(f"sales/tie{day}.csv", f"id,sold_on,amount\ntwin{day},{january(day)},{day}\n")


def objection(outcome):
    [found] = [found for found in outcome["findings"] if found["status"] == "fail"]
    assert found["check"] == "row_order"
    return found["message"]


@pytest.mark.parametrize(("text", "cure"), UNORDERED.values(), ids=UNORDERED)
def test_one_tie_fails_the_model_with_its_cure(till, text, cure):
    tie(till, 4)
    till.model("mart.picked", text)
    message = objection(till.run("--kind", "coverage", code=1))
    assert "models/mart/picked.sql: its rows for 2025-01-04 differ" in message and cure in message


@pytest.mark.parametrize("build", ["daily", "whole", "unpartitioned"])
def test_a_tie_breaker_cures_it_in_every_kind_of_model(till, build):
    tie(till, 4)
    till.declare("mart.picked", PICK.format("amount"), build=build)
    assert objection(till.run("--kind", "coverage", code=1))
    till.model("mart.picked", PICK.format("amount, id"))
    till.run("--kind", "coverage")
    assert till.by_day("mart.picked", "id")[4] == "s4"


def test_a_tie_in_a_view_that_first_comes_on_a_later_day_is_caught(till):
    till.declare("shared.picked", PICK.format("amount"), build="view")
    till.model("mart.picked", "FROM shared.picked")
    till.run()
    till.sell({11: 11})
    tie(till, 11)
    till.next_day()
    assert "2025-01-11" in objection(till.run(code=1))


def test_sums_of_floats_raise_no_alarm(till):
    chance, lines = random.Random(1), []
    for day in range(1, 11):
        amounts = [chance.randrange(10**9) / 1000 for _ in range(200)]
        lines += [f"{day}-{n},{january(day)},{amount}\n" for n, amount in enumerate(amounts + [-a for a in amounts])]
    till.configure(sources={"sales": {"columns": {"amount": "double"}}})
    till.write("sales/1.csv", "id,sold_on,amount\n" + "".join(lines))
    sums = """
        sum(amount) AS net, sum(abs(amount)) AS gross, round(sum(abs(amount)) / 2, 2) AS rounded,
        (sum(abs(amount)) / 2)::DECIMAL(18, 2) AS exact, [avg(abs(amount))] AS nested, first(id ORDER BY id) AS id"""
    till.declare("mart.sums", f"SELECT day, {sums} FROM staging.sales GROUP BY day", build="whole")

    assert findings(till.run()) == set()
