import gzip
import json
from datetime import date

import pytest

from backfill_assets.core.reading import Reading
from backfill_assets.landing.formats.reader import days_touched

COLUMNS = {"on": "date", "n": "integer"}
SOME_BAD = 'on,n,note\n2025-01-01,1,"two\nlines"\n2025-01-02,x,\n,3,\n2025-01-04,4\n2025-01-05,5,\n'


def test_renamed_added_and_dropped_columns(desk):
    columns = {"id": {"type": "integer", "aliases": ["Order No"]}, "note": {"type": "text", "optional": True}}
    deliveries = [desk.deliver("id,note\n1,a\n"), desk.deliver("order_no,It's new,,x,x\n2,007,u,v,w\n3,,,,\n")]
    assert desk.read(deliveries, columns) == {}
    extra = '{"It\'s new":"007","column_3":"u","x":"v","x_5":"w"}'
    found = desk.query("SELECT id, note, _extra FROM incoming ORDER BY id")
    assert found == [(1, "a", None), (2, None, extra), (3, None, None)]


def test_a_missing_required_column_names_what_the_file_has(desk):
    message = desk.refusal("on,count\n2025-01-01,1\n", COLUMNS)
    assert "lacks the column n. It has: on, count." in message
    assert "`aliases`" in message


def test_two_headers_for_one_column_are_refused(desk):
    assert "columns 1 and 2 of the header could both be ab" in desk.refusal("A B,A_B\n1,2\n", {"ab": "text"})


def test_columns_may_have_the_names_that_the_query_uses(desk):
    assert desk.rows(
        "file,c0,t0,rowid\n4,5,6,7\n8,9,1,2\n", dict.fromkeys(["file", "c0", "t0", "rowid"], "integer")
    ) == [
        ("4", "5", "6", "7"),
        ("8", "9", "1", "2"),
    ]
    assert desk.query("SELECT _row FROM incoming") == [(1,), (2,)]


def test_columns_from_the_path(desk):
    columns = {
        "n": "integer",
        "on": {"type": "date", "from_path": "date"},
        "shop": {"type": "bigint", "from_path": "s"},
    }
    names = ["s=7/2025-01-01.csv", "s=8/2025-01-02.csv", "s=9/undated.csv", "s=x/2025-01-03.csv"]
    refused = desk.read([desk.deliver("n\n1\n", name) for name in names], columns, day="on")
    assert desk.query('SELECT "on", shop FROM incoming ORDER BY 1') == [(date(2025, 1, 1), 7), (date(2025, 1, 2), 8)]
    assert "lacks a date" in refused[3]
    assert "'x' in the path is not a number" in refused[4]


def test_a_refused_file_leaves_no_rows_and_stops_no_other(desk):
    good = "on,n,note\n2025-01-01,1,\n"
    refused = desk.read([desk.deliver(content) for content in (good, SOME_BAD, b"\x1f\x8b\x08", good)], COLUMNS)
    assert refused.keys() == {2, 3}
    assert refused[2].startswith("in/a.csv, line 4: column n: 'x' is not a number.")
    assert desk.query("SELECT _batch, _row FROM incoming ORDER BY 1") == [(1, 1), (4, 1)]


@pytest.mark.parametrize("allowance", ["3", "60%"])
def test_bad_rows_within_the_allowance_are_quarantined(desk, allowance):
    desk.rows(SOME_BAD, COLUMNS, day="on", bad_rows=allowance)
    assert desk.query("SELECT _row, n FROM incoming") == [(1, 1), (5, 5)]
    found = desk.query("SELECT line, column_name, value, record FROM quarantine ORDER BY line")
    assert [(*row[:3], json.loads(row[3])) for row in found] == [
        (4, "n", "x", {"on": "2025-01-02", "n": "x", "note": None}),
        (5, "on", None, {"on": None, "n": "3", "note": None}),
        (6, None, None, ["2025-01-04", "4"]),
    ]


@pytest.mark.parametrize("allowance", ["2", "59%"])
def test_one_more_refuses_the_file(desk, allowance):
    assert f"`bad_rows` allows {allowance}." in desk.refusal(SOME_BAD, COLUMNS, day="on", bad_rows=allowance)


def test_an_empty_day_is_a_bad_row_but_an_empty_key_is_not(desk):
    assert desk.rows("on,n\n2025-01-01,\n", COLUMNS, day="on", key="n") == [("2025-01-01", None)]
    assert "line 2: column on is empty" in desk.refusal("on,n\nN/A,1\n", COLUMNS, day="on")


def test_a_broken_json_line_is_one_bad_row(desk):
    assert desk.rows('{"n": 1}\n{"n": \n{"n": 2, "n": 3}\n[4]\n', {"n": "integer"}, "a.jsonl", bad_rows="3") == [("1",)]
    assert desk.query("SELECT line FROM quarantine") == [(2,), (3,), (4,)]


UNREADABLE = {
    "the file is empty": "",
    "line 2: a quote opens here and is never closed": 'a,b\n1,"x\n2,y\n',
    "line 2: the row has text after a closing quote": 'a,b\n1,"x" "y"\n',
    "line 2: the row has 3 fields where the header has 2": "a,b\n1,x,y\n",
    "line 3: the row holds totals": "a,b,c\nx,y,1\nTotal,,1\n",
    "line 2: the record is longer than the limit": "a,b\n1," + "x" * 2_100_000 + "\n",
    "more columns than the limit of 2,000": "a,b" + ",c" * 2_000 + "\n",
    "deeper than the limit of 64": '{"a": 1, "b": ' + "[" * 70 + "]" * 70 + "}",
    "nests deeper": '[{"a": ' + "[" * 100_000,
    "500 (`limits.unpack_ratio`) times its size": gzip.compress(b"a,b\n") + gzip.compress(b"\n" * 2**22) * 20,
    "gzip data is cut short": gzip.compress(b"a,b\n1,2\n")[:-6],
    "Parquet data is cut short": b"PAR1\x15\x04",
    "workbook is cut short": b"PK\x03\x04",
    "line 2: the file is not valid JSON": '[{"a": 1,\n "b": ',
    "half of a character": '{"a": "\\ud83d", "b": 1}',
    "old or password-protected Excel": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "HTML or XML": "<!DOCTYPE html><title>502</title>",
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_unreadable_files_are_refused_with_their_cause(desk, cause):
    assert cause in desk.refusal(UNREADABLE[cause], {"a": "text", "b": "text"})


def test_a_long_record_within_the_limit_is_read_on_both_paths(desk):
    content = "a,b\n1," + "x" * 1_900_000 + "\n"
    for title in ("", "Title\n"):
        assert desk.rows(title + content, {"a": "text", "b": "text"}) == [("1", "x" * 1_900_000)]


@pytest.mark.parametrize(
    ("content", "days"),
    [
        ("at,n\n2025-07-01 23:30:00Z,x\nnever,1\n2025-07-05,1,extra\n", {(7, 2), (7, 5)}),
        ("at,renamed\n2025-07-01,1\n", {(7, 1)}),
        ('at,n\n2025-07-01,1\n2025-07-02,1\n2025-07-03,"cut', {(7, 1), (7, 2)}),
        ("at,n\n03/04/2025,1\n", {(3, 4), (4, 3)}),
        ("at,n\n03/04/2025,x\n13/04/2025,1\n", {(4, 3), (4, 13)}),
        ("other\n1\n", set()),
        (b"\x1f\x8b", set()),
    ],
)
def test_the_days_that_a_refused_file_may_touch(desk, content, days):
    reading = Reading(kind="extracts", day="at", columns={"at": "timestamp", "n": "integer"})
    found = days_touched(desk.db, desk.deliver(content), reading, "Europe/London")
    assert found == {date(2025, *day) for day in days}


def test_thirty_real_vintages_with_renamed_and_dropped_columns(desk, shared_data):
    columns = {
        "datum": "date",
        "cases": {"type": "integer", "aliases": ["PS_COVID_Faelle", "Schätzer_Neuerkrankungen"]},
        "r": {
            "type": "decimal(4,2)",
            "optional": True,
            "aliases": ["PS_4_Tage_R_Wert", "Schätzer_Reproduktionszahl_R"],
        },
    }
    files = sorted((shared_data / "rki-nowcast").glob("*.csv"))
    assert desk.read([desk.deliver(file.read_bytes(), file.name) for file in files], columns, day="datum") == {}
    found = desk.query("SELECT count(*), sum(cases), count(r) > 0 FROM incoming GROUP BY _batch ORDER BY _batch")
    assert [rows for rows, _, _ in found] == list(range(476, 506))
    assert (found[6], found[-1]) == ((482, 3677225, True), (505, 3704194, False))


def test_a_refusal_points_to_the_next_bad_rows_too(desk):
    columns = {"n": "integer", "on": "date"}
    few = desk.refusal("n,on\nx,2025-01-01\n1,2025-01-01\n2,soon\n3,2025-01-01,more\n", columns)
    assert few.startswith("in/a.csv, line 2: column n: 'x' is not a number.")
    assert "See also lines 4 (on), 5. 3 of 4 rows can't be read." in few
    assert "11 (n). At least 11 rows can't be read." in desk.refusal("n,on\n" + "x,2025-01-01\n" * 500, columns)
