"""A source with no date of its own, whose rows take their day from a parent."""

import pytest

from backfill_assets.ledger import inventory
from backfill_assets_tests.build.family import LINES, TAXES, Family
from backfill_assets_tests.sandbox import Sandbox, findings, january

pytestmark = pytest.mark.thorough


@pytest.fixture
def family(projects):
    family = Family(projects / "family")
    family.stock()
    return family


def orphans_found(outcome):
    return [
        row["line"] for finding in outcome["findings"] if finding["check"] == "orphans" for row in finding["samples"]
    ]


def test_a_new_day_builds_only_that_day(family):
    family.next_day()
    family.deliver(("eu11", 11, 100), ("eu12", 12, 100))
    family.send("lines", "eu11a,eu11,10,1", "eu12a,eu12,10,1")
    outcome = family.run()

    assert family.lines(11) == ["eu11a"]
    assert not findings(outcome), "the open day's line is no orphan to warn of"
    with family.open() as ws:
        built = [version.table for version in inventory.all_versions(ws.ledger)]
    assert built.count("staging.lines") == built.count("mart.sales") == 11

    family.deliver(("eu12", 11, 100, "eu", 2))
    family.run()
    assert family.lines(11) == ["eu11a", "eu12a"]


def test_lines_wait_for_their_order_and_follow_it(family):
    family.send("lines", "early,new,5,1")
    assert orphans_found(family.run()) == family.orphans() == ["early"]
    assert "is an orphan" in family.cli("why", "lines", "--key", "early").out

    family.deliver(("new", 9, 1))
    family.run()
    assert ("early" in family.lines(9), family.orphans()) == (True, [])

    moved = family.deliver(("new", 10, 1, "eu", 2))
    family.run()
    assert ("early" in family.lines(9), "early" in family.lines(10)) == (False, True)
    assert january(10) in family.cli("why", "lines", "--key", "early").out

    family.deliver(("new", 10, 1, "deleted", 3))
    assert orphans_found(family.run()) == family.orphans() == ["early"]
    family.do("rollback", "--by", "ann", "--reason", "not deleted")
    assert "early" in family.lines(10)
    family.do("retract", moved, "--by", "ann", "--reason", "not moved")
    assert "early" in family.lines(9)


def test_a_late_line_is_held_apart_from_the_new_day_in_its_file(family):
    family.next_day()
    family.deliver(("eu11", 11, 100))
    late = family.send("lines", "eu11a,eu11,10,1", "late,eu2,50,1", "eu3a,,-1,2")
    held = family.run(code=3)
    assert (family.lines(11), family.lines(2), family.lines(3)) == (["eu11a"], ["eu2a", "us2a"], ["eu3a", "us3a"])

    family.send("lines", "eu9a,eu9,10,1")
    family.do("approve", held["backfill"], "--by", "finance")
    family.run()
    assert (family.lines(2), family.lines(3)) == (["eu2a", "late", "us2a"], ["us3a"])
    assert late in family.cli("why", "sales", january(2)).out


def test_a_held_move_keeps_its_lines_and_does_not_stop_the_new_day(family):
    family.next_day()
    family.deliver(("eu11", 11, 100), ("eu2", 11, 100, "eu", 2))
    family.send("lines", "eu11a,eu11,10,1", "eu2b,eu2,10,1", "eu3a,eu11,10,2")
    held = family.run(code=3)
    assert (family.lines(11), family.lines(2), family.lines(3)) == (["eu11a"], ["eu2a", "us2a"], ["eu3a", "us3a"])

    family.do("approve", held["backfill"], "--by", "finance")
    assert family.lines(11) == ["eu11a", "eu2a", "eu2b", "eu3a"]


def test_a_rejected_order_leaves_its_lines_orphans(family):
    family.send("lines", "early,late,50,1")
    family.run()
    family.deliver(("late", 2, 0))
    family.do("reject", family.run(code=3)["backfill"], "--by", "finance")
    family.run()
    assert (family.lines(2), family.orphans()) == (["eu2a", "us2a"], ["early"])


def test_a_new_day_waits_for_lines_that_another_backfill_has(family):
    family.send("lines", "eu11a,eu11,10,1")
    review = family.run(january(3), january(3), "--hold", code=3)
    family.next_day()
    family.deliver(("eu11", 11, 100))
    assert "child_rows" in findings(family.run(code=3), "hold")
    assert family.revenue(11) is None

    family.do("approve", review["backfill"], "--by", "ann")
    family.run()
    assert family.lines(11) == ["eu11a"]


def test_a_range_takes_its_own_lines_and_leaves_other_days(tmp_path):
    family = Family(tmp_path)
    family.deliver(("a", 1, 1), ("b", 2, 1), ("c", 3, 1))
    family.send("lines", "a1,a,1,1", "b1,b,1,1", "c1,c,1,1")
    family.run(january(1), january(1))
    assert family.rows("SELECT line FROM raw.lines") == [("a1",)]

    family.deliver(("c", 5, 1, "eu", 2))
    family.send("lines", "a2,a,1,1")
    family.run(january(5), january(5))
    assert (family.lines(1), family.lines(5)) == (["a1"], ["c1"])


def test_the_setting_is_added_to_a_published_source_and_rolled_back(tmp_path):
    family = Family(tmp_path)
    family.configure(sources={"lines": {"parent": None}}, metrics={"sales": None})
    family.model("mart.sales", "SELECT o.day, price FROM staging.lines JOIN staging.orders o ON order_id = id")
    family.stock()
    family.configure(sources={"lines": LINES})
    assert "is waiting" in family.cli("run").text
    family.run_and_approve("--kind", "correction")
    assert family.lines(4) == ["eu4a", "us4a"]
    family.do("rollback", "--by", "ann", "--reason", "not yet")
    family.run()
    assert family.value("SELECT count(*) FROM staging.lines") == 20


def test_a_child_joins_a_published_parent_and_follows_its_edits(family):
    family.configure(sources={"taxes": TAXES})
    family.send("taxes", "eu4a,vat,2")
    family.run()
    assert family.value("SELECT day::VARCHAR FROM staging.taxes") == january(4)

    family.configure(sources={"orders": {"deleted_when": "region = 'eu'"}})
    family.run_and_approve("--kind", "correction")
    assert (family.lines(4), family.rows("SELECT line FROM ops.taxes_orphans")) == (["us4a"], [("eu4a",)])


def test_a_partial_update_keeps_its_parent(tmp_path):
    family = Family(tmp_path)
    family.configure(sources={"lines": {"partial_updates": True}})
    family.stock()
    family.write("landing/lines/more.jsonl", '{"line": "eu9a", "price": 11, "version": 2}\n')
    family.run()
    assert family.rows("SELECT day::VARCHAR, price FROM staging.lines WHERE line = 'eu9a'") == [(january(9), 11)]


def test_lost_files_are_repaired_after_the_parent_has_moved(family):
    family.deliver(("eu9", 10, 100, "eu", 2))
    family.run()
    family.do("gc", "--apply")
    for folder in ("landed/lines", "tables/staging.lines"):
        files = list(family.root.glob(f".backfill/**/{folder}/**/*.parquet"))
        assert files
        for file in files:
            file.unlink()
    family.do("verify", "--repair")
    family.do("verify", "--rebuild")
    assert family.lines(10) == ["eu10a", "eu9a", "us10a"]


def test_init_suggests_a_parent(tmp_path):
    files = Sandbox(tmp_path)
    files.write("in/orders.csv", "order_id,ordered_on\na,2025-01-01\nb,2025-01-02\nc,2025-01-02\n")
    files.write("in/lines.csv", "line_id,order_id,price\n1,a,5\n2,a,5\n3,b,6\n")
    assert "`parent: orders`" in files.cli("init", tmp_path / "new", "--from", tmp_path / "in").out


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"lines": {"parent": "order"}}, "no source order"),
        ({"lines": {"parent": "orders"}}, "there is no column id. Name the columns"),
        ({"lines": {"parent": "rates"}}, "must be of kind changes"),
        ({"lines": {"parent": "lines"}}, "circle: lines -> lines"),
        ({"lines": {"parent": {"columns": ["order_id", "line"]}}}, "one column for each"),
        ({"lines": {"parent": {"columns": ["price"]}}}, "the same `type`"),
        ({"lines": {"kind": "extracts"}}, "only a source of kind changes"),
        ({"lines": {"day": "on", "columns": {"on": "date"}}}, "Remove one"),
        ({"lines": {"before_start": "opening"}}, "follow their parent"),
        ({"orders": {"day": None}}, "orders has no days"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, sources, message):
    family = Family(tmp_path)
    family.configure(sources=sources)
    result = family.cli("validate")
    assert result.code == 2
    assert message in result.text
    assert "sources.lines" in result.text
