import pytest

from backfill_assets_tests.sandbox import Sandbox, january


class Till(Sandbox):
    """One source of sales, and no models. Today is 11 January 2025, and no day is settled."""

    def __init__(self, root):
        super().__init__(root)
        self.files = 0
        columns = {"id": "text", "sold_on": "date", "amount": "decimal(20,2)"}
        source = {"kind": "changes", "path": "sales", "key": "id", "day": "sold_on", "columns": columns}
        self.configure(name="till", start="2025-01-01", history={"settle_days": 90}, sources={"sales": source})

    def sell(self, amounts):
        """Deliver one sale for each day of January given, or correct that day's sale."""
        self.files += 1
        lines = [f"s{day},{january(day)},{amount}\n" for day, amount in amounts.items()]
        self.write(f"sales/{self.files}.csv", "id,sold_on,amount\n" + "".join(lines))

    def declare(self, name, text, **settings):
        self.model(name, text)
        self.configure(models={name: settings})

    def by_day(self, table, column="amount"):
        return dict(self.rows(f"SELECT dayofyear(day), {column} FROM {table}"))

    def at(self, release, query):
        return self.do("query", query, "--release", release)


@pytest.fixture
def till(projects):
    """The till with 1-10 January delivered and not yet published. Each day's amount is its number."""
    project = Till(projects / "till")
    project.sell({day: day for day in range(1, 11)})
    return project
