"""The shop, with lines that take their day from its orders, and taxes that take theirs from the lines."""

from backfill_assets_tests.sandbox import Shop, january

LINES = {
    "kind": "changes",
    "path": "landing/lines",
    "key": ["line"],
    "parent": {"source": "orders", "columns": ["order_id"]},
    "authority": ["version"],
    "deleted_when": "price < 0",
    "columns": {"line": "text", "order_id": "text", "price": "integer", "version": "integer"},
}
TAXES = {
    "kind": "changes",
    "path": "landing/taxes",
    "key": ["line", "kind"],
    "parent": "lines",
    "columns": {"line": "text", "kind": "text", "tax": "integer"},
}


class Family(Shop):
    def __init__(self, root, today="2025-01-11"):
        super().__init__(root, today)
        self.configure(
            sources={"lines": LINES},
            metrics={"sales": {"model": "mart.sales", "value": "sum(sales)", "tolerance": "2%", "owner": "finance"}},
        )
        self.model("mart.sales", "SELECT day, sum(price) AS sales FROM staging.lines GROUP BY day")
        (self.root / "landing/lines").mkdir(parents=True)

    def send(self, source, *rows):
        """Land rows, given as their CSV lines, in a new file, and return its path."""
        self.deliveries += 1
        path = f"landing/{source}/{self.deliveries:03}.csv"
        self.write(path, "\n".join([",".join({"lines": LINES, "taxes": TAXES}[source]["columns"]), *rows]) + "\n")
        return path

    def stock(self, days=10):
        """Each order gets one line of 10, named after it: eu1a, us1a, eu2a, ..."""
        self.send(
            "lines", *(f"{region}{day}a,{region}{day},10,1" for day in range(1, days + 1) for region in ("eu", "us"))
        )
        return super().stock(days)

    def lines(self, day):
        return [
            line for (line,) in self.rows(f"SELECT line FROM staging.lines WHERE day = '{january(day)}' ORDER BY 1")
        ]

    def orphans(self):
        return [line for (line,) in self.rows("SELECT line FROM ops.lines_orphans ORDER BY 1")]
