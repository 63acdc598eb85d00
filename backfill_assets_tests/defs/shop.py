"""A small project for the Dagster tests: two orders of 50 a day, one in each region."""

from datetime import date

import duckdb
import yaml

from backfill_assets import sql
from backfill_assets.core.days import span
from backfill_assets.ledger import backfills
from backfill_assets.workspace import Workspace

SETTINGS = """
name: shop
start: 2025-01-01
end: 2025-05-31
sources:
  orders:
    kind: changes
    path: landing/orders
    key: [order_id]
    day: ordered_on
    authority: [revision]
    columns: {order_id: text, ordered_on: date, region: text, amount: integer, revision: integer}
models:
  mart.orders: {key: [order_id], not_null: [region]}
  mart.revenue: {key: [day, region], description: Revenue by day and region.}
metrics:
  revenue: {model: mart.revenue, value: sum(revenue), tolerance: 2%, owner: finance}
checks:
  positive: {kind: sql, table: mart.orders, sql: "select * from mart.orders where amount < 0"}
  books: {kind: reconcile, table: mart.revenue, value: sum(revenue), against: mart.orders, against_value: sum(amount)}
consumers:
  dashboard: {reads: [mart.revenue], owner: finance}
"""
MODELS = {
    "orders": "select day, order_id, region, amount from staging.orders",
    "revenue": "select day, region, sum(amount) as revenue from mart.orders group by all",
}


class Shop:
    def __init__(self, root, days):
        self.root, self.deliveries = root, 0
        (root / "landing/orders").mkdir(parents=True)
        (root / "backfill.yaml").write_text(SETTINGS)
        for name, query in MODELS.items():
            self.model(name, query)
        first = date(2025, 1, 1)
        on = span(first, date.fromordinal(first.toordinal() + days - 1))
        self.deliver(*(f"{region}-{day},{day},{region},50,1" for day in on for region in ("east", "west")))

    def model(self, name, query):
        (self.root / "models/mart").mkdir(parents=True, exist_ok=True)
        (self.root / f"models/mart/{name}.sql").write_text(query)

    def configure(self, **sections):
        file = self.root / "backfill.yaml"
        settings = yaml.safe_load(file.read_text())
        for name, section in sections.items():
            settings[name] = settings.get(name, {}) | section if isinstance(section, dict) else section
        file.write_text(yaml.safe_dump(settings))

    def deliver(self, *lines):
        self.deliveries += 1
        text = "\n".join(["order_id,ordered_on,region,amount,revision", *lines, ""])
        (self.root / f"landing/orders/part{self.deliveries}.csv").write_text(text)

    def revenue(self):
        """The total that a reader sees."""
        with duckdb.connect() as reader:
            reader.execute(f"attach {sql.literal(self.root / 'warehouse.duckdb')} as warehouse (read_only)")
            return reader.execute("select sum(revenue) from warehouse.mart.revenue").fetchone()[0]

    def backfills(self):
        with Workspace.open(self.root) as ws:
            return backfills.every(ws.ledger)

    def states(self):
        return [backfill.state for backfill in self.backfills()]
