"""Recognises a database's log of changes, as Debezium or AWS DMS delivers it, and drafts its source."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from backfill_assets import sql
from backfill_assets.landing.formats import debezium, numbers
from backfill_assets.landing.formats.headers import DMS_OPERATIONS
from backfill_assets.onboarding.columns import DATETIME_NAME, MONEY, FormatGuess, Guess
from backfill_assets.onboarding.feeds import Feed
from backfill_assets.onboarding.kinds import ID_NAME, Kind, day_candidates

_SEQUENCE = re.compile(r"(^|_)(lsn|scn|seq|sequence|version)$")
_COMMITTED = re.compile(r"dms|cdc|commit|transact|^tx|^ar_h|^(ts|timestamp)$")


@dataclass
class ChangeLog:
    op: str
    """The column that says what each change does."""
    is_debezium: bool
    has_header: bool
    table: str
    notes: list[str] = field(default_factory=list)

    @property
    def deleted_when(self) -> str:
        return f"{self.op} = '{'d' if self.is_debezium else 'D'}'"

    def hide_deletes(self, db: sql.Connection) -> None:
        """Their fields are empty or zero, and say nothing of a column's type."""
        if sql.value(db, f"SELECT count(*) FROM incoming WHERE {self._is_live}"):
            db.execute(f"DELETE FROM incoming WHERE {self.deleted_when}")

    def retype(self, db: sql.Connection, guesses: Sequence[Guess], file_format: FormatGuess) -> None:
        """What the tool's own notation adds to the types that the text suggests."""
        for guess in guesses:
            if guess.name == self.op:
                guess.type, guess.remark = "text", None
                guess.optional = not self.is_debezium  # A full load has none.
            elif self.is_debezium:
                self._decode(guess)
            elif guess.type == "text" and _has(db, f"{sql.name(guess.name)} = 'NULL'"):
                file_format.shown["nulls"] = ["NULL"]

    def kind(self, db: sql.Connection, guesses: Sequence[Guess]) -> Kind:
        """From the typed rows in `incoming`."""
        fields = [guess for guess in guesses if guess.name != self.op and not guess.from_path]
        authority = self._log_position(fields) if self.is_debezium else self._commit_order(db, fields)
        fields = [guess for guess in fields if guess.name not in authority] or fields
        key = self._key(db, fields)
        dated = (
            guess.name
            for guess in fields
            if guess.is_datetime and not _has(db, f"{self._is_live} AND {sql.name(guess.name)} IS NULL")
        )
        settings: dict[str, str | list[str]] = {"day": days[0]} if (days := day_candidates(dated)) else {}
        settings |= {"key": key, **({"authority": authority} if authority else {}), "deleted_when": self.deleted_when}
        if not self.has_header:
            self.notes.append("The files have no header, so rename the columns, and keep them in their order.")
        if not authority:
            self.notes.append(
                "No column orders the changes, so later files win, and one that only returns a row to earlier values "
                "is taken for a replay. In DMS, set TimestampColumnName, and make that column the `authority`."
            )
        elif not self.is_debezium and not _SEQUENCE.search(authority[0]):
            self.notes.append(
                f"In DMS, set UseTaskStartTimeForFullLoadTimestamp, or else {authority[0]} can put a row of the full "
                "load after a change that was made while the load ran."
            )
        what = "Debezium's change events" if self.is_debezium else "changes marked I, U or D, as AWS DMS writes them"
        return Kind("changes", f"the files hold {what}. They do not name the primary key, so check `key`", settings)

    @property
    def _is_live(self) -> str:
        return f"NOT coalesce({self.deleted_when}, false)"

    def _decode(self, guess: Guess) -> None:
        """Events with no schema have bare numbers for dates, and base64 for decimals."""
        counts = [int(text) for text in guess.samples if re.fullmatch(r"-?[0-9]{1,20}", text)]
        if counts and len(counts) == len(guess.samples) and DATETIME_NAME.search(guess.name):
            if all(map(debezium.unit_of, counts)) and any(counts):
                guess.type, guess.format = "timestamp", None
            elif min(counts) > -50_000 and 3_650 < max(counts) < 85_000:
                guess.type, guess.remark = "date", "Debezium counts it in days since 1970"
        elif (
            guess.type == "text" and MONEY.search(guess.name) and guess.samples and all(map(_is_base64, guess.samples))
        ):
            guess.remark = "encoded, with a scale that the events do not give"
            self.notes.append(
                f"Column {guess.name} is text until you declare it with the scale that it has in the database, as in "
                '{type: "decimal(18,2)", format: base64}.'
            )

    def _log_position(self, fields: Sequence[Guess]) -> list[str]:
        named = {guess.headers[0]: guess.name for guess in fields}
        for position in debezium.POSITIONS:
            columns = [named.get(f"source.{part}") or named.get(part) for part in position]
            if all(columns):
                return list(map(str, columns))
        return []

    def _commit_order(self, db: sql.Connection, fields: Sequence[Guess]) -> list[str]:
        """DMS puts its timestamp first. A sequence number that a full load lacks orders the changes by itself."""
        changes = f"{self.op} IS NOT NULL"
        filled = [guess for guess in fields if not _has(db, f"{changes} AND {sql.name(guess.name)} IS NULL")]
        if sequences := [guess.name for guess in filled if _SEQUENCE.search(guess.name) and self._orders(db, guess)]:
            return sequences[:1]
        stamps = (guess for guess in filled if guess.type == "timestamp")
        return [
            guess.name
            for guess in stamps
            if _COMMITTED.search(guess.name)
            or (guess is fields[0] and all(re.search(r":\d\d\.\d{6}$", text) for text in guess.samples))
        ][:1]

    def _orders(self, db: sql.Connection, guess: Guess) -> bool:
        """Whether a column never falls from one change in a file to the next, as a line's number in an order would."""
        name = sql.name(guess.name)
        falls = f"{name} < lag({name}) OVER (PARTITION BY _batch ORDER BY _row)"
        rises = f"SELECT count(DISTINCT {name}) > 1 FROM incoming"
        return not _has(db, f"{self.op} IS NOT NULL QUALIFY {falls}") and bool(sql.value(db, rises))

    def _key(self, db: sql.Connection, fields: Sequence[Guess]) -> list[str]:
        """The first columns that every change has, and that are not inserted twice with no delete between."""
        names = [guess.name for guess in fields if not _has(db, f"{sql.name(guess.name)} IS NULL")] or [fields[0].name]
        own_id = f"{self.table.removesuffix('s')}_id"
        ids = sorted(filter(ID_NAME.search, names), key=lambda name: (name != "id", name != own_id))
        ordered = [*ids[:1], *(name for name in names if name not in ids[:1])]
        keys = [ordered[:size] for size in range(1, min(len(ordered), 4) + 1)]
        return next((key for key in keys if not self._is_inserted_twice(db, key, fields)), ordered[:1])

    def _is_inserted_twice(self, db: sql.Connection, key: Sequence[str], fields: Sequence[Guess]) -> bool:
        """Across files, any update or delete excuses that: a full load overlaps the changes made while it ran."""
        columns, row = sql.names(key), sql.names(guess.name for guess in fields)
        is_insert = f"coalesce({self.op}, 'I') IN ('I', 'c', 'r')"
        inserts = f"count(DISTINCT row({row})) FILTER ({is_insert})"
        life = f"count(*) FILTER ({self.deleted_when}) OVER (PARTITION BY _batch, {columns} ORDER BY _row)"
        twice = f"""
            SELECT 1 FROM (SELECT *, {life} AS _life FROM incoming)
            GROUP BY _batch, _life, {columns} HAVING {inserts} > 1
            UNION ALL SELECT 1 FROM incoming GROUP BY {columns} HAVING {inserts} > 1 AND bool_and({is_insert})"""
        return bool(db.execute(f"FROM ({twice}) LIMIT 1").fetchall())


def recognise(db: sql.Connection, feed: Feed, guesses: Sequence[Guess]) -> ChangeLog | None:
    """From the text in `incoming`."""
    named = {guess.headers[0].lower(): guess.name for guess in guesses if guess.headers}
    if any(file.is_debezium for file in feed.files):
        return ChangeLog(named.get("change.op") or named["op"], is_debezium=True, has_header=True, table=feed.name)
    if op := named.get("op"):
        operations = {row[0] for row in db.execute(f"SELECT DISTINCT {op} FROM incoming LIMIT 5").fetchall()} - {None}
        if operations <= DMS_OPERATIONS and len(named) > 1 and (operations or any(file.table for file in feed.files)):
            has_header = all(file.has_header for file in feed.files)
            return ChangeLog(op, is_debezium=False, has_header=has_header, table=feed.name)
    return None


def expect_changes(feed: Feed, guesses: list[Guess]) -> None:
    """`Op` comes first, and is declared even if only the full load has arrived."""
    if any(file.table and not file.is_debezium for file in feed.files):
        is_only_loaded = all(file.path.name.startswith("LOAD") for file in feed.files)
        if not any(guess.name == "op" for guess in guesses) and is_only_loaded:
            guesses.append(Guess("op", ["Op"], optional=True))
        guesses.sort(key=lambda guess: guess.name != "op")


def _has(db: sql.Connection, condition: str) -> bool:
    return bool(db.execute(f"SELECT 1 FROM incoming WHERE {condition} LIMIT 1").fetchall())


def _is_base64(text: str) -> bool:
    with suppress(ValueError):
        return numbers.from_base64(text, 0) is not None
    return False
