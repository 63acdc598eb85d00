import pytest

from backfill_assets_tests.sandbox import Shop

DOUBLED = "SELECT day, id, region, (amount * 2)::DECIMAL(12, 2) AS usd FROM staging.orders"


@pytest.fixture(scope="module")
def restated(tmp_path_factory):
    """The shop, to be read only. Release 2 (b2) adds a late order of 50 on 2 January and doubles every amount."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BACKFILL_DAGSTER_HISTORY", "off")
        shop = Shop(tmp_path_factory.mktemp("restated"))
        shop.configure(metrics={"revenue": {"by": ["region"]}}, owners={"finance": ["maria"]})
        shop.stock()
        shop.deliver(("late", 2, 50), name="late.csv")
        shop.model("mart.orders", DOUBLED)
        request = ["--reason", "amounts were halved", "--by", "ana", "--note", "See ledger entry 7."]
        shop.run("--kind", "correction", *request, code=3)
        shop.do("approve", "b2", "--by", "maria", "--note", "matches the bank")
    return shop
