"""Sample data for the orders example: three months of deliveries, the same every time."""

import csv
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import NamedTuple

from backfill_assets.core.days import DAY, span

FIRST, LAST = date(2025, 1, 1), date(2025, 3, 31)
ORDERS_PER_DAY, CUSTOMERS = 120, 2400
RATES = {"USD": 1, "EUR": 1.08, "GBP": 1.27, "JPY": 0.0067}
REGIONS = ["amer", "emea", "apac"]


class OrderEvent(NamedTuple):
    event_id: str
    order_id: str
    customer_id: str
    status: str
    amount: Decimal
    currency: str
    ordered_at: datetime
    event_time: datetime


def seed(directory: Path, lost: frozenset[str] = frozenset()) -> None:
    """Write the landing files. The orders in `lost` are left out of the events, but finance has booked them."""
    landing, rng = directory / "landing", random.Random(2)
    deliveries = defaultdict(list)
    for event in events():
        day = event.event_time.date() + (rng.randint(1, 5) if rng.random() < 0.02 else 0) * DAY
        for copy in range(2 if rng.random() < 0.01 else 1):
            if event.order_id not in lost:
                deliveries[min(day + copy * DAY, LAST)].append(event)
    for day, delivered in deliveries.items():
        write(landing / f"order_events/dt={day}/events.csv", OrderEvent._fields, delivered)

    homes = [(f"c{n}", rng.choice(REGIONS), FIRST - DAY) for n in range(CUSTOMERS)]
    moves = [(f"c{n}", rng.choice(REGIONS), rng.choice(span(FIRST, LAST))) for n in range(0, CUSTOMERS, 20)]
    write(landing / "customers/customers.csv", ["customer_id", "region", "valid_from"], homes + moves)
    weekdays = [day for day in span(FIRST - 7 * DAY, LAST) if day.weekday() < 5]
    rates = [(currency, day, _rate(currency, day)) for day in weekdays for currency in RATES]
    write(landing / "fx_rates/fx_rates.csv", ["currency", "valid_from", "usd_rate"], rates)

    booked: dict[date, Decimal] = defaultdict(Decimal)
    for event in {event.order_id: event for event in events()}.values():
        day = event.ordered_at.date()
        dollars = (event.amount * _rate(event.currency, day)).quantize(Decimal("0.01"), ROUND_HALF_UP)
        booked[day] += dollars if event.status == "paid" else 0
    write(landing / f"accounting/revenue_{LAST}.csv", ["booked_on", "revenue_usd"], sorted(booked.items()))


def events() -> Iterator[OrderEvent]:
    """Every event of every order, each order's in the order they happened."""
    rng = random.Random(1)
    for n in range(len(span(FIRST, LAST)) * ORDERS_PER_DAY):
        at = datetime.combine(FIRST + n // ORDERS_PER_DAY * DAY, time()) + timedelta(seconds=rng.randrange(86400))
        currency, fate = rng.choice(["USD", *RATES]), rng.random()
        amount = Decimal(rng.randint(500, 30000) * (150 if currency == "JPY" else 1)).scaleb(-2)
        history = [("placed", at, at)]
        if fate < 0.92:
            history.append(("paid" if fate < 0.85 else "cancelled", at, at + timedelta(seconds=rng.randint(1, 7200))))
        if fate < 0.04:
            history.append(("refunded", at, at + rng.randint(1, 20) * DAY))
        elif fate < 0.043 and at.date() > FIRST + DAY:
            history.append(("paid", at - 2 * DAY, at + 3 * DAY))  # its date is corrected, which moves it
        customer = f"c{rng.randrange(CUSTOMERS)}"
        for step, (status, ordered_at, event_time) in enumerate(history):
            if event_time.date() <= LAST:
                yield OrderEvent(f"e{n}-{step}", f"o{n}", customer, status, amount, currency, ordered_at, event_time)


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def _rate(currency: str, day: date) -> Decimal:
    friday_at_most = day - max(day.weekday() - 4, 0) * DAY
    drift = 0 if currency == "USD" else math.sin((friday_at_most - FIRST).days / 30) / 20
    return Decimal(f"{RATES[currency] * (1 + drift):.6f}")
