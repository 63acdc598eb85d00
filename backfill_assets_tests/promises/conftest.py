import multiprocessing

import pytest


@pytest.fixture(autouse=True)
def no_child_is_left():
    before = set(multiprocessing.active_children())
    yield
    for child in set(multiprocessing.active_children()) - before:
        child.kill()


@pytest.fixture
def small(shop):
    """The shop with three settled days, none yet published: 200 a day."""
    shop.configure(end="2025-01-03")
    shop.deliver(*((f"{region}{day}", day, 100, region) for day in (1, 2, 3) for region in ("eu", "us")))
    return shop
