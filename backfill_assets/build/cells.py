"""Turning the Python objects in a frame's column into text that DuckDB casts without loss."""

import json
import math
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Number
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

_COLLECTIONS = Mapping, list, tuple, set, frozenset, np.ndarray
_SCALARS = str, Number, np.bool_, np.datetime64, date, time, timedelta, UUID, pd.Period, pd.Interval


class Unstorable(ValueError):
    """A cell has no faithful form in its column's type."""


def as_text(value: object, kind: str, timezone: str) -> str:
    """A cell, for a column of this DuckDB type. Text in a json column is taken to be JSON already."""
    if isinstance(value, _COLLECTIONS) and kind not in {"JSON", "VARCHAR"}:
        raise Unstorable(f"a {type(value).__name__}. Declare the column as json")
    if isinstance(value, _COLLECTIONS) or (kind == "JSON" and not isinstance(value, str)):
        return _json(value)
    if isinstance(value, datetime) and value.tzinfo and kind in {"DATE", "TIMESTAMP"}:
        return str(value.astimezone(ZoneInfo(timezone)).replace(tzinfo=None))  # a cast would only drop the offset
    return _plain(value)


def _plain(value: object) -> str:
    if not isinstance(value, _SCALARS):
        raise Unstorable(f"a value of type {type(value).__name__}. Turn it into text, a number or a date in the model")
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _json(value: object) -> str:
    """`json.dumps` would refuse a Decimal or lose its digits, and would write NaN, which is not JSON."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_json(_plain(key))}:{_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, set | frozenset):
        return "[" + ",".join(sorted(map(_json, value))) + "]"  # a set's own order varies between runs
    if isinstance(value, list | tuple | np.ndarray):
        return "[" + ",".join(map(_json, value)) + "]"
    if value is np.ma.masked or pd.isna(value):
        return "null"
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | float | Decimal | np.integer | np.floating):
        if math.isinf(value):
            raise Unstorable("an infinite number, which JSON cannot hold. Replace it in the model")
        return _plain(value)
    return json.dumps(value.isoformat() if isinstance(value, date | time) else _plain(value), ensure_ascii=False)
