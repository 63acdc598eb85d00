"""Sample data for the subscriptions example: ten weeks of deliveries, the same every time."""

import random
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import NamedTuple

from backfill_assets.core.days import DAY, span
from backfill_assets.examples.orders.seed import write

FOUNDED, FIRST, LAST = date(2024, 11, 1), date(2025, 1, 1), date(2025, 3, 15)
CUSTOMERS = 150
PLANS = {
    "starter": ("self-serve", Decimal("9.90"), Decimal("8.25")),
    "team": ("self-serve", Decimal("24.00"), Decimal("19.99")),
    "business": ("sales-led", Decimal("59.00"), Decimal("49.50")),
}
HEADERS = {
    "subscriptions": "lsn op change_id subscription_id customer_id plan billing seats effective_at",
    "invoices": "invoice_id customer_id issued_on amount",
    "invoice_lines": "invoice_id line product amount",
    "payments": "payment_id invoice_id paid_on amount",
    "customers": "customer_id country email",
}


class SourceRow(NamedTuple):
    source: str
    day: date
    row: tuple[object, ...]


def seed(directory: Path) -> None:
    """Write the landing files. All that happened before the first day is delivered on the day before it."""
    files, rng, log = defaultdict(list), random.Random(1), count(1)
    for n in range(CUSTOMERS):
        joined = rng.choice(span(FOUNDED, LAST))
        for source, day, row in (*_listings(rng, n, joined), *_subscription(rng, n, joined, log)):
            if day <= LAST:
                files[source, max(day, FIRST - DAY)].append(row)
    for (source, day), rows in files.items():
        write(directory / f"landing/{source}/{day}.csv", HEADERS[source].split(), rows)
    plans = [(plan, *terms) for plan, terms in PLANS.items()]
    write(directory / "landing/plans.csv", ["plan", "tier", "monthly", "annual"], plans)


def _listings(rng: random.Random, n: int, joined: date) -> Iterator[SourceRow]:
    country = rng.choice(["DE", "GB", "US"])
    for day in span(FIRST - DAY, LAST)[::14]:
        country = "CA" if rng.random() < 0.02 else country
        if joined <= day:
            yield SourceRow("customers", day, (f"c{n}", country, f"billing@c{n}.example"))


def _subscription(rng: random.Random, n: int, joined: date, log: Iterator[int]) -> Iterator[SourceRow]:
    """Every 30 days a subscription is billed, and now and then it grows or is cancelled."""
    plan, billing, seats = rng.choice(list(PLANS)), rng.choice(["monthly", "annual"]), rng.randint(1, 12)
    for period, day in enumerate(span(joined, LAST)[::30]):
        fate = rng.random()
        op = "insert" if not period else "delete" if fate < 0.1 else "update" if fate < 0.3 else None
        if op:
            seats += 2 if op == "update" else 0
            at = datetime.combine(day, time()) + timedelta(minutes=rng.randrange(1440))
            change = f"s{n}-{period}", f"s{n}", f"c{n}", plan, billing, seats
            yield SourceRow("subscriptions", day, (next(log), op, *change, at))
            if rng.random() < 0.05:  # its date is corrected two days later
                yield SourceRow("subscriptions", day + 2 * DAY, (next(log), op, *change, at - DAY))
        if op == "delete":
            return
        _, monthly, annual = PLANS[plan]
        lines = {"seats": seats * (monthly if billing == "monthly" else annual)}
        yield from _invoice(rng, f"i{n}-{period}", f"c{n}", day, lines | ({} if period else {"set-up": Decimal(50)}))


def _invoice(rng: random.Random, id: str, customer: str, day: date, lines: dict[str, Decimal]) -> Iterator[SourceRow]:
    amount = sum(lines.values())
    yield SourceRow("invoices", day, (id, customer, day, amount))
    yield from (SourceRow("invoice_lines", day, (id, n, *line)) for n, line in enumerate(lines.items(), 1))
    if rng.random() < 0.95:
        paid_on = day + rng.choice([0, 2, 7, 14, 21, 21, 28]) * DAY
        yield SourceRow("payments", paid_on, (f"p-{id}", id, paid_on, amount))
