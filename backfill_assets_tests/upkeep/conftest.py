import pytest

from backfill_assets_tests.sharing import once


@once
def publish_twice(shop):
    shop.configure(end="2025-01-03")
    shop.stock(3)
    shop.deliver(("eu2", 2, 101, "eu", 2))
    assert shop.run()["release"] == 2


@pytest.fixture
def published(shop):
    """Two releases of three days: 2 January was 200, and is now 201."""
    publish_twice(shop)
    return shop
