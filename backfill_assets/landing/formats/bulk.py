"""Normalizing a large file in bulk: Python sees each distinct spelling once, and whole rows only if they are odd.

It gives the same rows and the same refusals as going row by row, since the same parsers decide.
"""

import heapq
import json
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from backfill_assets import sql
from backfill_assets.core.reading import Column, Reading
from backfill_assets.landing.formats import blocks, incoming
from backfill_assets.landing.formats.normalize import Rest
from backfill_assets.landing.formats.opened import OpenedFile, stored_as
from backfill_assets.landing.formats.table import BadValue, Numbered, PlainRows, Scan, TextRecord
from backfill_assets.landing.formats.values import FileNotation, Parser, is_number, tidy

_MOST_SPELLINGS, _LONGEST_SPELLING = 200_000, 100
"""For each column. Rows with any further or longer one are odd."""


@contextmanager
def insert(
    db: sql.Connection, opened: OpenedFile, reading: Reading, timezone: str, scratch: Path, undated: Set[int]
) -> Iterator[Rest]:
    """Adds to `incoming` the rows that are neither odd nor `undated`. Run no query while reading the rest."""
    needs_records = reading.partial_updates and opened.table.strings_are_json  # Each says what it leaves out.
    if needs_records or not (plain := opened.table.plain_rows(scratch / "plain")):
        yield Rest.all_of(opened)
        return
    typed = {at: reading.columns[name] for name, at in opened.positions.declared if name in reading.types}
    typed = {at: column for at, column in typed.items() if stored_as(column).type != "text"}
    try:
        loaded = _load(db, opened, plain, typed)
        notation = _Surveyed(db, opened, plain, typed)
        # A refusal for mixed notations quotes the file's own values, which the survey does not have.
        if loaded + len(plain.others) != plain.total or max(len(notation.decimal_marks), len(notation.date_orders)) > 1:
            yield Rest.all_of(opened)
            return
        opened = replace(opened, notation=notation)
        settings = notation.settings.model_copy(update={"decimal": next(iter(notation.decimal_marks), None)})
        settled = replace(opened, notation=FileNotation(opened.table, (), settings))
        _respell(db, opened, settled, typed)
        incoming.insert(db, [(settled, Scan("respelt", opened.delivery.file))], reading, timezone)
        odd = _take_out_odd(db, opened.delivery.batch, undated)
        yield Rest(opened, heapq.merge(_odd_records(db, opened), plain.others), loaded - odd)
    finally:
        db.execute("DROP VIEW IF EXISTS respelt; DROP TABLE IF EXISTS plain; DROP TABLE IF EXISTS odd")


def _load(db: sql.Connection, opened: OpenedFile, plain: PlainRows, typed: dict[int, Column]) -> int:
    """Fills `plain`, and returns how many rows it has."""
    kept = spellings = ""
    for at, column in typed.items():
        parser = opened.parser(column)
        spelling = parser.spelling_sql(f"c{at}", f"kept{at}")
        if parser.typed_sql(f"c{at}"):
            spelling = f"CASE WHEN NOT coalesce(typed{at}, false) THEN {spelling} END"
        kept += f", {parser.kept_sql(f'c{at}')} AS kept{at}"
        spellings += f", {spelling} AS s{at}"
    db.execute(f"CREATE OR REPLACE TEMP TABLE plain AS SELECT *{spellings} FROM (SELECT *{kept} FROM ({plain.query}))")
    return int(sql.value(db, "SELECT count(*) FROM plain"))


class _Surveyed(FileNotation):
    """It finds a file's notation in one value of each form."""

    def __init__(self, db: sql.Connection, opened: OpenedFile, plain: PlainRows, typed: dict[int, Column]) -> None:
        others = opened.table.with_records(lambda: (record for _, record in plain.others))
        super().__init__(others, typed.items(), opened.notation.settings)
        self._db = db

    def _texts(self, is_wanted: Callable[[Column], bool]) -> Iterable[str]:
        yield from super()._texts(is_wanted)
        for at, column in self._columns:
            if not is_wanted(column):
                continue
            forms = rf"SELECT DISTINCT s{at} AS form FROM plain WHERE NOT regexp_matches(s{at}, '^\d{{4}}')"
            if is_number(column.type):  # Of a digit, only whether it is 0 can matter. Of 12.50, only its mark.
                values = rf"""
                    SELECT DISTINCT CASE WHEN NOT regexp_full_match(s{at}, '-?\d+([.,]\d\d?)?') THEN s{at}
                        WHEN contains(s{at}, ',') THEN '1,1' WHEN contains(s{at}, '.') THEN '1.1' ELSE '1' END AS form
                    FROM plain WHERE s{at} IS NOT NULL"""
                forms = f"SELECT DISTINCT translate(form, '23456789', '11111111') FROM ({values})"
            yield from (tidy(form) for (form,) in _rows(self._db, forms))


def _respell(db: sql.Connection, opened: OpenedFile, settled: OpenedFile, typed: dict[int, Column]) -> None:
    """Defines `respelt`: the plain rows, with the canonical text of each value that SQL has no shortcut for."""
    values = joins = ""
    for at, column in typed.items():
        parser, shortcut = opened.parser(column), settled.parser(column).shortcut_sql(f"c{at}", ("UTC", "UTC"))
        repeated = db.execute(f"""
            SELECT s{at} FROM plain
            WHERE s{at} IS NOT NULL AND length(c{at}) <= {_LONGEST_SPELLING} AND {shortcut} IS NULL
            GROUP BY 1 HAVING count(*) > 1 LIMIT {_MOST_SPELLINGS}""").fetchall()
        respelt = "NULL::VARCHAR"
        if pairs := list(_canonical(parser, (spelling for (spelling,) in repeated))):
            listed = f"""SELECT unnest(from_json({sql.literal(json.dumps(pairs))}, '[["VARCHAR"]]')) AS pair"""
            known = f"SELECT pair[1] AS spelling, pair[2] AS text FROM ({listed})"
            joins += f" LEFT JOIN ({known}) k{at} ON k{at}.spelling = s{at}"
            respelt = parser.respelt_sql(f"kept{at}", f"k{at}.text")
        if as_typed := parser.typed_sql(f"c{at}"):
            respelt = f"CASE WHEN typed{at} THEN {as_typed} ELSE {respelt} END"
        values += f", {respelt} AS r{at}"
    db.execute(f"CREATE OR REPLACE TEMP VIEW respelt AS SELECT 0 AS file, plain.*{values} FROM plain{joins}")


def _canonical(parser: Parser, spellings: Iterable[str]) -> Iterator[tuple[str, str]]:
    for spelling in spellings:
        with suppress(BadValue):
            if text := parser.normalize(spelling):
                yield spelling, text


def _take_out_odd(db: sql.Connection, batch: int, undated: Set[int]) -> int:
    """Moves the rows that `incoming.insert` could not type, and the undated, to `odd`. Returns how many."""
    is_odd = f"_batch = {batch} AND (_row < 0 OR _row IN ({sql.members(undated, 'BIGINT')}))"
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE odd AS FROM plain WHERE number IN (SELECT abs(_row) FROM incoming WHERE {is_odd});
        DELETE FROM incoming WHERE {is_odd}""")
    return int(sql.value(db, "SELECT count(*) FROM odd"))


def _odd_records(db: sql.Connection, opened: OpenedFile) -> Iterator[Numbered]:
    cells = "".join(f", c{at}, typed{at}" for at in range(opened.positions.width))
    for number, line, *row in _rows(db, f"SELECT number, line{cells} FROM odd ORDER BY number"):
        yield number, TextRecord(line, blocks.with_types(row[::2], row[1::2]))


def _rows(db: sql.Connection, query: str) -> Iterator[tuple[Any, ...]]:
    return chain.from_iterable(iter(partial(db.execute(query).fetchmany, 10_000), []))
