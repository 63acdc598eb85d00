"""Adding, renaming, removing and editing models, SQL and pandas alike."""

from decimal import Decimal

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

CORRECT = ("--kind", "correction")
PANDAS = """
    def model(staging_sales):
        return staging_sales.assign(amount=staging_sales["amount"] * {})[["day", "amount"]]
"""


def tables(project):
    return {name for (name,) in project.rows("SELECT view_name FROM duckdb_views() WHERE schema_name = 'mart'")}


@pytest.mark.quick
def test_models_come_and_go_and_earlier_releases_keep_them(till):
    till.run()
    till.model("mart.first", "SELECT day, amount FROM staging.sales")
    till.run()
    assert len(till.by_day("mart.first")) == 10

    (till.root / "models/mart/first.sql").rename(till.root / "models/mart/second.sql")
    renamed = till.run(*CORRECT)["release"]
    assert tables(till) == {"second"}

    (till.root / "models/mart/second.sql").unlink()
    assert "mart.second is waiting" in till.run()["notes"][0]
    till.run(*CORRECT)
    assert tables(till) == set()
    assert till.at(2, "FROM mart.first ORDER BY 1") == till.at(renamed, "FROM mart.second ORDER BY 1") != []

    till.do("rollback", "--to", 2, "--by", "ana", "--reason", "a dashboard reads it")
    assert tables(till) == {"first"}


def test_columns_come_and_go_and_earlier_releases_keep_their_shape(till):
    shapes = ["amount", "amount, id", "amount AS usd, id", "amount::DECIMAL(9, 4) AS usd"]
    till.model("mart.copy", "FROM mart.sales")
    for columns in shapes:
        till.model("mart.sales", f"SELECT day, {columns} FROM staging.sales")
        till.run(*CORRECT)
    first = "SELECT COLUMNS(* EXCLUDE day)::VARCHAR FROM mart.copy ORDER BY day LIMIT 1"
    assert [till.at(release, first)[0] for release in (1, 2, 3, 4)] == [
        {"amount": "1.00"},
        {"amount": "1.00", "id": "s1"},
        {"usd": "1.00", "id": "s1"},
        {"usd": "1.0000"},
    ]


def test_a_column_added_from_a_date_is_null_before_it(till):
    till.model("mart.sales", "SELECT day, amount FROM staging.sales")
    till.run()
    till.model("mart.sales", "SELECT day, amount, id FROM staging.sales")
    till.run("--from", january(10))
    assert till.by_day("mart.sales", "id") == dict.fromkeys(range(1, 10)) | {10: "s10"}


def test_a_view_is_not_stored_and_editing_it_edits_the_models_that_read_it(till):
    till.declare("shared.large", "FROM staging.sales WHERE amount > 8 -- a comment at the end", build="view")
    till.declare("shared.net", "SELECT day, amount - 1 AS amount FROM shared.large;", build="view")
    till.model("mart.net", "FROM shared.net")
    assert till.run()["changed"].keys() == {"raw.sales", "staging.sales", "mart.net"}
    till.model("shared.large", "FROM staging.sales WHERE amount > 7")
    assert till.run(*CORRECT)["changed"] == {"mart.net": [january(8)]}
    assert till.by_day("mart.net") == {8: 7, 9: 8, 10: 9}


def test_a_scratch_run_shows_the_diff_and_writes_nothing(stocked):
    stocked.model(
        "mart.daily", "SELECT day, region, count(*) AS orders, sum(usd) * 2 AS revenue FROM mart.orders GROUP BY ALL"
    )
    before = sorted((stocked.root / ".backfill/store").rglob("*")), stocked.do("query", "FROM ops.audit_log")
    tried = stocked.cli("run", "--scratch")
    assert tried.code == 3 and "| " in tried.out and "revenue" in tried.out
    assert (sorted((stocked.root / ".backfill/store").rglob("*")), stocked.do("query", "FROM ops.audit_log")) == before
    assert stocked.revenue() == 2000


class TestPandas:
    @pytest.fixture
    def till(self, till):
        till.write("models/mart/scaled.py", PANDAS.format(2))
        till.configure(models={"mart.scaled": {"columns": {"day": "date", "amount": "decimal(22,2)"}}})
        return till

    def test_decimals_stay_exact_and_nulls_stay_null(self, till):
        till.write("models/mart/scaled.py", "def model(staging_sales):\n    return staging_sales[['day', 'amount']]")
        till.sell({1: "123456789012345678.91", 2: ""})
        till.run()
        assert till.by_day("mart.scaled") == till.by_day("staging.sales")
        assert till.by_day("mart.scaled")[1] == Decimal("123456789012345678.91")

    def test_a_day_with_no_rows_is_built_too(self, till):
        till.run()
        till.next_day()
        assert till.run()["status"] == "published"

    def test_the_schedule_keeps_the_published_code_until_a_person_releases_the_edit(self, till):
        till.run()
        till.write("models/mart/scaled.py", PANDAS.format(3))
        till.sell({11: 11, 1: 100})
        till.next_day()
        assert "mart.scaled is waiting" in till.run()["notes"][0]
        assert till.by_day("mart.scaled") == {day: 2 * amount for day, amount in till.by_day("staging.sales").items()}

        till.run(*CORRECT)
        assert till.by_day("mart.scaled") == {day: 3 * amount for day, amount in till.by_day("staging.sales").items()}
        assert till.at(2, "SELECT max(amount) AS most FROM mart.scaled") == [{"most": 200}]

    def test_comments_and_docstrings_are_no_edit(self, till):
        till.run()
        till.write("models/mart/scaled.py", '    """Doubles."""\n' + PANDAS.format("2  # twice\n        "))
        assert till.run(*CORRECT)["status"] == "unchanged"

    def test_it_meets_the_same_checks_as_sql(self, till):
        till.write("models/mart/scaled.py", PANDAS.format('staging_sales["amount"].cumsum()'))
        till.configure(models={"mart.scaled": {"key": "amount"}})
        till.sell({1: 0, 2: 0})
        assert findings(till.run(*CORRECT, code=1), "fail") == {"window", "key_unique"}

    def test_an_exception_names_its_line_and_sets_aside_only_its_day(self, till):
        till.write("models/mart/scaled.py", PANDAS.format('(1 / (staging_sales["amount"] - 5))'))
        [fault] = [each for each in till.run(code=1)["findings"] if each["status"] == "fail"]
        assert fault["days"] == [january(5)] and fault["message"].startswith("models/mart/scaled.py:2: DivisionByZero")
        assert len(till.by_day("mart.scaled")) == 9

    def test_what_it_prints_stays_out_of_the_json(self, till):
        till.write("models/mart/scaled.py", PANDAS.format("(print('debugging') or 2)"))
        assert till.run()["status"] == "published"

    def test_a_fraction_is_not_rounded_into_an_integer_column(self, till):
        till.configure(models={"mart.scaled": {"columns": {"amount": "integer"}}})
        till.sell({3: "0.25"})
        assert "amount" in str(till.run(*CORRECT, code=1)["findings"])

    @pytest.mark.parametrize(
        ("file", "line", "factor"),
        [("rates.py", "import rates", "rates.FACTOR"), ("lib/rates.py", "from lib.rates import FACTOR", "FACTOR")],
    )
    def test_an_edit_to_project_code_that_it_imports_is_an_edit_to_the_model(self, till, file, line, factor):
        till.write(file, "FACTOR = 2")
        till.write("models/mart/scaled.py", f"    {line}\n{PANDAS.format(factor)}")
        till.run()
        till.write(file, "FACTOR = 3")
        assert "mart.scaled is waiting" in till.run()["notes"][0]
        till.run(*CORRECT)
        assert till.by_day("mart.scaled") == {day: 3 * amount for day, amount in till.by_day("staging.sales").items()}

    def test_a_relative_import_is_refused(self, till):
        till.write("models/mart/scaled.py", f"    from . import helpers\n{PANDAS.format(2)}")
        assert "scaled.py:1: a model is in no package" in till.do("run", code=2)["error"]

    def test_a_name_that_an_imported_file_lacks_is_named(self, till):
        till.write("lib/money.py", "")
        till.write("models/mart/scaled.py", f"    from lib.money import cents\n{PANDAS.format(2)}")
        assert "cannot import name 'cents'" in str(till.do("run", code=2))


def test_intervals_keep_their_sign_and_their_microseconds(stocked):
    waits = "-INTERVAL 90 MINUTE AS early, [INTERVAL 1 MICROSECOND] AS brief"
    stocked.model("mart.waits", f"SELECT day, {waits} FROM mart.daily")
    stocked.run()
    assert stocked.rows("SELECT DISTINCT early::TEXT, brief::TEXT FROM mart.waits") == [
        ("-01:30:00", "['00:00:00.000001']")
    ]
    stocked.do("verify", "--rebuild")


def test_types_that_parquet_lacks_are_published_exactly_and_pass_the_drill(stocked):
    values = {
        "TIMESTAMP_MS": "2025-01-02 03:04:05.678",
        "TIMESTAMP_S": "2025-01-02 03:04:05",
        "TIMETZ": "12:00:00+02",
        "BIT": "101",
        "BIGNUM": "1" * 50,
    }
    columns = ", ".join(f"'{value}'::{kind} AS as_{kind}" for kind, value in values.items())
    stocked.model("mart.odd", f"SELECT day, {columns} FROM mart.daily")
    stocked.run()
    assert stocked.rows("SELECT DISTINCT COLUMNS('as_')::TEXT FROM mart.odd") == [tuple(values.values())]
    stocked.do("verify", "--rebuild")


def test_a_misspelt_time_zone_in_a_model_fails_it_by_name(stocked):
    stocked.model("mart.local", "SELECT day, timezone('Europe/Pariss', day::TIMESTAMP) AS began FROM mart.daily")
    result = stocked.cli("run")
    assert (result.code, "models/mart/local.sql:1" in result.text, "Pariss" in result.text) == (1, True, True)
    assert stocked.revenue() == 2000
