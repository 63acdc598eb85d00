from datetime import date

from backfill_assets.core.ageing import Ages
from backfill_assets.core.graph import Graph
from backfill_assets_tests.core.builders import day, days, model, recipe

NARROW, WIDE = (Graph(recipe(model("mart.a", ahead=ahead))) for ahead in (0, "month"))


def test_a_day_begins_to_age_when_the_last_window_behind_it_ends():
    graph = Graph(recipe(model("mart.a", ahead=2), model("mart.b", reads="mart.a", ahead=3)))
    assert [Ages(graph, {}).begins(table, day(1)) for table in ("staging.orders", "mart.a", "mart.b")] == [
        day(1),
        day(3),
        day(6),
    ]


def test_a_window_over_all_later_days_does_not_keep_a_day_young_for_ever():
    assert Ages(Graph(recipe(model("mart.a", ahead="all"))), {}).begins("mart.a", day(1)) == day(1)


def test_a_wider_window_makes_no_published_day_younger():
    published = Ages(NARROW, {})
    assert set(published.delayed("mart.a", WIDE, "mart.a")) == days(1, 10)

    carried = Ages(WIDE, published.carried_to(WIDE, {"mart.a": "mart.a"}, today=day(8)))
    assert (carried.begins("mart.a", day(7)), carried.begins("mart.a", day(8))) == (day(7), date(2025, 1, 31))


def test_a_narrower_window_needs_no_record():
    assert Ages(WIDE, {}).carried_to(NARROW, {"mart.a": "mart.a"}, today=day(20)) == {}
