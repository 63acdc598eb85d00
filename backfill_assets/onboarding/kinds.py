"""Guesses a source's day, kind and key from its typed rows in `incoming`.

A wrong guess here loses rows, since one row then replaces another. So each needs evidence from the data.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from backfill_assets import sql
from backfill_assets.onboarding.columns import Guess

FILE_DATE = "file_date"
ID_NAME = re.compile(r"(^|_)(id|key|uuid|no|nr|number|ref|code|sku)$")
_REVISION = re.compile(r"update|modifi|change|event_(time|at|ts)|version|sequence|^seq|lsn|revision")
_NOT_THE_DAY = re.compile(r"birth|dob|expir|due|(^|_)(end|to|until)(_|$)|export|extract|load|ingest")
_VALID_FROM = re.compile(r"^(valid|effective)(_(from|date|at|since))?$")


@dataclass
class Kind:
    name: str
    why: str
    settings: dict[str, str | list[str]] = field(default_factory=dict)
    """`day`, `key` and the like."""
    is_last_resort: bool = False
    """Later files are taken to replace earlier ones, though nothing in the rows shows that they do."""


class Evidence:
    """Questions about the rows. `_unit` is the extract that a row came in: files of one date are parts of one."""

    def __init__(self, db: sql.Connection, guesses: Sequence[Guess], units: Sequence[int]) -> None:
        self._db = db
        self.guesses = [guess for guess in guesses if guess.from_path != "date"]
        db.execute(f"CREATE OR REPLACE TEMP VIEW seen AS SELECT *, {list(units)}[_batch + 1] AS _unit FROM incoming")
        self.rows: int = self._ask("count(*) FROM seen")

    def _ask(self, query: str) -> int:
        return int(sql.value(self._db, f"SELECT {query}") or 0)

    def distinct(self, *names: str) -> int:
        return self._ask(f"count(*) FROM (SELECT DISTINCT {sql.names(names)} FROM seen)")

    def is_filled(self, name: str) -> bool:
        return self._ask(f"count({sql.name(name)}) FROM seen") == self.rows > 0

    def is_unique(self, *names: str) -> bool:
        return self.rows > 1 and self.distinct(*names) == self.rows

    def decides(self, names: Sequence[str], others: Sequence[str]) -> bool:
        """Whether rows that agree in `names` always agree in `others`."""
        return self.distinct(*names) == self.distinct(*dict.fromkeys([*names, *others]))

    def overlap(self, day: str, scope: str | None = None) -> bool:
        """Whether any extract's first to last day reaches into another's."""
        on, by = f"{sql.name(day)}::DATE", sql.name(scope) if scope else "0"
        return bool(
            self._ask(f"""count(*) FROM (
                SELECT first <= max(last) OVER (PARTITION BY part ORDER BY first, _unit
                    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reaches
                FROM (SELECT _unit, {by} AS part, min({on}) AS first, max({on}) AS last FROM seen GROUP BY 1, 2)
            ) WHERE reaches""")
        )

    def restates(self, day: str, names: Sequence[str]) -> bool:
        """Whether most rows of the days that several extracts share are repeated from one extract to another."""
        return bool(
            self._ask(f"""sum(n) FILTER (units > 1) * 2 >= sum(n) FROM (
                SELECT count(*) AS n, count(DISTINCT _unit) AS units FROM seen
                WHERE {sql.name(day)}::DATE IN (
                    SELECT {sql.name(day)}::DATE FROM seen GROUP BY 1 HAVING min(_unit) < max(_unit))
                GROUP BY {sql.names(names)})""")
        )


def day_candidates(datetimes: Iterable[str]) -> list[str]:
    """The columns whose names allow them to give the day, the likeliest first."""
    return sorted(
        (name for name in datetimes if not _NOT_THE_DAY.search(name)), key=lambda name: bool(_REVISION.search(name))
    )


def guess_kind(evidence: Evidence, file_date: str | None) -> Kind:
    """`file_date` names the column with each path's date, if every path has one."""
    filled = [guess for guess in evidence.guesses if evidence.is_filled(guess.name)]
    labels = [guess.name for guess in filled if guess.type in ("text", "bigint")]
    ids = [name for name in labels if ID_NAME.search(name)]
    datetimes = [guess.name for guess in filled if guess.is_datetime]
    everything = [guess.name for guess in evidence.guesses]

    for since in filter(_VALID_FROM.search, datetimes):
        for key in ids or labels[:1]:
            if evidence.decides([key, since], everything):
                why = f"each {key} has one row from each {since}"
                return Kind("dimension", why, {"key": [key], "valid_from": since})

    days = day_candidates(datetimes)
    day = days[0] if days else file_date
    if day is None:
        why = "no column or path dates every row, so the newest file is the whole table"
        return Kind("extracts", why, is_last_resort=True)
    revisions = [
        guess.name for guess in filled if _REVISION.search(guess.name) and guess.type != "text" and guess.name != day
    ]
    kind = _dated_kind(evidence, day, ids, revisions, file_date)
    kind.settings = {"day": day, **kind.settings}
    return kind


def _dated_kind(evidence: Evidence, day: str, ids: list[str], revisions: list[str], file_date: str | None) -> Kind:
    everything = [guess.name for guess in evidence.guesses]
    for revision in revisions:
        for key in ids:
            has_versions = evidence.distinct(key) < evidence.distinct(key, revision)
            if has_versions and _mostly_one_day(evidence, key, day) and evidence.decides([key, revision], everything):
                why = f"rows with one {key} are versions of it, and the highest {revision} wins"
                return Kind("changes", why, {"key": [key], "authority": [revision]})

    # Further ids, such as the customer of an order, can be unique by chance.
    own = everything[0] if everything[0] in ids else None
    if not evidence.overlap(day):
        why = "no two deliveries share a day, so each is the whole truth for its days"
        return Kind("extracts", why, {"key": [own]} if own and evidence.is_unique(own) else {})

    stamps = [name for name in everything if name != day and evidence.decides(["_unit"], [name])]
    if evidence.restates(day, [name for name in everything if name not in stamps]):
        return Kind("extracts", "later files repeat the rows of earlier ones, so they replace the days that they cover")
    for name in stamps:
        if evidence.is_filled(name) and not evidence.overlap(day, name):
            why = f"files share days but differ in {name}, so each replaces only the rows of its own"
            return Kind("extracts", why, {"scope": [name]})
    if own and evidence.is_unique("_unit", own) and _mostly_one_day(evidence, own, day):
        why = f"files share days and hold each {own} once, so a later row replaces the one with its {own}"
        return Kind("changes", why, {"key": [own], **({"authority": revisions[:1]} if revisions else {})})
    if file_date:
        why = "files add different rows to the same days and have no key, so each replaces only its own rows"
        return Kind("extracts", why, {"scope": [file_date]})
    why = (
        "no key was found. Check this: files hold different rows for the same days, and the later file will replace "
        "the earlier. To keep both, give each file a date in its name and run init again"
    )
    return Kind("extracts", why, is_last_resort=True)


def kept_apart(kind: Kind, scope: list[str]) -> Kind:
    """In place of a last resort, for files that may each be of another date."""
    why = (
        "the files' names differ by something like a date that can't be read, so each file keeps its own rows. "
        "To date them, name the parts in `path`, as in sales_{month}-{day}-{year}.csv, or rename them, as 2025-01-31"
    )
    return Kind("extracts", why, {**kind.settings, "scope": scope})


def _mostly_one_day(evidence: Evidence, key: str, day: str) -> bool:
    """An order keeps its date from version to version, but for a few corrections. A customer's orders don't."""
    keys = evidence.distinct(key)
    moves = evidence.distinct(key, day) - keys
    return moves * 2 <= evidence.rows - keys and moves * 10 <= keys
