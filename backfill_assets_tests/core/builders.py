"""Core's values, made by hand: no project, ledger or DuckDB."""

from datetime import date

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import span
from backfill_assets.core.events import Event
from backfill_assets.core.findings import finding
from backfill_assets.core.logic import Input, Logic, source_logic
from backfill_assets.core.reading import Reading
from backfill_assets.core.recipes import Edit, Entry, Recipe
from backfill_assets.core.requests import Request
from backfill_assets.core.windows import Window

START = date(2025, 1, 1)
ORDERS = Reading(
    kind="changes", key=("id",), day="on", authority=("v",), columns={"id": "text", "on": "date", "v": "int"}
)


def day(number):
    return START.replace(day=number)


def days(first, last=None):
    return frozenset(span(day(first), day(last or first)))


def model(table, reads="staging.orders", version="v1", kind="daily", **window):
    inputs = {reads: Input(table=reads, window=Window(**window))}
    return Logic(table=table, version=version, kind=kind, timezone="UTC", inputs=inputs)


def timeline(logic):
    return (Entry(date.min, logic),)


def recipe(*models, covered=None, **fields):
    """The source `orders` with these models, over the first ten days."""
    logic = {table.table: timeline(table) for table in [*source_logic("orders", ORDERS, "UTC"), *models]}
    return Recipe(start=START, days=covered or days(1, 10), logic=logic, **fields)


def edit(*models, **fields):
    return Edit(start=START, logic={logic.table: timeline(logic) for logic in models}, **fields)


def backfill(number=1, state="building", edit=None, findings=(), **request):
    fields = {"request": Request(**request), "edit": edit or Edit(start=START), "findings": list(findings)}
    return Backfill(number=number, state=state, kind="correction", today=day(20), created_at="", **fields)


def hold(check="tolerance", on=(), **fields):
    return finding(check, "hold", "mart.daily", on, "It moves.", **fields)


def failure(check="not_null", on=(), **fields):
    return finding(check, "fail", "mart.daily", on, "It is wrong.", **fields)


def event(action, by="ana", **data):
    return Event(1, "", action, by, 1, None, None, None, data)
