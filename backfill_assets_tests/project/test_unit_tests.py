import pytest

TESTS = """
unit_tests:
  - name: sums by region
    model: mart.daily
    given:
      mart.orders:
        - {day: 2025-01-01, region: eu, usd: 1.5}
        - {day: 2025-01-01, region: eu, usd: 2}
        - {day: 2025-01-01, region: "o'; --"}
    expect:
      - {region: "o'; --", revenue: null}
      - {region: eu, revenue: REVENUE}
  - name: converts at the rate of its day
    model: mart.orders
    given:
      staging.orders: |
        id, ordered_on, amount
        a,  2025-01-01, 10
        b,  2025-01-03, 10
      staging.rates: |
        valid_from, rate
        2025-01-02, 1.1
    expect: |
      id, day,        usd
      a,  2025-01-01,
      b,  2025-01-03, 11
"""


def write(shop, revenue="3.50", *replacement):
    shop.write("tests/mart.yaml", TESTS.replace("REVENUE", revenue).replace(*replacement or ("", "")))


def test_they_pass_with_no_data_and_no_state(shop):
    write(shop)
    assert [test["status"] for test in shop.do("test")["tests"]] == ["pass", "pass"]
    assert [test["model"] for test in shop.do("test", "mart.orders")["tests"]] == ["mart.orders"]
    assert not (shop.root / ".backfill").exists()


def test_a_failure_shows_the_rows_that_differ(shop):
    write(shop, "4")
    result = shop.cli("test")
    assert result.code == 1
    assert [line.split() for line in result.out.splitlines()[:4]] == [
        ["fail", "mart.daily:", "sums", "by", "region"],
        ["only", "region", "revenue"],
        ["expected", "eu", "4.00"],
        ["returned", "eu", "3.50"],
    ]


def test_a_row_counts_as_often_as_it_occurs(shop):
    write(shop, "3.5}\n      - {region: eu, revenue: 3.5")
    assert shop.do("test", code=1)["tests"][0]["missing"] == [{"region": "eu", "revenue": "3.50"}]


def test_a_number_is_not_rounded_to_pass(shop):
    write(shop, "3.501")
    assert "cannot hold that" in shop.do("test", code=1)["tests"][0]["message"]


@pytest.mark.parametrize(
    ("old", "new", "code", "message"),
    [
        ("model: mart.daily", "model: mart.dialy", 2, "tests/mart.yaml:3: unit_tests.model: there is no stored model"),
        ("mart.orders:\n", "staging.orders:\n", 2, "mart.daily does not read staging.orders"),
        ("2025-01-02, 1.1", "1.1", 2, "each row needs 2 values"),
        ("usd: 2", "uds: 2", 1, "mart.orders has no column uds"),
        ("usd: 2", "usd: two", 1, "two"),
    ],
)
def test_a_wrong_test_says_what_is_wrong(shop, old, new, code, message):
    write(shop, "3.5", old, new)
    result = shop.cli("test")
    assert (result.code, message in result.text) == (code, True), result.text
