"""What a file's path says: whether it is a delivery, its date, and its named parts."""

import datetime
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote

_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?|\[[^\]/]+\]|\{\w+\})")
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:([-_./])(\d\d?)\2(\d\d?)(?!\d)|(\d\d)(\d\d)(?:\d{4}|\d{6})?(?!\d))", re.ASCII
)
# Eight digits inside a UUID or a hash are chance, and not a date.
_RANDOM = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{20,}", re.IGNORECASE)
_UNFINISHED = re.compile(r".*(\.(tmp|temp|part|partial|filepart|crdownload|download|inprogress|_copying_|swp)|~)")
_ABOUT = re.compile(
    r".*\.(md|rst|crc|md5|sha1|sha256|bak|lock|done|ok)|.*\$folder\$|.*:zone\.identifier"
    r"|(readme|license|licence)(\.(txt|html|pdf))?|thumbs\.db|desktop\.ini|manifest(\.json)?"
)
_MARKER = "_SUCCESS"


@dataclass(frozen=True)
class PathFacts:
    date: datetime.date | None
    """The date in the path. Of a range, the last day."""
    first: datetime.date | None
    """The first day, when one name holds a range."""
    fields: Mapping[str, str]
    """`NAME=value` folders and `{NAME}` captures."""
    orders: tuple[str, ...] = ()
    """For a name whose date may not begin with its year: the orders of day and month that give `date`."""


@cache
def prefix(pattern: str) -> str:
    """The leading folders that hold no wildcard, or all of a pattern that has none."""
    wildcard = _WILDCARD.search(pattern)
    if not wildcard:
        return pattern.rstrip("/") or pattern
    folder, slash, _ = pattern[: wildcard.start()].rpartition("/")
    return folder or slash


def matches(path: str, pattern: str) -> bool:
    """Whether the pattern names this file, or a folder above it."""
    return _compiled(pattern).fullmatch(path) is not None


def facts(path: str, pattern: str) -> PathFacts:
    """With the dates that begin with their year. Others depend on the rest of the source's names."""
    undated = PathFacts(None, None, _fields(path, pattern))
    for text in dated_texts(path, pattern):
        if days := year_first_dates(text):
            return with_dates(undated, text, [(place.stop, day) for place, day in days])
    return undated


def dated_texts(path: str, pattern: str) -> list[str]:
    """Where to look for the path's date, in turn."""
    named = {name.lower(): value for name, value in _fields(path, pattern).items()}
    parts = "-".join(named.get(part, "") for part in ("year", "month", "day"))
    texts = (named.get("date", ""), parts, below(path, pattern))
    return [_RANDOM.sub(lambda noise: "x" * len(noise[0]), text) for text in texts if text.strip("-")]


def year_first_dates(text: str) -> list[tuple[range, datetime.date]]:
    dates = []
    for match in _DATE.finditer(text):
        with suppress(ValueError):
            day = datetime.date(int(match[1]), int(match[3] or match[5]), int(match[4] or match[6]))
            dates.append((range(*match.span()), day))
    return dates


def with_dates(facts: PathFacts, text: str, days: Iterable[tuple[int, datetime.date]]) -> PathFacts:
    """`days` are the dates in a text, each with the place where it ends."""
    by_name: dict[int, set[datetime.date]] = {}
    for end, day in days:
        by_name.setdefault(text.count("/", 0, end), set()).add(day)
    # A range says most. Else the outermost date: a file in a `dt=` folder often adds the time it was written.
    chosen = max(by_name.values(), key=len)
    return PathFacts(max(chosen), min(chosen) if len(chosen) > 1 else None, facts.fields)


def _fields(path: str, pattern: str) -> dict[str, str]:
    folders = (folder.partition("=") for folder in below(path, pattern).split("/")[:-1])
    fields = {name: unquote(value) for name, is_set, value in folders if is_set}
    match = _compiled(pattern).fullmatch(path)
    return fields | match.groupdict() if match else fields


def deliverable(paths: Iterable[str], pattern: str) -> list[str]:
    """From one full listing, the files to land now."""
    listing = sorted(paths)
    finished = {path.rpartition("/")[0] for path in listing if path.rpartition("/")[2] == _MARKER}
    data_files = [path for path in listing if is_data(path, pattern)]
    ready = [path for path in data_files if finished and finished.intersection(_folders(path))]
    # One marker where this source's files go shows that its writer leaves them, so other folders are unfinished.
    name = data_files[0].rpartition("/")[2] if data_files else ""
    return ready if ready or any(is_data(f"{folder}/{name}", pattern) for folder in finished) else data_files


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts: list[str] = []
    for n, part in enumerate(_WILDCARD.split(pattern.rstrip("/"))):
        if n % 2 == 0:
            parts.append(re.escape(part))
        elif part.startswith("["):
            # Brackets are also common in folder names, so they match themselves too.
            parts.append(f"(?:{re.escape(part)}|{_one_of(part[1:-1])})")
        elif part.startswith("{") and part[1:-1].isidentifier():
            group = f"(?P<{part[1:-1]}>[^/]+?)"
            parts.append(f"(?P={part[1:-1]})" if group in parts else group)
        else:
            parts.append(wildcards.get(part, re.escape(part)))
    return re.compile("".join(parts) + "(?:/.*)?", re.DOTALL)


def _one_of(choices: str) -> str:
    """One character of a set such as `a-f_`, or with `!` first one that is not in it."""
    ranges = ((low, high or low) for low, high in re.findall("(.)(?:-(.))?", choices.removeprefix("!"), re.DOTALL))
    listed = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in ranges if low <= high)
    return f"[^/{listed}]" if choices.startswith("!") else f"[{listed}]" if listed else "(?!)"


def below(path: str, pattern: str) -> str:
    """The part of the path that varies. For a source that is one file, its name."""
    return path.removeprefix(prefix(pattern)).lstrip("/") or path.rpartition("/")[2]


def is_data(path: str, pattern: str) -> bool:
    if path == pattern or not matches(path, pattern):
        return path == pattern
    parts = below(path, pattern).lower().split("/")
    hidden = any(part.startswith((".", "~$")) or (part.startswith("_") and "=" not in part) for part in parts)
    return bool(parts[-1]) and not (hidden or _ABOUT.fullmatch(parts[-1]) or any(map(_UNFINISHED.fullmatch, parts)))


def _folders(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path
