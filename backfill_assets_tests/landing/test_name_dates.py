"""Daily files named as people name them."""

from datetime import date

import pytest

from backfill_assets.landing.name_dates import settle
from backfill_assets.ledger import batches, schema

pytestmark = pytest.mark.thorough

TODAY = date(2025, 12, 31)


def dates(*names, pattern="in", setting=None, today=TODAY):
    dating = settle([f"in/{name}" for name in names], pattern, setting, {}, today)
    return dating.problem or [str(dating.facts[f"in/{name}"].date) for name in names]


@pytest.mark.parametrize(
    "name",
    [
        "sales_01-22-2025.csv",
        "22.01.2025.csv",
        "01.22.2025.csv",
        "Report Jan 22 2025.xlsx",
        "Report January 22nd, 2025.xlsx",
        "SalesJan222025.csv",
        "22JAN2025.csv",
        "22nd of January 2025.csv",
        "2025-Jan-22.csv",
        "2025 01 22.csv",
        "1_22_2025 14.30.csv",
        "01-22-2025-14-30.csv",
        "22012025.csv",
        "01/22/2025/part-0.csv",
        "date=22-01-2025/written 01-02-2025.csv",
        "2025_01_15_2025_01_22.csv",
        "2025-01-22 as of 02-03-2025.csv",
    ],
)
def test_a_name_that_can_be_read_one_way(name):
    assert dates(name) == ["2025-01-22"]


@pytest.mark.parametrize("name", ["Jan 2025.csv", "31-31-2025.csv", "Trojan 22 2025.csv", "122-01-2025.csv", "1-2-25"])
def test_other_names_have_no_date(name):
    assert dates(name) == ["None"]


def test_two_dates_are_a_range():
    (facts,) = settle(["in/01-02-2025 to 01-22-2025.csv"], "in", None, {}, TODAY).facts.values()
    assert (facts.first, facts.date) == (date(2025, 1, 2), date(2025, 1, 22))


def test_the_whole_set_settles_the_order():
    assert dates("01-02-2025", "01-22-2025") == ["2025-01-02", "2025-01-22"]
    assert dates("01-02-2025", "22-01-2025") == ["2025-02-01", "2025-01-22"]
    assert dates("01-02-2025", setting="mdy") == ["2025-01-02"]
    assert "could be 2025-02-01 or 2025-01-02. To settle that, set `format.date_order`" in dates("01-02-2025")
    assert "has the month first, but in/22-01-2025 can't be read that way" in dates("01-22-2025", "22-01-2025")
    assert "01-22-2025 does not fit `format.date_order`" in dates("01-02-2025", "01-22-2025", setting="dmy")


def test_with_points_the_day_comes_first_unless_something_speaks_against_it():
    assert dates("01.02.2025") == ["2025-02-01"]
    assert dates("01.02.2025", "01.22.2025")[0] == dates("01.02.2025", setting="mdy")[0] == "2025-01-02"
    assert "ambiguous" in dates("01.02.2025", today=date(2025, 1, 3))


def test_a_time_after_the_year_is_not_taken_for_a_date():
    assert dates("01-22-2025-10-30", "01-23-2025-14-30") == ["2025-01-22", "2025-01-23"]
    assert "could be 2025-01-22 or 2025-10-30" in dates("01-22-2025-10-30")


def test_the_pattern_can_name_the_parts():
    assert dates("01-02-25.csv", pattern="in/{month}-{day}-{year}.csv") == ["2025-01-02"]
    assert dates("01-Feb-25.csv", pattern="in/{day}-{month}-{year}.csv", setting="mdy") == ["2025-02-01"]


@pytest.fixture
def stock(sandbox):
    columns = {"on": {"type": "date", "from_path": "date"}, "n": "integer"}
    source = {"kind": "extracts", "path": "in", "day": "on", "columns": columns}
    sandbox.configure(name="stock", start="2025-01-01", sources={"stock": source})
    sandbox.today = date(2025, 2, 3)
    return sandbox


def deliver(box, **files):
    for name, n in files.items():
        box.write(f"in/{name}.csv", f"n\n{n}\n")


def published(box):
    return dict(box.rows("SELECT day::TEXT, sum(n) FROM staging.stock GROUP BY 1"))


def test_an_ambiguous_name_waits_until_a_later_one_settles_it(stock):
    deliver(stock, s_01_02_2025=1)
    outcome = stock.run(code=1)
    assert outcome["release"] is None and "format.date_order" in outcome["findings"][0]["message"]
    assert "in/s_01_02_2025.csv is ambiguous" in stock.cli("status").out

    deliver(stock, s_01_22_2025=2)
    stock.run()
    for file in (stock.root / "in").iterdir():
        file.unlink()
    deliver(stock, s_02_01_2025=3)
    stock.run()
    assert published(stock) == {"2025-01-02": 1, "2025-01-22": 2, "2025-02-01": 3}


def test_neither_a_later_file_nor_a_setting_dates_a_landed_file_again(stock):
    deliver(stock, **{"01.02.2025": 1})
    stock.run()
    deliver(stock, **{"01.22.2025": 2})
    assert "in/01.02.2025.csv was landed with the day first" in stock.run(code=1)["findings"][0]["message"]
    assert published(stock) == {"2025-02-01": 1}

    stock.configure(sources={"stock": {"format": {"date_order": "mdy"}}})
    assert "in/01.02.2025.csv stays 2025-02-01" in " ".join(stock.run_and_approve("--kind", "correction")["notes"])
    assert published(stock) == {"2025-02-01": 1, "2025-01-22": 2}


def test_changes_wait_only_if_the_order_of_landing_is_open(shop):
    for day in (1, 2, 3):
        shop.deliver(("a", 9, day), name=f"01-0{day}-2025.csv")
    shop.run()
    assert shop.revenue() == 3
    shop.deliver(("b", 9, 1), name="01-04-2025.csv")
    shop.deliver(("b", 9, 2), name="02-03-2025.csv")
    assert "ambiguous" in shop.run(code=1)["findings"][0]["message"]


def test_a_source_that_format_1_landed_without_dates_keeps_replacing_its_files(stock):
    stock.configure(sources={"stock": {"day": None, "columns": {"on": None}}})
    deliver(stock, s_01_22_2025=1)
    with stock.open() as ws:
        stock.do("plan")
        with ws.ledger.write() as transaction:
            transaction.execute(schema.batches.update().values(facts={"fields": {}}))
        stock.run()

        # With dates, these would be two parts of one extract, and an open order.
        deliver(stock, t_01_22_2025=2, u_01_22_2025=4, v_13_01_2025=8)
        stock.run_and_approve()
        assert stock.value("SELECT sum(n) FROM staging.stock") == 8
        assert not any("date" in batch.facts for batch in batches.all_batches(ws.ledger).values())


def start(box, names, *given, rows="item,n\na,{n}\n"):
    for n, name in enumerate(names, 1):
        box.write(f"../exports/{name}", rows.format(n=n))
    box.today = date(2025, 2, 3)
    exports = box.root.parent / "exports"
    return " ".join(box.do("init", box.root, "--from", *([exports / name for name in given] or [exports]))["notes"])


@pytest.mark.parametrize("name", ["sales_01-{}-2025.csv", "{}.01.2025.csv", "Report Jan {} 2025.csv"])
def test_init_gives_each_daily_file_its_day(sandbox, name):
    start(sandbox, [name.format(day) for day in ("02", "22")])
    sandbox.run()
    assert sandbox.rows("SELECT day::TEXT, n FROM staging.exports ORDER BY 1") == [("2025-01-02", 1), ("2025-01-22", 2)]


def test_init_writes_a_path_that_next_months_files_match(sandbox):
    names = ["Report Jan 22 2025.csv", "Report Jan 23 2025.csv"]
    start(sandbox, names, *names)
    sandbox.write("../exports/Report Feb 1 2025.csv", "item,n\na,4\n")
    sandbox.run()
    assert sandbox.value("SELECT sum(n) FROM staging.report") == 7


def test_init_leaves_an_open_order_to_be_set(sandbox):
    assert "Set `format.date_order` of exports" in start(sandbox, ["01-02-2025.csv", "01-03-2025.csv"])
    assert sandbox.run(code=1)["release"] is None
    sandbox.configure(sources={"exports": {"format": {"date_order": "mdy"}}})
    sandbox.run()
    assert sandbox.rows("SELECT day::TEXT, n FROM staging.exports ORDER BY 1") == [("2025-01-02", 1), ("2025-01-03", 2)]


@pytest.mark.parametrize(
    "names",
    [
        ["s_01-22-25.csv", "s_01-23-25.csv"],
        ["January.csv", "February.csv"],
        ["week 1/a.csv", "week 2/a.csv"],
        ["2025-01-22.csv", "latest.csv"],
    ],
)
def test_init_keeps_every_file_whose_name_is_like_a_date(sandbox, names):
    assert "each file keeps its own rows" in start(sandbox, names)
    sandbox.run()
    assert sandbox.value("SELECT sum(n) FROM staging.exports") == 3


def test_init_takes_versions_of_a_file_to_replace_each_other(sandbox):
    assert "the newest file is the whole table" in start(sandbox, ["items_v1.csv", "items_v2.csv"])
