"""Numbers as people write them."""

import math
import re
from base64 import b64decode
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache

from backfill_assets.landing.formats.table import BadValue

_EXACT = Context(prec=80, rounding=ROUND_HALF_UP)
INTEGERS = {"integer": 2**31, "bigint": 2**63}
_ASCII_MARKS = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019'", "--     ")
_SIGNED = re.compile(r"(?P<before>[-+(]?) ?(?:[$€£¥₹] ?(?P<within>-?))?(?P<body>.*?) ?[$€£¥₹]? ?(?P<after>[-)]?)")
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}


def _notation(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{other}]\d\d)*(?:[{other}]\d{{3}})+|(?: \d{{3}})+)"
    return re.compile(rf"(?=[{mark}]?\d)({grouped}|\d*)(?:[{mark}](\d*))?([eE][-+]?\d{{1,3}})?", re.ASCII)


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}
_GROUPING = str.maketrans("", "", "., ")


def readings(text: str) -> dict[str, Decimal]:
    """The number under each decimal mark that makes sense of it: `1,234` has two, and `1,5` has one."""
    signed = _SIGNED.fullmatch(text.translate(_ASCII_MARKS))
    sign = _SIGNS.get(signed["before"] + (signed["within"] or "") + signed["after"]) if signed else None
    if not signed or sign is None:
        return {}
    return {
        mark: Decimal(f"{sign}0{match[1].translate(_GROUPING)}.{match[2] or ''}{match[3] or ''}")
        for mark, notation in _NOTATIONS.items()
        if (match := notation.fullmatch(signed["body"]))
    }


def from_base64(text: str, scale: int) -> Decimal:
    """A decimal as Kafka Connect writes it: its digits as one signed big-endian integer. Raises `ValueError`."""
    data = b64decode(text, validate=True)
    if not (0 < len(data) <= 500 and abs(scale) <= 1000):
        raise ValueError(text)
    return Decimal(f"{int.from_bytes(data, signed=True)}e{-scale}")


@cache
def size(kind: str) -> tuple[int, int]:
    """The digits and scale of `decimal(18,2)`."""
    digits, scale = re.findall(r"\d+", kind)
    return int(digits), int(scale)


def canonical(number: Decimal, kind: str, rounds: bool) -> str:
    """The number in canonical notation, if a column of this type holds it exactly."""
    if kind == "double":
        if math.isinf(float(number)):
            raise BadValue("is too large for a double. Correct it, or declare the column as text.")
        return repr(float(number))
    if kind in INTEGERS:
        if not -INTEGERS[kind] <= number < INTEGERS[kind]:
            raise BadValue(f"is too large for {kind}. Declare a wider type: bigint, decimal(38,0) or text.")
        if number != int(number):
            raise BadValue("is not a whole number. Correct it, or declare the column as decimal.")
        return str(int(number))
    digits, scale = size(kind)
    limit = 10 ** (digits - scale)
    fitted = number.quantize(Decimal(1).scaleb(-scale), context=_EXACT) if number.copy_abs() < limit else number
    if fitted.copy_abs() >= limit:
        raise BadValue(f"is too large for {kind}. Declare more digits.")
    if fitted != number and not rounds:
        raise BadValue(f"would be rounded by {kind}. Declare a larger scale, or set `format.round: true`.")
    return f"{fitted:f}"
