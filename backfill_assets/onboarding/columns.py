"""Names a feed's columns, and finds the narrowest type that holds every value of each."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from backfill_assets import sql
from backfill_assets.core.reading import Column
from backfill_assets.landing.formats import datetimes, documents, numbers, values
from backfill_assets.landing.formats.headers import fold
from backfill_assets.onboarding.feeds import Feed, renames, snake_case

MONEY = re.compile(r"(^|_)(amount|amt|price|revenue|total|cost|fee|tax|sales|balance|spend|mrr|betrag|preis)s?(_|$)")
_CODE = re.compile(r"(^|_)(zip|zipcode|postcode|postal|plz|phone|sku|ean|iban|code)(_|$)")
DATETIME_NAME = re.compile(
    r"(^|_)(date|day|dt|datum|on|at|time|timestamp|ts)(_|$)|(^|_)(datetime|epoch|when|created|updated|modified|changed|"
    r"deleted|inserted|occurred|recorded|received|placed|ordered|paid|shipped|posted|started|ended)(_utc|_[mun]s)?$"
)
_YEARS_FROM = 1950
_MOST_SHAPES = 5_000


@dataclass
class Guess:
    name: str
    headers: list[str]
    type: str = "text"
    optional: bool = False
    format: str | None = None
    from_path: str | None = None
    remark: str | None = None
    samples: list[str] = field(default_factory=list)

    @property
    def column(self) -> Column:
        aliases = tuple(header for header in self.headers if fold(header) != fold(self.name))
        return Column(
            type=self.type, aliases=aliases, optional=self.optional, format=self.format, from_path=self.from_path
        )

    @property
    def is_datetime(self) -> bool:
        return values.is_datetime(self.type)


@dataclass
class FormatGuess:
    """The `format` settings that the values show, and those that they leave open, each with an example."""

    shown: dict[str, Any] = field(default_factory=dict)
    open: dict[str, str] = field(default_factory=dict)


def name_columns(feed: Feed) -> list[Guess]:
    """One guess for each column of any file, all still text. The commonest header gives the names and their order."""
    times = Counter(file.header for file in feed.files)
    layouts = sorted({file.header: file for file in feed.files}.values(), key=lambda file: -times[file.header])
    guesses: dict[str, Guess] = {}
    for file in layouts:
        for header in file.columns:
            old = renames(layouts[0], file).get(header)
            if fold(header) in guesses:
                continue
            if old and not any(old in other.header and header in other.header for other in layouts):
                guesses[fold(header)] = guesses[fold(old)]
                guesses[fold(old)].headers.append(header)
            else:
                guesses[fold(header)] = Guess(free_name(header, guesses.values()), [header])
    columns = list({guess.name: guess for guess in guesses.values()}.values())
    for guess in columns:
        known = set(map(fold, guess.headers))
        guess.optional = any(known.isdisjoint(map(fold, file.columns)) for file in layouts)
    for part in _path_fields(feed):
        if fold(part) not in guesses:
            columns.append(Guess(free_name(part, columns), [], from_path=part))
    return columns


def free_name(header: str, taken: Iterable[Guess]) -> str:
    used = {fold(name) for guess in taken for name in (guess.name, *guess.headers)}
    base = snake_case(header.replace("%", " percent ").replace("#", " no ")) or "column"
    base = base if base[0].isalpha() else f"column_{base}"
    name, n = base, 1
    while fold(name) in used:
        name = f"{base}_{(n := n + 1)}"
    return name


def type_columns(db: sql.Connection, guesses: Sequence[Guess], trusts_point: bool) -> FormatGuess:
    """Sets each guess's type from the text in `incoming`."""
    for guess in guesses:
        guess.samples = _samples(db, guess.name)
    dated = {guess.name: _as_datetimes(guess) for guess in guesses}
    counted = {guess.name: {} if dated[guess.name] else _as_numbers(guess) for guess in guesses}
    file_format = FormatGuess()
    if any(_with_century(text) != text for texts in dated.values() for text in texts):
        file_format.shown["years_from"] = _YEARS_FROM
    if any(guess.format == "epoch_ns" and _is_finer(db, guess.name) for guess in guesses):
        file_format.shown["round"] = True
    _note(file_format, "date_order", dated.values())
    _note(file_format, "decimal", counted.values())
    mark = file_format.shown.get("decimal", ".")
    if trusts_point and mark == "." and "," not in file_format.open.get("decimal", ""):
        file_format.open.pop("decimal", None)
        file_format.shown.pop("decimal", None)
    for guess in guesses:
        if dated[guess.name]:
            guess.type = "timestamp" if any(":" in text for text in guess.samples) else "date"
        elif readings := counted[guess.name].values():
            guess.type = _number_type(
                guess.name, [by_notation.get(mark, min(by_notation.values())) for by_notation in readings]
            )
        else:
            _type_other(guess)
    return file_format


def _is_finer(db: sql.Connection, name: str) -> bool:
    """Whether a column of nanoseconds has any that a timestamp would lose."""
    return bool(sql.value(db, f"SELECT bool_or(NOT ends_with({sql.name(name)}, '000')) FROM incoming"))


def _with_century(text: str) -> str:
    return datetimes.with_century(text, _YEARS_FROM)


def _path_fields(feed: Feed) -> list[str]:
    """The `NAME=value` folders that every file has, but for those that spell its date."""
    facts = [delivery.facts for delivery in feed.deliveries]
    return [
        part
        for part, value in facts[0].fields.items()
        if all(part in other.fields for other in facts)
        and not (facts[0].date and (part.lower() in ("year", "month", "day") or datetimes.readings(value)))
    ]


def _samples(db: sql.Connection, name: str) -> list[str]:
    """The extreme values of each shape that a column's text takes, such as `99/99/9999`.

    They stand for all the values: the least shows a leading zero, and the greatest a day above twelve. Those
    that end in a fraction of 0 are a shape apart, or 1.0 and 9.0 would hide 5.5.
    """
    column = sql.name(name)
    first = [row[0] for row in db.execute(f"SELECT {column} FROM incoming WHERE {column} != '' LIMIT 50").fetchall()]
    if sum(bool(re.search(r"\d", text)) and _is_wordy(text) for text in first) > 25:
        return first
    extremes = db.execute(f"""
        SELECT min(v), max(v), arg_max(v, substr(v, strpos(translate(v, '-.', '//'), '/') + 1, 2))
        FROM (SELECT DISTINCT {column} AS v FROM incoming WHERE {column} IS NOT NULL)
        GROUP BY translate(v, '012345678', '999999999'), regexp_matches(v, '[.,]0[^0-9]*$')
        ORDER BY count(*) DESC, 1 LIMIT {_MOST_SHAPES}""").fetchall()
    texts = dict.fromkeys(values.tidy(text) for row in extremes for text in row)
    return [text for text in texts if text and text not in values.NULLS]


def _is_wordy(text: str) -> bool:
    """Whether this is surely text, so that the rest of its column need not be looked at."""
    text = _with_century(values.tidy(text))
    return not (
        numbers.readings(text) or datetimes.readings(text, True) or datetimes.time_of_day(text, True) or _is_json(text)
    )


def _as_datetimes(guess: Guess) -> dict[str, dict[str, datetime]]:
    is_named = DATETIME_NAME.search(guess.name)
    units = {datetimes.unix_unit(text) if text[0] in "12" else None for text in guess.samples}
    if is_named and len(units) == 1:
        guess.format = units.pop()
    if guess.format or (not is_named and any(text.isdigit() for text in guess.samples)):
        return {}
    readings = {text: datetimes.readings(_with_century(text), rounds=True) for text in guess.samples}
    return readings if all(readings.values()) and _shows_its_years(readings) else {}


def _shows_its_years(by_text: Mapping[str, Mapping[str, datetime]]) -> bool:
    """Whether the full years in a column show that its years of two digits come last: 25/01/22 could be either."""
    years = {text: next(iter(readings.values())).year for text, readings in by_text.items()}
    short = {text: year for text, year in years.items() if _with_century(text) != text}
    full = {year for text, year in years.items() if text not in short}
    if not short or any(not text[:4].isdigit() for text in years.keys() - short.keys()):
        return True
    could_lead = all(any(text.startswith(f"{year % 100:02}") for year in full) for text in short)
    return bool(full) and not could_lead and all(min(full) - 1 <= year <= max(full) + 1 for year in short.values())


def _as_numbers(guess: Guess) -> dict[str, dict[str, Decimal]]:
    if guess.format or _CODE.search(guess.name) or any(re.match(r"0\d|\+\d{7}|\d{19}", text) for text in guess.samples):
        return {}
    readings = {text: numbers.readings(text) for text in guess.samples}
    return readings if all(readings.values()) else {}


def _note(file_format: FormatGuess, setting: str, columns: Iterable[Mapping[str, Mapping[str, object]]]) -> None:
    """Notes the choice that the values show. Where they show both, each file is left to settle it for itself."""
    readings = {text: by_notation for column in columns for text, by_notation in column.items()}
    shown = {choice for by_notation in readings.values() if len(by_notation) == 1 for choice in by_notation}
    doubtful = [text for text, by_notation in readings.items() if len(set(by_notation.values())) > 1]
    if len(shown) == 1:
        file_format.shown[setting] = shown.pop()
    elif doubtful and not shown:
        file_format.open[setting] = max(doubtful, key=lambda text: "," in text)


def _number_type(name: str, samples: Sequence[Decimal]) -> str:
    scale = max(max(-int(number.as_tuple().exponent), 0) for number in samples)
    integer_digits = max(number.adjusted() + 1 for number in samples)
    is_money = bool(MONEY.search(name)) and not re.search(r"(^|_)(id|no|count|qty|quantity)$", name)
    if not is_money and scale <= 1 and integer_digits <= 18 and all(number == int(number) for number in samples):
        return "bigint"
    if scale > (20 if is_money else 9) or integer_digits + scale > 34:
        return "double"
    scale = max(scale, 2)
    return f"decimal({18 if integer_digits + scale <= 16 else 38},{scale})"


def _type_other(guess: Guess) -> None:
    samples = guess.samples
    if guess.format:
        guess.type = "timestamp"
    elif not samples:
        guess.remark = "always empty"
    elif all(text.lower() in values.BOOLEANS for text in samples) and not all(len(text) == 1 for text in samples):
        guess.type = "boolean"
    elif all(datetimes.time_of_day(text, rounds=True) for text in samples):
        guess.type = "time"
    elif all(map(_is_json, samples)):
        guess.type = "json"
    elif zeros := [text for text in samples if re.fullmatch(r"0\d+", text)]:
        guess.remark = f"keeps the leading zero of {zeros[0]}"
    elif (
        all(datetimes.readings(_with_century(text), rounds=True) for text in samples)
        and _with_century(samples[0]) != samples[0]
    ):
        guess.remark = f'if {samples[0]} is a date, declare it so, with a `format` such as "%d/%m/%y"'
    elif numbers.readings(samples[0]) or datetimes.readings(samples[0], rounds=True):
        odd = next((text for text in samples if _is_wordy(text)), None)
        guess.remark = odd and f"text, because of values such as {odd[:40]!r}"


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(documents.parse(text), dict | list)
    return False
