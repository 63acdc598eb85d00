"""A name is planted everywhere that it can go, and then erased."""

import shutil
from pathlib import Path

import pytest

from backfill_assets.cli.history import wait_for_follower
from backfill_assets_tests.erasure.conftest import ANA, NAME, TABLES, WORDS
from backfill_assets_tests.erasure.traces import every_row, has, traces
from backfill_assets_tests.servers import execute
from backfill_assets_tests.team.teams import another_machine, join

pytestmark = pytest.mark.thorough

PULL = f"""
def calls(window):
    for n, caller in enumerate(["{NAME}", "Ada"]):
        yield {{"id": f"{{window.start}}-{{n}}", "on": window.start, "customer": caller}}
"""


def plant(store):
    calls = {"kind": "changes", "key": "id", "day": "on", "pull": {"function": "pulls.py:calls"}}
    by_tag = {
        "model": "mart.tags",
        "value": "count(*)",
        "by": "tag",
        "grain": "month",
        "tolerance": 9,
        "owner": "finance",
    }
    store.configure(
        sources={"calls": calls | {"columns": {"id": "text", "on": "date", "customer": "text"}}},
        metrics={"tags": by_tag},
    )
    store.write("pulls.py", PULL)
    store.stock(("z1", 2, NAME, 30))
    store.deliver(("z2", 9, NAME, 5), ("a2", 9, "Ada", 1), kind="csv.gz")
    store.deliver(("z3", 10, NAME, 7), ("b2", 10, "Bo", 2), kind="xlsx")
    store.deliver(("z4", 10, NAME, "unreadable"), ("b3", 10, "Bo", 3))
    store.run()
    store.deliver(("z5", 4, NAME, ""))
    failed = store.run(code=1)
    assert "QUILLFEATHER" in str(failed["findings"])
    store.do("reject", failed["backfill"], "--by", "ana", "--reason", f"{NAME} has no amount")
    store.deliver(("z1", 3, NAME, 31, 2), ("a3", 5, "Ada", 1))
    store.run_and_approve()
    store.deliver(("z6", 6, NAME, 900), ("b4", 7, "Bo", 900))
    store.do("report", store.run(code=3)["backfill"])
    store.write("landing/refused.csv", f"id,ordered_on,customer\nz7,2024-06-01,{NAME}\n")
    store.run(code=1)
    store.do("retract", "refused.csv", *ANA)


def erase(store):
    store.erase_and_approve()
    assert store.erase("--apply", source="calls")["status"] == "published"


def without_her(rows):
    others = {
        key: [row for row in own if not any(has(str(row).encode(), word) for word in WORDS)]
        for key, own in rows.items()
    }
    return {key: own for key, own in others.items() if key[1] != "mart.weekly"}


def test_no_byte_has_her_name_and_every_other_row_of_every_release_is_as_it_was(store, monkeypatch):
    monkeypatch.setenv("BACKFILL_DAGSTER_HISTORY", "wait")
    plant(store)
    store.model("mart.extra", "SELECT day, customer FROM mart.orders")
    store.cli("run", "--scratch", "--kind", "correction")
    (store.root / "models/mart/extra.sql").unlink()
    before, found = every_row(store, TABLES), " ".join(traces(store, WORDS[0]) + traces(store, WORDS[1]))
    for place in ("originals/orders", "originals/calls", "landed", "quarantine", "tables/mart.tags", "ledger.sqlite"):
        assert place in found
    assert all(place in found for place in ("dagster/history", "report-b", "warehouse.duckdb", ".backfill/dev"))

    erase(store)
    wait_for_follower(store.root / ".backfill")
    assert [traces(store, word) for word in WORDS] == [[], []]
    after = every_row(store, TABLES)
    assert {key: after[key] for key in without_her(before)} == without_her(before)
    assert store.do("query", "SELECT amount FROM mart.weekly WHERE day = '2025-01-04'", "--release", 1) == [
        {"amount": 600}
    ]
    store.do("verify", "--rebuild")

    [waiting] = store.do("status")["waiting"]
    assert store.do("approve", waiting["backfill"], "--by", "finance")["status"] == "published"
    assert store.revenue() == 2000 + 1 + 2 + 3 + 1 + 900
    assert [traces(store, word) for word in WORDS] == [[], []]


@pytest.mark.slow
def test_nor_does_any_row_in_postgres_or_object_in_the_bucket(store, postgres, seaweed, bucket, monkeypatch, tmp_path):
    urls = {"ledger": postgres.new_database(), "publish": postgres.new_database(), "store": bucket}
    join(store, monkeypatch, **urls)
    monkeypatch.setenv("HISTORY", history := postgres.new_database())
    monkeypatch.setenv("BACKFILL_DAGSTER_HISTORY", "wait")
    store.configure(dagster={"postgres_url_env": "HISTORY"})
    plant(store)
    other = another_machine(store)
    other.do("query", "FROM mart.tags")

    def everywhere():
        shutil.rmtree(copy := tmp_path / "bucket", ignore_errors=True)
        seaweed.client().get(bucket, str(copy), recursive=True)
        found = {place.split("/")[3] for word in WORDS for place in traces(store, word, copy)}
        for name, url in {"ledger": urls["ledger"], "publish": urls["publish"], "dagster": history}.items():
            tables = "SELECT format('%I.%I', schemaname, relname) FROM pg_stat_user_tables"
            rows = [execute(url, f"SELECT t::text FROM {table} t") for (table,) in execute(url, tables)]
            found |= {name for word in WORDS if has(repr(rows).encode(), word)}
        return found

    assert everywhere() >= {"ledger", "publish", "dagster"} and traces(other, WORDS[1])
    erase(store)
    assert everywhere() == set()
    other.do("status")
    assert traces(other, WORDS[1]) == []
    assert execute(urls["publish"], "SELECT sum(amount) FROM mart.orders") == [(2007,)]
    store.do("verify", "--rebuild")


def test_it_works_on_what_the_first_release_of_this_product_stored(sandbox):
    shutil.unpack_archive(Path(__file__).parents[1] / "ledger/stores/format-1.zip", sandbox.root)
    outcome = sandbox.do("erase", "orders", "--where", "id=us2", *ANA, "--apply", code=3)
    before = every_row(sandbox, ["staging.orders"])
    for owner in outcome["waits_for"]:
        outcome = sandbox.do("approve", outcome["backfill"], "--by", owner)
    after = every_row(sandbox, ["staging.orders"])
    assert all(after[key] == [row for row in rows if row["id"] != "us2"] != rows for key, rows in before.items())
    assert not [file for file in traces(sandbox, "us2") if "store" in file.rpartition(".backfill")[2]]
    sandbox.do("verify", "--rebuild")
