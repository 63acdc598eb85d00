"""Extracts and snapshots as they really come: in ranges, by region, in parts, and with mistakes."""

import pytest

from backfill_assets_tests.sandbox import Sandbox, findings, january


class Depot(Sandbox):
    """Stock counts as extracts. Today is 7 January 2025, and no day is settled."""

    def __init__(self, root):
        super().__init__(root, "2025-01-07")
        columns = {"counted_on": "date", "site": "text", "n": "integer"}
        source = {"kind": "extracts", "path": "in", "day": "counted_on", "columns": columns}
        self.configure(name="depot", start="2025-01-01", history={"settle_days": 90}, sources={"stock": source})

    def source(self, **settings):
        self.configure(sources={"stock": settings})

    def extract(self, name, days, n=1, site="a"):
        self.write(f"in/{name}", "counted_on,site,n\n" + "".join(f"{january(day)},{site},{n}\n" for day in days))

    def stock(self):
        """The total on each of 1-6 January."""
        totals = dict(self.rows("SELECT day(day), sum(n) FROM staging.stock GROUP BY 1"))
        return [totals.get(day, 0) for day in range(1, 7)]


@pytest.fixture
def depot(tmp_path):
    return Depot(tmp_path / "depot")


@pytest.mark.parametrize(
    ("covers", "name", "expected"),
    [
        ("rows", "2025-01-05.csv", [0, 1, 1, 1, 2, 0]),
        ("path", "2025-01-05.csv", [0, 0, 0, 1, 2, 0]),
        ("rows", "2025-01-04_2025-01-06.csv", [0, 1, 1, 0, 2, 0]),
        (3, "2025-01-05.csv", [0, 1, 0, 0, 2, 0]),
        ("all", "2025-01-05.csv", [0, 0, 0, 0, 2, 0]),
    ],
)
def test_an_extract_replaces_the_days_that_it_covers(depot, covers, name, expected):
    depot.source(covers=covers)
    depot.extract("2025-01-04.csv", [4] if covers == "path" else [2, 3, 4])
    depot.extract(name, [5], n=2)
    depot.run()
    assert depot.stock() == expected


def test_the_date_in_the_path_decides_and_equal_lines_are_all_kept(depot):
    depot.extract("2025-01-06.csv", [1, 1, 2], n=2)
    depot.run()
    depot.extract("2025-01-05.csv", [1, 2, 3])
    depot.run()
    assert depot.stock() == [4, 2, 1, 0, 0, 0]


def test_a_scope_keeps_one_sites_file_from_replacing_anothers(depot):
    depot.source(path="in/{site}.*.csv", scope="site", columns={"site": {"type": "text", "from_path": "site"}})
    depot.extract("a.2025-01-01_2025-01-03.csv", [1, 2, 3])
    depot.extract("b.2025-01-01_2025-01-04.csv", [1, 2, 3], n=10)
    depot.run()
    assert depot.stock() == [11, 11, 11, 0, 0, 0]
    depot.extract("a.2025-01-03_2025-01-05.csv", [])
    depot.run()
    assert depot.stock() == [11, 11, 10, 0, 0, 0]


def test_files_with_one_date_are_parts_and_new_bytes_replace_their_part(depot):
    depot.extract("2025-01-05/all.csv", [1, 2, 3], n=100)
    depot.extract("2025-01-06/part-0.csv", [1, 2, 3])
    depot.run()
    depot.extract("2025-01-06/part-1.csv", [1, 2, 3], n=10)
    depot.run()
    assert depot.stock()[:3] == [11, 11, 11]
    depot.extract("2025-01-06/part-1.csv", [1, 2], n=20)
    depot.run()
    assert depot.stock()[:3] == [21, 21, 1]


def test_an_extract_with_a_refused_part_does_not_replace_a_whole_one(depot):
    depot.extract("2025-01-05/all.csv", [1, 2], n=10)
    depot.run()
    depot.extract("2025-01-06/part-0.csv", [1, 2], n=6)
    depot.extract("2025-01-06/part-1.csv", [1, 2], n="five")
    depot.run(code=1)
    assert depot.stock()[:2] == [10, 10]
    depot.extract("2025-01-06/part-1.csv", [1, 2], n=5)
    depot.run()
    assert depot.stock()[:2] == [11, 11]


def test_a_stray_date_wipes_nothing_and_the_mended_file_goes_through(depot):
    depot.extract("2025-01-05.csv", range(1, 6))
    depot.next_day(-1)
    depot.run()
    depot.next_day()
    depot.extract("2025-01-06.csv", [1, 6, 6], n=2)
    assert "extract_range" in findings(depot.run(code=3), "hold")
    assert depot.stock()[:5] == [1] * 5
    depot.extract("2025-01-06.csv", [6, 6, 6], n=2)
    depot.run()
    assert depot.stock() == [1, 1, 1, 1, 1, 6]


def test_a_row_outside_the_declared_range_refuses_the_file(depot):
    depot.source(covers="path")
    depot.extract("2025-01-05.csv", [5])
    depot.extract("2025-01-06.csv", [3])
    assert "has rows dated 2025-01-03" in str(depot.run(code=1)["findings"])
    assert depot.rows(
        "SELECT day(day) FROM ops.partitions WHERE table_name = 'staging.stock' AND day > '2025-01-04'"
    ) == [(5,)]


def test_a_day_waits_for_its_files_and_takes_columns_from_their_paths(depot):
    from_path = {"counted_on": {"type": "date", "from_path": "date"}, "site": {"type": "text", "from_path": "site"}}
    depot.source(files_per_day=2, columns=from_path)
    depot.configure(start="2025-01-05")
    for path in ("dt=2025-01-05/site=a", "dt=2025-01-05/site=b", "dt=2025-01-06/site=a"):
        depot.write(f"in/{path}/count.csv", "n\n1\n")
    assert findings(depot.run(code=3), "hold") == {"files_per_day"}
    assert depot.rows("SELECT day(day), site FROM staging.stock ORDER BY ALL") == [(5, "a"), (5, "b")]
    depot.write("in/dt=2025-01-06/site=b/count.csv", "n\n1\n")
    depot.run()
    assert depot.stock()[4:] == [2, 2]


class TestSnapshots:
    @pytest.fixture
    def depot(self, depot):
        dated = {"counted_on": {"type": "date", "from_path": "date"}}
        depot.source(kind="dimension", snapshots=True, key="site", day=None, valid_from="counted_on", columns=dated)
        depot.model(
            "mart.open",
            "SELECT day, n FROM days JOIN staging.stock ON valid_from <= day AND (valid_to > day OR valid_to IS NULL)",
        )
        depot.write("in/2024-12-30.csv", "site,n\na,1\nb,10\n")
        depot.write("in/2025-01-05.csv", "site,n\na,1\nb,10\n")
        depot.run()
        return depot

    def totals(self, depot):
        return [n for (n,) in depot.rows("SELECT sum(n) FROM mart.open GROUP BY day ORDER BY day")]

    def test_only_changes_become_rows_even_when_a_snapshot_comes_late(self, depot):
        assert depot.value("SELECT count(*) FROM staging.stock") == 2
        depot.write("in/2025-01-03.csv", "site,n\na,2\n")
        assert depot.run()["changed"]["mart.open"] == [january(3), january(4)]
        assert self.totals(depot) == [11, 11, 2, 2, 11, 11]

    def test_a_mended_snapshot_replaces_its_first_delivery(self, depot):
        depot.write("in/2025-01-03.csv", "site,n\na,2\n")
        depot.run()
        depot.write("in/2025-01-03.csv", "site,n\na,1\nb,10\n")
        depot.run()
        assert self.totals(depot) == [11] * 6

    def test_a_snapshot_with_no_rows_ends_no_key_and_says_so(self, depot):
        depot.write("in/2025-01-06.csv", "site,n\n")
        assert "has no rows" in depot.run()["notes"][0]
        assert self.totals(depot) == [11] * 6


def test_an_earlier_start_does_not_bring_back_rows_that_a_later_extract_deleted(shop):
    changes = dict.fromkeys(["key", "authority", "deleted_when"])
    shop.configure(start="2025-01-05", sources={"orders": changes | {"kind": "extracts", "covers": "all"}})
    shop.deliver(("gone", 2, 100), ("kept", 3, 100), name="2025-01-09.csv")
    shop.deliver(("kept", 3, 100), name="2025-01-10.csv")
    shop.run()
    shop.configure(start="2025-01-01")
    shop.run()
    assert shop.rows("SELECT id FROM staging.orders") == [("kept",)]


def test_two_parts_that_began_with_the_same_bytes_stay_two_parts(shop):
    sales = {"kind": "extracts", "path": "sales", "day": "on", "columns": {"on": "date", "amount": "integer"}}
    shop.configure(sources={"sales": sales})
    for part in ("east", "west"):
        shop.write(f"sales/2025-01-09/{part}.csv", "on,amount\n2025-01-09,1\n")
    shop.stock()

    shop.write("sales/2025-01-09/west.csv", "on,amount\n2025-01-09,2\n")
    shop.run()

    assert shop.rows("SELECT amount FROM staging.sales ORDER BY 1") == [(1,), (2,)]


WHO = "--by", "ana", "--reason", "the later one was wrong"


def test_a_reasserted_part_keeps_the_other_parts_and_can_be_corrected_again(depot):
    depot.extract("2025-01-02_a.csv", [2])
    depot.extract("2025-01-02_b.csv", [2], n=10, site="b")
    depot.run()
    depot.extract("2025-01-02_a.csv", [2], n=2)
    depot.run()
    depot.do("reassert", 1, *WHO)
    depot.run()
    assert depot.stock()[1] == 11

    depot.extract("2025-01-02_a.csv", [2], n=3)
    depot.run()
    assert depot.stock()[1] == 13


def test_a_reasserted_extract_stands_until_a_later_one_lands(depot):
    depot.extract("2025-01-03.csv", [2], n=3)
    depot.extract("2025-01-04.csv", [2], n=4)
    depot.run()
    depot.do("reassert", "2025-01-03.csv", *WHO)
    depot.extract("2025-01-02.csv", [2], n=2)
    depot.run()
    assert depot.stock()[1] == 3

    depot.extract("2025-01-05.csv", [2], n=5)
    depot.run()
    assert depot.stock()[1] == 5


def test_between_an_undated_extract_and_the_latest_dated_one_the_last_to_land_wins(depot):
    depot.extract("2025-01-03.csv", [2], n=3)
    depot.extract("a_fix.csv", [2], n=9)
    depot.run()
    depot.extract("2025-01-02.csv", [2], n=2)
    depot.run()
    assert depot.stock()[1] == 9

    depot.extract("2025-01-03.csv", [2], n=4)
    depot.run()
    assert depot.stock()[1] == 4


@pytest.mark.thorough
@pytest.mark.parametrize("has_failure", [False, True])
def test_a_part_that_repeats_a_held_one_goes_live_in_the_run_that_publishes_that(depot, has_failure):
    depot.configure(
        checks={"small": {"kind": "sql", "table": "staging.stock", "sql": "FROM staging.stock WHERE n > 9"}}
    )
    depot.extract("2025-01-02_a.csv", [2])
    depot.extract("2025-01-05.csv", [5])
    depot.run()
    depot.do("freeze", "staging.stock", *WHO)
    depot.extract("2025-01-02_b.csv", [2], n=3)
    depot.run(code=3)
    depot.extract("2025-01-02_c.csv", [1, 2], n=3)
    if has_failure:
        depot.extract("2025-01-06.csv", [5], n=10)
    depot.do("unfreeze", "staging.stock", *WHO)

    shown = depot.cli("run")

    assert (shown.code, shown.out.count("(daily) failed")) == (has_failure, has_failure), shown.text
    assert depot.stock() == [3, 7, 0, 0, 1, 0]
