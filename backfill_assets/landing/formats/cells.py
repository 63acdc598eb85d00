"""The text of a workbook's cell, from the value that is saved for it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache, partial
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.utils.datetime import from_excel, from_ISO8601

from backfill_assets.landing.formats.table import TypedText

Reader = Callable[[str], str | None]
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_DAY_MS = 86_400_000
_USUAL_DAYS = 61, 2_900_000
"""Serial numbers after Excel's 29 February 1900, and before the year 10,000."""


class ErrorText(str):
    """What a cell shows for a formula that failed, such as `#REF!`."""

    __slots__ = ()


class CellReaders:
    """`reader(kind, style)` reads the saved values, other than the empty one, of cells with that `t` and `s`."""

    def __init__(self, workbook: Any, strings: Sequence[str | None]) -> None:
        self._workbook, self._strings = workbook, strings
        self.reader = lru_cache(maxsize=2**16)(self._reader)
        self._day = lru_cache(maxsize=2**16)(lambda days: str((workbook.epoch + timedelta(days)).date()))

    def _reader(self, kind: str, style: int) -> Reader:
        strings = self._strings
        if kind == "n" and style not in self._workbook._date_formats:
            return self._number(style)
        if kind == "n":
            is_duration = style in self._workbook._timedelta_formats
            return partial(self._serial, is_duration=True) if is_duration else self._moment
        readers: dict[str, Reader] = {
            "s": lambda saved: strings[int(saved)],
            "b": lambda saved: "true" if int(saved) else "false",
            "d": lambda saved: _iso_text(from_ISO8601(saved)),
            "e": ErrorText,
        }
        return readers.get(kind, unescaped)

    def _number(self, style: int) -> Reader:
        @cache
        def digits() -> int:
            """Of a format such as `00000`, which shows a code with its leading zeros."""
            number = self._workbook._cell_styles[style].numFmtId
            own = number - BUILTIN_FORMATS_MAX_SIZE
            shown_as = self._workbook._number_formats[own] if own >= 0 else BUILTIN_FORMATS.get(number, "")
            return len(shown_as) if re.fullmatch("00+", shown_as) else 0

        def read(saved: str) -> str:
            if "." in saved or "e" in saved or "E" in saved:
                # Excel keeps 15 digits. What lies beyond them is the noise of binary arithmetic.
                return TypedText(f"{float(saved):.15g}")
            return str(int(saved)).zfill(digits()) if digits() else TypedText(int(saved))

        return read

    def _moment(self, saved: str) -> str | None:
        """A shortcut past `_serial`, with the same arithmetic."""
        if "." in saved or saved.isdigit():
            day, fraction = divmod(float(saved), 1)
            if _USUAL_DAYS[0] <= day < _USUAL_DAYS[1] and (ms := round(fraction * 86_400 * 1000)) < _DAY_MS:
                return self._day(day) + _clock(ms) if ms else self._day(day)
        return self._serial(saved)

    def _serial(self, saved: str, is_duration: bool = False) -> str | None:
        number = float(saved) if re.search("[.eE]", saved) else int(saved)
        try:
            return _iso_text(from_excel(number, self._workbook.epoch, timedelta=is_duration))
        except (OverflowError, ValueError):
            return ErrorText("#VALUE!")


def unescaped(text: str) -> str:
    """`_x000D_` is a carriage return. Each escape is a unit of UTF-16, so a character may take two."""
    if "_x" in text:
        with suppress(UnicodeError):
            units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
            return units.encode("utf-16", "surrogatepass").decode("utf-16")
    return text


def _clock(ms: int) -> str:
    seconds, part = divmod(ms, 1000)
    minutes, second = divmod(seconds, 60)
    return f"{_MINUTES[minutes]}{_SECONDS[second]}.{part:03}000" if part else _MINUTES[minutes] + _SECONDS[second]


_SECONDS = [f":{second:02}" for second in range(60)]
_MINUTES = [f" {hour:02}{minute}" for hour in range(24) for minute in _SECONDS]


def _iso_text(value: object) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.isoformat() if isinstance(value, date | time) else str(value)
