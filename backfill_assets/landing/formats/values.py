"""What a cell's text means in a column of each type, and what is refused.

Each type has one parser, whatever the file's format. `normalize` is the definition: it rewrites a value in canonical
notation, or says why it can't. SQL only casts that notation and gives null for any other, since DuckDB's bare casts
round numbers and drop offsets. So a file that is canonical already needs no Python, and SQL refuses no value.

`1,234` and `03/04/2025` can be read two ways. A setting settles that, or else the file's other values do.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from typing import TypeVar

from backfill_assets import sql
from backfill_assets.core.reading import Column, Format
from backfill_assets.landing.formats import datetimes, documents, numbers
from backfill_assets.landing.formats.table import BadValue, TextTable, TypedText, to_json

T = TypeVar("T")
Zones = tuple[str, str]
"""The zone of timestamps that are written with no offset, and the zone whose wall clock is stored."""
NULLS = ("NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "Null", "null", "None", "NaN", "nan", "NaT", "\\N")
BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), "true")
BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), "false")
_USUAL_NUMBER = re.compile(r"-?[0-9]+(\.[0-9][0-9]?)?")
_FULL_WIDTH = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_ISO_DATE, _ISO_TIME = r"\d{4}-\d\d-\d\d", r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6}0*)?"
_ISO_OFFSET = r"(Z|[-+]([01]\d|2[0-3])(:[0-5]\d(:\d\d)?)?)"
_UNIX_PLACES = {"epoch": 11, "epoch_ms": 14, "epoch_us": 17}
"""With no more digits than these, a time is before the year 5139."""


class Ambiguous(BadValue):
    """A value can be read two ways. That is the file's fault and not the row's, so no allowance covers it."""


class FileNotation:
    """The decimal mark and date order of one file: as set, or else each that it shows, with a value that does."""

    def __init__(self, table: TextTable, columns: Iterable[tuple[int, Column]], settings: Format) -> None:
        self.table, self.settings = table, settings
        self._columns = [(at, column) for at, column in columns if not column.personal]

    @cached_property
    def decimal_marks(self) -> dict[str, str]:
        if self.settings.decimal:
            return {self.settings.decimal: ""}
        texts = self._texts(lambda column: is_number(column.type))
        shown = _evidence((text for text in texts if "." in text or "," in text), numbers.readings)
        return self._erased(".", ",") | shown

    @cached_property
    def date_orders(self) -> dict[str, str]:
        if self.settings.date_order:
            return {self.settings.date_order: ""}
        texts = self._texts(lambda column: is_datetime(column.type) and not column.format)
        year_last = (datetimes.with_century(text, self.settings.years_from) for text in texts if not text[:4].isdigit())
        return self._erased(*datetimes.ORDERS) | _evidence(year_last, partial(datetimes.readings, rounds=True))

    def _erased(self, *notations: str) -> dict[str, str]:
        return {notation: "an erased value" for notation in notations if notation in self.table.notation}

    def _texts(self, is_wanted: Callable[[Column], bool]) -> Iterable[str]:
        positions = [at for at, column in self._columns if is_wanted(column)]
        for record in self.table.records():
            for at in () if record.fault else positions:
                if (text := record.cells[at]) and not isinstance(text, TypedText):
                    yield tidy(text)


class Parser:
    """Reads one column of one file."""

    def __init__(self, column: Column, file: FileNotation) -> None:
        self.column, self.file, self.settings = column, file, file.settings
        self.nulls = frozenset(("", *(NULLS if self.settings.nulls is None else self.settings.nulls)))

    def normalize(self, text: str) -> str | None:
        """The value in canonical notation, or None if it is missing. Raises `BadValue`."""
        return None if text in self.nulls or text.strip() in self.nulls else self._canonical(text)

    def cast_sql(self, cell: str, zones: Zones) -> str:
        """The value of a cell that is in canonical notation, and otherwise null."""
        return f"CASE WHEN {self._is_canonical_sql(cell)} THEN TRY_CAST({cell} AS {self.column.sql_type}) END"

    def shortcut_sql(self, cell: str, zones: Zones) -> str:
        """The value of a cell as it was delivered, if `normalize` would give the same, and otherwise null."""
        return f"NULL::{self.column.sql_type}" if self.column.format else self.cast_sql(cell, zones)

    def kept_sql(self, cell: str) -> str:
        """The part of a cell that reads the same in canonical notation, or null if it needs no other spelling."""
        return "''"

    def spelling_sql(self, cell: str, kept: str) -> str:
        """What `normalize` is asked in a cell's place, so that many cells share one answer."""
        return cell

    def respelt_sql(self, kept: str, answer: str) -> str:
        """A cell in canonical notation, given that answer."""
        return answer

    def typed_sql(self, cell: str) -> str | None:
        """`TypedText` for `cast_sql`, or null to ask `normalize`. None if it means what any other text does."""
        return None

    def _is_canonical_sql(self, cell: str) -> str:
        return "true"

    def _canonical(self, text: str) -> str:
        raise NotImplementedError


class TextParser(Parser):
    def __init__(self, column: Column, file: FileNotation) -> None:
        super().__init__(column, file)
        self.nulls = frozenset(self.settings.nulls or ())  # `NA` is a word like any other, unless it is listed.

    def normalize(self, text: str) -> str | None:
        return None if text in self.nulls else text

    def shortcut_sql(self, cell: str, zones: Zones) -> str:
        return cell


class NumberParser(Parser):
    def _canonical(self, text: str) -> str:
        return numbers.canonical(self._number(text), self.column.type, self.settings.round)

    def _number(self, text: str) -> Decimal:
        column = self.column
        if column.format == "base64" and column.type.startswith("decimal") and not isinstance(text, TypedText):
            with suppress(ValueError):
                return numbers.from_base64(text, numbers.size(column.type)[1])
            raise BadValue("is not a decimal in base64. Correct it, or remove the column's `format`.")
        if self.settings.leading_zeros == "refuse" and not column.from_path and re.match(r"[-+]?0[0-9]", tidy(text)):
            raise BadValue(
                "has a leading zero, which a number would lose. Declare the column as text, "
                "or set `format.leading_zeros: drop`."
            )
        if _USUAL_NUMBER.fullmatch(text) and (self.settings.decimal != "," or "." not in text):
            return Decimal(text)
        readings = numbers.readings(tidy(text))
        if not readings and self.file.table.debezium_table:
            raise BadValue("is not a number. If it is encoded, declare its scale in the database and `format: base64`.")
        if not readings:
            raise BadValue("is not a number. Correct it, or list it in `format.nulls` if it means a missing value.")
        if isinstance(text, TypedText) or readings.get(".") == readings.get(","):
            return readings["."]
        marks = self.file.decimal_marks
        if not marks and trusts_point(self.file.table.delimiter) and ("." in text or column.type in numbers.INTEGERS):
            marks = {".": ""}
        return _settle(readings, marks, "`format.decimal`", '"." or ","')

    def _is_canonical_sql(self, cell: str, mark: str = ".", exponent_digits: int = 3) -> str:
        if self.column.type == "double":
            return _matches(cell, rf"-?(\d{{1,40}}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d{{1,{exponent_digits}}})?")
        if self.column.type.startswith("decimal") and (scale := numbers.size(self.column.type)[1]):
            return _matches(cell, rf"-?(\d+|\d*[{mark}]\d{{1,{scale}}}0{{0,20}})")
        return _matches(cell, rf"-?\d+([{mark}]0{{1,20}})?")

    def shortcut_sql(self, cell: str, zones: Zones) -> str:
        mark = self.settings.decimal or "."
        if self.settings.decimal and self.file.table.delimiter:  # In other formats, a point may be a typed number's.
            other = "," if mark == "." else "."
            is_grouped = _matches(cell, rf"-?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d+)?")
            cell = f"if(contains({cell}, '{other}') AND {is_grouped}, replace({cell}, '{other}', ''), {cell})"
        test = "false" if self.column.format else self._is_canonical_sql(cell, mark, 2)  # So that no double overflows.
        if not self.settings.decimal and not trusts_point(self.file.table.delimiter):
            test += " AND NOT " + _matches(cell, r"-?[1-9]\d{0,2}\.\d{3}")
        if self.settings.leading_zeros == "refuse":  # `:` follows `9`.
            test += f" AND NOT ({cell} >= '00' AND {cell} < '0:') AND NOT ({cell} >= '-00' AND {cell} < '-0:')"
        text = cell if mark == "." else f"replace({cell}, ',', '.')"
        return f"CASE WHEN {test} THEN TRY_CAST({text} AS {self.column.sql_type}) END"

    def typed_sql(self, cell: str) -> str:
        return f"CASE WHEN {self._is_canonical_sql(cell, exponent_digits=2)} THEN {cell} END"


class DateParser(Parser):
    def _canonical(self, text: str) -> str:
        parsed = self._datetime(tidy(text))
        if parsed.time() != time():
            raise BadValue("has a time of day, which a date would lose. Declare the column as timestamp.")
        return parsed.date().isoformat()

    def _datetime(self, text: str) -> datetime:
        pattern, settings = self.column.format, self.settings
        if parsed := datetimes.by_format(text, pattern, settings.round) if pattern else datetimes.iso(text):
            return parsed
        # Typed cells of a workbook or of Parquet arrive as ISO text, whatever the column's format.
        if pattern and not re.match(_ISO_DATE, text):
            raise BadValue(f"does not fit the column's format {pattern}. Correct one of them.")
        text = datetimes.with_century(text, settings.years_from)
        if settings.date_order == "mdy":
            text = re.sub(r"^(\d\d?)\.(\d\d?)\.", r"\1/\2/", text)
        readings = datetimes.readings(text, settings.round)
        if not readings:
            raise BadValue(f"is not a {self.column.type.removesuffix('tz')}. {datetimes.advice(text)}")
        if len(readings) == 2 and readings["dmy"] == readings["mdy"]:
            return readings["dmy"]
        return _settle(readings, self.file.date_orders, "`format.date_order`", "dmy or mdy")

    def _is_canonical_sql(self, cell: str) -> str:
        return f"{cell} >= '0001' AND " + _matches(cell, f"{_ISO_DATE}( 00:00:00)?")


class TimestampParser(DateParser):
    def _canonical(self, text: str) -> str:
        return self._datetime(tidy(text)).isoformat(" ")

    def cast_sql(self, cell: str, zones: Zones) -> str:
        naive, zoned = f"TRY_CAST({cell} AS TIMESTAMP)", f"TRY_CAST({cell} AS TIMESTAMPTZ)"
        written_in, wanted_in = map(sql.literal, zones)
        if self.column.type == "timestamptz":
            naive = f"timezone({written_in}, {naive})"
        else:
            naive = naive if written_in == wanted_in else f"timezone({wanted_in}, timezone({written_in}, {naive}))"
            zoned = f"timezone({wanted_in}, {zoned})"
        # LIKE is several times quicker than a regular expression, and takes the commonest spelling.
        return f"""CASE WHEN {cell} < '0001' THEN NULL
            WHEN {cell} LIKE '____-__-__ __:__:__' OR {_matches(cell, f"{_ISO_DATE}([ T]{_ISO_TIME})?")} THEN {naive}
            WHEN {_matches(cell, f"{_ISO_DATE}[ T]{_ISO_TIME}{_ISO_OFFSET}")} THEN {zoned} END"""

    def shortcut_sql(self, cell: str, zones: Zones) -> str:
        if not (places := _UNIX_PLACES.get(self.column.format or "")):
            return super().shortcut_sql(cell, zones)
        instant = f"make_timestamptz({cell}::BIGINT * {10 ** (17 - places)})"
        value = instant if self.column.type == "timestamptz" else f"timezone({sql.literal(zones[1])}, {instant})"
        return f"CASE WHEN {_matches(cell, f'[0-9]{{1,{places}}}')} THEN {value} END"

    def kept_sql(self, cell: str) -> str:
        """`MM:SS` or `MM` after the first colon, if it is plain that they are those."""
        pattern = self.column.format
        if pattern and not re.fullmatch(r"[^:]*%[HI]:%M(:%S)?( ?%p)?", pattern):
            return "''"
        is_iso = "false" if pattern else _matches(cell, f"{_ISO_DATE}[ T]{_ISO_TIME}{_ISO_OFFSET}?")
        minutes, start = r"^\w[^:]*[ T]([01]?\d|2[0-3]):[0-5]\d", f"strpos({cell}, ':') + 1"
        return rf"""CASE WHEN {is_iso} THEN NULL
            WHEN regexp_matches({cell}, '{minutes}:[0-5]\d') THEN substr({cell}, {start}, 5)
            WHEN regexp_matches({cell}, '{minutes}') THEN substr({cell}, {start}, 2) ELSE '' END"""

    def spelling_sql(self, cell: str, kept: str) -> str:
        """With 0 for its minutes and seconds, which mean the same in every spelling."""
        colon, n = f"strpos({cell}, ':')", f"strlen({kept})"
        return f"""CASE WHEN {kept} IS NOT NULL
            THEN concat(left({cell}, {colon}), left('00:00', {n}), substr({cell}, {colon} + {n} + 1)) END"""

    def respelt_sql(self, kept: str, answer: str) -> str:
        return f"left({answer}, 14) || {kept} || substr({answer}, 15 + strlen({kept}))"


class TimeParser(Parser):
    def _canonical(self, text: str) -> str:
        text, pattern, rounds = tidy(text), self.column.format, self.settings.round
        formatted = datetimes.by_format(text, pattern, rounds) if pattern else None
        if parsed := formatted.time() if formatted else datetimes.time_of_day(text, rounds):
            return parsed.isoformat()
        raise BadValue('is not a time of day. Correct it, or give the column a `format` such as "%H.%M".')

    def _is_canonical_sql(self, cell: str) -> str:
        return _matches(cell, _ISO_TIME)


class BooleanParser(Parser):
    def _canonical(self, text: str) -> str:
        if canonical := BOOLEANS.get(text.strip().lower()):
            return canonical
        raise BadValue("is not true or false. Correct it, or declare the column as text.")

    def _is_canonical_sql(self, cell: str) -> str:
        return f"lower({cell}) IN ('true', 'false', 't', 'f', '1', '0')"


class JsonParser(Parser):
    def _canonical(self, text: str) -> str:
        table = self.file.table
        is_string = table.strings_are_json and not isinstance(text, TypedText)
        with suppress(ValueError, RecursionError):
            parsed = documents.parse(text)
            if not is_string or isinstance(parsed, dict | list):
                return to_json(parsed, table.limits.json_depth)
        if is_string:
            return to_json(text, 0)
        raise BadValue(
            f"is not valid JSON, or nests deeper than the limit of {table.limits.describe('json_depth')}. "
            "Correct it, or declare the column as text."
        )

    def shortcut_sql(self, cell: str, zones: Zones) -> str:
        return "NULL::JSON"

    def typed_sql(self, cell: str) -> str:
        return cell if self.file.table.strings_are_json else "NULL"


def parser_for(column: Column, file: FileNotation) -> Parser:
    if is_number(column.type):
        return NumberParser(column, file)
    if column.type.startswith("timestamp"):
        return TimestampParser(column, file)
    parsers = {"text": TextParser, "date": DateParser, "time": TimeParser, "boolean": BooleanParser, "json": JsonParser}
    return parsers[column.type](column, file)


def is_number(kind: str) -> bool:
    return kind.startswith(("decimal", "integer", "bigint", "double"))


def is_datetime(kind: str) -> bool:
    return kind.startswith(("date", "timestamp"))


def trusts_point(delimiter: str | None) -> bool:
    """Whether `1.234` is a fraction when nothing says otherwise. Decimal commas are why files use other delimiters."""
    return delimiter in (",", None)


def tidy(text: str) -> str:
    return text.strip() if text.isascii() else text.translate(_FULL_WIDTH).strip()


def _matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {sql.literal(pattern)})"


def _evidence(texts: Iterable[str], readings_of: Callable[[str], Mapping[str, object]]) -> dict[str, str]:
    """The notations shown by values that can be read only one way, each with such a value."""
    readings_of = lru_cache(maxsize=2**16)(readings_of)
    return {notation: text for text in texts if len(readings := readings_of(text)) == 1 for notation in readings}


def _settle(readings: Mapping[str, T], notations: Mapping[str, str], setting: str, choices: str) -> T:
    if len(notations) > 1:
        both = " and ".join(map(repr, notations.values()))
        raise Ambiguous(f"is in a file that mixes two notations, as in {both}. Set {setting} to {choices}.")
    if notations or len(readings) == 1:
        (notation,) = notations or readings
        if notation not in readings:
            raise BadValue(f'does not fit {setting}, which is "{notation}". Correct one of them.')
        return readings[notation]
    either = " or ".join(str(value).removesuffix(" 00:00:00") for value in readings.values())
    raise Ambiguous(f"is ambiguous: it could be {either}. Set {setting} to {choices}.")
