"""Spellings of keys, dates and numbers that vary within one feed, and parsers that meet any text."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backfill_assets.core.reading import Column, Format
from backfill_assets.landing.formats import datetimes, numbers
from backfill_assets.landing.formats.table import BadValue, TextRecord, TextTable, TypedText
from backfill_assets.landing.formats.values import FileNotation, parser_for
from backfill_assets.project.patterns import COUNTS, format_fault
from backfill_assets_tests.sandbox import Sandbox

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize(
    ("records", "right"),
    [
        (['"netAmount":1', '"net_amount":2'], ["1", "2"]),
        (['"netAmount":1', '"NetAmount":2', '"net":3'], ["1", "2", "3"]),
        (['"netAmount":1,"net_amount":null', '"netAmount":2,"net_amount":2'], ["1", "2"]),
        (['"_net_amount":7,"net_amount":1', '"_net_amount":8'], ["1", None]),
    ],
)
def test_spellings_of_a_json_key_are_one_column_unless_they_disagree(desk, records, right):
    text = "".join(f"{{{record}}}\n" for record in records)
    columns = {"net_amount": {"type": "integer", "aliases": ["net"]}}
    assert desk.rows(text, columns, "a.jsonl") == [(value,) for value in right]


@pytest.mark.parametrize(
    ("unit", "count", "right"),
    [
        ("epoch_us", "1740560400123456", "2025-02-26 09:00:00.123456"),
        ("epoch_ns", "1740560400123456000", "2025-02-26 09:00:00.123456"),
        ("epoch_us", "-1", "1969-12-31 23:59:59.999999"),
        ("epoch_days", "20145", "2025-02-26 00:00:00"),
    ],
)
def test_counted_time(desk, unit, count, right):
    assert desk.rows(f"at\n{count}\n", {"at": {"type": "timestamp", "format": unit}}) == [(right,)]


def test_nanoseconds_are_cut_only_when_asked_and_never_into_the_next_day(desk):
    text, columns = "at\n1740614399999999999\n", {"at": {"type": "timestamp", "format": "epoch_ns"}}
    assert "finer than a microsecond" in desk.refusal(text, columns)
    assert desk.rows(text, columns, format={"round": True}) == [("2025-02-26 23:59:59.999999",)]


@pytest.mark.parametrize("pattern", ["epoch_micros", "YYYY-MM-DD", "%Q", "%d/%d/%Y", "%d/%m", "base64"])
def test_a_format_that_is_no_format_is_refused_before_any_file_is_blamed(shop, pattern):
    shop.configure(sources={"orders": {"columns": {"ordered_on": {"type": "date", "format": pattern}}}})
    shop.deliver(("a", 1, 10))
    error = shop.run(code=2)["error"]
    assert "columns.ordered_on.format" in error and repr(pattern) in error


def test_a_time_needs_no_hour_in_its_format():
    assert format_fault("%M:%S", "time") is None


def started(folder, files):
    project = Sandbox(folder / "project", "2025-03-01")
    for name, text in files.items():
        project.write(f"../sales/{name}", text)
    assert project.cli("init", project.root, "--from", folder / "sales").code == 0
    project.run()
    return project


@pytest.mark.parametrize("rest", ["", "000", "000000", "123456789"])
def test_init_sees_that_unix_time_is_the_day(tmp_path, rest):
    project = started(tmp_path, {"a.jsonl": f'{{"id": 1, "created_by": 1740000000, "created": 1740560400{rest}}}\n'})
    assert project.rows("SELECT day, created_by FROM staging.sales") == [(date(2025, 2, 26), 1740000000)]


@pytest.mark.parametrize("full", ["2/24/2025 17:00", "2025-02-24T17:00:00"])
def test_init_reads_a_column_in_which_some_files_have_short_years(tmp_path, full):
    project = started(tmp_path, {"a.csv": f"n,seen\n1,{full}\n", "b.csv": "n,seen\n2,2/25/25 9:30\n"})
    assert project.rows("SELECT seen::VARCHAR FROM staging.sales ORDER BY n") == [
        ("2025-02-24 17:00:00",),
        ("2025-02-25 09:30:00",),
    ]


def test_init_does_not_guess_where_a_short_year_may_come_first(tmp_path):
    project = started(tmp_path, {"a.csv": "n,seen\n1,2025-02-24\n2,25-02-26\n"})
    assert project.rows("SELECT seen FROM staging.sales ORDER BY n") == [("2025-02-24",), ("25-02-26",)]


def test_a_leading_zero_is_refused_in_a_column_that_init_typed(tmp_path):
    project = started(tmp_path, {"a.csv": "agent,sold_on\n12,2025-02-24\n0,2025-02-24\n"})
    project.write("../sales/b.csv", "agent,sold_on\n007,2025-02-25\n")
    assert "'007' has a leading zero" in " ".join(project.cli("run").text.split())
    project.configure(sources={"sales": {"columns": {"agent": "text"}}})
    project.run_and_approve("--kind", "correction")
    assert project.rows("SELECT agent FROM staging.sales ORDER BY 1") == [("0",), ("007",), ("12",)]


@pytest.mark.parametrize("code", ["007", " 007", "-007", "+007", "00"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_leading_zero_is_seen_however_it_is_delivered(desk, name, code):
    text = f"n\n{code}\n" if name == "a.csv" else f'{{"n": "{code}"}}\n'
    assert "has a leading zero" in desk.refusal(text, {"n": "bigint"}, name, format={"leading_zeros": "refuse"})


def test_init_takes_two_spellings_of_a_json_key_for_one_column(tmp_path):
    project = started(tmp_path, {"a.jsonl": '{"id": 1, "netAmount": 1}\n{"id": 2, "net_amount": 2}\n'})
    assert project.rows("SELECT net_amount FROM staging.sales ORDER BY id") == [(1,), (2,)]


PIECES = [
    *"0123456789-+/.,: TZeE()'$%\u00a0\u0663\u00b2\uff11\0\n",
    "00",
    "12",
    "24",
    "60",
    "999",
    "2025",
    "0000",
    "9999",
]
PIECES += ["9" * 30, "1" * 5000, "Jan", "sept", "PM", "UTC", "e999", "e-999", "+23:59", "-24:00", "th", "Mon ", "=="]
PIECES += ["0001-01-01", "9999-12-31", "31/12/9999", "1/1/00", " 23:59:59", " 24:00", "T00:00:00", ".9999999"]
texts = st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text(max_size=12)
patterns = st.lists(st.sampled_from([*(f"%{code}" for code in "YymdHIpMSfzZjGVubQ%"), *"/ Z[\0%"]), max_size=5).map(
    "".join
)
TYPES = ["date", "time", "timestamp", "timestamptz", "integer", "bigint", "double", "decimal(5,2)", "decimal(38,38)"]
columns = st.builds(
    Column, type=st.sampled_from(TYPES), format=st.none() | st.sampled_from([*COUNTS, "base64"]) | patterns
)
formats = st.builds(
    Format,
    decimal=st.sampled_from([None, ".", ","]),
    date_order=st.sampled_from([None, "dmy", "mdy"]),
    years_from=st.sampled_from([None, 1000, 9900]),
    leading_zeros=st.sampled_from(["drop", "refuse"]),
    round=st.booleans(),
)
fuzz = settings(max_examples=400, derandomize=True, deadline=None, database=None)


@fuzz
@given(texts, texts, columns, formats, st.sampled_from([",", ";"]))
def test_any_text_gives_a_value_or_our_own_error(text, neighbour, column, format, delimiter):
    table = TextTable(("a",), lambda: iter([TextRecord(1, [text]), TextRecord(2, [neighbour])]), delimiter)
    for cell in (text, TypedText(text)):
        try:
            spelt = parser_for(column, FileNotation(table, [(0, column)], format)).normalize(cell)
        except BadValue as error:
            assert str(error).endswith(".")
        else:
            assert spelt is None or spelt.isascii()


@fuzz
@given(patterns | st.text(max_size=6), st.sampled_from(TYPES))
def test_any_format_is_accepted_or_explained(pattern, kind):
    assert format_fault(pattern, kind) != ""


@fuzz
@given(st.decimals(-(10**12), 10**12, places=2), st.datetimes())
def test_what_is_written_plainly_reads_back(number, moment):
    assert numbers.readings(f"{number:,}")["."] == Decimal(number)
    assert datetimes.readings(moment.isoformat())["dmy"] == moment
