"""A delivery matched to its source's columns."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from backfill_assets.core.reading import Column, Reading
from backfill_assets.landing.formats import headers
from backfill_assets.landing.formats.detect import open_table
from backfill_assets.landing.formats.table import BadValue, DeliveredFile, Refusal, TextRecord, TextTable
from backfill_assets.landing.formats.values import FileNotation, Parser, parser_for
from backfill_assets.sql import Connection


@dataclass(frozen=True)
class OpenedFile:
    delivery: DeliveredFile
    table: TextTable
    positions: headers.ColumnPositions
    notation: FileNotation
    constants: dict[str, str | None]
    """The columns that come from the path, in canonical notation."""
    header_fault: Refusal | None = None
    """What is wrong with the header, unless every row turns out to be a tombstone."""

    def position(self, name: str) -> int | None:
        return dict(self.positions.declared).get(name)

    def parser(self, column: Column) -> Parser:
        return parser_for(column, self.notation)

    def header(self, name: str) -> str:
        """What the file calls a declared column."""
        at = self.position(name)
        return name if at is None else self.table.header[at]

    def is_hashed(self, name: str) -> bool:
        return self.header(name) in self.table.hashed

    def left_out(self, reading: Reading, record: TextRecord | None = None) -> str:
        """The value of `LEFT_OUT`: for each column, 1 if the file or this record of it says nothing of that column."""
        declared = dict(self.positions.declared)

        def is_left_out(name: str) -> bool:
            if reading.columns[name].from_path or name in (*reading.key, *reading.authority):
                return False
            return name not in declared or (record is not None and declared[name] in record.left_out)

        return "".join("1" if is_left_out(name) else "0" for name in reading.types)


def open_delivery(
    db: Connection, delivery: DeliveredFile, reading: Reading, scratch: Path, *, for_bulk: bool = False
) -> OpenedFile:
    in_file = {name: column for name, column in reading.columns.items() if not column.from_path}
    table = open_table(db, delivery, in_file, reading.format, scratch, for_bulk=for_bulk)
    if reading.kind == "changes" and _has_only_markers(table):
        table = TextTable((), lambda: iter(()))
    in_file |= {name: column for name, column in reading.columns.items() if name in table.hashed}
    positions, header_fault = _locate_columns(table, in_file, reading)
    for name, at in positions.declared:
        if at in table.withheld and not reading.partial_updates and name in reading.types:
            raise Refusal(
                f"column {name} has Debezium's placeholder for a value that did not change. "
                "To keep the earlier value, set `partial_updates: true` on the source."
            )
    notation = FileNotation(table, [(at, in_file[name]) for name, at in positions.declared], reading.format)
    constants = {
        name: _from_path(delivery, name, reading, notation)
        for name, column in reading.columns.items()
        if name not in in_file and column.personal != "drop"
    }
    return OpenedFile(delivery, table, positions, notation, constants, header_fault)


def _has_only_markers(table: TextTable) -> bool:
    """Whether a JSON file has nothing but the empty values that follow deletes in Kafka."""
    is_bare = table.strings_are_json and set(table.header) <= {"schema", "payload"}
    return is_bare and all(cell is None for record in table.records() for cell in record.cells)


def _locate_columns(
    table: TextTable, columns: headers.Columns, reading: Reading
) -> tuple[headers.ColumnPositions, Refusal | None]:
    """Where the columns are. Tombstones and partial updates may do without all but the key and the authority."""
    # A file that lacks its header has a row in that place, and a message must not repeat personal values.
    locate = partial(headers.positions, table.header, quote_header=not reading.is_personal)
    try:
        return locate(columns), None
    except Refusal as refusal:
        if reading.kind != "changes" or not (reading.deleted_when or reading.partial_updates):
            raise
        needed = (*reading.key, *reading.authority)
        relaxed = {name: column.model_copy(update={"optional": True}) for name, column in columns.items()}
        try:
            positions = locate({name: columns[name] if name in needed else relaxed[name] for name in columns})
        except Refusal:
            raise refusal from None
        # Beside a missing column, an unknown one may be its new name. JSON records differ freely.
        if reading.partial_updates and (table.strings_are_json or not positions.extra):
            return positions, None
        if reading.is_personal and positions.extra:
            raise  # The copy that is kept would lose that column.
        return positions, refusal


def stored_as(column: Column) -> Column:
    """A personal column holds hashes, whatever its values were."""
    return Column(type="text") if column.personal else column


def _from_path(delivery: DeliveredFile, name: str, reading: Reading, notation: FileNotation) -> str | None:
    column = reading.columns[name]
    part, facts = column.from_path or "", delivery.facts
    text = facts.date.isoformat() if part == "date" and facts.date else facts.fields.get(part)
    try:
        value = parser_for(column, notation).normalize(text) if text and text != "__HIVE_DEFAULT_PARTITION__" else None
    except BadValue as error:
        raise Refusal(f"column {name}: {text!r} in the path {error}") from None
    if value is None and (name == reading.dated_by or (text is None and not column.optional)):
        wanted = "a date such as 2025-01-31" if part == "date" else f"a folder {part}=VALUE, or {{{part}}} in `path`"
        raise Refusal(f"column {name} comes from the path, which lacks {wanted}. Rename or move the file.")
    return value
