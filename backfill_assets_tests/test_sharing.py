"""A shared preparation must look to a test like one of its own."""

import shutil

import pytest

from backfill_assets.landing.originals import stamp_of
from backfill_assets.ledger import batches
from backfill_assets_tests.sandbox import Shop

PUBLISHED_AT = "SELECT published_at::VARCHAR FROM ops.releases"


def start_again(shop):
    shutil.rmtree(shop.root)
    return Shop(shop.root)


def test_the_next_test_gets_the_same_run_and_nothing_that_was_done_since(shop):
    outcome, moment = shop.stock(), shop.value(PUBLISHED_AT)
    shop.deliver(("late", 10, 1))
    assert shop.run()["release"] == 2

    shop = start_again(shop)

    assert shop.stock() == outcome
    assert (shop.value(PUBLISHED_AT), shop.revenue(), shop.deliveries) == (moment, 2000, 1)
    shop.do("verify")


@pytest.mark.parametrize("differs", ["a file", "today", "the environment"])
def test_a_project_that_differs_has_its_own_run(stocked, environment, differs):
    moment = stocked.value(PUBLISHED_AT)
    shop = start_again(stocked)
    if differs == "a file":
        shop.configure(name="other")
    elif differs == "today":
        shop.next_day()
    else:
        environment.setenv("ANYTHING", "1")

    shop.stock()

    assert shop.value(PUBLISHED_AT) != moment


def test_no_input_of_a_copy_looks_touched(stocked):
    with stocked.open() as ws:
        [(path, (stamp, _))] = batches.seen_files(ws.ledger, "orders").items()

    assert stamp == stamp_of(stocked.root / path)


def test_a_test_that_patches_shares_nothing(stocked, monkeypatch):
    moment = stocked.value(PUBLISHED_AT)
    shop = start_again(stocked)

    shop.stock()

    assert shop.value(PUBLISHED_AT) != moment
