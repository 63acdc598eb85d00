"""What the tables of the `histories` project should hold, worked out from scratch in plain Python.

It imports nothing from the engine and knows nothing of versions, footprints or caches. Days are days of January.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

FIRST_DAY = 1


class Order(NamedTuple):
    day: int
    id: str
    amount: int | None
    version: int
    deleted: bool = False


class Rate(NamedTuple):
    day: int
    rate: int


class Entry(NamedTuple):
    day: int
    amount: int


class Delivery(NamedTuple):
    source: str
    rows: tuple
    dated: int | None = None
    """For an extract: the date in its path."""


class Slice(NamedTuple):
    path: str
    day: int
    moved: bool = False


@dataclass(frozen=True)
class Recipe:
    days: frozenset[int]
    admitted: frozenset[Slice]
    fees: tuple[tuple[int, int], ...]
    """The logic timeline: (from day, the fee that the model adds to each order)."""
    withheld: frozenset[int] = frozenset()


class Reference:
    def __init__(self):
        self.deliveries = {}

    def deliver(self, path, delivery):
        if delivery not in self.deliveries.values():  # the same bytes again say nothing new
            self.deliveries[path] = delivery

    def slices(self, source):
        """Each of a source's rows with its slice, in the order delivered. An extract's empty days have the row None."""
        days_of_key = defaultdict(set)
        for path, delivery in self.deliveries.items():
            if delivery.source != source:
                continue
            for row in delivery.rows:
                moved = source == "orders" and bool(days_of_key[row.id] - {row.day})
                yield Slice(path, row.day, moved), row
                if source == "orders":
                    days_of_key[row.id].add(row.day)
            if source == "books":
                filled = {row.day for row in delivery.rows}
                yield from ((Slice(path, day), None) for day in range(min(filled), max(filled)) if day not in filled)

    def everything(self, last_day, fees):
        """The recipe in which nothing is pending or declined."""
        slices = (each for source in ("orders", "rates", "books") for each, _ in self.slices(source))
        days = frozenset(range(FIRST_DAY, last_day + 1))
        inside = {order.id for each, order in self.slices("orders") if each.day <= last_day}
        early = {each for each, order in self.slices("orders") if order.id in inside}  # They may take a key away.
        return Recipe(days, frozenset(each for each in slices if each.day <= last_day or each in early), fees)

    def orders(self, recipe):
        """The highest version of each order. On a tie the later file and line win, but a replay is no fresher."""
        latest = {}
        for order in self._without_replays("orders", recipe, lambda order: (order.id, order.version)):
            if order.id not in latest or order.version >= latest[order.id].version:
                latest[order.id] = order
        return [order for order in latest.values() if not order.deleted and order.day in recipe.days]

    def books(self, recipe):
        """For each day, all parts of the latest extract that covers it."""
        parts = defaultdict(lambda: defaultdict(list))
        for each, entry in self.slices("books"):
            if each in recipe.admitted and each.day in recipe.days:
                parts[each.day][self.deliveries[each.path].dated] += [entry] if entry else []
        return [entry for extracts in parts.values() for entry in extracts[max(extracts)]]

    def tables(self, recipe):
        orders = self.orders(recipe)
        rates = {each.day: each.rate for each in self._without_replays("rates", recipe, lambda rate: rate.day)}
        priced = [
            (each.day, each.id, _price(each.amount, _on(each.day, rates), _on(each.day, dict(recipe.fees))))
            for each in orders
        ]

        def revenue(*days):
            return sum(usd or 0 for day, _, usd in priced if day in days)

        known = recipe.days | recipe.withheld | {FIRST_DAY - 1}
        return {
            "raw.orders": [each for each in self._admitted("orders", recipe) if each.day in recipe.days],
            "staging.orders": orders,
            "staging.books": self.books(recipe),
            "mart.orders": priced,
            "mart.daily": [(day, revenue(day), revenue(day - 1, day)) for day in recipe.days if day - 1 in known],
        }

    def _without_replays(self, source, recipe, tie):
        """A file's tied rows count if it has one of them more often than any earlier file, in rows and in runs."""
        groups = defaultdict(list)
        for each, row in self.slices(source):
            if each in recipe.admitted:
                groups[each.path, tie(row)].append(row)
        most_rows, most_runs = Counter(), Counter()
        for rows in groups.values():
            copies, runs = Counter(rows), Counter(row for row, _ in groupby(rows))
            if (copies - most_rows) & (runs - most_runs):
                yield from rows
            most_rows, most_runs = most_rows | copies, most_runs | runs

    def _admitted(self, source, recipe):
        return [row for each, row in self.slices(source) if each in recipe.admitted]


def _on(day, timeline):
    return timeline.get(max((since for since in timeline if since <= day), default=None))


def _price(amount, rate, fee):
    return None if amount is None or rate is None else amount * rate + fee
