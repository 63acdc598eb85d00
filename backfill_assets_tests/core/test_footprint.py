from types import SimpleNamespace

import pytest

from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import Contents, Slice, sibling_of, slice_id
from backfill_assets.core.footprint import stale_days
from backfill_assets.core.graph import Graph
from backfill_assets.core.releases import Release
from backfill_assets_tests.core.builders import ORDERS, day, days, model, recipe

EARLY, LATE, MOVED = slice_id(day(2), 1), slice_id(day(5), 2), sibling_of(slice_id(day(7), 3))
SLICES = [Slice(EARLY, rows=1), Slice(LATE, rows=1), Slice(MOVED, rows=1, links=[EARLY])]
SOURCES = {"orders": Catalog("orders", ORDERS, {}, {one.batch: Contents(one.batch, slices=[one]) for one in SLICES})}


def footprint(before, after):
    """Each table's stale days, if every day that is built again changes."""
    built, graph, stale = Graph(before), Graph(after), {}
    tables = {
        table: {on: SimpleNamespace(logic=built.logic(table, on).version) for on in built.days(table)}
        for table in built.order
    }
    for table in graph.order:
        stale[table] = stale_days(table, graph, Release(recipe=before, tables=tables), SOURCES, stale)
    return stale


def after_admitting(id, *models):
    return footprint(recipe(*models, admitted=frozenset([EARLY])), recipe(*models, admitted=frozenset([EARLY, id])))


def test_nothing_is_stale_without_an_edit():
    assert not any(after_admitting(EARLY, model("mart.daily", back=3)).values())


@pytest.mark.parametrize(
    ("window", "reached"),
    [
        ({}, days(5)),
        ({"back": 2}, days(5, 7)),
        ({"ahead": 2}, days(3, 5)),
        ({"back": "all"}, days(5, 10)),
        ({"back": "week", "ahead": "week"}, days(1, 5)),  # the 5th is a Sunday
    ],
)
def test_late_data_reaches_the_days_whose_windows_read_it(window, reached):
    stale = after_admitting(LATE, model("mart.daily", **window))["mart.daily"]
    assert stale == dict.fromkeys(reached, "window") | {day(5): "late data"}


def test_windows_add_up_along_the_graph():
    stale = after_admitting(LATE, model("mart.a", back=1), model("mart.b", reads="mart.a", back=2))
    assert set(stale["mart.b"]) == days(5, 8)


def test_a_key_that_moves_makes_the_day_that_it_left_stale_too():
    stale = after_admitting(MOVED)
    assert stale["raw.orders"] == {day(7): "moved key"}
    assert stale["staging.orders"] == {day(2): "moved key", day(7): "moved key"}


def test_a_retraction_makes_its_day_stale():
    assert footprint(recipe(admitted=frozenset([LATE])), recipe())["staging.orders"] == {day(5): "retracted"}


def test_new_logic_reaches_every_day_of_its_table_and_nothing_upstream():
    stale = footprint(recipe(model("mart.daily")), recipe(model("mart.daily", version="v2")))
    assert (stale["mart.daily"], stale["staging.orders"]) == (dict.fromkeys(days(1, 10), "logic"), {})


def test_a_new_day_builds_that_day_and_every_unpartitioned_model():
    models = model("mart.daily"), model("mart.total", kind="unpartitioned")
    stale = footprint(recipe(*models), recipe(*models, covered=days(1, 11)))
    assert (stale["mart.daily"], set(stale["mart.total"])) == ({day(11): "new"}, {UNPARTITIONED})


def test_a_day_is_not_built_until_the_days_that_it_looks_back_on_are_covered():
    graph = Graph(recipe(model("mart.daily", back=2), covered=days(1, 3) | days(6, 9)))
    assert graph.days("mart.daily") == days(1, 3) | days(8, 9)
