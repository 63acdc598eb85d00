"""Reads every file of a feed, first as text and then as typed, and drafts its source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from backfill_assets import sql
from backfill_assets.core.reading import Format, Reading
from backfill_assets.landing import paths
from backfill_assets.landing.formats import values
from backfill_assets.landing.formats.reader import read
from backfill_assets.onboarding import change_logs
from backfill_assets.onboarding.change_logs import ChangeLog
from backfill_assets.onboarding.columns import FormatGuess, Guess, free_name, name_columns, type_columns
from backfill_assets.onboarding.feeds import Feed
from backfill_assets.onboarding.kinds import FILE_DATE, Evidence, Kind, guess_kind, kept_apart


@dataclass(frozen=True)
class Draft:
    name: str
    feed: Feed
    guesses: list[Guess]
    file_format: FormatGuess
    kind: Kind
    rows: int
    days: list[date]
    """The days that have rows, but for outliers."""
    outliers: list[date]
    refusals: list[str]
    log: ChangeLog | None = None

    @property
    def day(self) -> str | None:
        return str(self.kind.settings["day"]) if "day" in self.kind.settings else None


def profile(db: sql.Connection, name: str, feed: Feed) -> Draft:
    deliveries = feed.deliveries
    guesses = name_columns(feed)
    change_logs.expect_changes(feed, guesses)
    layout = {} if all(file.has_header for file in feed.files) else {"header": False}
    read(db, deliveries, _reading(guesses, layout), "UTC")
    if log := change_logs.recognise(db, feed, guesses):
        log.hide_deletes(db)
    file_format = type_columns(db, guesses, all(values.trusts_point(file.delimiter) for file in feed.files))
    if log:
        log.retype(db, guesses, file_format)
    file_format.shown |= layout
    if any(guess.type == "bigint" and not guess.from_path for guess in guesses):
        file_format.shown["leading_zeros"] = "refuse"  # Only a guess made it a number.

    feed.date_order = file_format.shown.get("date_order")
    deliveries = feed.deliveries
    dates = [delivery.facts.date for delivery in deliveries]
    file_date = Guess(free_name(FILE_DATE, guesses), [], "date", from_path="date") if all(dates) else None
    guesses += [file_date] if file_date else []
    # An open setting stays open in the project. Either choice serves to see how the rows relate.
    trial = {setting: {"decimal": ".", "date_order": "dmy"}[setting] for setting in file_format.open}
    refused = read(db, deliveries, _reading(guesses, file_format.shown | trial), "UTC")

    units = [day.toordinal() if day else n for n, day in enumerate(dates)]
    evidence = Evidence(db, guesses, units)
    kind = log.kind(db, guesses) if log else guess_kind(evidence, file_date.name if file_date else None)
    if log:
        log.hide_deletes(db)
    if file_date and file_date.name not in (kind.settings.get("day"), *kind.settings.get("scope", ())):
        guesses.remove(file_date)
    days, outliers = _days(db, kind.settings.get("day") or kind.settings.get("valid_from"))
    open_name = feed.dating.example
    is_day_in_doubt = open_name and file_date and kind.settings.get("day") == file_date.name
    if days and ("date_order" in file_format.open or is_day_in_doubt):
        days = [days[0].replace(month=1, day=1), days[-1].replace(month=12, day=31)]
    if open_name:
        file_format.open.setdefault("date_order", paths.below(open_name, feed.pattern))
    if kind.is_last_resort and feed.differs_by_date:
        parts = [Guess(free_name(part, guesses), [], from_path=part) for part in feed.name_the_files()]
        guesses += parts
        kind = kept_apart(kind, [guess.name for guess in parts])
    _rename_reserved(guesses, kind)
    return Draft(name, feed, guesses, file_format, kind, evidence.rows, days, outliers, list(refused.values()), log)


def _reading(guesses: list[Guess], settings: Mapping[str, object]) -> Reading:
    """Not validated, since reserved names are only known once the kind is. A withheld value is read as null."""
    columns = {guess.name: guess.column for guess in guesses}
    format = Format.model_validate(settings)
    return Reading.model_construct(kind="extracts", columns=columns, format=format, partial_updates=True)


def _days(db: sql.Connection, column: str | list[str] | None) -> tuple[list[date], list[date]]:
    """The days with rows, and apart from them the few rows, such as 1970-01-01, that lie years from the rest."""
    if not isinstance(column, str):
        return [], []
    counts = f"SELECT {sql.name(column)}::DATE, count(*) FROM incoming WHERE {sql.name(column)} IS NOT NULL GROUP BY 1"
    rows = dict(db.execute(f"{counts} ORDER BY 1").fetchall())
    eras = [[day] for day in list(rows)[:1]]
    for before, day in pairwise(rows):
        if (day - before).days > 2 * 366:
            eras.append([])
        eras[-1].append(day)
    total = sum(rows.values())
    main = [era for era in eras if sum(rows[day] for day in era) * 100 >= total and era[0].year > 1970] or eras
    days = [day for day in rows if main[0][0] <= day <= main[-1][-1]]
    return days, sorted(set(rows) - set(days))


def _rename_reserved(guesses: list[Guess], kind: Kind) -> None:
    added = r"valid_from|valid_to" if kind.name == "dimension" else "day"
    for guess in guesses:
        is_itself = kind.settings.get(guess.name) == guess.name and (guess.name != "day" or guess.type == "date")
        if re.fullmatch(added, guess.name) and not is_itself:
            old, guess.name = guess.name, free_name(f"source_{guess.name}", guesses)
            guess.remark = f"renamed, because the table adds its own {old}"
            for setting, value in kind.settings.items():
                if not isinstance(value, str):
                    kind.settings[setting] = [guess.name if name == old else name for name in value]
                elif value == old:
                    kind.settings[setting] = guess.name
