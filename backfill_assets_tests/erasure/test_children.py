"""Erasing from a source whose rows take their day from a parent, and from that parent."""

import pytest

from backfill_assets_tests.build.family import Family
from backfill_assets_tests.erasure.conftest import ANA, assert_gone, lose_and_repair

pytestmark = pytest.mark.thorough


@pytest.fixture
def family(projects):
    family = Family(projects / "family")
    family.deliver(("quill-order", 2, 5))
    family.send("lines", "quill-line,quill-order,7,1", "7,quill-order-2,1,1")
    family.stock()
    return family


def erase(family, source, *values):
    where = [option for value in values for option in ("--where", value)]
    held = family.do("erase", source, *where, *ANA, "--apply", code=3)
    assert family.do("approve", held["backfill"], "--by", "finance")["status"] == "published"


def test_her_lines_and_orphans_go_and_only_her_day_is_built_again(family):
    family.send("lines", "quill-line,,-1,2")
    family.run_and_approve()
    with family.open() as ws:
        before = dict(ws.release(1).tables["staging.lines"])
    erase(family, "lines", "order_id=quill-order", "order_id=quill-order-2")

    with family.open() as ws:
        after = ws.release(1).tables["staging.lines"]
        assert [day.day for day in before if after[day].id != before[day].id] == [2]
    assert family.do("query", "SELECT sum(sales) AS n FROM mart.sales", "--release", 1) == [{"n": 200}]
    assert family.orphans() == []
    lose_and_repair(family)
    assert_gone(family, ["quill-line", "quill-order-2"])


def test_her_order_leaves_orphans_until_its_lines_are_erased_too(family):
    erase(family, "orders", "id=quill-order")
    assert (family.orphans(), family.lines(2)) == (["7", "quill-line"], ["eu2a", "us2a"])
    family.do("erase", "lines", "--where", "order_id=quill-order", *ANA, "--apply")
    family.send("lines", "quill-line,quill-order,7,1", "quill-line,,-1,2", "late,eu10,1,1")
    family.run()
    assert (family.orphans(), family.lines(10)) == (["7"], ["eu10a", "late", "us10a"])
    assert_gone(family, ["quill-line"])


def test_an_orphans_sample_goes_though_its_values_are_too_short_to_look_for(tmp_path):
    family = Family(tmp_path / "family")
    family.send("lines", "7,9,1,1")
    first = family.stock()["backfill"]

    def samples():
        return [row for found in family.do("show", first)["findings"] for row in found["samples"]]

    assert len(samples()) == 1
    family.do("erase", "lines", "--where", "order_id=9", *ANA, "--apply")
    assert samples() == []
