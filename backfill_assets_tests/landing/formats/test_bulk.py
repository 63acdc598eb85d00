"""A large file is normalized in bulk, and must come out just as it would row by row."""

import json
from datetime import datetime
from itertools import chain
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backfill_assets.landing.formats import blocks, markup, normalize, unpack
from backfill_assets_tests.landing.formats import generated
from backfill_assets_tests.landing.formats.test_files_as_saved import workbook

pytestmark = pytest.mark.thorough

NUMBERS = [
    ["1", "-20", "007", "1.5", "12.50", "1,234.5", "12.0", "1e2", "$5", "(7.25)"],
    ["1", "-20", "1,5", "12,50", "1.234,5", "12,0", "1 234,5", "5 €", "0,123", "\uff11\uff0c\uff15"],
    ["1", "1.234", "1,234", "0.123", "1,234,567", "1.234.567", "01.234,5", "99999999999", "NA", " 3", "x", "0"],
]
DAYS = [
    ["2025-01-31", "2025-02-01", "2025/2/1", "20250201", "1 Feb 2025", "31.01.2025", "01.02.2025"],
    ["31/01/2025", "01/02/2025", "1/2/25"],
    ["01/31/2025", "01/02/2025", "Feb 1, 2025"],
    ["01/02/2025", "30/02/2025", "01/01/1900", " 01/01/1900", "null"],
]
CLOCKS = [
    *("", " 00:00", " 00:30", " 9:05", " 09:41:07", "T02:30:00", " 12:15 AM", " 13:15 pm", " 24:00", " 24:10"),
    *(" 10:30.5", " 10:31:75", " 10:32:05.25", " 10:33:05.25", " 23:59:59+05:30", " 23:01+05:45", " 10:305"),
]
TEXTS = [
    "a",
    "",
    '""',
    " b ",
    '"q""q"',
    '"two\nlines"',
    '"x\n1;2;3;4;5\ny"',
    'in"side',
    '"a" "b"',
    "Total",
    "\ufeffé",
    "-",
]
LINES = ["", "short", ";;;;", ",,,,", "Total;1,5;;;", "Total,1.5,,,", "a;1;;;;;", "a,1,,,,,x", '"never closed']


@st.composite
def files(draw):
    delimiter, end = draw(st.sampled_from(",;\t")), draw(st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]))

    def some(*choices):  # Few of each, so that they repeat.
        return st.sampled_from(draw(st.lists(st.sampled_from(choices), min_size=2, max_size=4)))

    def quoted(text):
        return f'"{text}"' if delimiter in text else text

    numbers, days = (draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=2)) for kinds in (NUMBERS, DAYS))
    number, day, clock = some("", *chain(*numbers)).map(quoted), some("", *chain(*days)), some(*CLOCKS)
    moment = st.tuples(day, clock).map("".join).map(quoted)
    varied = [some(*TEXTS), number, number, day.map(quoted), moment]
    usual = [st.just(text) for text in ("a", "1", "2", "2025-01-31", "2025-01-31 10:00:00")]
    chosen = draw(st.sets(st.integers(0, 4), min_size=1, max_size=2))  # With more, nearly every row would be bad.
    row = st.tuples(*((varied if at in chosen else usual)[at] for at in range(5))).map(delimiter.join)
    rows = draw(st.lists(st.one_of(row, row.map(str), row.map(str.lstrip), some(*LINES)), min_size=4, max_size=14))
    title = draw(st.sampled_from([[], [], ["Sales report", ""]]))
    return end.join([*title, delimiter.join(["id", "amount", "units", "on", "at"]), *rows]) + draw(some(end, ""))


FORMATS = st.fixed_dictionaries(
    {},
    optional={
        "decimal": st.sampled_from(".,"),
        "date_order": st.sampled_from(["dmy", "mdy"]),
        "years_from": st.just(1950),
        "nulls": st.just(["0", "-", "01/01/1900 09:41:07", "01/01/1900 00:00"]),
        "leading_zeros": st.just("refuse"),
        "round": st.just(True),
    },
)
SOURCES = st.sampled_from(
    [
        {},
        {"day": "on"},
        {"day": "at", "timezone": "Europe/Berlin"},
        {"kind": "changes", "key": ["id"], "day": "on", "deleted_when": "units = 1"},
    ]
)
MOMENTS = st.sampled_from(["timestamp", "timestamptz", {"type": "timestamp", "format": "%d/%m/%Y %H:%M"}, "date"])


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    files(),
    FORMATS,
    SOURCES,
    MOMENTS,
    st.sampled_from(["decimal(9,3)", "double"]),
    st.sampled_from(["100%", "50", "2"]),
)
def test_bulk_gives_the_rows_and_refusals_that_row_by_row_gives(desk, monkeypatch, text, format, source, at, kind, bad):
    columns = {"id": "text", "amount": kind, "units": "integer", "on": "date", "at": at}
    monkeypatch.setattr(unpack, "PIECE", 70)
    compare(desk, monkeypatch, text, text, columns=columns, format=format, bad_rows=bad, **source)


@pytest.mark.parametrize("seed", range(20))
def test_json_in_bulk_is_json_row_by_row(desk, monkeypatch, seed):
    monkeypatch.setattr(blocks, "RECORDS", 7)
    text = generated.json_file(Random(seed))
    compare(desk, monkeypatch, text, text, **generated.source(Random(seed)))


@pytest.mark.parametrize("seed", range(20))
def test_a_sheet_read_by_pattern_is_what_the_xml_parser_reads(desk, monkeypatch, seed):
    monkeypatch.setattr(markup, "PIECE_BYTES", 300 + 40 * seed)
    plain, parsed = (
        generated.workbook(Random(seed), prologue) for prologue in ("", "<!-- No patterns after this. -->")
    )
    compare(desk, monkeypatch, plain, parsed, **generated.source(Random(seed)))


@pytest.mark.parametrize("unit", ["epoch", "epoch_ms", "epoch_us"])
@pytest.mark.parametrize("kind", ["timestamp", "timestamptz"])
def test_unix_time_is_the_same_in_sql_and_in_python(desk, monkeypatch, kind, unit):
    counts = ["0", "007", "-1", "1.5", "1743296400", *("9" * digits for digits in range(9, 21))]
    text = "\n".join(["Title", "at", *counts])
    source = {"zone": "Europe/London", "timezone": "Asia/Kolkata", "bad_rows": "100%"}
    compare(desk, monkeypatch, text, text, columns={"at": {"type": kind, "format": unit}}, **source)


def compare(desk, monkeypatch, in_bulk, row_by_row, **source):
    results = []
    for least, content in ((0, in_bulk), (2**30, row_by_row)):
        monkeypatch.setattr(blocks, "BULK_BYTES", least)
        refused = desk.read([desk.deliver(content)], **source)
        queries = (
            f"SELECT COLUMNS(* EXCLUDE _batch)::VARCHAR FROM {t} ORDER BY ALL" for t in ("incoming", "quarantine")
        )
        results.append((list(refused.values()), *map(desk.query, queries)))
    assert results[0] == results[1]


@pytest.fixture
def seen(monkeypatch):
    """The records that go row by row."""
    seen, write_copy = [], normalize.write_copy

    def watched(rest, *arguments):
        seen.extend(rest.records)
        write_copy(rest._replace(records=seen), *arguments)

    monkeypatch.setattr(normalize, "write_copy", watched)
    return seen


@pytest.mark.parametrize("saved", ["lines", "document", "workbook"])
def test_in_large_json_or_a_large_workbook_only_the_bad_row_goes_row_by_row(desk, seen, saved):
    rows = [[f"o{n}", 1.005 if n == 5000 else n + 0.25, datetime(2025, 2, 1, n % 24, n % 60)] for n in range(8000)]
    columns = {"id": "text", "amount": "decimal(9,2)", "at": "timestamp"}
    objects = [json.dumps(dict(zip(columns, row, strict=True)), default=str) for row in rows]
    content = "\n".join(objects) if saved == "lines" else f"[{','.join(objects)}]"
    content = workbook(A=[list(columns), *rows]) if saved == "workbook" else content
    read = desk.rows(content, columns, bad_rows="1", format={"decimal": ","})
    assert read == [tuple(map(str, row)) for row in rows if row[1] != 1.005]
    assert [number for number, _ in seen] == [5001]


@pytest.mark.parametrize("bad", ["x;oops;31.01.2025 10:00", "x;1", "Total;1,5;"])
def test_in_a_large_local_file_only_the_bad_row_goes_row_by_row(desk, seen, bad):
    rows = [f"o{n};1.{n % 1000:03},50;{n % 28 + 1}/02/2025 9:{n % 60:02}:{n % 59:02}" for n in range(10_000)]
    text = "\n".join(["February", "id;amount;at", *rows, bad])
    read = desk.rows(text, {"id": "text", "amount": "decimal(9,2)", "at": "timestamp"}, bad_rows="1")
    assert read == [
        (f"o{n}", f"1{n % 1000:03}.50", f"2025-02-{n % 28 + 1:02} 09:{n % 60:02}:{n % 59:02}") for n in range(10_000)
    ]
    assert [number for number, _ in seen] == [10_001] and desk.query("SELECT line FROM quarantine") == [(10_003,)]


def test_large_json_with_two_spellings_of_a_key_is_read_in_bulk(desk, seen):
    lines = [json.dumps({"id": f"o{n}", "units" if n < 4000 else "Units": n}) for n in range(8000)]
    read = desk.rows("\n".join(lines), {"id": "text", "units": "integer"})
    assert read == [(f"o{n}", str(n)) for n in range(8000)] and not seen


def test_partial_updates_go_row_by_row_and_are_not_copied_first(desk, seen, monkeypatch):
    monkeypatch.delattr(blocks, "spool")
    text = "\n".join(json.dumps({"id": f"o{n}", "units": n}) for n in range(8000))
    desk.rows(text, {"id": "text", "units": "integer"}, kind="changes", key=["id"], partial_updates=True)
    assert len(seen) == 8000
