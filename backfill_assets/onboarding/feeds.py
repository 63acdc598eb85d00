"""Sorts the given files into feeds by their headers, and finds the `path` that names each feed."""

import glob
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import takewhile
from pathlib import Path

from backfill_assets.core.reading import Format
from backfill_assets.errors import UsageError
from backfill_assets.landing import name_dates, paths
from backfill_assets.landing.formats import delimited, unpack
from backfill_assets.landing.formats.detect import open_table
from backfill_assets.landing.formats.headers import DMS_OPERATIONS, fold
from backfill_assets.landing.formats.table import DeliveredFile, Refusal
from backfill_assets.project.limits import FileLimits
from backfill_assets.sql import Connection

_WEEKDAY = r"(?<![A-Za-z])(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?)(?![a-z])"
_LIKE_A_DATE = re.compile(rf"\d+(?:st|nd|rd|th)?|{name_dates.MONTH}|{_WEEKDAY}")
_VERSION = re.compile(r"(?<![a-z])(v|version|rev)[-_. ]?\d+|\(\d\)", re.IGNORECASE)
_DMS_NAME = re.compile(r"(LOAD[0-9A-F]{3,8}|\d{8}-\d{9,10})\.(csv|parquet)(\.gz)?")
"""What AWS DMS writes for a table: a full load, and then changes that begin with `Op`."""


@dataclass(frozen=True)
class File:
    path: Path
    header: tuple[str, ...]
    delimiter: str | None
    table: str | None = None
    """The database table that Debezium or DMS wrote it for."""
    is_debezium: bool = False
    has_header: bool = True

    @property
    def columns(self) -> list[str]:
        """The headers that can be declared: those that have a name, and only one column."""
        times = Counter(map(fold, self.header))
        return [name for name in self.header if fold(name) and times[fold(name)] == 1]

    @property
    def series(self) -> str:
        """What the paths of one export's files have in common."""
        return _LIKE_A_DATE.sub("0", self.path.as_posix())


@dataclass
class Feed:
    files: list[File] = field(default_factory=list)
    pattern: str = ""
    today: date = date.max
    date_order: str | None = None
    """The setting, if the values in the files call for one."""

    @property
    def dating(self) -> name_dates.Dating:
        names = (file.path.as_posix() for file in self.files)
        return name_dates.settle(names, self.pattern, self.date_order, {}, self.today)

    @property
    def deliveries(self) -> list[DeliveredFile]:
        """Where the names leave a date open, either choice serves to see how the rows relate."""
        deliveries, settled = [], self.dating.facts
        for n, file in enumerate(self.files):
            name = file.path.as_posix()
            facts = settled.get(name) or next(iter(name_dates.readings(name, self.pattern).values()))
            deliveries.append(DeliveredFile(n, file.path, name, facts))
        return deliveries

    @property
    def differs_by_date(self) -> bool:
        """Whether the files' names differ in something like a date, even if it can't be read as one."""
        names = (_VERSION.sub("", file.path.as_posix()) for file in self.files)
        return len({tuple(match[0] for match in _LIKE_A_DATE.finditer(name)) for name in names}) > 1

    def name_the_files(self) -> list[str]:
        """Puts `{NAME}` for each part of the pattern that varies, and returns those names."""
        names = [file.path.as_posix() for file in self.files]
        parts = self.pattern.split("/")
        parts += ["*"] * (names[0].count("/") + 1 - len(parts))
        varying = [at for at, part in enumerate(parts) if "*" in part]
        fields = [*(f"folder_{n}" for n in range(1, len(varying))), "file_name"]
        for at, name in zip(varying, fields, strict=False):
            parts[at] = parts[at].replace("*", f"{{{name}}}", 1)
        pattern = "/".join(parts)
        captured = {tuple(map(paths.facts(name, pattern).fields.get, fields)) for name in names}
        if len(captured) < len(names) or any(None in values for values in captured):
            raise UsageError(
                f"{names[0]} and {names[1]} seem to be of different dates, but not every such file has a date that "
                "can be read. Put one in each name, as 2025-01-31, and run init again."
            )
        self.pattern = pattern
        return fields

    @property
    def name(self) -> str:
        """The table that Debezium's events name, or else the innermost part of the pattern that holds a word."""
        first = self.files[0]
        if first.is_debezium and re.fullmatch(r"[a-z]\w*", table := snake_case(str(first.table).rpartition(".")[2])):
            return table
        for part in reversed(re.sub(r"\{\w+\}", "*", self.pattern).split("/")):
            stem = re.sub(r"\d{4}[-_.]?\d\d([-_.]?\d\d)?", "", name_dates.without_dates(part)).split(".")[0]
            if "=" not in part and (word := snake_case(stem)) and word[0].isalpha() and word != "part":
                return word
        return "records"


def snake_case(text: str) -> str:
    text = re.sub(r"(?<=\w[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", text).replace("ß", "ss")
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "_".join(re.findall(r"[a-z0-9]+", letters.lower()))


def find(db: Connection, given: Sequence[Path], project: Path, today: date, notes: list[str]) -> list[Feed]:
    given = [Path(os.path.normpath(path.expanduser().absolute())) for path in given]
    feeds: list[Feed] = []
    listed = _listed(given)
    problems: list[str] = []
    for file in _opened(db, listed, problems):
        feed = next((feed for feed in feeds if _belongs(file, feed)), None)
        if feed is None:
            feeds.append(feed := Feed(today=today))
        feed.files.append(file)
    if not feeds:
        cause = problems[0] if problems else "Name CSV, JSON, Parquet or xlsx files, or a folder that holds some."
        raise UsageError(f"There is no table to read in {', '.join(map(str, given))}. {cause}")
    notes.extend(f"Could not read {problem}" for problem in problems)
    for feed in feeds:
        others = {file.path.as_posix() for other in feeds if other is not feed for file in other.files}
        feed.pattern = _pattern(feed, others, [path for path in given if path.is_dir()], project, notes)
    return feeds


def _listed(given: Sequence[Path]) -> list[Path]:
    files: set[Path] = set()
    for path in given:
        if not path.exists():
            raise UsageError(f"{path} does not exist. Name files, or a folder that holds them.")
        files.update(map(Path, _matching(path.as_posix(), glob.escape(path.as_posix()))))
    return sorted(files)


def _matching(pattern: str, search: str) -> set[str]:
    """The files that a run would land from this pattern. `search` is the pattern with its literal parts escaped."""
    tops = [Path(top) for top in glob.glob(search, recursive=True)]  # noqa: PTH207 (Path.glob takes no absolute pattern)
    listing = {file for top in tops for file in (top, top.parent / "_SUCCESS", *top.rglob("*")) if file.is_file()}
    return set(paths.deliverable((file.as_posix() for file in listing), pattern))


def _opened(db: Connection, files: Sequence[Path], problems: list[str]) -> Iterator[File]:
    for path in files:
        delivery = DeliveredFile(0, path, path.as_posix(), paths.PathFacts(None, None, {}))
        try:
            if implied := _dms_header(path):
                yield File(path, implied, ",", _dms_table(path), has_header=False)
                continue
            with unpack.scratch_folder() as scratch:
                table = open_table(db, delivery, {}, Format(), scratch)
            captured = table.debezium_table
            file = File(path, table.header, table.delimiter, captured or _dms_table(path), is_debezium=bool(captured))
            if not file.columns or all(re.fullmatch(r"[-\d.,:/ ]*", name) for name in file.header):
                raise Refusal("it has no header. Add a first row that names the columns.")
            yield file
        except Refusal as refusal:
            problems.append(refusal.about(delivery.path))
        except OSError as error:
            problems.append(f"{path}: {error.strerror}. Check its permissions.")


def _belongs(file: File, feed: Feed) -> bool:
    if file.table and feed.files[0].table:
        return file.table == feed.files[0].table
    ours, path = set(map(fold, file.columns)), file.path.as_posix()
    is_dated = bool(paths.facts(path, "/").date or name_dates.readings(path, "/"))
    for other in {(other.header, other.series): other for other in feed.files}.values():
        theirs = set(map(fold, other.columns))
        alike = len(ours & theirs) / len(ours | theirs)
        if ours ^ theirs == {"op"}:  # A full load, and the changes since.
            return True
        if alike >= 0.8 or (file.series == other.series and (alike >= 0.5 or (is_dated and renames(other, file)))):
            return True
    return False


def renames(old: File, new: File) -> dict[str, str]:
    """Each header of `new` that stands where `old` has another, if the rest of the two headers agree."""
    before, after = list(map(fold, old.columns)), list(map(fold, new.columns))
    if len(before) != len(after):
        return {}
    changed = [n for n in range(len(before)) if before[n] != after[n]]
    if len(changed) == len(before) or any(after[n] in before or before[n] in after for n in changed):
        return {}
    return {new.columns[n]: old.columns[n] for n in changed}


def _pattern(feed: Feed, others: set[str], folders: Sequence[Path], project: Path, notes: list[str]) -> str:
    """The widest pattern that names these files and no others, so that later deliveries match it too."""
    ours = {file.path.as_posix() for file in feed.files}
    loose = []
    for parts in _candidates([file.path for file in feed.files], folders, project):
        pattern = "/".join(part for part, _ in parts)
        matched = _matching(pattern, "/".join(search for _, search in parts))
        if matched == ours:
            return pattern
        if matched > ours and not matched & others:
            loose.append((len(matched), pattern, min(matched - ours)))
    if not loose:
        raise UsageError(
            f"No path pattern tells {min(ours)} and its like from files with other columns. "
            "Put each kind of file in a folder of its own."
        )
    _, pattern, example = min(loose)
    notes.append(f"The path {pattern} also matches files that were not profiled, such as {example}.")
    return pattern


def _candidates(files: Sequence[Path], folders: Sequence[Path], project: Path) -> Iterator[list[tuple[str, str]]]:
    """Patterns from wide to narrow, each part as it is written in `path` and as `glob` takes it."""

    def exactly(text: str) -> tuple[str, str]:
        return text, glob.escape(text)

    common = Path(os.path.commonpath([file.parent for file in files]))
    for folder in reversed((common, *common.parents)):
        if any(map(folder.is_relative_to, folders)) and not project.is_relative_to(folder):
            yield [exactly(folder.as_posix())]
    if len(files) == 1 and not any(map(common.is_relative_to, folders)):
        yield [exactly(files[0].as_posix())]
    below = [file.relative_to(common).parts for file in files]
    top = exactly(common.as_posix().rstrip("/"))
    if len(set(map(len, below))) == 1:
        yield [top, *(_wildcard(names) for names in zip(*below, strict=True))]
    else:
        yield [top, ("**", "**"), _wildcard([parts[-1] for parts in below])]
    if len(files) == 1:
        yield [exactly(files[0].as_posix())]


def _wildcard(names: Sequence[str]) -> tuple[str, str]:
    """`orders_*.csv` for `orders_1.csv` and `orders_2.csv`. Digits and months will vary in files yet to come."""
    names = [_LIKE_A_DATE.sub("0", name) for name in names]
    if len(set(names)) == 1 and not re.search(r"\d", names[0]):
        return names[0], glob.escape(names[0])
    start = _shared_start(names)
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    return f"{start}*{end}", f"{glob.escape(start)}*{glob.escape(end)}"


def _shared_start(names: Sequence[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1 and not letters[0].isdigit(), zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)


def _dms_table(path: Path) -> str | None:
    """The folder of the file's table, above any folders of dates, if DMS named the file."""
    if not _DMS_NAME.fullmatch(path.name):
        return None
    return next((folder.as_posix() for folder in path.parents if not re.fullmatch(r"[\d_-]+", folder.name)), None)


def _dms_header(path: Path) -> tuple[str, ...] | None:
    """Names for the fields of a CSV file that DMS wrote with no header."""
    if not (table := _dms_table(path)) or not (row := _first_row(path)):
        return None
    has_op = row[0] in DMS_OPERATIONS
    if not has_op:  # A full load has a header if the changes do. With none to go by, a header has no number or date.
        changes = (other for other in Path(table).rglob("*-*.csv*") if _dms_table(other) == table)
        change = next(filter(None, map(_first_row, changes)), None)
        if not (change[0] in DMS_OPERATIONS if change else any(re.fullmatch(r"[-\d.: ]+", cell) for cell in row)):
            return None
    fields = row[1:] if has_op else row
    names = tuple(f"column_{n}" for n in range(1, len(fields) + 1))
    return ("Op", *names) if has_op else names


def _first_row(path: Path) -> list[str]:
    with suppress(Refusal, UnicodeError), unpack.scratch_folder() as scratch:
        if ".csv" in path.suffixes:
            file = unpack.gunzip(path, scratch, FileLimits())
            return [cell or "" for cell in delimited.first_row(file, ",", FileLimits())]
    return []
