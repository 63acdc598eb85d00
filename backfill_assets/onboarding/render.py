"""Writes drafts out as a commented `backfill.yaml` and a first model."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from textwrap import wrap

import yaml

from backfill_assets import sql
from backfill_assets.landing.formats.values import is_number
from backfill_assets.onboarding.columns import MONEY, Guess
from backfill_assets.onboarding.profile import Draft

CHOICES = {"decimal": '"." or ","', "date_order": "dmy or mdy"}
GUARD = ["", "history:", "  guard_terms: true  # a wider tolerance, or a removed check, waits for its owner"]
_REMARKS = {
    "leading_zeros": "  # 007 in a column of numbers may be a code; `drop` reads it as 7",
    "years_from": "  # a year of two digits is one of the hundred from this one",
    "round": "  # timestamps keep microseconds, and some values are finer",
}


@dataclass(frozen=True)
class Starter:
    """A source's first model."""

    name: str
    query: str
    key: list[str]
    figure: str
    """The column that the metric sums."""
    metric: str | None
    """The name of that metric. Only a partitioned model has one."""


def starter(db: sql.Connection, draft: Draft) -> Starter:
    reserved = db.execute("FROM duckdb_keywords() WHERE keyword_category != 'unreserved'").fetchall()
    keywords = {row[0] for row in reserved}

    def quoted(name: str) -> str:
        return sql.name(name) if name in keywords else name

    figures = [guess.name for guess in draft.guesses if is_number(guess.type)]
    money = [guess.name for guess in draft.guesses if guess.type.startswith("decimal") and MONEY.search(guess.name)]
    totals = [name for name in money if "price" not in name]
    quantities = [name for name in figures if name in ("quantity", "qty", "units")]
    sums = {"row_count": "count(*)"}
    if money and quantities and not totals:
        sums["amount"] = f"sum({quoted(quantities[0])} * {quoted(money[0])})"
    elif money:
        sums[(totals or money)[0]] = f"sum({quoted((totals or money)[0])})"
    # Money of different currencies must not be added up.
    by = [guess.name for guess in draft.guesses if money and guess.name in ("currency", "currency_code")]
    groups = ["day", *by] if draft.day else by
    selected = ", ".join([*groups, *(f"{value} AS {quoted(name)}" for name, value in sums.items())])
    query = f"SELECT {selected}\nFROM staging.{quoted(draft.name)}\n"
    query += f"GROUP BY {', '.join(groups)}\n" if groups else ""
    name = f"daily_{draft.name}" if draft.day else f"{draft.name}_summary"
    figure = list(sums)[-1]
    return Starter(name, query, groups, quoted(figure), f"{draft.name}_{figure}" if draft.day else None)


def project_file(
    directory: Path, start: date, end: date | None, drafts: Sequence[Draft], starters: Collection[Starter]
) -> str:
    lines = [*opening(directory, start, end), *sources(drafts, directory)[1:]]
    lines += ["", "models:  # the SQL is in models/SCHEMA/NAME.sql"]
    for model in starters:
        setting = f"key: {_value(model.key)}" if "day" in model.key else "build: unpartitioned"
        lines += [f"  mart.{model.name}:", f"    {setting}"]
    lines += GUARD
    if partitioned := [model for model in starters if model.metric]:
        lines += ["", "metrics:  # a backfill that moves a settled figure beyond its tolerance waits for approval"]
    for model in partitioned:
        lines += [
            f"  {model.metric}:",
            f"    model: mart.{model.name}",
            f"    value: {scalar(f'sum({model.figure})')}",
            "    grain: month",
            *([f"    by: {_value(model.key[1:])}"] if model.key[1:] else []),
            "    tolerance: 1%",
        ]
    return "\n".join(lines) + "\n"


def opening(directory: Path, start: date, end: date | None) -> list[str]:
    return [
        "# yaml-language-server: $schema=backfill.schema.json",
        f"name: {scalar(directory.name or 'project')}",
        f"start: {start}",
        *([f"end: {end}  # the data stops here; without `end`, days run to yesterday"] if end else []),
        "timezone: UTC  # where a day begins and ends, and the zone of timestamps that have no offset",
        "",
    ]


def sources(drafts: Sequence[Draft], directory: Path) -> list[str]:
    """The block, after an empty line."""
    return ["", "sources:", *(line for draft in drafts for line in _source(draft, directory))] if drafts else []


def _source(draft: Draft, directory: Path) -> Iterator[str]:
    yield f"  {scalar(draft.name)}:"
    yield from wrap(f"Guessed: {draft.kind.why}.", 110, initial_indent="    # ", subsequent_indent="    # ")
    yield f"    kind: {draft.kind.name}"
    yield f"    path: {scalar(_relative(draft.feed.pattern, directory))}"
    for setting, value in draft.kind.settings.items():
        yield f"    {setting}: {_value(value)}"
    if draft.log and draft.log.is_debezium:
        yield "    partial_updates: true  # an update leaves out a large value that it did not change"
    if draft.file_format.shown or draft.file_format.open:
        yield "    format:" if draft.file_format.shown else "    # format:"
    for setting, value in draft.file_format.shown.items():
        yield f"      {setting}: {_value(value)}" + _REMARKS.get(setting, "")
    for setting, example in draft.file_format.open.items():
        yield f"    #   {setting}:  # set to {CHOICES[setting]}: {example!r} can be read either way"
    yield "    columns:  # headers match whatever their case, spaces or underscores"
    for guess in draft.guesses:
        yield f"      {scalar(guess.name)}: {_column(guess)}" + (f"  # {guess.remark}" if guess.remark else "")


def _relative(pattern: str, directory: Path) -> str:
    """Files in the project or beside it are named from there, so that the two can be moved or committed together."""
    for folder, way in ((directory, ""), (directory.parent, "../")):
        if pattern.startswith(f"{folder}/"):
            return way + pattern.removeprefix(f"{folder}/")
    return pattern


def _column(guess: Guess) -> str:
    settings = guess.column.model_dump(exclude_defaults=True)
    if len(settings) == 1:
        return guess.type
    return "{" + ", ".join(f"{setting}: {_value(value)}" for setting, value in settings.items()) + "}"


def _value(value: str | int | Sequence[str]) -> str:
    if isinstance(value, int):
        return str(value).lower()
    return scalar(value) if isinstance(value, str) else f"[{', '.join(map(scalar, value))}]"


def scalar(text: str) -> str:
    """Text that YAML reads back as the same text, in a block or inside brackets."""
    if re.fullmatch(r"[\w/][\w/.*=()-]*", text) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=10**6).strip()
