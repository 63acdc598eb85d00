"""Writes the projects that format 1 left with a fault in them.

They show what that format did, so run this file with a checkout of c4d2f59 on PYTHONPATH, from another folder.
"""

import json
import os
import tempfile
import zipfile
from pathlib import Path

from backfill_assets.ledger.schema import FORMAT
from backfill_assets_tests.sandbox import Shop, january

GAP = "SELECT day, sum(amount) - 200 AS gap FROM staging.orders GROUP BY day"
TRAILING = """
    SELECT d.day, sum(o.amount) AS amount FROM days d
    JOIN staging.orders o ON o.day BETWEEN d.day - 89 AND d.day GROUP BY d.day
"""


def collided(shop):
    """2 January's gap is stale and closed, 3 January's is stale in a waiting hold, and a delivery is declined."""
    shop.model("mart.gap", GAP)
    shop.model("mart.alert", "SELECT day, gap < 0 AS is_short FROM mart.gap")
    shop.deliver(("eu2", 2, "99.99", "eu", 2), ("eu3", 3, "99.99", "eu", 2))
    shop.stock()
    shop.deliver(("eu2", 2, "100.00", "eu", 3))
    shop.run("--by", "ana")
    shop.deliver(("bad", 5, 9000))
    shop.do("reject", shop.run("--by", "ana", code=3)["backfill"], "--by", "finance")
    shop.do("close", f"{january(1)}..{january(4)}", "--by", "finance")
    shop.deliver(("eu3", 3, "100.00", "eu", 3))
    shop.run("--by", "ana", code=3)


def short_window(shop):
    """A 90-day sum with `lookback: 60`, marked as proved on 45 days."""
    shop.model("mart.trailing", TRAILING)
    shop.configure(models={"mart.trailing": {"lookback": 60}})
    shop.next_day(35)
    shop.stock(45)


def refused_logic(shop):
    """Models and settings that only format 1 accepted."""
    shop.model("mart.ages", "SELECT day, id, age(day::TIMESTAMP) > INTERVAL 1 DAY AS is_old FROM staging.orders")
    shop.model("mart.wide", "PIVOT (SELECT day, region FROM staging.orders) ON region USING count(*) GROUP BY day")
    shop.model("mart.first", "SELECT day, first(region ORDER BY amount) AS region FROM staging.orders GROUP BY day")
    shop.write("models/mart/squares.py", "def model(mart_counts):\n    return mart_counts.assign(n=mart_counts.n**2)\n")
    shop.model("mart.counts", "SELECT day, 50000 AS n FROM days")
    squares = {"columns": {"day": "date", "n": "bigint"}}
    shop.configure(models={"mart.first": {"build": "whole", "lookback": 7}, "mart.squares": squares})
    shop.stock()


def misread_feeds(shop):
    """Four sources that format 1 read wrongly, each in its own way, beside orders and rates that it read rightly."""
    header, kept = "op,id,created,amount,lsn\n", "I,2,2025-01-02,5,1\n"
    files = {
        "ties/1.csv": header + "".join(f"U,1,2025-01-02,{amount},7\n" for amount in (10, 20, 10)) + kept,
        "zeros/1.csv": header + "I,1,2025-01-02,10,1\nD,1,1970-01-01,0,3\n" + kept,
        "dayless/1.csv": header + "I,1,2025-01-02,10,1\nD,1,,,3\n" + kept,
        "spellings/1.jsonl": '{"op": "I", "id": 1, "created": "2025-01-02", "Amount": 10, "lsn": 1}\n'
        '{"op": "I", "id": 2, "created": "2025-01-02", "amount": 5, "lsn": 1}\n',
    }
    columns = {"op": "text", "id": "integer", "created": "date", "amount": "integer", "lsn": "integer"}
    feed = {"kind": "changes", "key": ["id"], "day": "created", "authority": ["lsn"], "deleted_when": "op = 'D'"}
    for path, text in files.items():
        name = path.partition("/")[0]
        shop.write(f"landing/{path}", text)
        shop.configure(sources={name: feed | {"path": f"landing/{name}", "bad_rows": 1, "columns": dict(columns)}})
    shop.stock()


def fiscal_hold(shop):
    """A closed fiscal period, one that has moved 1.5%, and a correction that waits. Keeps how each release read."""
    fiscal = {"periods": {"P1": january(1), "P2": january(4), "P3": january(6)}, "end": january(31)}
    shop.configure(calendars={"fiscal": fiscal}, metrics={"revenue": {"grain": "fiscal"}})
    shop.stock()
    shop.do("close", "P1", "--by", "finance")
    shop.deliver(("eu4", 4, 106, "eu", 2))
    shop.run("--by", "ana")
    shop.deliver(("late", 6, 50))
    shop.run("--by", "ana", code=3)
    shop.write("landing/.readings.json", json.dumps(readings(shop)))


def readings(shop):
    tables = "staging.orders", "mart.daily", "ops.metric_history"
    commands = [("manifest", release) for release in (1, 2)]
    commands += [
        ("query", f"FROM {table} ORDER BY ALL", "--release", release) for table in tables for release in (1, 2)
    ]
    return [shop.cli("--json", *command).out for command in commands]


if __name__ == "__main__":
    assert FORMAT == "1"
    os.environ["BACKFILL_DAGSTER_HISTORY"] = "off"
    for history in (collided, short_window, refused_logic, misread_feeds, fiscal_hold):
        archive = Path(__file__).with_name(f"{history.__name__}.zip")
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as kept:
            history(shop := Shop(folder))
            for pattern in (
                "backfill.yaml",
                "models/**/*",
                "landing/**/*",
                ".backfill/ledger.*",
                ".backfill/store/**/*",
            ):
                for file in filter(Path.is_file, sorted(shop.root.glob(pattern))):
                    kept.write(file, file.relative_to(folder))
