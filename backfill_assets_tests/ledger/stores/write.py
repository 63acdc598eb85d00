"""Writes a small project in today's stored format: python -m backfill_assets_tests.ledger.stores.write

Run it once for each new format. The archives of earlier formats are never written again.
"""

import json
import os
import tempfile
import zipfile
from pathlib import Path

from backfill_assets.ledger.schema import FORMAT
from backfill_assets_tests.sandbox import Shop, january

QUERIES = ["FROM staging.orders", "FROM staging.rates", "FROM staging.regions", "FROM mart.daily", "FROM mart.largest"]
DAILY = "SELECT day, region, count(*) AS orders, sum(usd) - {} AS revenue FROM mart.orders GROUP BY ALL"
LARGEST = """
    def model(mart_orders):
        return mart_orders.groupby("day", as_index=False)["usd"].max()
"""


def rows_of(project, release):
    return [project.cli("--json", "query", f"{query} ORDER BY ALL", "--release", release).out for query in QUERIES]


def live_through_everything(shop):
    ana = "--by", "ana"
    shop.configure(
        sources={"regions": {"kind": "extracts", "path": "landing/regions.csv", "columns": {"region": "text"}}},
        models={"mart.largest": {"columns": {"day": "date", "usd": "decimal(12,2)"}}},
        metrics={"orders": {"model": "mart.orders", "value": "count(*)", "grain": "month", "owner": "ops"}},
    )
    shop.write("landing/regions.csv", "region\neu\nus\n")
    shop.write("models/mart/largest.py", LARGEST)
    shop.deliver(*((f"{region}{day}", day, 100, region) for day in (1, 2, 3, 9) for region in ("eu", "us")))
    shop.run(*ana)
    shop.do("close", january(1), "--name", "first-close", *ana)
    shop.deliver(("eu2", 2, 101, "eu", 2), ("us9", 10, 100, "us", 2))
    shop.run(*ana)
    shop.model("mart.daily", DAILY.format(1))
    shop.run_and_approve("--from", january(9), *ana)
    shop.model("mart.daily", DAILY.format(2))
    shop.run_and_approve("--kind", "migration", *ana)
    shop.deliver(("test", 10, 9000))
    shop.run(*ana)
    shop.do("rollback", "--reason", "a test order", *ana)
    shop.deliver(("late", 3, 50))
    shop.do("approve", shop.run(*ana, code=3)["backfill"], "--by", "finance")


if __name__ == "__main__":
    os.environ["BACKFILL_DAGSTER_HISTORY"] = "off"
    archive = Path(__file__).with_name(f"format-{FORMAT}.zip")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as kept:
        live_through_everything(shop := Shop(folder))
        releases = range(1, shop.do("status")["release"] + 1)
        kept.writestr("rows.json", json.dumps({number: rows_of(shop, number) for number in releases}))
        for pattern in ("backfill.yaml", "models/**/*", "landing/**/*", ".backfill/ledger.*", ".backfill/store/**/*"):
            for file in filter(Path.is_file, sorted(shop.root.glob(pattern))):
                kept.write(file, file.relative_to(folder))
