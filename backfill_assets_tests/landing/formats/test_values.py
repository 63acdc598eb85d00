"""A value is read exactly, or refused with the setting that settles it."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

MONEY = "decimal(18,2)"


def column(*values, delimiter=","):
    return f"n{delimiter}v\n" + "".join(f'1{delimiter}"{value}"\n' for value in values)


def read(desk, kind, *values, delimiter=",", **settings):
    return [value for (value,) in desk.rows(column(*values, delimiter=delimiter), {"v": kind}, **settings)]


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("bigint", "17850.0", "17850"),
        ("bigint", "9007199254740993.0", "9007199254740993"),
        ("integer", "1,200", "1200"),
        ("integer", "1.2e3", "1200"),
        ("integer", " +12 ", "12"),
        ("integer", "NULL", None),
        (MONEY, "-.8", "-0.80"),
        (MONEY, "1.500", "1.50"),
        (MONEY, "(1,234.50)", "-1234.50"),
        (MONEY, "12.5-", "-12.50"),
        (MONEY, "\u22121\u00a0234,5 €", "-1234.50"),
        (MONEY, "1'234.5", "1234.50"),
        (MONEY, "12,34,567.00", "1234567.00"),
        ("decimal(38,10)", "1234567890123456789012345678.0000000001 ", "1234567890123456789012345678.0000000001"),
        ("double", "1e-300", "1e-300"),
        ("boolean", "Yes", "true"),
        ("boolean", "FALSE", "false"),
        ("time", "12:05 am", "00:05:00"),
        *(
            ("date", text, "2025-01-31")
            for text in ("20250131", "2025/1/31", "31/01/2025", "1/31/2025", "31-Jan-2025", "Fri, January 31st, 2025")
        ),
        ("date", "03.04.2025", "2025-04-03"),
        ("date", "2025-01-31T00:00:00", "2025-01-31"),
        ("timestamp", "2025-01-31 24:00:00", "2025-02-01 00:00:00"),
        ("timestamp", "2025-01-31T10:00:00.1234560+0530", "2025-01-31 04:30:00.123456"),
        ({"type": "date", "format": "%d/%m/%y"}, "03/04/25", "2025-04-03"),
        ({"type": "timestamp", "format": "excel"}, "45688.5", "2025-01-31 12:00:00"),
        ({"type": "timestamp", "format": "epoch_ms"}, "1738324800001", "2025-01-31 12:00:00.001"),
    ],
)
def test_read_exactly(desk, kind, text, expected):
    assert read(desk, kind, text) == [expected]


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        (MONEY, "1.005", "would be rounded by decimal(18,2)"),
        (MONEY, "1e-3", "would be rounded"),
        ("decimal(4,2)", "100", "too large"),
        (MONEY, "1,234", "could be 1234 or 1.234. Set `format.decimal`"),
        (MONEY, "12%", "is not a number"),
        (MONEY, "(12", "is not a number"),
        (MONEY, "-", "`format.nulls`"),
        ("integer", "1.5", "not a whole number"),
        ("integer", "2147483648", "too large for integer"),
        ("integer", "0x10", "is not a number"),
        ("integer", "1_000", "is not a number"),
        ("double", "1e999", "too large"),
        ("boolean", "2", "not true or false"),
        ("date", "03/04/2025", "could be 2025-04-03 or 2025-03-04. Set `format.date_order`"),
        ("date", "31/01/25", "two digits"),
        ("date", "2025-02-30", "is not a date"),
        ("date", "0000-01-01", "is not a date"),
        ("date", "infinity", "is not a date"),
        ("date", "45688", "`format: excel`"),
        ("date", "2025-01-31 10:00:00", "has a time of day"),
        ("timestamp", "2025-01-31 10:00:00 EST", "is not a timestamp"),
        ("timestamp", "2025-01-31 10:00:00.1234567", "finer than a microsecond"),
        ("json", "{oops", "not valid JSON"),
    ],
)
def test_refused_with_line_column_value_and_cause(desk, kind, text, cause):
    message = desk.refusal(column(text), {"v": kind})
    assert message.startswith(f"in/a.csv, line 2: column v: {text!r} ")
    assert cause in message


def test_a_later_value_settles_an_earlier_one(desk):
    assert read(desk, "date", "03/04/2025", "04/13/2025") == ["2025-03-04", "2025-04-13"]
    assert read(desk, MONEY, "1.200", "0,5") == ["1200.00", "0.50"]


def test_a_setting_settles_it(desk):
    assert read(desk, "date", "03/04/2025", "03.04.2025", format={"date_order": "mdy"}) == ["2025-03-04"] * 2
    assert read(desk, MONEY, "1.200", format={"decimal": ","}) == ["1200.00"]
    assert "does not fit `format.decimal`" in desk.refusal(column("1.5"), {"v": MONEY}, format={"decimal": ","})


def test_a_point_is_not_trusted_between_semicolons(desk):
    assert "could be 1.200 or 1200" in desk.refusal(column("1.200", delimiter=";"), {"v": MONEY})
    assert read(desk, MONEY, "1.200", "0.5", delimiter=";") == ["1.20", "0.50"]


def test_mixed_notations_refuse_the_file_whatever_the_allowance(desk):
    message = desk.refusal(column("13/01/2025", "01/14/2025"), {"v": "date"}, bad_rows="100%")
    assert "mixes two notations, as in '13/01/2025' and '01/14/2025'" in message


def test_rounding_on_request(desk):
    assert read(desk, MONEY, "1.005", "0.30000000000000004", format={"round": True}) == ["1.01", "0.30"]


def test_declared_nulls_replace_the_usual_ones_and_reach_text(desk):
    assert read(desk, "integer", "-999", "", format={"nulls": ["-999"]}) == [None, None]
    assert read(desk, "text", "NA", "", format={"nulls": ["NA"]}) == [None, ""]
    assert "'N/A' is not a number" in desk.refusal(column("N/A"), {"v": "integer"}, format={"nulls": ["-"]})


@pytest.mark.parametrize("title", ["", "Title\n"])
def test_timestamps_are_the_projects_wall_clock_with_a_twin_in_utc(desk, title):
    content = title + column("2025-10-26T00:30:00Z", "2025-10-26T01:30:00Z", "2025-07-01 20:00:00")
    desk.rows(content, {"v": "timestamp"}, key="v", zone="Europe/London", timezone="America/New_York")
    assert desk.query("SELECT v::VARCHAR, _utc_v::VARCHAR FROM incoming ORDER BY _row") == [
        ("2025-10-26 01:30:00", "2025-10-26 00:30:00"),
        ("2025-10-26 01:30:00", "2025-10-26 01:30:00"),
        ("2025-07-02 01:00:00", "2025-07-02 00:00:00"),
    ]


def test_a_wall_clock_is_in_the_projects_zone_unless_the_source_has_one(desk):
    london = {"zone": "Europe/London"}
    assert read(desk, "timestamp", "2025-03-30 01:30:00", **london) == ["2025-03-30 01:30:00"]
    assert read(desk, "timestamptz", "2025-07-01 12:00:00", **london) == ["2025-07-01 12:00:00+01"]
    assert read(desk, "timestamptz", "2025-07-01 12:00:00", timezone="UTC", **london) == ["2025-07-01 13:00:00+01"]


@pytest.mark.parametrize(("pattern", "text"), [("%d/%m/%Y %H:%MZ", "Z"), ("%d/%m/%Y %H:%M %Z", " UTC")])
def test_a_format_does_not_lose_utc(desk, pattern, text):
    kind = {"type": "timestamp", "format": pattern}
    assert read(desk, kind, f"01/07/2025 12:00{text}", zone="Europe/London") == ["2025-07-01 13:00:00"]


def outcome(desk, content, columns, **settings):
    refused = desk.read([desk.deliver(content)], columns, zone="Europe/London", bad_rows="100%", **settings)
    return bool(refused), desk.query("SELECT COLUMNS(* EXCLUDE _batch)::VARCHAR FROM incoming ORDER BY _row")


generated = settings(max_examples=80, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
NUMBERS = st.from_regex(r"-?[0159]{0,4}([.,][0059]{0,4})?(e-?[0-9])?", fullmatch=True)
MOMENTS = st.from_regex(
    r"(0000|2025)-(03|10)-(26|30|32)([ T](01|24):[036]0:[06]0(\.[01]{1,7})?(Z|[-+](01|24)(:30)?)?)?", fullmatch=True
)


# A title row keeps a file from DuckDB's scan, so these compare the shortcut with normalizing.
@generated
@given(
    st.tuples(st.sampled_from(["integer", MONEY, "decimal(5,3)", "double"]), st.lists(NUMBERS, max_size=2))
    | st.tuples(st.sampled_from(["date", "timestamp", "timestamptz"]), st.lists(MOMENTS, max_size=1)),
    st.sampled_from(",;"),
    st.sampled_from([None, ".", ","]),
)
def test_both_paths_give_the_same_values(desk, typed, delimiter, mark):
    content, columns = column(*typed[1], delimiter=delimiter), {"n": "text", "v": typed[0]}
    direct, normalized = (
        outcome(desk, title + content, columns, format={"decimal": mark}) for title in ("", "Title\n")
    )
    assert direct == normalized


@generated
@example([("", '"'), ("", '"')], "\r\n")
@given(st.lists(st.tuples(*[st.text('x ",\n\r', max_size=5)] * 2), max_size=2), st.sampled_from(["\n", "\r\n"]))
def test_both_paths_split_fields_alike(desk, rows, end):
    content, columns = "".join(",".join(row) + end for row in [("a", "b"), *rows]), {"a": "text", "b": "text"}
    assert outcome(desk, content, columns) == outcome(desk, "Title\n" + content, columns)
