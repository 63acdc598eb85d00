"""What the sources of a random history deliver, and the files that it comes in."""

import json
from functools import partial

from hypothesis import strategies as st

from backfill_assets_tests.promises.reference import LEFT_OUT, ZERO_DAY, Entry, Order, Rate, date_of

COLUMNS = {
    "orders": ("ordered_on", "id", "amount", "version", "deleted", "region"),
    "rates": ("valid_from", "rate", "currency"),
    "books": ("booked_on", "amount", "region"),
}

HOMES = {"a": "eu", "b": "us", "c": "eu", "d": "jp"}

# Few keys, days and values, so that ties, repeats, moves and emptied days are the rule. Days 6 and 7 lie ahead.
days = st.integers(1, 7)
past_days = st.integers(1, 5)
_wrong_days = st.sampled_from([ZERO_DAY, -3, 400])
_keys = st.sampled_from("abcd")
_amounts = st.sampled_from([100, 102, 104, 150, 101, 300, None])
_versions = st.sampled_from([1, 1, 2, 3])  # Drawn at random, so they arrive in any order.

_orders = partial(st.builds, Order, region=st.just("eu"))

rates = st.builds(Rate, st.integers(0, 7), st.sampled_from([100, 101, 120]))
_entries = st.builds(Entry, past_days, st.integers(1, 2), st.just("eu"))
regions = st.sampled_from(["eu", "us", "jp"])
dated_orders = _orders(days, _keys, _amounts, _versions, st.sampled_from([False, False, False, True]))
_stray_orders = _orders(_wrong_days, _keys, _amounts, _versions)
_bare_deletes = _orders(st.none() | _wrong_days, _keys, st.sampled_from([None, 0]), _versions, st.just(True))
_partial_updates = _orders(st.none() | days, _keys, st.just(LEFT_OUT) | _amounts, _versions)


@st.composite
def orders(draw):
    """A change that the running history's feed accepts."""
    kinds = [dated_orders, _bare_deletes, dated_orders, _stray_orders]
    if (reference := draw(st.runner()).reference).has_partial_updates:
        kinds += [_partial_updates] * 3
    order = draw(draw(st.sampled_from(kinds)))
    if not reference.has_scopes:
        return order
    silent = [None, LEFT_OUT] if reference.has_partial_updates else [None]
    # Mostly a key stays where it began, or every change would be a move.
    return order._replace(region=draw(st.just(HOMES[order.id]) | regions | st.sampled_from([HOMES[order.id], *silent])))


@st.composite
def entries(draw):
    entry = draw(_entries)
    return entry._replace(region=draw(regions)) if draw(st.runner()).reference.has_scopes else entry


@st.composite
def _tied_orders(draw):
    """Two changes to one key at one version, which take turns: 10, 20, 10, or insert, delete, insert."""
    first = draw(orders())
    second = draw(orders())._replace(id=first.id, version=first.version)
    turns = draw(st.sampled_from(["010", "01", "0101", "001", "0110"]))
    return [(first, second)[int(turn)] for turn in turns]


order_files = st.lists(orders(), min_size=1, max_size=3) | _tied_orders()

REPLAYS = {
    "whole": lambda rows: rows,
    "shuffled": lambda rows: [*rows[::-1], rows[0]],
    "start": lambda rows: rows[:-1] or rows,
    "end": lambda rows: rows[1:] or rows,
}
"""The ways in which a file's rows come again."""


def tied_with(order, other, field):
    """`order` with one field from `other`. It is left as it is if it would then need a day and have none."""
    tie = order._replace(**{field: getattr(other, field)})
    return order if tie.day is None and not tie.deleted else tie


def file_of(source, rows, has_partial_updates):
    """The suffix and the text of a delivery. Partial updates come as JSON Lines, where a field can be left out."""
    is_json = source == "orders" and has_partial_updates
    no_day = LEFT_OUT if is_json else None
    currency = ["EUR"] if source == "rates" else []
    records = [[no_day if day is None else str(date_of(day)), *rest, *currency] for day, *rest in rows]
    if is_json:
        named = (zip(COLUMNS[source], record, strict=True) for record in records)
        objects = ({name: value for name, value in fields if value != LEFT_OUT} for fields in named)
        return "jsonl", "".join(json.dumps(fields) + "\n" for fields in objects)
    lines = (",".join("" if value is None else str(value) for value in record) for record in records)
    return "csv", "\n".join([",".join(COLUMNS[source]), *lines, ""])
