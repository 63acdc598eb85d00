import gzip

import openpyxl
import pytest

from backfill_assets_tests.erasure.traces import traces
from backfill_assets_tests.sandbox import Sandbox, january

NAME, HEADER = "Zephyrine Quillfeather", ("id", "ordered_on", "customer", "email", "amount", "version", "remark")
WORDS = ("quillfeather", "rehtaeflliuq")
"""As delivered, and as a model spells it backwards."""
ANA = ("--by", "ana", "--reason", "request 17")
TABLES = ("raw.orders", "staging.orders", "mart.orders", "mart.tags", "mart.weekly", "mart.customers")


class Store(Sandbox):
    """Orders with customers' names, which flow into SQL, pandas, a window and an unpartitioned table."""

    def __init__(self, root):
        super().__init__(root)
        self.files = 0
        columns = dict(zip(HEADER, ["text", "date", "text", "text", "decimal(12,2)", "integer"], strict=False))
        source = {"kind": "changes", "path": "landing", "key": "id", "day": "ordered_on", "authority": "version"}
        self.configure(
            name="store",
            start="2025-01-01",
            sources={"orders": source | {"columns": columns, "bad_rows": 1}},
            models={
                "mart.orders": {"key": "id", "not_null": "amount"},
                "mart.tags": {"columns": {"day": "date", "tag": "text"}},
                "mart.weekly": {"lookback": 2},
                "mart.customers": {"build": "unpartitioned"},
            },
            history={"settle_days": 3},
            metrics={
                "revenue": {"model": "mart.orders", "value": "sum(amount)", "tolerance": "50%", "owner": "finance"}
            },
        )
        self.model("mart.orders", "SELECT day, id, upper(customer) AS customer, amount FROM staging.orders")
        self.model(
            "mart.weekly",
            "SELECT d.day, sum(amount) AS amount FROM days d "
            "JOIN mart.orders o ON o.day BETWEEN d.day - 2 AND d.day GROUP BY 1",
        )
        self.model("mart.customers", "SELECT customer, sum(amount) AS amount FROM mart.orders GROUP BY 1")
        self.write(
            "models/mart/tags.py",
            """
            def model(staging_orders):
                return staging_orders.assign(tag=staging_orders["customer"].str[::-1])[["day", "tag"]]
            """,
        )

    def deliver(self, *orders, kind="csv"):
        """Orders are (id, day of January, customer, amount[, version])."""
        self.files += 1
        rows = [HEADER]
        for id, day, customer, amount, *version in orders:
            email = f"{customer.split()[-1]}@example.org".lower()
            rows.append((id, january(day), customer, email, amount, *(version or [1]), f"call {customer}"))
        file = self.write(f"landing/{self.files:03}.{kind}", "".join(",".join(map(str, row)) + "\n" for row in rows))
        if kind == "csv.gz":
            file.write_bytes(gzip.compress(file.read_bytes()))
        elif kind == "xlsx":
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(file)
        return file

    def stock(self, *more):
        """100 from Ada and from Bo on each of ten days."""
        self.deliver(*more, *((f"{who}{day}", day, who, 100) for day in range(1, 11) for who in ("Ada", "Bo")))
        return self.first_run()

    def erase(self, *options, where=f"customer={NAME}", source="orders", code=0):
        return self.do("erase", source, *(["--where", where] if where else []), *ANA, *options, code=code)

    def erase_and_approve(self, *options, **more):
        outcome = self.erase("--apply", *options, code=3, **more)
        for owner in outcome["waits_for"]:
            outcome = self.do("approve", outcome["backfill"], "--by", owner)
        assert outcome["status"] == "published", outcome
        return outcome

    def revenue(self, *options):
        return self.do("query", "SELECT sum(amount) AS total FROM mart.orders", *options)[0]["total"]


def assert_gone(project, words=WORDS):
    assert [found for word in words for found in traces(project, word)] == []
    project.do("verify", "--rebuild")


def lose_and_repair(project):
    for file in project.root.glob(".backfill/store/[lt]*/**/*.parquet"):
        file.unlink()
    project.do("verify", "--repair")


@pytest.fixture
def store(projects):
    return Store(projects / "store")


@pytest.fixture
def with_her(store):
    """Release 1 has her order of 30 on a settled day."""
    store.stock(("z1", 2, NAME, 30))
    return store
