"""What a column's `format` may be."""

import re
from datetime import UTC, datetime

COUNTS = ("epoch", "epoch_ms", "epoch_us", "epoch_ns", "epoch_days", "excel")
_SPECIMEN = datetime(2021, 11, 23, 14, 35, 46, tzinfo=UTC)


def format_fault(pattern: str, kind: str) -> str | None:
    """Why no value of this type could be read by this format, with the next step."""
    if kind.startswith("decimal") and pattern == "base64":
        return None
    if not kind.startswith(("date", "time")):
        return f"it is for dates and times, and this column is {kind}. Remove it, or change the type"
    if pattern in COUNTS:
        return None
    if "%" not in pattern:
        return f'{pattern!r} is not a format. Write a pattern such as "%d/%m/%Y", or one of {", ".join(COUNTS)}'
    try:
        again = datetime.strptime(_SPECIMEN.strftime(pattern), pattern)
    except (ValueError, re.error):
        return f'{pattern!r} is not a pattern that strptime reads. Use each code once, as in "%d/%m/%Y %H:%M"'
    if kind != "time" and again.year != _SPECIMEN.year:
        return f"{pattern!r} does not give the year. Use %Y or %y"
    return None
