"""What a pandas model is given, and how what it returns is stored."""

from datetime import date, datetime
from decimal import Decimal

import pytest

HEAD = "from datetime import *\nfrom decimal import Decimal\nimport numpy as np\nimport pandas as pd\n"


def declare(till, body, reads="days", **columns):
    till.write("models/mart/out.py", f"{HEAD}def model({reads}):\n    return {body}\n")
    till.configure(end="2025-01-01", models={"mart.out": {"build": "unpartitioned", "columns": columns}})


def test_small_whole_numbers_do_not_wrap_round(till):
    numbers = "50000 AS n, NULL::INTEGER AS gap, 200::UTINYINT AS tiny UNION ALL SELECT 50000, 50000, 200::UTINYINT"
    till.declare("mart.numbers", f"SELECT {numbers}", build="unpartitioned")
    body = "mart_numbers.assign(n=lambda t: t.n * t.n, gap=lambda t: t.gap * t.gap, tiny=lambda t: t.tiny - 201)"
    declare(till, body, "mart_numbers", n="bigint", gap="bigint", tiny="integer")
    till.run()
    assert till.rows("FROM mart.out ORDER BY gap") == [(2_500_000_000, 2_500_000_000, -1), (2_500_000_000, None, -1)]


def test_cells_are_stored_as_their_values(till):
    till.configure(timezone="Asia/Tokyo")
    late = "datetime(2025, 1, 1, 23, tzinfo=timezone.utc)"
    cases = [
        ("{'a': None, 'b': [True, Decimal('0.10')]}", "json", '{"a":null,"b":[true,0.10]}'),
        ('[np.int64(1), np.nan, date(2025, 1, 1), "it\'s"]', "json", '[1,null,"2025-01-01","it\'s"]'),
        ("np.array([1, 2])", "json", "[1,2]"),
        ("{'b', 'a'}", "text", '["a","b"]'),
        ("True", "json", "true"),
        ("'{\"a\": 1}'", "json", '{"a": 1}'),
        ("Decimal('1E+2')", "text", "100"),
        ("Decimal('12345678901234567890.12')", "decimal(38,2)", Decimal("12345678901234567890.12")),
        ("2**53 + 1", "bigint", 2**53 + 1),
        ("pd.NA", "integer", None),
        (late, "timestamp", datetime(2025, 1, 2, 8)),
        (late, "date", date(2025, 1, 2)),
    ]
    cells = [f"pd.Series([{cell}], dtype=object)" for cell, _, _ in cases]
    cases += [
        (f"pd.Series([{late}])", "timestamp", datetime(2025, 1, 2, 8)),
        ("pd.Series([2**53 + 1], dtype='Int64')", "bigint", 2**53 + 1),
        ("pd.Series([pd.Period('2025-01')])", "text", "2025-01"),
        ("pd.cut(pd.Series([5]), [0, 10])", "text", "(0, 10]"),
    ]
    cells += [cell for cell, _, _ in cases[len(cells) :]]
    body = "pd.DataFrame({" + ", ".join(f"'c{n}': {cell}" for n, cell in enumerate(cells)) + "})"
    declare(till, body, **{f"c{n}": kind for n, (_, kind, _) in enumerate(cases)})
    till.run()
    assert till.rows("FROM mart.out") == [tuple(stored for _, _, stored in cases)]


@pytest.mark.parametrize(
    ("cell", "kind", "told"),
    [
        ("[1]", "integer", "column c has a list. Declare the column as json"),
        ("b'x'", "text", "column c has a value of type bytes"),
        ("{'a': object()}", "json", "column c has a value of type object"),
        ("float(2**53 + 1)", "bigint", "floats too large to be exact"),
        ("2_500_000_000", "integer", "out of range"),
    ],
)
def test_a_cell_that_its_column_cannot_hold_fails_the_build(till, cell, kind, told):
    declare(till, f"pd.DataFrame({{'c': [{cell}]}})", c=kind)
    assert told in till.run("--kind", "coverage", code=1)["findings"][0]["message"]


def test_a_pandas_model_reads_a_view(till):
    till.declare("shared.doubled", "SELECT amount * 2 AS amount FROM staging.sales", build="view")
    declare(till, "shared_doubled", "shared_doubled", amount="integer")
    till.run()
    assert till.rows("FROM mart.out") == [(2,)]
