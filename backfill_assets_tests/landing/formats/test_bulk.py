"""A large CSV file is normalized in bulk, and must come out just as it would row by row."""

from itertools import chain

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backfill_assets.landing.formats import delimited, normalize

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
    delimiter, end = draw(st.sampled_from(",;\t")), draw(st.sampled_from(["\n", "\r\n", "\r"]))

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
    delivery, results = desk.deliver(text), []
    for least in (0, 2**30):
        monkeypatch.setattr(delimited, "BULK_BYTES", least)
        refused = desk.read([delivery], columns, format=format, bad_rows=bad, **source)
        tables = (desk.query(f"SELECT COLUMNS(*)::VARCHAR FROM {t} ORDER BY ALL") for t in ("incoming", "quarantine"))
        results.append((refused, *tables))
    assert results[0] == results[1]


@pytest.mark.parametrize("bad", ["x;oops;31.01.2025 10:00", "x;1", "Total;1,5;"])
def test_in_a_large_local_file_only_the_bad_row_goes_row_by_row(desk, monkeypatch, bad):
    rows = [f"o{n};1.{n % 1000:03},50;{n % 28 + 1}/02/2025 9:{n % 60:02}:{n % 59:02}" for n in range(10_000)]
    seen, write_copy = [], normalize.write_copy

    def watched(rest, *arguments):
        seen.extend(rest.records)
        write_copy(rest._replace(records=seen), *arguments)

    monkeypatch.setattr(normalize, "write_copy", watched)
    text = "\n".join(["February", "id;amount;at", *rows, bad])
    read = desk.rows(text, {"id": "text", "amount": "decimal(9,2)", "at": "timestamp"}, bad_rows="1")
    assert read == [
        (f"o{n}", f"1{n % 1000:03}.50", f"2025-02-{n % 28 + 1:02} 09:{n % 60:02}:{n % 59:02}") for n in range(10_000)
    ]
    assert [number for number, _ in seen] == [10_001] and desk.query("SELECT line FROM quarantine") == [(10_003,)]
