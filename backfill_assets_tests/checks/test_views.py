"""A view's `key` and `not_null` bind the models that read it."""

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough


@pytest.fixture
def viewed(shop):
    """The shop with mart.orders as a view, which is keyed by id and requires usd."""
    shop.configure(models={"mart.orders": {"build": "view"}})
    return shop


def failures(outcome):
    return [
        (found["check"], found["days"], found["message"]) for found in outcome["findings"] if found["status"] == "fail"
    ]


def test_a_missing_value_keeps_back_only_its_day(viewed):
    assert findings(viewed.stock()) == set()
    viewed.deliver(("a", 11, 1), ("b", 11, ""), ("c", 12, 1))
    viewed.next_day(2)

    [(check, days, message)] = failures(viewed.run(code=1))

    assert (check, days) == ("not_null", [january(11)]) and "The view mart.orders has 1 row with a missing" in message
    assert (viewed.revenue(11), viewed.revenue(12)) == (None, 1)


def test_a_key_is_unique_across_days_that_are_built_apart(viewed):
    viewed.model("mart.orders", "SELECT day, lower(id) AS id, region, amount AS usd FROM staging.orders")
    viewed.stock()
    viewed.deliver(("EU1", 11, 1))
    viewed.next_day()
    assert [found[:2] for found in failures(viewed.run(code=1))] == [("key_unique", [january(11)])]


def test_a_view_with_no_day_is_checked_too(shop):
    shop.model("shared.regions", "SELECT region FROM staging.orders")
    shop.model("mart.regions", "SELECT count(*) AS n FROM shared.regions")
    shop.configure(models={"shared.regions": {"build": "view", "key": "region"}})
    shop.configure(models={"mart.regions": {"build": "unpartitioned"}})
    shop.deliver(("a", 1, 1), ("b", 2, 1))
    assert findings(shop.run("--kind", "coverage", code=1), "fail") == {"key_unique"}


@pytest.mark.parametrize("setting", ["key", "not_null"])
def test_a_column_that_the_view_lacks_is_refused(viewed, setting):
    viewed.configure(models={"mart.orders": {setting: "usdd"}})
    viewed.deliver(("a", 1, 1))
    error = viewed.do("validate", code=2)["error"]
    assert f"models.mart.orders.{setting}: there is no column usdd" in error
    assert [found[2] for found in failures(viewed.run(code=2))] == [error]


def test_new_days_go_on_while_terms_wait_that_a_restored_view_does_not_fit(viewed):
    viewed.configure(history={"guard_terms": True})
    viewed.stock()
    published = (viewed.root / "models/mart/orders.sql").read_text()
    viewed.model("mart.orders", published.replace("o.id,", "o.id, 1 AS one,"))
    viewed.configure(models={"mart.orders": {"not_null": ["usd", "one"]}})
    viewed.run("--kind", "correction")
    viewed.do("rollback", "--by", "ana", "--reason", "a mistake")
    viewed.model("mart.orders", published)
    viewed.configure(models={"mart.orders": {"not_null": ["usd"]}})
    viewed.deliver(("a", 11, 1))
    viewed.next_day()

    assert (findings(viewed.run(code=3), "hold"), viewed.revenue(11)) == ({"contract"}, 1)
