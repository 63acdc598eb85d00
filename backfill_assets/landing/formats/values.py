"""Respells one file's values into plain notation, or says why it can't.

`1,234` and `03/04/2025` can be read two ways. A setting settles that, or else the file's other values do.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from typing import TypeVar

from backfill_assets.core.reading import Column, Format
from backfill_assets.landing.formats import documents, moments, numbers
from backfill_assets.landing.formats.headers import Columns
from backfill_assets.landing.formats.table import BadValue, Literal, Table, to_json

T = TypeVar("T")
NULLS = ("NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "Null", "null", "None", "NaN", "nan", "NaT", "\\N")
BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), "true")
BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), "false")
_USUAL_NUMBER = re.compile(r"-?[0-9]+(\.[0-9][0-9]?)?")
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # Full-width digits and signs.


class Ambiguous(BadValue):
    """A value can be read two ways. That is the file's fault and not the row's, so no allowance covers it."""


def nulls(kind: str, settings: Format) -> tuple[str, ...]:
    """The spellings of a missing value. `NA` is a word like any other in text, unless the settings list it."""
    if kind == "text":
        return settings.nulls or ()
    return ("", *(NULLS if settings.nulls is None else settings.nulls))


def is_number(kind: str) -> bool:
    return kind.startswith(("decimal", "integer", "bigint", "double"))


def is_moment(kind: str) -> bool:
    return kind.startswith(("date", "timestamp"))


def trusts_point(delimiter: str | None) -> bool:
    """Whether `1.234` is a fraction when nothing says otherwise. Decimal commas are why files use other delimiters."""
    return delimiter in (",", None)


def tidy(text: str) -> str:
    return text.strip() if text.isascii() else text.translate(_NARROW).strip()


class Speller:
    def __init__(self, table: Table, positions: Mapping[str, int], columns: Columns, settings: Format) -> None:
        self._table = table
        self._columns = [(at, columns[name]) for name, at in positions.items() if not columns[name].personal]
        self._settings = settings

    def of(self, column: Column) -> Callable[[str], str | None]:
        """The function that respells this column's values. It raises `BadValue`."""
        missing = frozenset(nulls(column.type, self._settings))
        if column.type == "text":
            return lambda text: None if text in missing else text
        if is_number(column.type):
            spell = partial(self._number, column)
        elif is_moment(column.type):
            spell = partial(self._moment, column)
        else:
            spell = partial({"boolean": self._boolean, "time": self._time, "json": self._json}[column.type], column)
        return lambda text: None if text in missing or text.strip() in missing else spell(text)

    def _number(self, column: Column, text: str) -> str:
        if column.format == "base64" and column.type.startswith("decimal") and not isinstance(text, Literal):
            return self._base64(column, text)
        if self._settings.leading_zeros == "refuse" and not column.from_path and re.match(r"[-+]?0[0-9]", tidy(text)):
            raise BadValue(
                "has a leading zero, which a number would lose. Declare the column as text, "
                "or set `format.leading_zeros: drop`."
            )
        if _USUAL_NUMBER.fullmatch(text) and (self._settings.decimal != "," or "." not in text):
            return numbers.spell(Decimal(text), column.type, self._settings.round)
        found = numbers.readings(tidy(text))
        if not found and self._table.captured:
            raise BadValue("is not a number. If it is encoded, declare its scale in the database and `format: base64`.")
        if not found:
            raise BadValue("is not a number. Correct it, or list it in `format.nulls` if it means a missing value.")
        if isinstance(text, Literal) or found.get(".") == found.get(","):
            number = found["."]
        else:
            number = self._settle_number(found, text, column)
        return numbers.spell(number, column.type, self._settings.round)

    def _base64(self, column: Column, text: str) -> str:
        try:
            number = numbers.from_base64(text, numbers.size(column.type)[1])
        except ValueError:
            raise BadValue("is not a decimal in base64. Correct it, or remove the column's `format`.") from None
        return numbers.spell(number, column.type, self._settings.round)

    def _settle_number(self, found: dict[str, Decimal], text: str, column: Column) -> Decimal:
        marks = {str(self._settings.decimal): ""} if self._settings.decimal else self._marks
        if not marks and trusts_point(self._table.delimiter) and ("." in text or column.type in ("integer", "bigint")):
            marks = {".": ""}
        return _settle(found, marks, "`format.decimal`", '"." or ","')

    def _moment(self, column: Column, text: str) -> str:
        text = tidy(text)
        moment = moments.by_format(text, column.format, self._settings.round) if column.format else moments.iso(text)
        if moment is None:
            moment = self._usual_moment(column, text)
        if column.type != "date":
            return moment.isoformat(" ")
        if moment.time() != time():
            raise BadValue("has a time of day, which a date would lose. Declare the column as timestamp.")
        return moment.date().isoformat()

    def _usual_moment(self, column: Column, text: str) -> datetime:
        # Typed cells of a workbook or of Parquet arrive as ISO text, whatever the column's format.
        if column.format and not re.match(r"\d{4}-\d\d-\d\d", text):
            raise BadValue(f"does not fit the column's format {column.format}. Correct one of them.")
        text = self._widened(text)
        if self._settings.date_order == "mdy":
            text = re.sub(r"^(\d\d?)\.(\d\d?)\.", r"\1/\2/", text)
        found = moments.readings(text, self._settings.round)
        if not found:
            raise BadValue(f"is not a {'date' if column.type == 'date' else 'timestamp'}. {moments.advice(text)}")
        if len(found) == 2 and found["dmy"] == found["mdy"]:
            return found["dmy"]
        orders = {str(self._settings.date_order): ""} if self._settings.date_order else self._orders
        return _settle(found, orders, "`format.date_order`", "dmy or mdy")

    def _boolean(self, column: Column, text: str) -> str:
        if spelt := BOOLEANS.get(text.strip().lower()):
            return spelt
        raise BadValue("is not true or false. Correct it, or declare the column as text.")

    def _time(self, column: Column, text: str) -> str:
        moment = moments.by_format(tidy(text), column.format, self._settings.round) if column.format else None
        found = moment.time() if moment else moments.clock(tidy(text), self._settings.round)
        if found is None:
            raise BadValue('is not a time of day. Correct it, or give the column a `format` such as "%H.%M".')
        return found.isoformat()

    def _json(self, column: Column, text: str) -> str:
        is_string = self._table.strings_are_json and not isinstance(text, Literal)
        with suppress(ValueError, RecursionError):
            parsed = documents.parse(text)
            if not is_string or isinstance(parsed, dict | list):
                return to_json(parsed, self._table.limits.json_depth)
        if is_string:
            return to_json(text, 0)
        raise BadValue(
            f"is not valid JSON, or nests deeper than the limit of {self._table.limits.describe('json_depth')}. "
            "Correct it, or declare the column as text."
        )

    @cached_property
    def _marks(self) -> dict[str, str]:
        texts = self._texts(lambda column: is_number(column.type))
        return _shown((text for text in texts if "." in text or "," in text), numbers.readings)

    @cached_property
    def _orders(self) -> dict[str, str]:
        texts = self._texts(lambda column: is_moment(column.type) and not column.format)
        year_last = (self._widened(text) for text in texts if not text[:4].isdigit())
        return _shown(year_last, partial(moments.readings, rounds=True))

    def _widened(self, text: str) -> str:
        return moments.with_century(text, self._settings.years_from) if self._settings.years_from else text

    def _texts(self, wanted: Callable[[Column], bool]) -> Iterable[str]:
        places = [at for at, column in self._columns if wanted(column)]
        for record in self._table.records():
            for at in () if record.fault else places:
                if (text := record.cells[at]) and not isinstance(text, Literal):
                    yield tidy(text)


def _shown(texts: Iterable[str], readings: Callable[[str], Mapping[str, object]]) -> dict[str, str]:
    """The habits shown by values that can be read only one way, each with such a value."""
    readings = lru_cache(maxsize=2**16)(readings)
    return {habit: text for text in texts if len(found := readings(text)) == 1 for habit in found}


def _settle(found: Mapping[str, T], habits: Mapping[str, str], setting: str, choices: str) -> T:
    if len(habits) > 1:
        both = " and ".join(map(repr, habits.values()))
        raise Ambiguous(f"is in a file that mixes two notations, as in {both}. Set {setting} to {choices}.")
    for habit in habits:
        if habit not in found:
            raise BadValue(f'does not fit {setting}, which is "{habit}". Correct one of them.')
        return found[habit]
    if len(found) == 1:
        return next(iter(found.values()))
    either = " or ".join(str(value).removesuffix(" 00:00:00") for value in found.values())
    raise Ambiguous(f"is ambiguous: it could be {either}. Set {setting} to {choices}.")
