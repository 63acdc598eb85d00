"""What an erasure does to figures, what it waits for, and that it lasts."""

import json
import shutil

import pytest

from backfill_assets import sql
from backfill_assets_tests.erasure.conftest import ANA, NAME, TABLES, assert_gone, lose_and_repair
from backfill_assets_tests.erasure.traces import every_row, traces

pytestmark = pytest.mark.thorough


def update(id, version, **fields):
    return json.dumps({"id": id, "version": version, **fields}) + "\n"


@pytest.mark.quick
def test_a_preview_says_what_would_go_and_move_and_changes_nothing(with_her):
    stored = sorted(with_her.root.glob(".backfill/store/**/*"))
    seen = with_her.erase()
    assert (seen["rows"], seen["files"], seen["waits_for"]) == (1, 1, ["finance"])
    assert seen["changed"]["mart.weekly"] == ["2025-01-02", "2025-01-03", "2025-01-04"]
    assert [(move["period"], move["before"], move["after"]) for move in seen["moved"]] == [
        ("2025-01", "2,030.00", "2,000.00"),
        ("2025-01-02", "230.00", "200.00"),
    ]
    text = with_her.cli("erase", "orders", "--where", f"customer={NAME}", *ANA).out
    assert "The landing folder" in text and "It would wait for finance" in text
    assert sorted(with_her.root.glob(".backfill/store/**/*")) == stored and with_her.do("status")["waiting"] == []


@pytest.mark.quick
def test_a_protected_figure_waits_even_within_its_tolerance_and_what_was_reported_stays_on_record(with_her):
    held = with_her.erase("--apply", code=3)
    assert with_her.erase("--apply", code=3)["backfill"] == held["backfill"]
    with_her.next_day()
    with_her.run()
    assert with_her.revenue() == 2030

    done = with_her.do("approve", held["backfill"], "--by", "finance")
    assert "1 row in 1 delivered file" in done["notes"][0] and "in 2 releases" in done["notes"][0]
    assert (with_her.revenue(), with_her.revenue("--release", 1)) == (2000, 2000)
    reported = "SELECT value FROM ops.metric_history WHERE period = '2025-01-02' ORDER BY release"
    assert with_her.rows(reported) == [(230,), (230,), (200,)]
    assert "2,030.00" in with_her.cli("why", "revenue", "2025-01").out
    assert "Erasure of personal data" in with_her.cli("note", 3).out and with_her.cli("report", 3).code == 0

    with_her.do("rollback", "--to", 1, *ANA)
    assert with_her.rows(reported)[-1] == (200,)
    assert_gone(with_her)


def test_a_figure_that_moves_only_in_an_earlier_release_is_shown_and_waits_too(with_her):
    with_her.deliver(("z1", 2, "Bo", 30, 2))
    with_her.run()
    [move] = with_her.erase()["moved"]
    assert (move["period"], move["before"], move["after"]) == ("2025-01-02 in release 1", "230.00", "200.00")

    with_her.do("freeze", "revenue", *ANA)
    held = with_her.erase("--apply", code=3)["backfill"]
    assert with_her.do("approve", held, "--by", "finance")["status"] == "held"
    assert with_her.revenue("--release", 1) == 2030
    with_her.do("unfreeze", "revenue", "--by", "ana")
    assert "Left: 1 version of the same keys" in with_her.erase("--apply")["notes"][0]
    assert (with_her.revenue("--release", 1), with_her.revenue()) == (2000, 2030)


def test_a_settled_day_that_a_rollback_took_out_is_still_protected(store):
    store.deliver(("a", 1, "Ada", 100), ("z1", 2, NAME, 30))
    store.run("2025-01-01", "2025-01-01")
    store.run("2025-01-02", "2025-01-02")
    store.do("rollback", *ANA)
    assert store.erase("--apply", code=3)["waits_for"] == ["finance"]
    assert store.revenue("--release", 2) == 130


def test_the_last_owner_to_approve_sets_the_anchor_and_the_date(with_her):
    with_her.configure(
        metrics={"orders": {"model": "mart.orders", "value": "count(*)", "tolerance": 9, "owner": "ops"}}
    )
    with_her.deliver(("Bo2", 2, "Bo", 200, 2))
    with_her.run()
    with_her.next_day(3)
    held = with_her.erase("--apply", code=3)["backfill"]
    assert with_her.do("approve", held, "--by", "ops")["waits_for"] == ["finance"] and with_her.revenue() == 2130
    assert with_her.do("approve", held, "--by", "finance")["status"] == "published"
    with with_her.open() as ws:
        assert ws.release().summary.terms.today == with_her.today

    with_her.deliver(("Bo2", 2, "Bo", 10, 3))  # 110 is within 50% of the 200 that had settled, and not of 300
    assert with_her.run("2025-01-02", "2025-01-02", code=3)["waits_for"] == ["finance"]


def test_a_rejected_erasure_erases_nothing_and_a_freeze_holds_one(with_her):
    with_her.do("reject", with_her.erase("--apply", code=3)["backfill"], "--by", "finance")
    with_her.do("freeze", "revenue", *ANA)
    held = with_her.erase("--apply", code=3)["backfill"]
    assert with_her.do("approve", held, "--by", "finance")["status"] == "held"
    with_her.deliver(("z2", 10, NAME, 0))
    with_her.run(code=0)
    assert with_her.value("SELECT count(*) FROM staging.orders WHERE id LIKE 'z%'") == 2


def test_emptied_columns_keep_the_rows_and_move_no_figure_even_in_a_closed_period(with_her):
    with_her.do("close", "2025-W01", "--by", "finance")
    with_her.configure(sources={"orders": {"columns": {"remark": "text"}}})
    with_her.run_and_approve("--kind", "correction")
    assert with_her.erase("--apply", "--columns", "customer,email,remark")["status"] == "published"
    for release in (1, 2, 3):
        [row] = with_her.do("query", "SELECT customer, amount FROM mart.orders WHERE id = 'z1'", "--release", release)
        assert row == {"customer": None, "amount": 30}
    assert_gone(with_her)


def test_no_replay_delivery_readmission_or_repair_brings_her_back(with_her):
    with_her.deliver(("z2", 3, NAME, 900), ("b2", 3, "Bo", 900))
    with_her.do("reject", rejected := with_her.run(code=3)["backfill"], "--by", "finance")
    with_her.erase_and_approve()

    shutil.copy(with_her.root / "landing/001.csv", with_her.root / "landing/again.csv")
    with_her.deliver(("z1", 2, NAME, 30, 2), ("z3", 10, NAME, 1), ("a2", 10, "Ada", 1), kind="xlsx")
    with_her.do("readmit", rejected, *ANA)
    with_her.run_and_approve()
    lose_and_repair(with_her)
    assert with_her.revenue() == 2901
    assert_gone(with_her)


def test_a_saved_list_erases_her_again_after_a_restore(with_her, tmp_path):
    backup = shutil.copytree(with_her.root / ".backfill", tmp_path / "backup")
    with_her.erase("--apply", "--columns", "customer,email")
    saved = with_her.write("erasures.json", with_her.cli("--json", "erasures").out)
    assert (
        "quillfeather" not in saved.read_text().lower() and json.loads(saved.read_text())["erasures"][0]["by"] == "ana"
    )

    shutil.rmtree(with_her.root / ".backfill")
    shutil.copytree(backup, with_her.root / ".backfill")
    assert with_her.do("erasures", "--apply", saved, "--by", "ops")["status"] == "published"
    assert with_her.rows("SELECT customer, email FROM staging.orders WHERE id = 'z1'") == [(None, None)]
    assert "Already done" in with_her.do("erasures", "--apply", saved, "--by", "ops")["notes"][0]


def test_a_file_of_values_shares_one_pass_and_no_value_stays_in_the_reason(store):
    store.stock(("z1", 9, NAME, 30), ("y1", 10, "Yves Other", 20))
    values = store.write("requests.txt", f"\ufeff{NAME}\r\n\r\nYves Other\r\nNo One\r\n")
    options = "--where", f"customer=@{values}", "--by", "ana", "--reason", f"{NAME} and No One asked", "--apply"
    assert store.do("erase", "orders", *options)["status"] == "published"
    [certificate] = store.do("erasures")["erasures"]
    assert (certificate["rows"], certificate["reason"], store.revenue()) == (2, "[erased] and [erased] asked", 2000)
    assert_gone(store)


def test_releases_that_shared_a_day_each_get_their_own(store):
    store.model("mart.weekly", "SELECT day, sum(amount) AS amount FROM mart.orders GROUP BY 1")
    store.stock(("z1", 9, NAME, 30))
    store.deliver(("z1", 9, NAME, 10, 2), ("Bo9", 9, "Bo", 120, 2))
    assert "mart.weekly" not in store.run()["changed"]
    store.erase("--apply")
    day = "SELECT amount FROM mart.weekly WHERE day = '2025-01-09'"
    assert [store.do("query", day, "--release", number) for number in (1, 2)] == [[{"amount": 200}], [{"amount": 220}]]


def test_her_partial_updates_go_with_her_and_another_persons_version_of_the_key_stays(store):
    store.configure(sources={"orders": {"partial_updates": True}})
    store.stock(("z1", 9, NAME, 30), ("handed-on", 9, NAME, 5))
    store.write("landing/update.jsonl", hers := update("z1", 2, email="quillfeather@example.com"))
    store.deliver(("handed-on", 9, "Bo", 5, 2))
    store.run()
    assert "1 other version" in store.erase()["notes"][0]
    store.erase("--apply")
    store.write("landing/update-again.jsonl", hers * 2)
    store.run()
    assert store.revenue() == 2005
    assert_gone(store)


def test_a_key_that_was_handed_on_keeps_the_other_persons_updates_and_tombstone(store):
    store.configure(sources={"orders": {"partial_updates": True, "deleted_when": "amount < 0"}})
    store.stock(("to-bo", 9, NAME, 5), ("to-bo", 9, "Bo", 5, 3), ("from-bo", 9, "Bo", 7), ("from-bo", 9, NAME, 7, 2))
    hers = update("to-bo", 2, email="quillfeather@example.com")
    store.write("landing/a.jsonl", hers + update("to-bo", 4, amount=50) + update("from-bo", 3, amount=-1))
    store.run()
    store.erase("--apply")
    assert store.revenue() == 2050

    store.write("landing/b.jsonl", hers + update("to-bo", 5, amount=60))
    store.run()
    assert store.revenue() == 2060
    assert_gone(store)


def test_a_key_that_she_gets_later_takes_its_updates_along_until_it_is_handed_on(store):
    store.configure(sources={"orders": {"partial_updates": True}})
    store.erase("--apply")
    store.deliver(("new", 9, NAME, 5))
    store.write("landing/a.jsonl", update("new", 2, email="quillfeather@example.com"))
    store.write("landing/b.jsonl", update("new", 3, customer="Bo", ordered_on="2025-01-09", amount=6))
    store.write("landing/c.jsonl", update("new", 4, amount=7))
    store.stock()
    assert store.revenue() == 2007
    assert_gone(store)


def test_it_says_what_it_cannot_find_or_must_keep(store):
    store.configure(sources={"orders": {"kind": "extracts", "authority": None, "scope": "version"}})
    store.stock(("z1", 9, NAME, 30))
    assert "has emptied" not in str(store.erase("--apply", "--columns", "customer")["notes"])
    for said in (store.erase()["not_reached"], store.erase("--apply")["notes"]):
        assert "b2 has emptied customer" in str(said) and "version stays on record" in str(said)
    assert "has emptied" not in str(store.erase(where="customer=Bo")["not_reached"])


def test_an_extract_still_replaces_the_day_that_only_she_was_on(store):
    store.configure(sources={"orders": {"kind": "extracts", "authority": None}})
    store.stock(("z1", 9, NAME, 30))
    store.erase("--apply")
    store.deliver(("a", 9, "Ada", 1), ("z2", 10, NAME, 5))
    store.run_and_approve()
    assert store.revenue() == 1601
    assert_gone(store)


def test_a_file_is_read_as_before_though_only_her_row_showed_its_date_order(store):
    store.erase("--apply")
    store.write(
        "landing/a.csv",
        f"id,ordered_on,customer,email,amount,version\nz,13/01/2025,{NAME},,1,1\na,02/01/2025,Ada,,5,1\n",
    )
    store.run()
    assert store.rows("SELECT day::VARCHAR, _row FROM staging.orders") == [("2025-01-02", 2)]


def test_she_goes_from_a_dimension_and_from_the_rows_that_were_joined_to_it(store):
    people = {"kind": "dimension", "path": "people", "key": "id", "valid_from": "since"}
    store.configure(sources={"people": people | {"columns": {"id": "bigint", "since": "date", "name": "text"}}})
    store.model("mart.names", "SELECT d.day, name FROM days d JOIN staging.people ON d.day >= valid_from")
    store.write("people/a.csv", f"id,since,name\n17850.0,2025-01-04,{NAME}\n2,2024-01-01,Ada\n")
    store.stock()
    store.next_day()
    store.run()
    store.erase("--apply", source="people", where="id=17850")
    assert store.do("query", "SELECT DISTINCT name FROM mart.names", "--release", 1) == [{"name": "Ada"}]
    assert_gone(store)


def test_a_column_can_become_personal_after_the_fact(with_her):
    personal = {name: {"type": "text", "personal": how} for name, how in {"customer": "hash", "email": "drop"}.items()}
    with_her.configure(sources={"orders": {"columns": personal | {"remark": {"type": "text", "personal": "drop"}}}})
    assert "backfill erase" in with_her.cli("run", "--kind", "correction").text
    with_her.erase("--apply", "--columns", "customer,email,remark", where=None)
    with_her.deliver(("z2", 10, NAME, 5))
    with_her.run_and_approve("--kind", "correction")
    assert with_her.rows("SELECT len(customer), amount FROM mart.customers ORDER BY 2") == [
        (64, 35),
        (64, 1000),
        (64, 1000),
    ]
    assert_gone(with_her)
    with_her.erase_and_approve()
    assert with_her.revenue() == 2000


def test_retain_days_empties_a_column_as_its_rows_come_of_age(with_her):
    with_her.configure(sources={"orders": {"columns": {"email": {"type": "text", "retain_days": 8}}}})
    kept = "SELECT min(day)::VARCHAR FROM staging.orders WHERE email IS NOT NULL"
    assert with_her.run()["status"] == "published" and with_her.value(kept) == "2025-01-03"
    assert with_her.run()["status"] == "unchanged"
    with_her.next_day()
    with_her.deliver(("late", 1, NAME, 1))
    with_her.run()
    assert (with_her.value(kept), with_her.revenue()) == ("2025-01-04", 2031)
    assert traces(with_her, "quillfeather@") == [] and traces(with_her, "ada@")


def test_retain_days_leaves_a_quarantined_row_until_it_has_been_kept_that_long(store):
    store.configure(sources={"orders": {"columns": {"email": {"type": "text", "retain_days": 5}}}})
    store.stock(("z1", 10, NAME, "unreadable"))
    assert any("quarantine" in file for file in traces(store, "quillfeather@"))
    store.next_day(6)
    store.run()
    assert traces(store, "quillfeather@") == []


def test_logic_that_fails_without_the_values_erases_nothing(with_her):
    with_her.model("mart.strict", "SELECT day, coalesce(customer, error('no name')) AS customer FROM mart.orders")
    with_her.run_and_approve("--kind", "correction")
    before = every_row(with_her, TABLES)
    assert "no name" in with_her.erase("--apply", "--columns", "customer", code=1)["findings"][0]["message"]
    assert every_row(with_her, TABLES) == before


def test_a_file_that_cannot_be_searched_is_not_kept(with_her):
    unreadable = f"%PDF-1.4 {NAME}"
    with_her.write("landing/scan.csv", unreadable)
    with_her.run(code=1)
    assert "scan.csv cannot be searched" in with_her.erase()["notes"][0]
    with_her.erase_and_approve()
    with_her.write("landing/scan2.csv", f"{unreadable} again")
    assert "It was not kept" in with_her.run(code=1)["error"]
    assert_gone(with_her)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["order", "--where", "id=1"], "Did you mean orders?"),
        (["orders", "--where", "custmer=x"], "Did you mean customer?"),
        (["orders", "--where", "customer="], "has no value"),
        (["orders", "--where", "customer=@nowhere"], "cannot be read"),
        (["orders", "--where", "amount=5"], "text or whole numbers"),
        (["orders", "--where", "version=x"], "whole numbers"),
        (["orders", "--where", "id=1", "--where", "customer=x"], "one column"),
        (["orders", "--where", "id=1", "--columns", "id"], "needs it for `key`"),
        (["orders", "--where", "id=1", "--columns", ""], "--columns is empty"),
        (["orders", "--columns", "email"], "first mark it `personal`"),
        (["orders"], "Say whose rows"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(store, options, cause):
    assert cause in store.do("erase", *options, *ANA, "--apply", code=2)["error"]


@pytest.mark.parametrize("kind", ["changes", "extracts"])
def test_she_goes_from_a_file_of_which_only_one_scope_is_published(store, kind):
    own = {"authority": None} if kind == "extracts" else {}
    store.configure(sources={"orders": {"kind": kind, "scope": "version", **own}})
    store.stock()
    store.deliver(("z1", 9, NAME, 30, 2), ("a1", 9, "Ada", 1, 2), ("z2", 9, NAME, 40, 3), ("b1", 9, "Bo", 2, 3))
    store.run("2025-01-09", "2025-01-09", "--scope", "version=2")
    assert store.revenue() == 2031
    store.erase("--apply")
    assert (store.revenue(), store.revenue("--release", 2)) == (2001, 2001)
    store.run()
    assert store.revenue() == 2003
    assert_gone(store)


def test_the_right_records_leave_a_parquet_file_of_many_row_groups(store):
    (file := store.root / "landing/many.parquet").parent.mkdir()
    sql.connect().execute(f"""
        COPY (SELECT 'o' || range AS id, DATE '2025-01-10' AS ordered_on, 1 AS version, 'a@example.org' AS email,
                     if(range % 2500 = 7, '{NAME}', 'Ada') AS customer, range AS amount FROM range(30000))
        TO {sql.literal(file)} (ROW_GROUP_SIZE 2048)""")
    store.run()

    store.erase("--apply")

    assert_gone(store)
    assert store.revenue() == sum(n for n in range(30000) if n % 2500 != 7)


def test_it_names_the_other_sources_that_may_have_the_person(store):
    store.stock(("z1", 9, NAME, 30))
    for name, said in [("calls", "The source calls, which"), ("visits", "The sources calls and visits, which")]:
        store.write(f"{name}/all.csv", "customer\nBo\n")
        store.configure(sources={name: {"kind": "extracts", "path": name, "columns": {"customer": "text"}}})
        store.run()
        assert said in str(store.erase()["not_reached"])
