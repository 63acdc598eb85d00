"""What is kept for later: the note, the manifest and the `ops` tables."""

import hashlib
import json
import shlex
from datetime import date
from decimal import Decimal

import pytest

from backfill_assets.publish import ops
from backfill_assets_tests.explain.conftest import DOUBLED
from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.thorough


@pytest.mark.quick
def test_the_note_on_a_correction_says_what_why_who_and_where(restated):
    note = restated.do("note", 2)
    assert (note["effect"], note["title"]) == ("correction", "Restatement of revenue")
    for said in (
        "We have corrected revenue for 1 to 10 January 2025.",
        "| 1 to 10 January 2025 | 2,000.00 | 4,100.00 | +2,100.00 | +105.00% | +50.00 | +2,050.00 |",
        "amounts were halved",
        "ana adds: See ledger entry 7.",
        "Approved by maria for finance",
        "matches the bank",
        "kept as release 1",
    ):
        assert said in note["markdown"]
    earlier = note["markdown"].split("```sql\n")[1].split("\n")[0]
    assert restated.value(f"SELECT sum(value) FROM ({earlier}) WHERE segment IS NULL") == 2000


def test_the_note_on_new_coverage_restates_nothing(restated):
    note = restated.do("note", 1)
    assert note["effect"] == "coverage"
    assert "We now report revenue for 1 to 10 January 2025, for the first time." in note["markdown"]
    assert "Reported before" not in note["markdown"]


def test_a_definition_from_a_date_is_a_draft_until_it_is_approved_and_can_be_reversed(stocked):
    stocked.model("mart.orders", DOUBLED)
    held = stocked.run("--from", january(6), code=3)["backfill"]
    note = stocked.do("note", held)
    assert note["effect"] == "definition"
    for said in ("**Draft.**", "It would apply from 6 January 2025.", "Still to approve: finance."):
        assert said in note["markdown"]
    assert "has new logic from 2025-01-06 on" in stocked.cli("diff", held).out
    stocked.do("approve", held, "--by", "finance")
    assert "Draft" not in stocked.do("note", held)["markdown"]
    stocked.do("rollback", "--by", "ana", "--reason", "too early")
    assert stocked.do("note")["effect"] == "rollback"
    assert stocked.cli("report").code == 0


def test_a_migration_sets_the_new_series_beside_the_old(stocked):
    stocked.model("mart.orders", DOUBLED)
    stocked.deliver(("late", 9, 50))
    stocked.run_and_approve("--kind", "migration")
    note = stocked.do("note")
    assert note["effect"] == "definition"
    assert "separate series" in note["markdown"]
    assert (
        "| 1 to 10 January 2025 | 2,000.00 | 4,100.00 | +2,100.00 | +105.00% | +50.00 | +2,050.00 |" in note["markdown"]
    )
    assert "mart.orders_v2 is a migration" in stocked.cli("diff").out


def test_the_manifest_has_the_files_the_sql_and_the_approvals(restated):
    manifest = json.loads(restated.cli("manifest", 2).out)
    [late] = [batch for batch in manifest["batches"] if batch["slices_added"]]
    assert late["sha256"] == hashlib.sha256((restated.root / late["path"]).read_bytes()).hexdigest()
    assert len(manifest["batches"]) == 3
    assert manifest["tables"]["mart.orders"]["logic"][0]["text"] == DOUBLED
    assert (manifest["parameters"]["by"], manifest["parameters"]["kind"]) == ("ana", "correction")
    assert [(approval["by"], approval["owners"]) for approval in manifest["approvals"]] == [("maria", ["finance"])]
    assert [finding["check"] for finding in manifest["findings"] if finding.get("cleared_by")] == ["tolerance"]
    stated = manifest.pop("sha256")
    assert stated == hashlib.sha256(json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def test_nothing_that_happens_later_changes_a_manifest(stocked):
    stocked.deliver(("late", 2, 50))
    stocked.run_and_approve()
    archived = stocked.cli("manifest").out

    stocked.model("mart.orders", DOUBLED)
    stocked.configure(metrics={"revenue": {"tolerance": "50%", "owner": "sales"}})
    stocked.deliver(("later", 3, 5), name="002.csv")
    stocked.run_and_approve("--kind", "correction")
    stocked.do("name", 2, "audited", "--by", "ana")
    stocked.do(*shlex.split(json.loads(archived)["rollback"])[1:])
    stocked.do("gc", "--apply")
    assert stocked.revenue() == 2000
    assert stocked.cli("manifest", "audited").out == archived


def test_ops_tables_tell_each_release_each_day_and_each_figure(restated):
    assert restated.rows("SELECT release, is_live, kind, approved_by FROM ops.releases ORDER BY 1") == [
        (1, False, "daily", []),
        (2, True, "correction", ["maria"]),
    ]
    history = "SELECT release, segment, value FROM ops.metric_history WHERE period = '2025-01-02' ORDER BY ALL"
    assert restated.rows(history) == [
        *[(1, "eu", 100), (1, "us", 100), (1, None, 200)],
        *[(2, "eu", 300), (2, "us", 200), (2, None, 500)],
    ]
    days = (
        "SELECT day, backfill, len(batches) FROM ops.partitions WHERE table_name = 'staging.orders' ORDER BY 1 LIMIT 2"
    )
    assert restated.rows(days) == [(date(2025, 1, 1), "b1", 1), (date(2025, 1, 2), "b2", 2)]
    code = """SELECT DISTINCT text FROM ops.partitions JOIN ops.logic USING (table_name, code_version)
              WHERE table_name = 'mart.orders'"""
    assert restated.value(code) == DOUBLED
    log = restated.rows("SELECT action, actor FROM ops.audit_log WHERE backfill = 'b2' ORDER BY id")
    assert log == [("requested", "ana"), ("held", "ana"), ("approved", "maria"), ("published", "ana")]


def test_ops_tables_are_current_after_a_hold_a_freeze_and_a_rollback(stocked):
    stocked.deliver(("late", 2, "50.25"))
    held = stocked.run("--reason", 'it\'s "late"\n', code=3)["backfill"]
    run = f"SELECT status, waits_for, reason FROM ops.backfill_runs WHERE backfill = '{held}'"
    assert stocked.rows(run) == [("held", ["finance"], 'it\'s "late"\n')]
    stocked.do("freeze", "revenue", "--by", "ana", "--reason", "audit")
    assert stocked.rows("SELECT subject, frozen_by FROM ops.freezes") == [("revenue", "ana")]
    assert stocked.value("SELECT arg_max(action, id) FROM ops.audit_log") == "frozen"
    stocked.do("unfreeze", "revenue", "--by", "ana")
    stocked.do("approve", held, "--by", "finance")
    stocked.do("rollback", "--by", "ana", "--reason", "no")
    totals = "SELECT sum(value) FROM ops.metric_history GROUP BY release ORDER BY release"
    assert stocked.rows(totals) == [(2000,), (Decimal("2050.25"),), (2000,)]
    assert stocked.rows("FROM ops.freezes") == []


def test_partitions_that_are_carried_from_the_last_file_are_those_of_the_ledger(stocked, monkeypatch):
    carried, create = [], ops.create
    monkeypatch.setattr(ops, "create", lambda *a, **k: (carried.append(k.get("earlier")), create(*a, **k)))

    def agree():
        query = "SELECT list(p ORDER BY p)::VARCHAR AS rows FROM ops.partitions p"
        assert stocked.value(query) == stocked.do("query", query)[0]["rows"]

    stocked.configure(models={"mart.total": {"build": "unpartitioned"}})
    stocked.model("mart.total", "SELECT sum(usd) AS usd FROM mart.orders")
    stocked.run()
    stocked.next_day()
    stocked.deliver(("eu9", 9, 1, "eu", 2), ("new", 11, 1))
    stocked.run()
    agree()
    stocked.do("rollback", "--to", 1, "--by", "ana", "--reason", "undo")
    agree()
    assert list(filter(None, carried)) == [1, 2, 3]
