"""A project in a temporary folder, driven as its user would: files in, commands run, `warehouse.duckdb` read."""

import io
import json
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import yaml

from backfill_assets import sql
from backfill_assets.cli.main import invoke
from backfill_assets.workspace import Workspace
from backfill_assets_tests.sharing import once

SHARED = Path(__file__).parents[2] / "shared"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out, parse_float=Decimal)


class Sandbox:
    def __init__(self, root, today="2025-01-11"):
        self.root = Path(root)
        self.today = date.fromisoformat(today)

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        return file

    def configure(self, **settings):
        """Merge settings into backfill.yaml. None removes a key."""
        file = self.root / "backfill.yaml"
        merged = _merge(yaml.safe_load(file.read_text()) if file.exists() else {}, settings)
        self.write("backfill.yaml", yaml.safe_dump(merged, sort_keys=False))

    def model(self, name, text):
        self.write(f"models/{name.replace('.', '/')}.sql", text)

    def cli(self, *arguments):
        """Run a command in this process."""
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            code = invoke(["--project", str(self.root), "--today", str(self.today), *map(str, arguments)])
        return Result(code, out.getvalue(), err.getvalue())

    def do(self, *arguments, code=0):
        """Run a command that must exit with `code`, and return its JSON."""
        result = self.cli("--json", *arguments)
        assert result.code == code, result.text
        return result.json

    def run(self, *arguments, code=0):
        return self.do("run", *arguments, code=code)

    @once
    def first_run(self):
        """A run that only sets the scene. Tests that make it on the same files share one."""
        return self.run()

    def run_and_approve(self, *arguments):
        """Run, and have each owner sign whatever is held."""
        result = self.cli("--json", "run", *arguments)
        assert result.code in {0, 3}, result.text
        outcome = result.json
        for owner in outcome["waits_for"]:
            outcome = self.do("approve", outcome["backfill"], "--by", owner)
        assert outcome["status"] in {"published", "unchanged"}, outcome
        return outcome

    def rows(self, query, file="warehouse.duckdb"):
        """What a reader of the published file sees."""
        with sql.connect() as db:
            sql.use_published(db, self.root / file, "published")
            return db.execute(query).fetchall()

    def value(self, query, file="warehouse.duckdb"):
        [(value,)] = self.rows(query, file)
        return value

    def open(self):
        return Workspace.open(self.root, self.today)

    def next_day(self, days=1):
        self.today += timedelta(days=days)


class Shop(Sandbox):
    """Orders in two regions, converted at a daily rate. Days settle after 3, and finance allows revenue 2%."""

    def __init__(self, root, today="2025-01-11"):
        super().__init__(root, today)
        self.deliveries = 0
        self.write(
            "backfill.yaml",
            """
            name: shop
            start: 2025-01-01
            sources:
              orders:
                kind: changes
                path: landing/orders
                key: [id]
                day: ordered_on
                authority: [version]
                deleted_when: region = 'deleted'
                columns: {id: text, ordered_on: date, amount: "decimal(12,2)", region: text, version: integer}
              rates:
                kind: dimension
                path: landing/rates
                key: [currency]
                valid_from: valid_from
                columns: {currency: text, valid_from: date, rate: "decimal(8,4)"}
            models:
              mart.orders: {key: [id], not_null: [usd]}
              mart.daily: {key: [day, region]}
            history: {settle_days: 3}
            metrics:
              revenue: {model: mart.daily, value: sum(revenue), tolerance: 2%, owner: finance}
            """,
        )
        self.model(
            "mart.orders",
            """
            SELECT o.day, o.id, o.region, (o.amount * r.rate)::DECIMAL(12, 2) AS usd
            FROM staging.orders o ASOF LEFT JOIN staging.rates r ON o.day >= r.valid_from
            """,
        )
        self.model(
            "mart.daily", "SELECT day, region, count(*) AS orders, sum(usd) AS revenue FROM mart.orders GROUP BY ALL"
        )
        self.write("landing/rates/rates.csv", "currency,valid_from,rate\nEUR,2024-12-31,1\n")

    def deliver(self, *orders, name=None):
        """Land orders given as (id, day of January, amount[, region[, version]]) in a new file, and return its path."""
        self.deliveries += 1
        lines = ["id,ordered_on,amount,region,version"]
        for id, day, amount, *rest in orders:
            region, version = (*rest, *("eu", 1)[len(rest) :])
            lines.append(f"{id},{january(day)},{amount},{region},{version}")
        path = f"landing/orders/{name or f'{self.deliveries:03}.csv'}"
        self.write(path, "\n".join(lines) + "\n")
        return path

    def stock(self, days=10):
        """Deliver an order of 100 in each region for each day (eu1, us1, eu2, ...), and publish them."""
        self.deliver(*((f"{region}{day}", day, 100, region) for day in range(1, days + 1) for region in ("eu", "us")))
        return self.first_run()

    def revenue(self, day=None, file="warehouse.duckdb"):
        where = f"WHERE day = '{january(day)}'" if day else ""
        return self.value(f"SELECT sum(revenue) FROM mart.daily {where}", file)


def january(day):
    """The nth day of 2025, as text."""
    return str(date(2024, 12, 31) + timedelta(days=day))


def findings(outcome, status=None):
    """The names of an outcome's findings that did not pass."""
    return {each["check"] for each in outcome["findings"] if status in {None, each["status"]}}


def _merge(old, new):
    merged = dict(old)
    for key, value in new.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = (
                _merge(old[key], value) if isinstance(value, dict) and isinstance(old.get(key), dict) else value
            )
    return merged
