import pytest


@pytest.fixture
def regions(shop):
    """The shop, with ten days published and its orders admitted by region."""
    shop.configure(sources={"orders": {"scope": ["region"]}})
    shop.stock()
    return shop
