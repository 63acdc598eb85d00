import pytest

from backfill_assets_tests.sandbox import Sandbox, january

REVENUE = {"model": "mart.r", "value": "sum(rev)", "grain": "day", "tolerance": "2%", "owner": "finance"}
MODEL = "SELECT day, sum(amount) AS rev FROM staging.o GROUP BY day"
FISCAL = {"periods": {"P1": "2025-01-01", "P2": "2025-01-29"}, "end": "2025-02-25"}
CORRECT = ("--kind", "correction")
GUARD = {"guard_terms": True}
CLOSING = GUARD | {"close_after_days": 5}


class Books(Sandbox):
    """One order of 100 a day, for 45 days. The first 38 are settled, and finance allows revenue 2%."""

    def __init__(self, root):
        super().__init__(root, today="2025-02-15")
        columns = {"id": "text", "d": "date", "amount": "decimal(18,2)", "v": "integer"}
        source = {"kind": "changes", "path": "landing/o", "key": ["id"], "day": "d", "authority": ["v"]}
        self.configure(
            name="books", start="2025-01-01", sources={"o": source | {"columns": columns}}, metrics={"revenue": REVENUE}
        )
        self.model("mart.r", MODEL)
        self.version = 0
        self.deliver(dict.fromkeys(range(1, 46), 100))

    def publish(self, **settings):
        self.configure(**settings)
        assert self.first_run()["status"] == "published"
        return self

    def deliver(self, amounts):
        """Set the order of each of these days of 2025."""
        self.version += 1
        rows = "".join(f"o{day},{january(day)},{amount},{self.version}\n" for day, amount in amounts.items())
        self.write(f"landing/o/{self.version:03}.csv", f"id,d,amount,v\n{rows}")

    def add_a_day(self):
        """Deliver today's order, and go on to tomorrow. Returns its day."""
        day = self.today.timetuple().tm_yday
        self.deliver({day: 100})
        self.next_day()
        return day

    def revenue(self, day):
        return self.value(f"SELECT sum(rev) FROM mart.r WHERE day = '{january(day)}'")

    def reported(self, period, metric="revenue"):
        live = f"is_live AND metric = '{metric}' AND period = '{period}'"
        return self.value(f"SELECT value FROM ops.metric_history WHERE {live}")

    def approve(self, outcome, by="finance"):
        return self.do("approve", outcome["backfill"], "--by", by)


@pytest.fixture
def books(projects):
    return Books(projects / "books")
