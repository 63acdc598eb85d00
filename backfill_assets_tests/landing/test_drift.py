"""Files whose columns change, and settings that turn out wrong, from delivery to release."""

import csv
import re
import shutil
from decimal import Decimal

import pytest

from backfill_assets_tests.sandbox import Sandbox, january

pytestmark = pytest.mark.thorough

CORRECT = ("--kind", "correction")


@pytest.fixture
def feed(sandbox):
    """Events on 1-3 January, published. The second file has a column that is not declared."""
    columns = {"id": "text", "at": "timestamp", "code": "integer"}
    source = {"kind": "changes", "path": "in", "key": "id", "day": "at", "columns": columns}
    sandbox.configure(name="feed", start="2025-01-01", sources={"events": source})
    sandbox.next_day(-7)
    sandbox.write("in/1.csv", "id,at,code\na,2025-01-01 10:00,007\nb,2025-01-01 22:00,8\nc,2025-01-02 10:00,9\n")
    sandbox.write("in/2.csv", "id,at,code,tip\nd,2025-01-03 10:00,10,0.50\n")
    sandbox.first_run()
    return sandbox


def declare(feed, **columns):
    feed.configure(sources={"events": {"columns": columns}})


def column(feed, name):
    return [value for (value,) in feed.rows(f"SELECT {name} FROM staging.events ORDER BY id")]


def test_an_added_column_is_kept_and_declaring_it_fills_history_from_the_stored_originals(feed):
    assert feed.value("SELECT _extra ->> 'tip' FROM raw.events WHERE id = 'd'") == "0.50"
    shutil.rmtree(feed.root / "in")

    declare(feed, tip="decimal(8,2)")
    assert "in/1.csv: the header lacks the column tip" in str(feed.run(*CORRECT, code=1)["findings"])

    declare(feed, tip={"type": "decimal(8,2)", "optional": True})
    feed.run(*CORRECT)
    assert column(feed, "tip") == [None, None, None, Decimal("0.50")]
    assert "tip" not in feed.do("query", "FROM staging.events", "--release", 1)[0]


def test_a_renamed_column_holds_back_its_day_until_it_has_an_alias(feed):
    feed.write("in/3.csv", "id,at,Kode\ne,2025-01-04 10:00,11\n")
    feed.write("in/4.csv", "id,at,code\nf,2025-01-05 10:00,12\n")
    feed.next_day(2)
    assert "`aliases`" in str(feed.run(code=1)["findings"])
    assert feed.value("SELECT count(*) FROM ops.partitions WHERE day = '2025-01-04'") == 0

    declare(feed, code={"type": "integer", "aliases": ["Kode"]})
    assert feed.run(*CORRECT)["changed"] == {"raw.events": [january(4)], "staging.events": [january(4)]}
    assert column(feed, "code") == [7, 8, 9, 10, 11, 12]
    assert feed.run()["status"] == "unchanged"


def test_a_corrected_type_reads_the_originals_again_but_not_on_the_schedule(feed):
    declare(feed, code="text")
    assert "is waiting" in feed.run()["notes"][0] and column(feed, "code")[0] == 7
    feed.run(*CORRECT)
    assert column(feed, "code")[0] == "007"


def test_a_corrected_time_zone_moves_rows_and_a_rollback_moves_them_back(feed):
    feed.configure(sources={"events": {"timezone": "America/New_York"}})
    feed.run(*CORRECT)
    assert column(feed, "day(day)") == [1, 2, 2, 3]

    feed.do("rollback", "--by", "ana", "--reason", "they were UTC after all")
    feed.write("in/3.csv", "id,at,code\ne,2025-01-04 22:00,11\n")
    feed.next_day()
    feed.run()
    assert column(feed, "day(day)") == [1, 1, 2, 3, 4]


@pytest.mark.parametrize("decision", ["rollback", "reject"])
def test_declined_deliveries_stay_out_when_the_originals_are_read_again(feed, decision):
    feed.write("in/3.csv", "id,at,code\nwrong,2025-01-01 23:00,11\n")
    if decision == "reject":
        feed.do("reject", feed.run("--hold", code=3)["backfill"], "--by", "ana")
    else:
        feed.run()
        feed.do("rollback", "--by", "ana", "--reason", "a test file")
    feed.configure(sources={"events": {"timezone": "America/New_York"}})
    feed.run(*CORRECT)
    assert column(feed, "id") == ["a", "b", "c", "d"]


def test_a_withdrawn_time_zone_loses_no_row_that_came_while_it_was_live(feed):
    feed.configure(sources={"events": {"timezone": "America/New_York"}})
    feed.run(*CORRECT)
    feed.write("in/3.csv", "id,at,code\ne,2025-01-03 22:00,11\n")
    feed.next_day()
    feed.run()
    feed.configure(sources={"events": {"timezone": None}})
    feed.run_and_approve(*CORRECT)
    assert column(feed, "day(day)") == [1, 1, 2, 3, 3]


def test_quarantined_rows_can_be_queried_and_are_counted(feed):
    feed.write("in/3.csv", "id,at,code\ne,2025-01-03 11:00,11\nf,2025-01-03 12:00,twelve\n")
    assert "in/3.csv, line 3: column code: 'twelve'" in str(feed.run(code=1)["findings"])

    feed.configure(sources={"events": {"bad_rows": 1}})
    [counted] = [each for each in feed.run(*CORRECT)["findings"] if each["check"] == "row_count"]

    assert (counted["days"], counted["numbers"]) == ([january(3)], {"quarantined": 1})
    assert feed.rows("SELECT line, value, record ->> 'id' FROM quarantine.events") == [(3, "twelve", "f")]
    assert column(feed, "id") == ["a", "b", "c", "d", "e"]


def test_a_file_whose_rows_are_all_quarantined_is_still_counted(feed):
    feed.configure(sources={"events": {"bad_rows": 1}})
    feed.run(*CORRECT)
    feed.write("in/3.csv", "id,at,code\nf,2025-01-03 12:00,twelve\n")
    assert "1 bad row of in/3.csv" in feed.cli("run").text
    assert feed.do("query", "SELECT value FROM quarantine.events") == [{"value": "twelve"}]


@pytest.mark.slow
def test_thirty_real_vintages_each_give_a_release_that_reproduces_it(shared, tmp_path):
    folder = shared / "data/rki-nowcast"
    stated = re.findall(
        r"^\| (\S+) \| (\d+) \| \S+ \| \S+ \| (\S+) .* (\d+) \|$", (folder / "SOURCE.md").read_text(), re.M
    )
    texts = ((folder / f"2021-06-{day}.csv").read_text(encoding="utf-8") for day in (29, 30))
    usual, renamed = (next(csv.reader(text.splitlines())) for text in texts)
    columns = {
        name: {
            "type": "decimal(6,2)" if "R_Wert" in name else "integer",
            "aliases": [alias],
            "optional": "4_Tage" in name,
        }
        for name, alias in zip(usual, renamed, strict=True)
    } | {"Datum": "date"}
    source = {"kind": "extracts", "path": "in", "day": "Datum", "key": "Datum", "columns": columns}
    lasting = [name for name in usual[1:] if "4_Tage" not in name]
    project = Sandbox(tmp_path, stated[0][0])
    project.configure(name="nowcast", start="2020-03-02", sources={"nowcast": source})
    project.model("mart.nowcast", f"SELECT day, {', '.join(lasting)} FROM staging.nowcast")
    (tmp_path / "in").mkdir()

    releases = {}
    for vintage, _, earlier_days_changed, _ in stated:
        shutil.copy(folder / f"{vintage}.csv", tmp_path / "in")
        # Dropping the 4-day columns empties them on every day, and someone must approve that.
        outcome = project.run(code=3 if vintage == "2021-07-17" else 0)
        changed = set(outcome["changed"]["mart.nowcast"])
        if outcome["status"] == "held":
            outcome = project.do("approve", outcome["backfill"], "--by", "ana")
            changed.update(outcome["changed"]["mart.nowcast"])
        releases[vintage] = outcome["release"]
        if earlier_days_changed != "-":
            assert len(changed) == int(earlier_days_changed) + 1, vintage
        project.next_day()

    assert len(releases) == 30
    for vintage, rows, _, cases in stated:
        published = project.do("query", "FROM staging.nowcast ORDER BY day", "--release", releases[vintage])
        header, *lines = csv.reader((folder / f"{vintage}.csv").read_text(encoding="utf-8").splitlines())
        names = usual if header == renamed else header
        assert [[row[name] for name in names] for row in published] == [
            [day, *(Decimal(cell) if cell else None for cell in cells)] for day, *cells in lines
        ]
        assert (len(published), sum(row["PS_COVID_Faelle"] for row in published)) == (int(rows), int(cases))


def test_status_names_the_files_that_wait_for_their_marker(shop):
    shop.deliver(("a", 1, 5), name="dt=2025-01-01/part.csv")
    shop.write("landing/orders/dt=2025-01-01/_SUCCESS", "")
    waiting = shop.deliver(("b", 2, 7), name="dt=2025-01-02/part.csv")
    shop.run()
    assert (shop.revenue(), shop.do("status")["unmarked"]) == (5, [waiting])
    assert f"1 file with no _SUCCESS yet, such as {waiting}" in shop.cli("status").out

    shop.write("landing/orders/dt=2025-01-02/_SUCCESS", "")
    assert shop.do("status")["unmarked"] == []
