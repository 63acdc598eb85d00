"""The small project of the random histories: three sources, two models and a metric, with terms that can be edited."""

import re
from copy import deepcopy
from decimal import Decimal

import yaml

from backfill_assets_tests.promises import referee
from backfill_assets_tests.promises.reference import date_of

LAST_DAY = 8
SETTINGS = yaml.safe_load(f"""
    name: histories
    start: 2025-01-01
    end: {date_of(LAST_DAY)}
    sources:
      orders:
        kind: changes
        path: landing/orders
        key: [id]
        day: ordered_on
        authority: [version]
        deleted_when: deleted
        columns: {{ordered_on: date, id: text, amount: integer, version: integer, deleted: boolean, region: text}}
      rates:
        kind: dimension
        path: landing/rates
        key: [currency]
        valid_from: valid_from
        columns: {{valid_from: date, rate: integer, currency: text}}
      books:
        kind: extracts
        path: landing/books
        day: booked_on
        columns: {{booked_on: date, amount: integer, region: text}}
    models:
      mart.orders: {{}}
      mart.daily: {{lookback: 1}}
    metrics:
      revenue: {{model: mart.daily}}
    calendars:
      fiscal: {{periods: {{P1: 2025-01-01}}, end: 2025-01-31}}
    checks:
      small: {{kind: sql, table: mart.orders, sql: FROM mart.orders WHERE usd > 25000 AND day IN (FROM days)}}
    canary:
      queries: {{has_rows: SELECT count(*) > 0 FROM mart.orders}}
""")
ORDERS_SQL = """
    SELECT o.day, o.id, o.region, o.amount * r.rate + {fee} AS usd
    FROM staging.orders o ASOF LEFT JOIN staging.rates r ON o.day >= r.valid_from"""
DAILY_SQL = """
    SELECT d.day, coalesce(sum(usd) FILTER (o.day = d.day), 0) AS revenue, coalesce(sum(usd), 0) AS two_days
    FROM days d LEFT JOIN mart.orders o ON o.day IN (d.day, d.day - 1) GROUP BY d.day"""
FIRST_TERMS = {term: values[0] for term, values in (referee.RANKED | referee.UNRANKED).items()} | {
    referee.SETTLE: 2,
    referee.CLOSE: 3,
    referee.TOLERANCE: "2%",
    referee.DIRECTION: None,
    referee.HISTORY_OWNER: None,
    referee.ROW_TOLERANCE: None,
    referee.LARGEST_BACKFILL: None,
}


def write(box, terms, fee, factor, ahead, reference):
    settings = deepcopy(SETTINGS)
    settings["sources"]["orders"]["partial_updates"] = reference.has_partial_updates
    for source in ("orders", "books") if reference.has_scopes else ():
        settings["sources"][source]["scope"] = ["region"]
    settings["metrics"]["revenue"]["value"] = f"sum(revenue) * {factor}"
    if ahead:
        settings["models"]["mart.daily"] = {"inputs": {"mart.orders": {"back": 1, "ahead": ahead}}}
    for term in sorted(terms, reverse=True):  # a block's own terms first, so that removing it takes them along
        *parents, name = _path(term)
        block = settings
        for parent in parents:
            block = block.setdefault(parent, {})
        if terms[term] is None:
            block.pop(name, None)
        elif term == referee.P2_START:
            block[name] = date_of(terms[term])
        elif term not in referee.BLOCKS:
            block[name] = terms[term]
    box.write("backfill.yaml", yaml.dump(settings, Dumper=yaml.CSafeDumper))
    box.model("mart.orders", ORDERS_SQL.format(fee=fee))
    box.model("mart.daily", DAILY_SQL)


def recorded_terms(release):
    """The terms that a release says it has, in the referee's form."""
    recorded = release.summary.terms.model_dump()
    recorded |= {"canary": {"queries": recorded["canary"]}, "backfills": recorded}
    terms = {}
    for term in FIRST_TERMS:
        value = recorded
        for name in _path(term):
            value = (value or {}).get(name)
        terms[term] = (bool(value) or None) if term in referee.BLOCKS else None if value == () else value
    return terms | {referee.P2_START: terms[referee.P2_START].day}


def fee_of(logic):
    return int(re.search(r"\+ (\d+)", logic.text)[1])


def factor_of(metric):
    return Decimal(metric.value.rpartition(" ")[2])


def _path(term):
    return [name.replace("mart_", "mart.") for name in term.split(".")]
