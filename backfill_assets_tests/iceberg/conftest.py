import pytest

from backfill_assets_tests.iceberg.lake import Lake


@pytest.fixture
def lake(shop):
    shop.configure(publish={"iceberg": {"path": "lake"}})
    return Lake(shop)


@pytest.fixture
def rest_lake(shop, seaweed, bucket, monkeypatch):
    """SeaweedFS's REST catalog, over its S3."""
    catalog = seaweed.new_catalog()
    monkeypatch.setenv("LAKE_SECRET", seaweed.secret)
    shop.configure(publish={"iceberg": {"catalog": catalog, "catalog_env": {"s3.secret-access-key": "LAKE_SECRET"}}})
    return Lake(shop, **catalog, **{"s3.secret-access-key": seaweed.secret})
