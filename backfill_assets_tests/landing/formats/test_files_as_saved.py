"""One table, saved in many ways, gives the same rows."""

import gzip
import io
import json
from datetime import datetime

import openpyxl
import pytest

COLUMNS = {"order_id": "text", "name": "text", "amount": "decimal(18,2)", "at": "timestamp"}
CLEAN = "order_id,name,amount,at\n007,Zoë,1234.50,2025-01-14 13:05:00\n008,NA,,2025-02-03 00:00:00\n"
ROWS = [("007", "Zoë", "1234.50", "2025-01-14 13:05:00"), ("008", "NA", None, "2025-02-03 00:00:00")]
OBJECTS = [
    {"Order ID": "007", "name": "Zoë", "amount": 1234.5, "at": "2025-01-14T13:05:00"},
    {"Order ID": "008", "name": "NA", "at": "2025-02-03"},
]
CELLS = [list(COLUMNS), ["007", "Zoë", 1234.5, datetime(2025, 1, 14, 13, 5)], ["008", "NA", None, datetime(2025, 2, 3)]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(desk, query):
    desk.db.sql(query).write_parquet(str(file := desk.folder.parent / "made.parquet"))
    return file.read_bytes()


SAVED = {
    "clean": CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";").replace("1234.50", "1.234,5"),
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "space after commas": CLEAN.replace(",", ", "),
    "header spelling": CLEAN.replace("order_id,name", " Order ID,NAME "),
    "reordered": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "title rows": "Orders; January\nName,Export 7\n\n" + CLEAN,
    "blank rows": CLEAN.replace("008", "\n  \n,,,\n008") + ",,,\n",
    "bare separators": CLEAN + ",,,\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "N/A": CLEAN.replace("NA,,", "NA,N/A,"),
    "us spelling": 'order_id,name,amount,at\n007,Zoë,"$1,234.50",1/14/2025 1:05 PM\n008,NA,,2/3/2025\n',
    "json": json.dumps(OBJECTS, indent=1),
    "json from an api": json.dumps({"links": [], "data": OBJECTS, "next": None}),
    "json lines": "".join(json.dumps(each) + "\n" for each in OBJECTS),
    "xlsx": workbook(Notes=[["About this report"]], Data=[["Orders"], [], *CELLS]),
}


@pytest.mark.parametrize("saved", SAVED)
def test_same_rows(desk, saved):
    assert desk.rows(SAVED[saved], COLUMNS, day="at") == ROWS
    assert desk.query("SELECT _row, _extra FROM incoming ORDER BY _row") == [(1, None), (2, None)]


def test_all_of_them_in_one_call(desk):
    deliveries = [desk.deliver(content) for content in SAVED.values()]
    assert desk.read(deliveries, COLUMNS) == {}
    found = desk.query("SELECT _batch, _row, COLUMNS('^[^_]')::VARCHAR FROM incoming ORDER BY 1, 2")
    assert found == [(each.batch, n, *row) for each in deliveries for n, row in enumerate(ROWS, 1)]


def test_rows_of_large_files_are_numbered_in_file_order(desk):
    deliveries = [desk.deliver("n,pad\n" + "".join(f"{n},{'x' * 60}\n" for n in range(1, 200_001))) for _ in range(2)]
    desk.db.execute("SET preserve_insertion_order = false")
    assert desk.read(deliveries, {"n": "integer"}) == {}
    assert desk.query("SELECT count(*) FILTER (n = _row) FROM incoming") == [(400_000,)]
    assert desk.query("SELECT current_setting('preserve_insertion_order')") == [(False,)]


def test_parquet_keeps_its_values_whatever_its_types(desk):
    content = parquet(
        desk,
        "SELECT 17850.0 id, 1.5::DOUBLE amount, TIMESTAMPTZ '2025-07-01 23:30:00+00' AS at, encode('Zoë') AS name",
    )
    columns = {"id": "bigint", "amount": "decimal(9,2)", "at": "timestamp", "name": "text"}
    rows = desk.rows(content, columns, zone="Europe/London", format={"decimal": ","})
    assert rows == [("17850", "1.50", "2025-07-02 00:30:00", "Zoë")]


def test_parquet_is_not_rounded(desk):
    message = desk.refusal(parquet(desk, "FROM (VALUES (1.5), (1.005)) t(v)"), {"v": "decimal(9,2)"})
    assert "record 2: column v: '1.005' would be rounded" in message


def test_parquet_with_a_damaged_column_name_is_refused(desk):
    content = parquet(desk, "SELECT 1 AS amount").replace(b"amount", b"am\xffunt")
    assert "Parquet data is cut short or damaged" in desk.refusal(content, {"amount": "integer"})


def test_parquet_files_of_one_header_may_differ_in_type(desk):
    deliveries = [desk.deliver(parquet(desk, f"SELECT {value} AS v")) for value in ("1", "2.25", "'3.5'")]
    assert desk.read(deliveries, {"v": "decimal(9,2)"}) == {}
    assert desk.query("SELECT _batch, _row, v::VARCHAR FROM incoming") == [
        (1, 1, "1.00"),
        (2, 1, "2.25"),
        (3, 1, "3.50"),
    ]


def test_nested_values_are_json(desk):
    assert desk.rows(parquet(desk, "SELECT {a: [1, 2]} AS v"), {"v": "json"}) == [('{"a":[1,2]}',)]
    assert desk.rows('[{"v": {"a": 1.10}}, {"v": "12"}]', {"v": "json"}) == [('{"a":1.10}',), ('"12"',)]


def test_json_numbers_keep_every_digit_and_ignore_the_decimal_setting(desk):
    content = '{"v": 12345678901234567890.123}\n{"v": 1.234}\n{"v": "1.234"}\n'
    rows = desk.rows(content, {"v": "decimal(38,3)"}, format={"decimal": ","})
    assert rows == [("12345678901234567890.123",), ("1.234",), ("1234.000",)]


def test_a_workbooks_binary_noise_is_not_a_digit(desk):
    assert desk.rows(workbook(A=[["v"], [0.1 + 0.2]]), {"v": "decimal(9,2)"}) == [("0.30",)]


def test_two_sheets_that_fit_need_a_setting(desk):
    content = workbook(Jan=CELLS, Feb=CELLS[:2])
    assert "Jan and Feb could each hold the table. Name one in `format.sheet`" in desk.refusal(content, COLUMNS)
    assert desk.rows(content, COLUMNS, format={"sheet": "Feb"}) == ROWS[:1]
    assert "Did you mean Feb?" in desk.refusal(content, COLUMNS, format={"sheet": "Febr"})


def test_a_formula_with_no_result_is_not_a_null(desk):
    assert "cell B2 was never calculated" in desk.refusal(workbook(A=[["a", "b"], [1, "=A2*2"]]), {"b": "integer"})


def test_another_script_is_read_as_declared(desk):
    city = "Київ"
    content = f"v\n{city}\n".encode("cp1251")
    assert "line 2: the text is not in the utf-8 encoding" in desk.refusal(
        content, {"v": "text"}, format={"encoding": "utf-8"}
    )
    assert desk.rows(content, {"v": "text"}, format={"encoding": "cp1251"}) == [(city,)]
    assert "not a text encoding" in desk.refusal(content, {"v": "text"}, format={"encoding": "base64"})


def test_text_stays_as_written(desk):
    content = 'a,b\n 007 ,""\nNA,\n"x ""y""\r\nz",=1+1\n'
    expected = [(" 007 ", ""), ("NA", None), ('x "y"\r\nz', "=1+1")]
    assert desk.rows(content, {"a": "text", "b": "text"}) == expected
    assert desk.rows("Title\n" + content, {"a": "text", "b": "text"}) == expected


@pytest.mark.parametrize(("content", "name"), [("v\n", "a.csv"), ("v", "a.csv"), ("[]", "a.json"), ("", "a.jsonl")])
def test_a_delivery_may_have_no_rows(desk, content, name):
    assert desk.rows(content, {"v": "integer"}, name) == []


@pytest.mark.parametrize("title", [b"", b"A title\n"])
def test_csv_spectrum(desk, shared_data, title):
    cases = sorted((shared_data / "csv-spectrum" / "csvs").iterdir())
    assert len(cases) == 11
    for case in cases:
        expected = json.loads((case.parents[1] / "json" / f"{case.stem}.json").read_bytes())
        rows = desk.rows(title + case.read_bytes(), dict.fromkeys(expected[0], "text"))
        assert rows == [tuple(row.values()) for row in expected], case.name
