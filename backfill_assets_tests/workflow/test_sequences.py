"""Ordinary actions that are each harmless, in an order in which they could get round a promise."""

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough


def books(shop, **settings):
    columns = {"booked_on": "date", "entity": "integer", "amount": "integer"}
    source = {"kind": "extracts", "path": "landing/books", "day": "booked_on", "columns": columns}
    shop.configure(sources={"books": source | settings})


def extract(shop, day, *amounts):
    """The extract of a day, with an amount on the 9th for each entity."""
    lines = (f"{january(9)},{entity},{amount}" for entity, amount in enumerate(amounts))
    shop.write(f"landing/books/{january(day)}.csv", "\n".join(["booked_on,entity,amount", *lines, ""]))


def booked(shop):
    return shop.value("SELECT sum(amount) FROM staging.books")


@pytest.mark.parametrize("settings", [{}, {"scope": "entity"}])
def test_a_rolled_back_return_to_older_rows_does_not_come_back_with_the_next_extract(shop, settings):
    books(shop, **settings)
    extract(shop, 10, 100, 1)
    shop.stock()
    for day, amount in (11, 120), (12, 100):
        extract(shop, day, amount, 1)
        shop.run()
    shop.do("rollback", "--by", "ana", "--reason", "the sender restored a backup")

    extract(shop, 13, 100, 1)
    shop.run()

    assert booked(shop) == 121


def test_rows_that_a_rolled_back_extract_left_as_they_were_can_return(shop):
    books(shop)
    extract(shop, 10, 100)
    shop.stock()
    extract(shop, 11, 100)
    shop.run()
    shop.do("rollback", "--by", "ana", "--reason", "for another source's sake")

    for day, amount in (12, 120), (13, 100):
        extract(shop, day, amount)
        shop.run()
        assert booked(shop) == amount


@pytest.mark.parametrize("scope", [(), ("--scope", "region=eu")])
def test_a_range_that_brings_in_a_source_takes_its_rows_for_every_published_day(shop, scope):
    shop.stock()
    columns = {"valid_from": "date", "kind": "text", "fee": "integer"}
    fees = {"kind": "dimension", "path": "landing/fees", "key": "kind", "valid_from": "valid_from", "columns": columns}
    columns = {"paid_on": "date", "amount": "integer"}
    costs = {"kind": "extracts", "path": "landing/costs", "day": "paid_on", "columns": columns}
    shop.configure(sources={"fees": fees, "costs": costs})
    shop.write("landing/fees/1.csv", "valid_from,kind,fee\n2024-12-01,card,3\n")
    shop.write("landing/costs/1.csv", "paid_on,amount\n2025-01-04,10\n2025-01-05,20\n")
    shop.model(
        "mart.fees",
        """
        SELECT o.day, sum(coalesce(f.fee, 0)) AS fees
        FROM staging.orders o ASOF LEFT JOIN staging.fees f ON o.day >= f.valid_from GROUP BY ALL
        """,
    )

    shop.run(january(5), january(5), *scope)

    assert shop.value("SELECT fees FROM mart.fees WHERE day = '2025-01-05'") == 6
    assert shop.value("SELECT sum(amount) FROM staging.costs") == 30


@pytest.mark.parametrize("first", ["held", "failed"])
def test_the_daily_run_leaves_what_a_person_holds_even_if_it_had_set_that_aside_first(shop, first):
    shop.stock()
    if first == "held":
        shop.do("freeze", "revenue", "--by", "ana", "--reason", "checking")
    else:
        check = {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd > 140"}
        shop.configure(checks={"small": check})
    shop.deliver(("eu9", 9, 150, "eu", 2), ("eu10", 10, 150, "eu", 2))
    shop.run(code=3 if first == "held" else 1)
    if first == "held":
        shop.do("unfreeze", "revenue", "--by", "ana")
    else:
        shop.configure(checks=None)
    held = shop.run(january(9), january(9), "--hold", code=3)["backfill"]

    shop.run(code=3)

    assert shop.revenue(9) == 200
    shop.do("approve", held, "--by", "ana")
    shop.run()
    assert (shop.revenue(9), shop.revenue(10)) == (250, 250)


@pytest.mark.parametrize(
    ("kind", "folder", "other"),
    [
        ("integer", "7", "8"),
        ("integer", "007", "8"),
        ("decimal(6,2)", "7.5", "8"),
        ("boolean", "yes", "no"),
        ("text", "__HIVE_DEFAULT_PARTITION__", "8"),
    ],
)
def test_a_file_with_no_rows_empties_its_entity_however_the_path_spells_it(shop, kind, folder, other):
    columns = {"booked_on": "date", "entity": {"type": kind, "from_path": "entity"}, "amount": "integer"}
    books(shop, scope="entity", columns=columns, covers=3)
    shop.write(f"landing/books/entity={folder}/2025-01-09.csv", "booked_on,amount\n2025-01-09,10\n")
    shop.write(f"landing/books/entity={other}/2025-01-09.csv", "booked_on,amount\n2025-01-09,20\n")
    shop.stock()
    shop.write(f"landing/books/entity={folder}/2025-01-10.csv", "booked_on,amount\n")

    shop.run()

    assert booked(shop) == 20


@pytest.mark.parametrize("options", [(january(9), january(9)), ("--kind", "correction")])
def test_the_daily_run_leaves_the_rows_of_an_unmet_expectation_that_came_with_an_edit(shop, options):
    shop.stock()
    shop.model("mart.daily", "SELECT day, region, sum(usd) AS revenue FROM mart.orders GROUP BY ALL")
    shop.deliver(("eu9", 9, 150, "eu", 2), ("eu11", 11, 100))
    shop.write("landing/rates/later.csv", "currency,valid_from,rate\nEUR,2025-01-11,2\n")
    shop.next_day()
    shop.run(*options, "--expect", "revenue unchanged", code=3)

    shop.cli("run")

    assert (shop.revenue(9), shop.revenue(11)) == (200, 200)


def test_the_daily_run_does_not_admit_rejected_rows_for_a_renamed_source_that_is_held(shop):
    shop.stock()
    shop.deliver(("late", 9, 50))
    shop.do("reject", shop.run("--hold", code=3)["backfill"], "--by", "ana")
    for file in shop.root / "backfill.yaml", shop.root / "models/mart/orders.sql":
        file.write_text(
            file.read_text().replace("\n  orders:", "\n  sales:").replace("staging.orders", "staging.sales")
        )
    held = shop.run("--kind", "correction", code=3)
    assert findings(held, "hold") == {"declined"}

    shop.cli("run")

    assert findings(shop.do("resume", held["backfill"], code=3), "hold") == {"declined"}
    assert shop.revenue(9) == 200


def test_an_approval_of_a_new_source_covers_new_days_but_no_later_file_for_a_settled_one(shop):
    shop.stock()
    books(shop)
    shop.write("landing/books/1.csv", "booked_on,entity,amount\n2025-01-03,1,10\n")
    shop.model(
        "mart.daily",
        """
        SELECT day, region, sum(usd) AS revenue
        FROM (SELECT day, region, usd FROM mart.orders UNION ALL SELECT day, 'eu', -amount FROM staging.books)
        GROUP BY ALL
        """,
    )
    held = shop.run("--kind", "correction", code=3)["backfill"]
    shop.next_day()
    shop.deliver(("eu11", 11, 100))
    shop.write("landing/books/2.csv", "booked_on,entity,amount\n2025-01-04,1,150\n")
    shop.write("landing/books/3.csv", "booked_on,entity,amount\n2025-01-11,1,5\n")
    shop.cli("run")

    shop.do("approve", held, "--by", "finance")

    assert [shop.revenue(day) for day in (3, 4, 11)] == [190, 200, 95]
    assert findings(shop.run(code=3), "hold") == {"tolerance"}


@pytest.mark.parametrize(("decision", "total"), [("approve", 100), ("reject", 900)])
def test_an_extract_that_repeats_the_rows_of_a_held_retraction_waits_for_that_decision(shop, decision, total):
    books(shop)
    shop.configure(metrics={"booked": {"model": "staging.books", "value": "sum(amount)", "owner": "finance"}})
    extract(shop, 9, 100)
    shop.stock()
    extract(shop, 10, 900)
    shop.run()
    shop.next_day(5)
    held = shop.do("retract", f"{january(10)}.csv", "--by", "ana", "--reason", "wrong", code=3)["backfill"]
    shop.write(f"landing/books/{january(11)}.csv", f"booked_on,entity,amount\n{january(9)},0,900\n{january(11)},0,0\n")
    shop.cli("run")

    shop.do(decision, held, "--by", "finance")
    shop.run()

    assert booked(shop) == total
    assert shop.value("SELECT count(*) FROM staging.books") == 2


def test_an_unmet_expectation_can_be_decided_after_its_metric_is_removed(stocked):
    stocked.deliver(("eu9", 9, 150, "eu", 2))
    held = stocked.run(january(9), january(9), "--expect", "revenue unchanged", code=3)["backfill"]
    stocked.configure(metrics=None)

    assert findings(stocked.do("resume", held, code=3), "hold") == {"expected"}
    stocked.run(code=3)
    assert stocked.revenue(9) == 200

    stocked.do("approve", held, "--by", "finance")
    assert stocked.revenue(9) == 250


def test_rejecting_settings_that_cannot_read_a_published_file_does_not_decline_it(shop):
    books(shop)
    extract(shop, 9, 40_000)
    shop.stock()
    shop.configure(sources={"books": {"columns": {"amount": "boolean"}}})
    shop.do("reject", shop.run("--kind", "correction", code=1)["backfill"], "--by", "ana")
    books(shop)
    assert "2025-01-09.csv" not in shop.cli("status").text

    for day, amount in (10, 120), (11, 40_000):
        extract(shop, day, amount)
        shop.run()
        assert booked(shop) == amount


@pytest.mark.parametrize("options", [(), (january(5), january(5)), ("--kind", "correction")])
@pytest.mark.parametrize("rows", ["2025-01-04,2,oops\n", "2025-01-04,2,0\n" * 200], ids=["refused", "too large"])
def test_a_new_source_waits_for_a_file_of_a_published_day_and_new_days_go_on(shop, options, rows):
    shop.stock()
    books(shop)
    shop.configure(limits={"file_bytes": 2000})
    shop.write("landing/books/a.csv", "booked_on,entity,amount\n2025-01-05,1,20\n")
    shop.write("landing/books/b.csv", f"booked_on,entity,amount\n2025-01-04,1,10\n{rows}")
    assert shop.run(*options, code=1)["release"] == 1

    shop.deliver(("eu11", 11, 100))
    shop.next_day()
    shop.run(code=1)
    assert shop.revenue(11) == 100

    shop.write("landing/books/b.csv", "booked_on,entity,amount\n2025-01-04,1,10\n")
    shop.run()
    assert booked(shop) == 30


def test_an_unmet_expectation_of_a_new_table_holds_back_no_day_that_it_only_took_along(shop):
    shop.stock()
    shop.model("mart.extra", "SELECT day, count(*) AS n FROM mart.orders GROUP BY ALL")
    shop.deliver(("eu11", 11, 100))
    shop.next_day()
    shop.run("--kind", "correction", "--expect", "mart.extra rows 100-200", code=3)

    changed = shop.run(code=3)["changed"]

    assert shop.revenue(11) == 100 and "mart.extra" not in changed
