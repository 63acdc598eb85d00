import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest

from backfill_assets_tests.upkeep.damage import everything, failures, flip_a_bit, name, stored


def test_a_project_with_nothing_in_it_is_sound(shop):
    assert shop.do("verify", "--repair", "--rebuild")["status"] == "ok"
    assert not (shop.root / "warehouse.duckdb").exists()


def test_each_damaged_file_is_named_with_what_it_holds_and_then_repaired(published):
    assert "All is sound" in published.cli("verify").out
    before = everything(published)
    original, landed, day = (
        stored(published, each)[0] for each in ("originals/rates/*", "landed/orders/*", "tables/mart.daily/*.parquet")
    )
    flip_a_bit(original)
    landed.write_bytes(landed.read_bytes()[:100])
    day.unlink()

    first, second, third = failures(published.do("verify", code=1))

    assert f"{name(published, original)} has changed. It holds the original of landing/rates/rates.csv" in first
    assert f"{name(published, landed)} has changed. It holds the rows read from landing/orders/" in second
    assert f"{name(published, day)} is missing. It holds mart.daily for 2025-01-01..2025-01-03" in third
    assert published.do("verify", "--repair")["release"] == 2
    assert everything(published) == before
    assert published.revenue() == 601


def test_every_release_and_a_waiting_candidate_come_back_from_the_originals_alone(published):
    published.model("mart.daily", "SELECT day, region, 2 * sum(usd) AS revenue FROM mart.orders GROUP BY ALL")
    published.deliver(("eu1", 3, 100, "eu", 2))  # a moved key
    held = published.run("--kind", "correction", code=3)["backfill"]
    views = [("--release", 1), ("--release", 2), ("--backfill", held)]
    before = [everything(published, *each) for each in views]
    for folder in (".backfill/store/tables", ".backfill/store/landed", "landing"):
        shutil.rmtree(published.root / folder)
    (published.root / "warehouse.duckdb").unlink()

    published.do("verify", "--repair")

    assert [everything(published, *each) for each in views] == before
    assert published.do("approve", held, "--by", "finance")["status"] in {"published", "held"}
    assert published.value("SELECT count(*) FROM ops.audit_log WHERE action = 'repaired'") > 10


def test_a_file_that_two_versions_share_is_repaired_for_both(published):
    files = stored(published, "tables/mart.daily/**/*")
    text = (published.root / "models/mart/daily.sql").read_text()
    published.model("mart.daily", text.replace("count(*)", "count(id)"))
    assert published.run("--kind", "correction")["release"] == 3
    assert stored(published, "tables/mart.daily/**/*") == files
    before = everything(published)
    for file in files:
        flip_a_bit(file)

    published.do("verify", "--repair")

    assert everything(published, "--release", 2) == everything(published, "--release", 3) == before


def test_quarantined_rows_are_repaired_too(shop):
    shop.configure(end="2025-01-02", sources={"orders": {"bad_rows": 1}})
    shop.deliver(("a", 1, 100))
    shop.deliver(("a", 2, 100, "eu", 2), ("b", 2, "oops"))
    shop.run()
    stored(shop, "quarantine/orders/*")[0].unlink()

    shop.do("verify", "--repair")

    assert shop.rows("SELECT value FROM quarantine.orders") == [("oops",)]


def test_a_lost_original_is_reported_and_never_made_up(published):
    [original], [landed] = stored(published, "originals/rates/*"), stored(published, "landed/rates/*")
    original.unlink()
    landed.unlink()
    published.write("landing/rates/rates.csv", "currency,valid_from,rate\nEUR,2024-12-31,2\n")

    report = published.do("verify", "--repair", code=1)

    assert [message.split()[0] for message in failures(report)] == [name(published, original), name(published, landed)]


def test_a_model_that_cannot_be_replayed_fails_the_drill_and_is_not_repaired_with_other_rows(shop, monkeypatch):
    monkeypatch.setenv("LUCK", "good")
    shop.configure(end="2025-01-01", models={"mart.lucky": {"columns": {"day": "date", "luck": "text"}}})
    shop.write(
        "models/mart/lucky.py",
        """
        import os

        def model(mart_daily):
            return mart_daily[["day"]].assign(luck=os.environ["LUCK"])
        """,
    )
    shop.stock(1)
    monkeypatch.setenv("LUCK", "bad")

    report = shop.do("verify", "--rebuild", code=1)
    assert [(each["table"], each["days"]) for each in report["findings"] if each["status"] == "fail"] == [
        ("mart.lucky", ["2025-01-01"])
    ]

    stored(shop, "tables/mart.lucky/**/*")[0].unlink()
    assert "does not build to the same rows" in shop.cli("verify", "--repair").out
    assert "is missing" in failures(shop.do("verify", code=1))[0]


def test_the_drill_uses_the_recorded_logic_and_stores_nothing(published):
    published.model("mart.daily", "SELECT day, region, 0 AS revenue FROM mart.orders GROUP BY ALL")
    published.deliver(("late", 2, 5))
    files = stored(published)

    report = published.do("verify", "--rebuild", "2025-01-02", "2025-01-03")

    rebuilt = {each["table"]: each["days"] for each in report["findings"] if each["check"] == "rebuild"}
    assert rebuilt["mart.daily"] == rebuilt["staging.orders"] == ["2025-01-02", "2025-01-03"]
    assert stored(published) == files


def test_the_drill_cuts_the_days_elsewhere_and_so_finds_an_undeclared_window(published, monkeypatch):
    monkeypatch.setattr("backfill_assets.build.builder.probe", lambda *_: None)  # as if its samples had missed it
    published.model("mart.total", "SELECT day, sum(sum(usd)) OVER (ORDER BY day) AS total FROM mart.orders GROUP BY 1")
    published.run()

    [message] = failures(published.do("verify", "--rebuild", code=1))

    assert "differs from what is published on 2025-01-03" in message


@pytest.mark.parametrize("call", [("2025-01-01", "2025-01-02"), ("--rebuild", "2025-02-01", "2025-02-02")])
def test_a_range_that_would_check_nothing_is_a_wrong_call(shop, call):
    assert shop.cli("verify", *call).code == 2


def test_a_warehouse_file_that_was_edited_cut_short_or_deleted(published):
    warehouse = published.root / "warehouse.duckdb"

    def edit():
        with duckdb.connect(warehouse) as db:
            db.execute("CREATE OR REPLACE VIEW mart.daily AS SELECT DATE '2025-01-01' AS day, 1 AS revenue")

    for harm, told in [
        (edit, "other rows in mart.daily"),
        (lambda: warehouse.write_bytes(warehouse.read_bytes()[:5000]), "cannot be read"),
        (warehouse.unlink, "is missing"),
    ]:
        warehouse.chmod(0o644)
        harm()
        assert told in failures(published.do("verify", code=1))[0]
        published.do("verify", "--repair")
        assert published.revenue() == 601


def test_a_ledger_that_lost_rows_is_reported_and_gc_then_removes_nothing(published):
    with closing(sqlite3.connect(published.root / ".backfill/ledger.sqlite")) as ledger, ledger:
        ledger.execute("DELETE FROM versions WHERE table_name = 'mart.daily' AND day = '2025-01-01'")
    files = stored(published)

    assert "mart.daily for 2025-01-01 is missing" in failures(published.do("verify", "--repair", code=1))[0]
    assert "Nothing was removed" in published.do("gc", "--apply", code=1)["error"]
    assert stored(published) == files
