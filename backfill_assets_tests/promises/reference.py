"""What the tables of the `histories` project should hold, worked out from scratch in plain Python.

It imports nothing from the engine and knows nothing of versions, footprints or caches. Days are days of January,
counted on past its ends.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, product
from typing import NamedTuple

FIRST_DAY = 1
_EVE = date(2024, 12, 31)
ZERO_DAY = (date(1970, 1, 1) - _EVE).days
"""What a database puts in the date column of a deleted row."""
NO_DAY = (date.min - _EVE).days
"""The day of a slice whose rows have none."""
LEFT_OUT = "left out"


def date_of(day):
    return _EVE + timedelta(day)


class Order(NamedTuple):
    day: int | None
    id: str
    amount: int | str | None
    """A partial update may have `LEFT_OUT`."""
    version: int
    deleted: bool = False
    region: str | None = "eu"
    """A partial update may have `LEFT_OUT`."""


class Rate(NamedTuple):
    day: int
    rate: int


class Entry(NamedTuple):
    day: int
    amount: int
    region: str = "eu"


class Delivery(NamedTuple):
    source: str
    rows: tuple
    dated: int | None = None
    """For an extract: the date in its path."""


class Slice(NamedTuple):
    path: str
    day: int
    moved: bool = False
    regions: frozenset[str] = frozenset()
    """Where sources have a scope, a slice stands here as its parts, each with the regions that it belongs to."""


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
        self.has_partial_updates = self.has_scopes = False
        self.erased = set()
        """The ids of orders that are in no release, whenever they were delivered."""

    def deliver(self, path, delivery):
        if delivery not in self.deliveries.values():  # the same bytes again say nothing new
            self.deliveries[path] = delivery

    def slices(self, source):
        """Each of a source's rows with its slice, in the order delivered. An extract's empty days have the row None."""
        if source == "orders":
            yield from ((part, order) for part, order in self._order_slices() if order.id not in self.erased)
            return
        for path, rows in self._files(source):
            if source == "rates":
                yield from ((Slice(path, row.day), row) for row in rows)
                continue
            filled = {row.day for row in rows}
            for day, region in product(range(min(filled), max(filled) + 1), sorted({row.region for row in rows})):
                own = [row for row in rows if (row.day, row.region) == (day, region)] or [None]
                yield from ((Slice(path, day, regions=self._owners(region)), row) for row in own)

    def everything(self, last_day, fees):
        """The recipe in which nothing is pending or declined. Rows outside its days count too: they can end a key."""
        slices = (part for source in ("orders", "rates", "books") for part, _ in self.slices(source))
        return Recipe(frozenset(range(FIRST_DAY, last_day + 1)), frozenset(slices), fees)

    def orders(self, recipe):
        """Apply each order's changes from its lowest version up. On a tie the later file and line come later."""
        changes = self._without_replays("orders", recipe, lambda order: (order.id, order.version))
        day_of, amount_of, region_of, latest = {}, {}, {}, {}
        for change in sorted(changes, key=lambda order: order.version):
            if change.deleted:
                amount_of.pop(change.id, None)
                region_of.pop(change.id, None)
            else:
                if change.day is not None:
                    day_of[change.id] = change.day
                if change.amount != LEFT_OUT:
                    amount_of[change.id] = change.amount
                if change.region != LEFT_OUT:
                    region_of[change.id] = change.region
            latest[change.id] = change._replace(
                day=day_of.get(change.id), amount=amount_of.get(change.id), region=region_of.get(change.id)
            )
        return [order for order in latest.values() if not order.deleted and order.day in recipe.days]

    def books(self, recipe):
        """For each day and region, all parts of the latest extract that covers it."""
        parts = defaultdict(lambda: defaultdict(list))
        for each, entry in self.slices("books"):
            if each in recipe.admitted and each.day in recipe.days:
                parts[each.day, each.regions][self.deliveries[each.path].dated] += [entry] if entry else []
        return [entry for extracts in parts.values() for entry in extracts[max(extracts)]]

    def tables(self, recipe):
        orders = self.orders(recipe)
        rates = {each.day: each.rate for each in self._without_replays("rates", recipe, lambda rate: rate.day)}
        priced = [
            (
                each.day,
                each.id,
                each.region,
                _price(each.amount, _on(each.day, rates), _on(each.day, dict(recipe.fees))),
            )
            for each in orders
        ]

        def revenue(*days):
            return sum(usd or 0 for day, *_, usd in priced if day in days)

        known = recipe.days | recipe.withheld | {FIRST_DAY - 1}
        return {
            "raw.orders": [
                order._replace(day=part.day, amount=_given(order.amount), region=_given(order.region))
                for part, order in self.slices("orders")
                if part in recipe.admitted and part.day in recipe.days
            ],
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

    def _order_slices(self):
        """A change that lacks a real day is filed under the day of its key's newest version so far that has one."""
        newest, filed_under, so_far = {}, defaultdict(set), []
        for path, rows in self._files("orders"):
            first = len(so_far)
            so_far += rows
            for order in rows:
                if order.day not in {None, ZERO_DAY} and order.version >= newest.get(order.id, order).version:
                    newest[order.id] = order
            for place, order in enumerate(rows, first):
                day = NO_DAY if order.day is None else order.day
                if (day == NO_DAY or (day == ZERO_DAY and order.deleted)) and order.id in newest:
                    day = newest[order.id].day
                yield Slice(path, day, bool(filed_under[order.id] - {day}), self._regions(so_far, place)), order
                filed_under[order.id].add(day)

    def _regions(self, changes, place):
        """A change's own region and its key's before it. One that tells none has only that, or else the newest."""

        def tells(change):
            return not change.deleted and _given(change.region) is not None

        order, turn = changes[place], (changes[place].version, place)
        others = sorted(
            ((other.version, n), other.region)
            for n, other in enumerate(changes)
            if other.id == order.id and other != order and tells(other)
        )
        before = [region for at, region in others if at < turn][-1:]
        if tells(order):
            return self._owners(order.region, *before)
        return self._owners(*(before or [region for _, region in others[-1:]] or [_given(order.region) or ""]))

    def _owners(self, *regions):
        return frozenset(regions if self.has_scopes else ())

    def _files(self, source):
        return [(path, delivery.rows) for path, delivery in self.deliveries.items() if delivery.source == source]


def _given(value):
    return None if value == LEFT_OUT else value


def _on(day, timeline):
    return timeline.get(max((since for since in timeline if since <= day), default=None))


def _price(amount, rate, fee):
    return None if amount is None or rate is None else amount * rate + fee
