"""When in a run `retain_days` takes effect."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from backfill_assets.core.requests import Request
from backfill_assets.workflow import launches
from backfill_assets_tests.servers import until

pytestmark = pytest.mark.thorough


@pytest.fixture
def store(store):
    store.configure(sources={"orders": {"columns": {"email": {"type": "text", "retain_days": 3}}}})
    return store


def launch(store, day=9):
    with store.open() as ws:
        launches.finish(ws, launches.launch(ws, Request(days=frozenset([date(2025, 1, day)]), by="ana"), "key"))


def run_daily(store):
    store.run()


def run_with_another_column(store):
    store.configure(sources={"orders": {"columns": {"remark": {"type": "text", "retain_days": 3}}}})
    store.run()


@pytest.mark.parametrize("run", [run_daily, launch, run_with_another_column])
def test_a_replay_changes_nothing_after_its_rows_were_emptied(store, run):
    store.configure(sources={"orders": {"columns": {"remark": "text"}}})
    store.stock(("x", 9, "Ada", 30))
    store.deliver(("x", 9, "Ada", 40))
    store.run()
    store.next_day(3)
    store.run()
    assert store.revenue() == 2040
    store.write("landing/again.csv", (store.root / "landing/001.csv").read_text() + "\n")

    run(store)

    assert store.revenue() == 2040


def test_a_first_run_asks_the_owner_before_it_empties_what_a_metric_counts(store):
    buyers = {"model": "staging.orders", "value": "count(distinct email)", "owner": "finance"}
    store.configure(metrics={"buyers": buyers})
    store.deliver(("a", 2, "Ada", 100), ("b", 2, "Bo", 100))

    assert store.run(code=3)["waits_for"] == ["finance"]
    assert store.value("SELECT count(distinct email) FROM staging.orders") == 2


def test_the_new_day_does_not_wait_for_a_long_backfill(store):
    store.stock()
    store.next_day()
    store.deliver(("n", 11, "Ada", 100))

    with store.open() as ws, ThreadPoolExecutor() as pool:
        with ws.writing():
            daily = pool.submit(store.run)
            until(lambda: date(2025, 1, 11) in ws.release().recipe.days, "the new day")
        daily.result()

    assert store.value("SELECT min(day) FROM staging.orders WHERE email IS NOT NULL") == date(2025, 1, 9)


def test_nor_does_a_launch_from_dagster(store):
    store.stock()
    store.next_day()
    store.deliver(("n", 11, "Ada", 100))

    with store.open() as ws, ThreadPoolExecutor() as pool, ws.writing():
        until(pool.submit(launch, store, 11).done, "the launch")

    assert store.revenue() == 2100
