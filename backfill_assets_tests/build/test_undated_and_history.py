"""Tables with no days, dimensions from CDC, and personal columns."""

import gzip

import pytest

from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough


class TestMapping:
    @pytest.fixture
    def till(self, till):
        source = {"kind": "extracts", "path": "tags.csv", "key": "id", "columns": {"id": "text", "tag": "text"}}
        till.configure(sources={"tags": source})
        till.write("tags.csv", "id,tag\ns1,gift\ns2,gift\ns3,trade\n")
        till.model("mart.tagged", "SELECT day, tag FROM staging.sales LEFT JOIN staging.tags USING (id)")
        text = "SELECT tag, sum(amount) AS amount FROM staging.sales JOIN staging.tags USING (id) GROUP BY tag"
        till.declare("mart.totals", text, build="unpartitioned", key="tag")
        till.run()
        return till

    def totals(self, till):
        return dict(till.rows("FROM mart.totals"))

    def test_deleting_a_line_removes_it_and_putting_it_back_restores_it(self, till):
        till.write("tags.csv", "id,tag\ns1,gift\ns3,trade\n")
        changed = till.run_and_approve()["changed"]
        assert changed["mart.tagged"] == [january(2)] and changed["mart.totals"] == ["all"]
        assert self.totals(till) == {"gift": 1, "trade": 3}
        till.write("tags.csv", "id,tag\ns1,gift\ns2,gift\ns3,trade\n")
        till.run()
        assert self.totals(till) == {"gift": 3, "trade": 3}

    def test_an_edit_is_gated_diffed_and_rolled_back(self, till):
        metric = {"model": "mart.totals", "value": "sum(amount)", "by": "tag", "owner": "finance"}
        till.configure(metrics={"tagged": metric})
        till.write("tags.csv", "id,tag\ns1,gift\ns2,trade\ns3,trade\n")
        held = till.run(code=3)
        assert held["waits_for"] == ["finance"] and self.totals(till) == {"gift": 3, "trade": 3}
        shown = till.cli("diff", held["backfill"]).text
        assert "mart.totals" in shown and "staging.tags" in shown

        till.do("approve", held["backfill"], "--by", "finance")
        assert self.totals(till) == {"gift": 1, "trade": 5}
        till.do("rollback", "--by", "ana", "--reason", "the wrong sheet")
        assert till.run()["status"] == "unchanged" and self.totals(till) == {"gift": 3, "trade": 3}

    @pytest.mark.parametrize(("text", "code"), [("id,tag\n", 3), ("id,tag\ns1,gift\ns1,trade\n", 1)])
    def test_an_emptied_or_ambiguous_file_waits_while_new_days_go_on(self, till, text, code):
        till.write("tags.csv", text)
        till.sell({11: 11})
        till.next_day()
        till.run(code=code)
        assert self.totals(till) == {"gift": 3, "trade": 3} and 11 in till.by_day("mart.tagged", "tag")


class TestHistory:
    @pytest.fixture
    def till(self, till):
        source = {
            "kind": "dimension",
            "path": "cdc",
            "key": "id",
            "valid_from": "since",
            "row_id": "change",
            "authority": "lsn",
            "deleted_when": "op = 'D'",
            "columns": {"lsn": "integer", "op": "text", "change": "text", "id": "text", "since": "timestamp"},
        }
        till.configure(sources={"seats": source}, engine={"chunk_days": 4})
        till.model(
            "mart.closing",
            """SELECT day, change FROM days LEFT JOIN staging.seats
            ON valid_from < day + 1 AND (valid_to IS NULL OR valid_to >= day + 1)""",
        )
        self.capture(till, "1,I,a,x,2024-12-01 09:00:00", "2,U,b,x,2025-01-04 09:00:00", "3,U,c,x,2025-01-04 17:00:00")
        till.run()
        return till

    def capture(self, till, *rows):
        till.write(f"cdc/{rows[0].partition(',')[0]}.csv", "\n".join(["lsn,op,change,id,since", *rows, ""]))

    def closing(self, till):
        return "".join(change or "-" for _, change in sorted(till.by_day("mart.closing", "change").items()))

    def test_a_tombstone_ends_a_key_until_it_comes_back(self, till):
        assert self.closing(till) == "aaaccccccc"
        self.capture(till, "4,D,d,x,2025-01-06 00:00:00", "5,I,e,x,2025-01-09 12:00:00")
        till.run_and_approve()
        assert self.closing(till) == "aaacc---ee"

    def test_correcting_an_effective_date_replaces_the_row_and_a_stale_copy_cannot_undo_it(self, till):
        self.capture(till, "9,U,c,x,2025-01-07 08:00:00")
        assert till.run()["changed"]["mart.closing"] == [january(4), january(5), january(6)]
        self.capture(till, "3,U,c,x,2025-01-04 17:00:00")
        till.run()
        assert self.closing(till) == "aaabbbcccc"

    def test_moving_a_days_only_change_to_another_day_is_no_emptied_day(self, till):
        self.capture(till, "4,U,d,x,2025-01-09 12:00:00")
        till.run()
        self.capture(till, "5,U,d,x,2025-01-08 12:00:00")
        till.run()
        assert self.closing(till) == "aaaccccddd"

    def test_two_changes_at_one_instant_are_refused(self, till):
        self.capture(till, "4,U,d,x,2025-01-04 17:00:00")
        assert "key_unique" in findings(till.run(code=1), "fail")


def test_personal_values_are_nowhere_in_the_projects_state(sandbox):
    columns = {
        "seen_on": "date",
        "email": {"type": "text", "personal": "hash"},
        "phone": {"type": "text", "personal": "drop"},
    }
    source = {"kind": "extracts", "path": "visits", "day": "seen_on", "bad_rows": 2, "columns": columns}
    sandbox.configure(name="visits", start="2025-01-09", sources={"visits": source})
    sandbox.write(
        "visits/a.csv",
        """
        seen_on,email,phone,address
        2025-01-09,PRIVATE@example.org,PRIVATE-1,PRIVATE Street
        2025-01-10,PRIVATE@example.org,PRIVATE-2,PRIVATE Street
        someday,PRIVATE@example.com,PRIVATE-3,PRIVATE Street
        PRIVATE@example.net,PRIVATE-4
        """,
    )
    said = sandbox.cli("run")

    assert said.code == 0 and "PRIVATE" not in said.text
    assert sandbox.rows("SELECT count(*), count(DISTINCT email) FROM staging.visits") == [(2, 1)]
    assert sandbox.value("SELECT count(*) FROM quarantine.visits") == 2
    for file in filter(lambda each: each.is_file(), (sandbox.root / ".backfill").rglob("*")):
        data = file.read_bytes()
        if data.startswith(b"PAR1"):
            data = str(sandbox.rows(f"FROM read_parquet('{file}')")).encode()
        assert b"PRIVATE" not in (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data), file
