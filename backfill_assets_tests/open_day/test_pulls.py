"""The open day is pulled by every run, and once more after it has ended. The source is a SQLite database."""

import sqlite3
from contextlib import closing

import pytest

from backfill_assets_tests.open_day.marks import marked
from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.thorough

SALES = {
    "kind": "extracts",
    "day": "sold_on",
    "columns": {"sold_on": "date", "amount": "integer"},
    "pull": {
        "url_env": "TILL_URL",
        "query": "SELECT * FROM sales WHERE sold_on >= :start AND sold_on < :end",
        "refresh_days": 0,
        "retries": 0,
    },
}
PLANS = {
    "kind": "dimension",
    "snapshots": True,
    "key": ["id"],
    "valid_from": "listed_on",
    "columns": {"id": "text", "plan": "text", "listed_on": {"type": "date", "from_path": "date"}},
    "pull": {"url_env": "TILL_URL", "query": "SELECT * FROM plans"},
}


@pytest.fixture
def till(sandbox, tmp_path, monkeypatch):
    """Runs statements in the source's database."""

    def execute(script):
        with closing(sqlite3.connect(tmp_path / "till.db")) as db:
            db.executescript(script)

    monkeypatch.setenv("TILL_URL", f"sqlite:///{tmp_path / 'till.db'}")
    sandbox.configure(name="till", start=january(10), end="today", sources={"sales": SALES})
    execute("CREATE TABLE sales (sold_on, amount); INSERT INTO sales VALUES ('2025-01-10', 1), ('2025-01-11', 10)")
    return execute


def sold(project):
    return project.value("SELECT sum(amount) FROM staging.sales")


def test_the_last_rows_of_a_day_come_after_midnight_even_if_the_setting_has_gone(sandbox, till):
    sandbox.run()
    assert sandbox.run()["status"] == "unchanged"
    till("INSERT INTO sales VALUES ('2025-01-11', 100)")
    sandbox.run()
    assert sold(sandbox) == 111
    till("INSERT INTO sales VALUES ('2025-01-11', 1000)")
    sandbox.configure(end=None)
    sandbox.next_day()
    sandbox.run()
    assert (sold(sandbox), marked(sandbox)) == (1111, [])
    till("INSERT INTO sales VALUES ('2025-01-11', 10000)")
    assert sandbox.run()["status"] == "unchanged"


def test_a_day_stays_incomplete_until_it_has_been_pulled_after_its_end(sandbox, till):
    sandbox.run()
    till("INSERT INTO sales VALUES ('2025-01-11', 100); ALTER TABLE sales RENAME TO away")
    sandbox.next_day()
    failed = sandbox.run(january(11), january(11), code=1)["backfill"]
    sandbox.do("resume", failed, code=1)
    assert (sold(sandbox), marked(sandbox)) == (11, [11])
    till("ALTER TABLE away RENAME TO sales")
    sandbox.run("--trial")  # pulls the day, and publishes nothing
    assert "after this backfill was planned" in sandbox.cli("resume", failed).out
    sandbox.run()
    assert (sold(sandbox), marked(sandbox)) == (111, [12])


def test_a_days_last_snapshot_is_taken_after_midnight(sandbox, till):
    sandbox.configure(sources={"plans": PLANS})
    till("CREATE TABLE plans (id, plan); INSERT INTO plans VALUES ('a', 'free')")
    history = "SELECT plan, day(valid_from) FROM staging.plans ORDER BY valid_from"
    sandbox.run()
    assert sandbox.run()["status"] == "unchanged"
    till("UPDATE plans SET plan = 'noon'")
    sandbox.run()
    assert sandbox.rows(history) == [("free", 10), ("noon", 11)]
    till("UPDATE plans SET plan = 'night'")
    sandbox.next_day()
    sandbox.run()
    for plan, since in (("morning", [("morning", 12)]), ("night", [])):
        till(f"UPDATE plans SET plan = '{plan}'")
        sandbox.run()
        assert sandbox.rows(history) == [("free", 10), ("night", 11), *since]
    sandbox.next_day()
    sandbox.run()
    assert marked(sandbox) == [13]
