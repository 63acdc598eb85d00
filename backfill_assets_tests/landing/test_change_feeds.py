"""A key's newest version decides its fate, whatever day it has or lacks and in whatever order versions arrive."""

import json
from itertools import permutations

import pytest

from backfill_assets_tests.sandbox import Sandbox, findings

pytestmark = pytest.mark.thorough


class Feed(Sandbox):
    def __init__(self, root, **source):
        super().__init__(root, "2025-03-01")
        self.files = 0
        columns = {"op": "text", "id": "integer", "created": "date", "amount": "integer", "lsn": "integer"}
        usual = {"kind": "changes", "path": "in", "key": ["id"], "day": "created", "authority": ["lsn"]}
        usual |= {"deleted_when": "op = 'D'", "columns": columns}
        self.configure(name="feed", start="2025-02-20", sources={"feed": usual}, history={"settle_days": 30})
        self.configure(sources={"feed": source})

    def deliver(self, *rows):
        """Lines of CSV, or dicts for JSON Lines."""
        self.files += 1
        if isinstance(rows[0], dict):
            return self.write(f"in/{self.files:02}.jsonl", "".join(json.dumps(row) + "\n" for row in rows)).name
        return self.write(f"in/{self.files:02}.csv", "\n".join(["op,id,created,amount,lsn", *rows, ""])).name

    def publish(self, *rows):
        self.deliver(*rows)
        return self.run_and_approve()

    def shown(self, columns="id, amount", file="warehouse.duckdb"):
        return self.rows(f"SELECT {columns} FROM staging.feed ORDER BY id", file)


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path)


@pytest.fixture
def partial(tmp_path):
    return Feed(tmp_path, partial_updates=True, columns={"note": "text"})


ONE, TWO = "I,1,2025-02-26,10,1", "I,2,2025-02-26,20,2"
ENDINGS = ["D,1,,,3", "D,1,1970-01-01,0,3", "D,1,0001-01-01,0,3", "D,1,2024-05-05,0,3", "U,1,2031-01-01,10,3"]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("is_late", [True, False], ids=["in order", "ending first"])
def test_a_newest_version_with_no_day_in_the_project_ends_its_key(feed, ending, is_late):
    files = [(ONE, TWO), (ending, "I,3,2025-02-27,5,4")]
    for rows in files if is_late else reversed(files):
        feed.publish(*rows)
    assert feed.shown() == [(2, 20), (3, 5)]
    feed.do("verify", "--rebuild")


def test_an_older_version_outside_the_project_ends_nothing(feed):
    feed.publish("I,1,2025-02-26,10,5")
    feed.publish("D,1,,,3", "I,1,2024-01-01,7,1")
    assert feed.shown() == [(1, 10)]


@pytest.mark.parametrize("ending", ["D,1,,,3", "U,1,2031-01-01,10,3"])
def test_ending_a_key_goes_through_the_gate_and_can_be_undone(feed, ending):
    feed.publish(ONE, "I,3,2025-02-27,5,1")
    name = feed.deliver(ending)
    assert feed.run("2025-02-27", "2025-02-27")["status"] == "unchanged"
    held = feed.run("2025-02-26", "2025-02-26", code=3)
    assert "row_count" in findings(held, "hold")
    feed.do("reject", held["backfill"], "--by", "ann")
    assert feed.run()["status"] == "unchanged"
    assert feed.shown() == [(1, 10), (3, 5)]

    feed.do("readmit", held["backfill"], "--by", "ann")
    feed.run_and_approve()
    assert feed.shown() == [(3, 5)]
    assert f"The row from in/{name} wins" in feed.cli("why", "feed", "--key", "1").text
    feed.do("rollback", "--by", "ann", "--reason", "test")
    assert feed.run()["status"] == "unchanged"
    assert feed.shown() == [(1, 10), (3, 5)]

    feed.do("readmit", name, "--by", "ann")
    feed.run_and_approve()
    assert feed.shown() == [(3, 5)]
    feed.do("retract", name, "--by", "ann", "--reason", "test")
    assert feed.shown() == [(1, 10), (3, 5)]
    feed.do("verify", "--rebuild")


def test_a_rejected_delete_stays_declined_when_it_is_delivered_again(feed):
    feed.publish(ONE)
    feed.deliver("D,1,,,3")
    feed.do("reject", feed.run(code=3)["backfill"], "--by", "ann")
    feed.deliver("D,1,,,3", "I,4,2025-02-27,6,9")
    feed.run()
    assert feed.shown() == [(1, 10), (4, 6)]


@pytest.mark.parametrize("day", ["", "1970-01-01"])
def test_a_held_delete_keeps_back_no_delete_on_another_day(feed, day):
    feed.publish(ONE, "I,2,2025-02-27,20,1", "I,3,2025-02-27,30,1")
    feed.deliver(f"D,1,{day},,5", f"D,2,{day},,6")
    feed.run(code=3)
    assert feed.shown() == [(1, 10), (3, 30)]


def test_why_names_the_file_with_the_delete(feed):
    feed.model("mart.daily", "SELECT day, sum(amount) AS amount FROM staging.feed GROUP BY day")
    feed.configure(metrics={"amount": {"model": "mart.daily", "value": "sum(amount)", "tolerance": "1%"}})
    feed.publish(ONE, TWO)
    feed.publish("D,1,,,3")
    assert "02.csv" in feed.cli("why", "amount").text


def test_only_a_tombstone_with_a_key_may_lack_its_day(feed):
    feed.publish(ONE, TWO)
    feed.deliver("D,1,,,3", "U,2,,21,4", "D,,,,5")
    assert "line 3: column created is empty" in feed.cli("run").text
    feed.configure(sources={"feed": {"bad_rows": 2}})
    feed.run_and_approve("--kind", "correction")
    assert feed.shown() == [(2, 20)]
    assert feed.rows("SELECT line FROM quarantine.feed ORDER BY 1") == [(3,), (4,)]


def test_a_file_of_tombstones_needs_only_key_and_authority(feed):
    feed.publish(ONE, TWO)
    feed.publish({"op": "D", "id": 1, "lsn": 3})
    assert feed.shown() == [(2, 20)]
    feed.deliver({"op": "U", "id": 2, "created": "2025-02-26", "lsn": 4})
    assert "lacks the column amount" in feed.cli("run").text
    assert feed.shown() == [(2, 20)]


def tied(*amounts):
    return ["D,1,,,7" if amount is None else f"U,1,2025-02-26,{amount},7" for amount in amounts]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("files", "right"),
    [
        ([[10, 20, 10]], 10),
        ([[10, None, 10]], 10),
        ([[None, 10, None]], None),
        ([[10, 20, 10], [10, 20], [20]], 10),
        ([[10, 20, 10], [30], [20, 10]], 30),
        ([[10], [20], [10, 10]], 20),
        ([[10, 10, 20], [10, 20, 10]], 20),
        ([[10], [20, 10]], 10),
        ([[10, 20], [10, 20, 10]], 10),
    ],
    ids=str,
)
def test_ties_go_by_position_and_replays_change_nothing(feed, files, right):
    for amounts in files:
        feed.publish(*tied(*amounts), f"I,2,2025-02-26,0,{feed.files}")
    assert feed.shown() == ([(1, right)] if right else []) + [(2, 0)]


def test_a_replayed_delete_does_not_follow_its_key_to_a_new_day(tmp_path):
    feed = Feed(tmp_path, authority=None)
    for rows in (["I,1,2025-02-26,10,"], ["D,1,,,"], ["I,1,2025-02-27,11,"], ["D,1,,,", TWO]):
        outcome = feed.publish(*rows)
    assert feed.shown() == [(1, 11), (2, 20)]
    assert "replay" in findings(outcome, "warn")


def test_the_run_that_lands_rows_outside_the_project_says_so(feed):
    notes = feed.publish(ONE, "I,2,2024-01-05,1,2", "I,3,2031-01-01,1,3")["notes"]
    assert [note for note in notes if "2 rows of feed dated 2024-01-05, 2031-01-01, outside" in note]
    assert feed.run()["notes"] == []


FIRST = {"op": "I", "id": 1, "created": "2025-02-26", "amount": 10, "note": "x", "lsn": 1}


def test_a_field_left_out_keeps_its_value_and_a_null_clears_it(partial):
    partial.publish(FIRST)
    partial.publish({"id": 1, "lsn": 2})
    assert partial.shown("amount, note, lsn") == [(10, "x", 2)]
    partial.publish({"id": 1, "lsn": 3, "note": None}, {"id": 1, "lsn": 4, "amount": 11})
    assert partial.shown("amount, note, lsn") == [(11, None, 4)]
    partial.do("retract", "03.jsonl", "--by", "ann", "--reason", "test")
    assert partial.shown("amount, note, lsn") == [(10, "x", 2)]


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_partial_updates_add_up_in_any_order(partial, order):
    changes = [FIRST, {"id": 1, "created": "2025-02-28", "amount": 12, "lsn": 2}, {"id": 1, "amount": 13, "lsn": 3}]
    for n in order:
        partial.publish(changes[n])
    assert partial.shown("day::VARCHAR, amount, note") == [("2025-02-28", 13, "x")]
    partial.do("verify", "--rebuild")


def test_a_key_that_returns_after_a_delete_keeps_only_its_day(partial):
    partial.publish(FIRST, {"op": "D", "id": 1, "lsn": 2})
    assert partial.shown() == []
    partial.publish({"op": "I", "id": 1, "amount": 5, "lsn": 3})
    assert partial.shown("day::VARCHAR, amount, note") == [("2025-02-26", 5, None)]


def test_fields_come_from_versions_outside_the_project(partial):
    partial.publish(FIRST | {"created": "2024-01-01"})
    partial.publish({"id": 1, "created": "2025-02-26", "lsn": 2})
    assert partial.shown("amount, note") == [(10, "x")]


def test_in_csv_a_missing_column_is_left_out_and_an_empty_cell_is_null(partial):
    partial.publish(FIRST)
    partial.publish("U,1,2025-02-26,,2")
    assert partial.shown("amount, note") == [(None, "x")]
    partial.write("in/renamed.csv", "id,amt,lsn\n1,5,3\n")
    assert "It has: id, amt, lsn" in partial.cli("run").text


def test_a_null_day_is_no_day_left_out(partial):
    partial.publish(FIRST)
    partial.deliver({"id": 1, "created": None, "lsn": 2})
    assert "column created is empty" in partial.cli("run").text


def test_leaving_out_what_marks_a_tombstone_deletes_nothing(tmp_path):
    feed = Feed(tmp_path, partial_updates=True, deleted_when="amount IS NULL")
    feed.publish(FIRST, {"id": 1, "lsn": 2})
    assert feed.shown() == [(1, 10)]


def test_personal_fields_are_kept_too_in_a_table_with_no_days(tmp_path):
    feed = Feed(tmp_path, partial_updates=True, day=None, columns={"note": {"type": "text", "personal": "hash"}})
    feed.publish(FIRST, {"id": 1, "amount": 11, "lsn": 2})
    assert feed.shown("amount, length(note)") == [(11, 64)]
