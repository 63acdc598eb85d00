"""Following a row back, through each model's own SQL, to the delivered rows that it is made of.

Each step runs one query again in memory, for the row's day, with the column that `lineage.py` adds. It counts only if
the very same row comes out, so SQL that is misread gives no answer, and never a wrong one.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from typing import Any

from backfill_assets import sql
from backfill_assets.build import models
from backfill_assets.core.contracts import DbtTest, SqlCheck
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.logic import Logic
from backfill_assets.explain.comparison import Side
from backfill_assets.explain.lineage import AGGREGATE, MADE_OF, MOST_MEMBERS, Feeds, ParsedQuery, Untraceable
from backfill_assets.project.code import read_sql
from backfill_assets.store import landed, views
from backfill_assets.store.helpers import defined

TextRow = Mapping[str, str | None]
_NOT_FOUND = "the row could not be found again"


@dataclass(frozen=True)
class Origin:
    """A delivered row."""

    source: str
    batch: int
    row: int
    key: tuple[str | None, ...] = field(default=(), compare=False)
    """Empty for a dimension's row: a total for each customer does not stand for the customer."""
    is_main: bool = field(default=False, compare=False)
    """Whether the failing row stands for it, as opposed to having looked it up."""
    is_judged: bool = field(default=False, compare=False)
    """Whether it gives a value to a column that the check is about."""
    has_the_null: bool = field(default=False, compare=False)


@dataclass
class Makeup:
    """What one row is made of."""

    origins: list[Origin] = field(default_factory=list)
    missed: set[str] = field(default_factory=set)
    """The tables that should have given it a value, and in which it found no row."""
    is_grouped: bool = False
    """Whether several rows are added up in it, so that one which is gone may be the cause too."""

    def add(self, other: "Makeup") -> None:
        self.origins += other.origins
        self.missed |= other.missed
        self.is_grouped |= other.is_grouped


@dataclass(frozen=True)
class Question:
    """What is asked of a row."""

    columns: frozenset[str] = frozenset()
    """Those that the check is about, in lower case."""
    nulls: frozenset[str] = frozenset()
    """Those of them whose null is the fault."""
    is_main: bool = True


class Tracer:
    def __init__(self, side: Side) -> None:
        self.side, self.ws, self.graph = side, side.ws, side.graph
        self._parsed = cache(self._parse)

    def of_table(self, table: str, row: TextRow, question: Question) -> list[Makeup]:
        """One for each stored row that has these values."""
        if self.graph.logic(table).reading:
            return [self._delivered(table, stored, question) for stored in self.stored(table, row)]
        stored = self.stored(table, row)[0]
        day = date.fromisoformat(str(stored["day"])) if self.graph.logic(table).is_partitioned else UNPARTITIONED
        logic = self.graph.logic(table, day)
        if logic.day or logic.hides_day:  # that day was added to what the SQL returns
            stored = {name.removeprefix(views.OWN_DAY): value for name, value in stored.items() if name != "day"}
        return self.of_model(logic, logic.text, [day], stored, question)

    def of_model(
        self, logic: Logic, text: str, days: Collection[date], row: TextRow, question: Question
    ) -> list[Makeup]:
        """One for each row with these values that a model's SQL, or one of its views, returns on these days."""
        if logic.is_python:
            raise Untraceable(f"{logic.declared_as} is a Python model")
        inputs = {name: read.table for name, read in logic.inputs.items()}
        tables = {table: self.side.versions(table) for table in inputs.values()}
        days = days if logic.is_incremental else self.graph.days(logic.table)
        models.define_inputs(self.ws.engine, logic, self.graph, tables, days)
        query, found = self._run(text, logic.macros, logic.views, inputs, row)
        if len(found) > 1 and query.removes_repeats and len({json.dumps(entries) for entries in found}) > 1:
            raise Untraceable(AGGREGATE)
        own = {name.lower() for name in row}
        feeds = query.feeds(question.columns & own)
        feeds.null_carriers = query.feeds(question.nulls & own).null_carriers
        step = _Step(self, query, feeds, inputs, is_as_written=logic.hides_day)
        return [step.follow(entries, is_main=question.is_main) for entries in found]

    def of_check(self, check: SqlCheck | DbtTest, days: Collection[date], row: TextRow) -> list[Makeup]:
        """One for each row with these values that a check's own query returns."""
        inputs = self.show(check, days)
        query, found = self._run(check.sql, check.macros, check.views, inputs, row)
        step = _Step(self, query, query.judged(), inputs, is_as_written=isinstance(check, DbtTest))
        return [step.follow(entries, is_main=True) for entries in found]

    def show(self, check: SqlCheck | DbtTest, days: Collection[date]) -> dict[str, str]:
        """Give the tables that a check reads their names, as the gate did. Returns the table behind each name."""
        db, series = self.ws.engine.db, self.graph.recipe.series
        names = set(check.reads or read_sql(check.sql, "the query").reads) - {"ops.incomplete_days"}
        for name in names:
            versions = self.side.versions(series.get(name, name))
            rows = views.select(self.ws.store, versions, trace=True)
            views.define(db, name, views.as_written(versions, rows) if isinstance(check, DbtTest) else rows)
        db.execute(f"CREATE OR REPLACE VIEW days (day) AS {sql.members(days, 'DATE')}")
        views.define(db, "ops.incomplete_days", f"FROM ({sql.members(self.side.outline.incomplete, 'DATE')}) t(day)")
        return {name: series.get(name, name) for name in names}

    def _run(
        self, text: str, macros: Mapping[str, str], helpers: Mapping[str, str], inputs: Iterable[str], row: TextRow
    ) -> tuple[ParsedQuery, list[Any]]:
        db = self.ws.engine.db
        if any(re.search(r"\b(over|select|from)\b", macro, re.IGNORECASE) for macro in macros.values()):
            raise Untraceable("a macro may read other rows")
        tables = tuple((name, self._columns(sql.table(name))) for name in inputs)
        query = self._parsed(text, tuple(helpers.items()), tables)
        with defined(db, macros, {}):
            rows = f"({query.with_lineage()}\n)"
            types = {name.lower(): kind for name, kind, *_ in db.execute(f"DESCRIBE FROM {rows}").fetchall()}
            if types.get("day", "DATE") != "DATE" and len(str(row.get("day"))) == len("2025-01-31"):
                rows = f"(SELECT * REPLACE (day::DATE AS day) FROM {rows})"  # as it is stored
            same = _same({name: value for name, value in row.items() if name != views.IS_ON_ITS_DAY})
            found = db.execute(f"SELECT {MADE_OF} FROM {rows} WHERE {same} ORDER BY 1 LIMIT {MOST_MEMBERS + 1}")
            return query, [json.loads(entries) for (entries,) in _few(found.fetchall())]

    def _parse(
        self, text: str, helpers: tuple[tuple[str, str], ...], tables: tuple[tuple[str, tuple[str, ...]], ...]
    ) -> ParsedQuery:
        return ParsedQuery(text, dict(helpers), dict(tables))

    def _columns(self, rows: str) -> tuple[str, ...]:
        return tuple(name for name, *_ in self.ws.engine.db.execute(f"DESCRIBE FROM {rows}").fetchall())

    def stored(self, table: str, row: TextRow) -> list[sql.Row]:
        """A table's rows that have these values, as text."""
        versions, logic = self.side.versions(table), self.graph.logic(table)
        days = [date.fromisoformat(day)] if logic.has_separate_days and (day := row.get("day")) else None
        if days:  # after a from-date, other days may have other columns
            versions = {day: versions[day] for day in days}
        rows = f"({views.select(self.ws.store, versions, days, trace=True)})"
        # A model sees a dimension's `valid_to` only as far as its own days go.
        names = set(self._columns(rows)) - ({"valid_to"} if logic.is_dimension else set())
        same = _same({name: value for name, value in row.items() if name in names})
        query = f"SELECT COLUMNS(*)::VARCHAR FROM (FROM {rows} WHERE {same} ORDER BY ALL LIMIT {MOST_MEMBERS + 1})"
        return _few(sql.rows(self.ws.engine.db, query))

    def _delivered(self, table: str, row: TextRow, question: Question) -> Makeup:
        logic = self.graph.logic(table)
        assert logic.reading is not None
        reading, places = logic.reading, [(int(str(row["_batch"])), int(str(row["_row"])))]
        key = {name: row[name] for name in reading.key}
        if reading.partial_updates and logic.kind == "staging" and None not in key.values():
            # Any of its changes may have set the field.
            catalog = self.ws.catalogs.as_read(self.graph.logic(f"raw.{logic.source}"))
            rows = landed.scan(self.ws.engine, catalog, catalog.own(self.side.recipe.admitted), logic.timezone)
            places = self.ws.engine.db.execute(f"SELECT _batch, _row FROM {rows} WHERE {_same(key)}").fetchall()
        has_the_null = any(value is None and name.lower() in question.nulls for name, value in row.items())
        marks = (
            () if logic.is_dimension else tuple(key.values()),
            question.is_main,
            bool(question.columns),
            has_the_null,
        )
        return Makeup([Origin(logic.source, batch, number, *marks) for batch, number in sorted(places)])


@dataclass
class _Step:
    """From the entries of one query's row to the rows of its inputs, and on from each of those."""

    tracer: Tracer
    query: ParsedQuery
    feeds: Feeds
    inputs: Mapping[str, str]
    is_as_written: bool

    def follow(self, entries: Any, *, is_main: bool) -> Makeup:
        if self.feeds.has_other_rows:
            raise Untraceable("its value depends on other rows, through a window or a subquery")
        present = {entry["table"] for entry in _rows(entries)}
        missed = (self.feeds.columns.keys() & self.inputs.keys()) - present
        missed = {table for table in missed if self.query.is_looked_up(table)}
        makeup = self._follow(entries, set().union(*map(self.query.joined_on, missed)), is_main=is_main)
        makeup.missed |= {self.inputs[table] for table in missed}
        return makeup

    def _follow(self, entry: Any, joining: set[str], *, is_main: bool) -> Makeup:
        makeup = Makeup()
        if isinstance(entry, list):
            for n, part in enumerate(filter(lambda part: any(_rows(part)), entry)):
                makeup.add(self._follow(part, joining, is_main=is_main and n == 0))
        elif "table" in entry:
            makeup = self._input(entry["table"], entry["row"], joining, is_main=is_main)
        elif is_main or (self.feeds.has_aggregate and any(row["table"] in self.feeds.columns for row in _rows(entry))):
            makeup = self._group(entry, joining, is_main=is_main)
        return makeup

    def _input(self, name: str, values: list[str | None], joining: set[str], *, is_main: bool) -> Makeup:
        table, row = self.inputs[name], dict(zip(self.query.tables[name], values, strict=True))
        columns = (self.feeds.columns.get(name, set()) | joining) & {column.lower() for column in row}
        nulls = {column.lower() for column, value in row.items() if value is None}
        question = Question(frozenset(columns), frozenset(nulls & self.feeds.null_carriers.get(name, set())), is_main)
        versions, makeup = self.tracer.side.versions(table), Makeup()
        if self.is_as_written and "day" in versions[max(versions)].shape.hidden:
            row = {views.OWN_DAY + column if column.lower() == "day" else column: row[column] for column in row}
        if columns or is_main:
            for one in self.tracer.of_table(table, row, question):
                makeup.add(one)
        return makeup

    def _group(self, group: Mapping[str, Any], joining: set[str], *, is_main: bool) -> Makeup:
        """A group stands for a delivered row only if it is grouped by that row's key, as an order's total is."""
        kept, makeup = set(group["group"]), Makeup(is_grouped=len(group["members"]) > 1)
        shared: set[tuple[str, tuple[str | None, ...]]] | None = None
        for member in _few(group["members"], AGGREGATE):
            one = self._follow(member, joining, is_main=True)
            keys = {
                (origin.source, origin.key)
                for origin in one.origins
                if origin.is_main and origin.key and kept.issuperset(origin.key)
            }
            if not (shared := keys if shared is None else shared & keys):
                raise Untraceable(AGGREGATE)
            makeup.add(one)
        makeup.origins = [replace(origin, is_main=origin.is_main and is_main) for origin in makeup.origins]
        return makeup


def _rows(entry: Any) -> Iterator[Mapping[str, Any]]:
    """The input rows among some entries. An outer join that found none gives one of nulls."""
    if isinstance(entry, list):
        for part in entry:
            yield from _rows(part)
    elif entry and "members" in entry:
        yield from _rows(entry["members"])
    elif entry and any(value is not None for value in entry["row"]):
        yield entry


def _same(row: TextRow) -> str:
    tests = (f"{sql.name(name)}::VARCHAR IS NOT DISTINCT FROM {sql.literal(value)}" for name, value in row.items())
    return " AND ".join(tests)


def _few(rows: list[Any], why: str = "too many rows have the same values") -> list[Any]:
    if not 0 < len(rows) <= MOST_MEMBERS:
        raise Untraceable(why if rows else _NOT_FOUND)
    return rows
