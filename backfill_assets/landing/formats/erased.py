"""Takes what an erasure names out of a delivery's records.

A record that goes leaves a placeholder, so that the others keep their numbers. In an extract that still says which day
and scope it was of, since the file replaces those.
"""

from collections.abc import Container, Iterable, Iterator, MutableSequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from backfill_assets.core.erasures import Erasure, keyed_hash
from backfill_assets.core.pseudonyms import pseudonym
from backfill_assets.core.reading import Column, Reading
from backfill_assets.core.remnants import is_telling
from backfill_assets.errors import BackfillError
from backfill_assets.landing.formats import headers, personal, redacted, unpack
from backfill_assets.landing.formats.detect import open_table
from backfill_assets.landing.formats.opened import open_delivery
from backfill_assets.landing.formats.table import IS_ERASED, BadValue, DeliveredFile, Refusal, TextRecord, TextTable
from backfill_assets.landing.formats.values import FileNotation, parser_for
from backfill_assets.sql import Connection


class Eraser:
    """One erasure, on one file as one version of its source's settings opens it."""

    def __init__(
        self, erasure: Erasure, delivery: DeliveredFile, table: TextTable, reading: Reading, salt: str
    ) -> None:
        self.erasure, self.table, self._delivery, self._reading, self._salt = erasure, table, delivery, reading, salt
        self._hashes, self._keys = frozenset(erasure.hashes), set(erasure.key_hashes)
        self._shared, self._records = set(erasure.shared), set(erasure.record_hashes)
        self._places = {name: self._find(name) for name in {*erasure.settings, *reading.columns}}
        notation = FileNotation(table, (), reading.format)
        self._parsers = {name: parser_for(column, notation) for name, column in erasure.settings.items()}
        self._pseudonym = lru_cache(maxsize=2**16, typed=True)(self._pseudonym_of)

    def search(self) -> set[int]:
        """The numbers of the records that go: those that name the person, and those of their keys that name no one."""
        numbers = set()
        for number, record in enumerate(self.table.records(), 1):
            if self._is_theirs(record):
                numbers.add(number)
                self.remember(record)
        nameless = []
        for number, record in enumerate(self.table.records() if self._keys else (), 1):
            if number not in numbers and (key := self._key_hash(record)) in self._keys:
                if self._is_theirs(record) is None:
                    nameless.append((number, key, self._record_hash(record)))
                else:
                    self._shared.add(key)
        return numbers | {number for number, key, own in nameless if key not in self._shared or own in self._records}

    def require_column(self, db: Connection, scratch: Path) -> None:
        """Refuse a file that may have the person's column under another header: its alias would bring them back."""
        name, reading = self.erasure.column, self._reading
        if not name or self._places[name] or self.erasure.settings[name].from_path:
            return
        opened = open_delivery(db, self._delivery, reading, scratch)
        for record in opened.table.records() if opened.positions.extra else ():
            for header, at in () if record.fault else opened.positions.extra:
                is_sign = (cell := record.cells[at]) and (opened.header_fault or is_telling(cell))
                if is_sign and self._is_named(self._pseudonym(name, cell, False)):
                    raise Refusal(
                        f"it lacks the column {name}, and {header} has a value that was erased from that. "
                        f"Add {header} to the column's `aliases`, or declare it if it is another column."
                    )

    def remember(self, record: TextRecord, is_shared: bool = False) -> None:
        """Note that a record goes, so that its key's other versions are known when they come."""
        if key := self._key_hash(record):
            self._keys.add(key)
            if is_shared:
                self._shared.add(key)
                self._records.update([self._record_hash(record)] if self._is_theirs(record) is None else ())

    def with_keys(self) -> Erasure:
        """The erasure, with all that this file has shown."""
        learnt = {"key_hashes": self._keys, "shared": self._shared, "record_hashes": self._records}
        return self.erasure.but(**{name: tuple(sorted(hashes)) for name, hashes in learnt.items()})

    def places(self, names: Iterable[str]) -> list[int]:
        return [at for name in names for at in self._places[name]]

    def without(self, numbers: Container[int], bad_lines: Container[int] = ()) -> TextTable:
        """The table with those records erased. A bad row goes whole: with a cell emptied it might become a good one."""
        erasure, reading, table = self.erasure, self._reading, self.table
        emptied = self.places(erasure.emptied)
        hashed = {at: name for name in erasure.hashed for at in self._places[name]}
        kept = self.places(filter(None, [reading.dated_by, *reading.scope]) if reading.replaces else ())
        kept = [at for at in kept if at not in self.places(filter(None, [erasure.column, *erasure.emptied]))]

        def records() -> Iterator[TextRecord]:
            for number, record in enumerate(table.records(), 1):
                if number not in numbers or record.fault == IS_ERASED:
                    yield record
                elif record.fault or record.line in bad_lines:
                    yield TextRecord(record.line, [], IS_ERASED)
                elif erasure.removes_rows:
                    cells = [cell if at in kept else None for at, cell in enumerate(record.cells)] if kept else []
                    yield TextRecord(record.line, cells, IS_ERASED)
                else:
                    cells = [None if at in emptied else cell for at, cell in enumerate(record.cells)]
                    for at, name in hashed.items():
                        cells[at] = self._pseudonym(name, cells[at], table.header[at] in table.hashed)
                    yield record._replace(cells=cells)

        # An erased row may be the only one that shows whether 03/04 is in March, or 1,000 a thousand.
        declared = [(at, column) for name, column in reading.columns.items() for at in self._places[name]]
        gone = [record for number, record in enumerate(table.records(), 1) if number in numbers]
        shown = FileNotation(replace(table, records=lambda: iter(gone)), declared, reading.format)
        notation = tuple(sorted({*shown.decimal_marks, *shown.date_orders}))
        marked = table.hashed.union(table.header[at] for at in hashed)
        return table.with_records(records, hashed=marked, notation=notation)

    def _is_theirs(self, record: TextRecord) -> bool | None:
        """None if it names no one."""
        if not (column := self.erasure.column) or record.fault == IS_ERASED:
            return False
        if record.fault:  # In a row that doesn't fit the header, any cell may be the one.
            return any(self._is_named(self._pseudonym(column, cell, False)) for cell in record.cells)
        values = [value for value in self._values(column, record) if value]
        return any(map(self._is_named, values)) if values else None

    def _key_hash(self, record: TextRecord) -> str:
        """Empty if it has no key."""
        parts = [next(iter(self._values(name, record)), None) for name in self.erasure.key if not record.fault]
        return keyed_hash(self._salt, " ".join(map(str, parts))) if parts and all(parts) else ""

    def _record_hash(self, record: TextRecord) -> str:
        return keyed_hash(self._salt, pseudonym(self._salt, "\x1f".join(sorted(filter(None, record.cells)))))

    def _find(self, name: str) -> list[int]:
        wanted = spellings(name, self.erasure, self._reading)
        return [at for at, header in enumerate(self.table.header) if headers.fold(header) in wanted]

    def _values(self, name: str, record: TextRecord) -> list[str | None]:
        if not self._places[name] and (part := self.erasure.settings[name].from_path):
            return [self._pseudonym(name, self._delivery.facts.fields.get(part), False)]
        header, hashed = self.table.header, self.table.hashed
        return [self._pseudonym(name, record.cells[at], header[at] in hashed) for at in self._places[name]]

    def _pseudonym_of(self, name: str, text: str | None, is_hashed: bool) -> str | None:
        if text is None or is_hashed:
            return text
        with suppress(BadValue):
            text = self._parsers[name].normalize(text)
        return None if text is None else pseudonym(self._salt, text)

    def _is_named(self, pseudonym: str | None) -> bool:
        return pseudonym is not None and keyed_hash(self._salt, pseudonym) in self._hashes


def spellings(name: str, erasure: Erasure, reading: Reading) -> set[str]:
    """The folded headers that a column goes by: in the erasure, and in these settings, which may have renamed it."""
    column = erasure.settings.get(name) or reading.columns[name]
    own = _folded(name, column)
    return own.union(*(other for known, column in reading.columns.items() if (other := _folded(known, column)) & own))


def declared_as(name: str, erasure: Erasure, reading: Reading) -> list[str]:
    """What these settings call one of an erasure's columns. Nothing, if they don't keep it."""
    wanted = spellings(name, erasure, reading)
    return [known for known in reading.types if _folded(known, reading.columns[known]) & wanted]


def open_bare(db: Connection, delivery: DeliveredFile, reading: Reading, scratch: Path) -> TextTable:
    """A file's table, even if it lacks columns."""
    in_file = {name: column for name, column in reading.columns.items() if not column.from_path}
    return open_table(db, delivery, in_file, reading.format, scratch)


def write_if_needed(
    db: Connection, delivery: DeliveredFile, reading: Reading, salt: str, erasures: MutableSequence[Erasure], out: Path
) -> bool:
    """Write the file to keep in place of a new original, unless that has nothing of anyone who was erased.

    A workbook's other sheets may have, so only the one that is read is kept. Each of `erasures` gains the keys that
    the file shows to be the person's.
    """
    try:
        with unpack.scratch_folder() as scratch:
            if reading.is_personal:
                table = personal.redact(open_delivery(db, delivery, reading, scratch), reading, salt)
            else:
                table = open_bare(db, delivery, reading, scratch)
            is_needed = reading.is_personal or table.sheet is not None
            delivered = table  # One erasure may empty the column by which another finds its rows.
            for n, erasure in enumerate(erasures):
                eraser = Eraser(erasure, delivery, delivered, reading, salt)
                if not reading.is_personal:  # Its copy keeps no other column.
                    eraser.require_column(db, scratch)
                if numbers := eraser.search():
                    table, is_needed = Eraser(erasure, delivery, table, reading, salt).without(numbers), True
                erasures[n] = eraser.with_keys()
            if is_needed:
                redacted.write(table, out)
    except Refusal as refusal:
        out.unlink(missing_ok=True)
        why = "" if reading.is_personal else " It was not kept, as it may have someone who was erased."
        raise BackfillError(refusal.about(delivery.path) + why) from None
    return is_needed


def _folded(name: str, column: Column) -> set[str]:
    return {headers.fold(spelling) for spelling in (name, *column.aliases)}
