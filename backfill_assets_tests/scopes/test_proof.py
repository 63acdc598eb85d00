"""The gate proves a scope, and every explanation names it."""

import pytest

from backfill_assets_tests.sandbox import findings
from backfill_assets_tests.scopes.figures import by_region, scoped

pytestmark = pytest.mark.thorough

PRICED = """
    SELECT o.day, o.id, o.region, (o.amount * r.rate + {fee})::DECIMAL({digits}) AS usd{more}
    FROM staging.orders o ASOF LEFT JOIN staging.rates r ON o.day >= r.valid_from
"""


def reprice(shop, fee="0", digits="12, 2", more=""):
    shop.model("mart.orders", PRICED.format(fee=fee, digits=digits, more=more))


def breaches(outcome):
    found = (finding for finding in outcome["findings"] if finding["check"] == "scope" and finding["status"] == "hold")
    return {finding["table"]: finding for finding in found}


def test_a_logic_fix_that_stays_in_its_scope_is_published_and_explained(regions):
    reprice(regions, "if(o.region = 'eu', 1, 0)", "14, 3", ", if(o.region = 'eu', 'fee', NULL) AS why")

    outcome = scoped(regions, 1, 10, "region=eu")

    assert by_region(regions, 2) == {"eu": 101, "us": 100}
    id = outcome["backfill"]
    assert regions.do("show", id)["scope"] == {"region": ["eu"]}
    assert regions.do("why", "revenue", "2025-01-02")["revisions"][-1]["scope"] == {"region": ["eu"]}
    assert "correction of region = eu" in regions.cli("why", "revenue", "2025-01-02").out
    regions.do("report", id, "--output", regions.root / "report.html")
    for text in (regions.cli("note", id).out, (regions.root / "report.html").read_text()):
        assert "where region = eu. No other record changes" in " ".join(text.split())


def test_a_logic_fix_that_leaks_is_held_with_the_row_and_asking_again_does_not_lift_the_hold(regions):
    regions.configure(history={"owner": "data"})
    reprice(regions, "if(o.region = 'eu' OR o.id = 'us3', 1, 0)")

    held = scoped(regions, 9, 10, "region=eu", code=3)  # the leak is outside the range too

    assert breaches(held).keys() == {"mart.orders", "mart.daily"} and held["waits_for"] == ["data"]
    row = {"day": "2025-01-03", "id": "us3", "region": "us"}
    assert breaches(held)["mart.orders"]["samples"] == [
        row | {"usd": "100.00", "only in": "published"},
        row | {"usd": "101.00", "only in": "candidate"},
    ]
    assert regions.run("--kind", "correction", code=3)["backfill"] == held["backfill"]
    assert by_region(regions, 3) == {"eu": 100, "us": 100}
    regions.do("approve", held["backfill"], "--by", "data")
    assert by_region(regions, 3) == {"eu": 101, "us": 101}
    assert "outside that scope changed too" in " ".join(regions.cli("note", held["backfill"]).out.split())


def test_rows_that_reach_another_region_through_a_model_are_held(shop):
    shop.configure(sources={"orders": {"scope": "region"}}, models={"mart.ranks": {"build": "unpartitioned"}})
    shop.model(
        "mart.shares", "SELECT day, region, revenue / sum(revenue) OVER (PARTITION BY day) AS share FROM mart.daily"
    )
    shop.model("mart.ranks", "SELECT region, rank() OVER (ORDER BY sum(revenue) DESC) AS n FROM mart.daily GROUP BY 1")
    shop.model("mart.total", "SELECT day, sum(revenue) AS revenue FROM mart.daily GROUP BY day")
    shop.stock()
    shop.deliver(("eu9", 9, 110, "eu", 2))

    held = scoped(shop, 9, 9, "region=eu", code=3)

    assert breaches(held).keys() == {"mart.shares", "mart.ranks"}
    shop.deliver(("us8", 8, 101, "us", 2))
    shop.run(code=3)  # the daily run publishes the other day, and leaves these rows to their decision
    assert (by_region(shop, 8)["us"], by_region(shop, 9)["eu"]) == (101, 100)
    shop.deliver(("us8", 8, 102, "us", 3))
    assert findings(shop.run("2025-01-08", "2025-01-09", code=3), "hold") == {"requested"}


def test_a_table_that_loses_the_column_or_is_removed_is_held(regions):
    regions.model("mart.copy", "FROM mart.orders")
    regions.model("mart.gone", "FROM mart.orders")
    regions.run()
    regions.model("mart.copy", "SELECT * EXCLUDE (region) FROM mart.orders")
    (regions.root / "models/mart/gone.sql").unlink()
    assert breaches(scoped(regions, 1, 10, "region=eu", code=3)).keys() == {"mart.copy", None}


def test_a_dimension_is_proved_too(shop):
    shop.stock()
    shop.write("landing/rates/usd.csv", "currency,valid_from,rate\nUSD,2025-01-09,1\n")
    shop.write("landing/rates/eur.csv", "currency,valid_from,rate\nEUR,2025-01-10,1.01\n")
    assert not findings(scoped(shop, 9, 10, "currency=USD"))
    shop.configure(sources={"rates": {"deleted_when": "currency = 'USD'"}})
    assert breaches(scoped(shop, 9, 10, "currency=EUR", code=3)).keys() == {"staging.rates"}


def test_floats_that_differ_only_by_rounding_are_no_change(regions):
    regions.model("mart.ratio", "SELECT day, region, revenue::DOUBLE * 0.3 AS part FROM mart.daily")
    regions.run()
    ratio = "SELECT day, region, revenue::DOUBLE * (0.1::DOUBLE + 0.2::DOUBLE + {}) AS part FROM mart.daily"
    regions.model("mart.ratio", ratio.format("if(region = 'eu', 1, 0)"))
    assert not findings(scoped(regions, 1, 10, "region=eu"))
    regions.model("mart.ratio", ratio.format("if(region = 'eu', 1, 1e-9)"))
    assert breaches(scoped(regions, 1, 10, "region=eu", code=3)).keys() == {"mart.ratio"}
