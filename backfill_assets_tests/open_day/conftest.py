import pytest


@pytest.fixture
def live(shop):
    """The shop with `end: today`: 200 a day until 10 January, and one order of 100 on the 11th, which is open."""
    shop.configure(end="today", schedule="0 * * * *")
    shop.deliver(("eu11", 11, 100))
    shop.stock()
    return shop
