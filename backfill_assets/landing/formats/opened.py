"""A delivery matched to its source's columns."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from backfill_assets.core.reading import Column, Reading
from backfill_assets.landing.formats import headers
from backfill_assets.landing.formats.detect import open_table
from backfill_assets.landing.formats.table import BadValue, Delivery, Refusal, Table
from backfill_assets.landing.formats.values import Speller
from backfill_assets.sql import Connection


@dataclass(frozen=True)
class Opened:
    delivery: Delivery
    table: Table
    layout: headers.Layout
    speller: Speller
    constants: dict[str, str | None]
    """The columns that come from the path, in plain notation."""
    lacks: Refusal | None = None
    """What is wrong with the header, unless every row turns out to be a tombstone."""

    def header(self, name: str) -> str:
        """What the file calls a declared column."""
        at = dict(self.layout.declared).get(name)
        return name if at is None else self.table.header[at]

    def is_hashed(self, name: str) -> bool:
        return self.header(name) in self.table.hashed


def open_delivery(db: Connection, delivery: Delivery, reading: Reading, scratch: Path) -> Opened:
    in_file = {name: column for name, column in reading.columns.items() if not column.from_path}
    table = open_table(db, delivery, in_file, reading.format, scratch)
    if reading.kind == "changes" and _has_only_markers(table):
        table = Table((), lambda: iter(()))
    in_file |= {name: column for name, column in reading.columns.items() if name in table.hashed}
    layout, lacks = _layout(table, in_file, reading)
    for name, at in layout.declared:
        if at in table.withheld and not reading.partial_updates and name in reading.types:
            raise Refusal(
                f"column {name} has Debezium's placeholder for a value that did not change. "
                "To keep the earlier value, set `partial_updates: true` on the source."
            )
    speller = Speller(table, dict(layout.declared), in_file, reading.format)
    constants = {
        name: _from_path(delivery, name, reading, speller)
        for name, column in reading.columns.items()
        if name not in in_file and column.personal != "drop"
    }
    return Opened(delivery, table, layout, speller, constants, lacks)


def _has_only_markers(table: Table) -> bool:
    """Whether a JSON file has nothing but the empty values that follow deletes in Kafka."""
    is_bare = table.strings_are_json and set(table.header) <= {"schema", "payload"}
    return is_bare and all(cell is None for record in table.records() for cell in record.cells)


def _layout(table: Table, columns: headers.Columns, reading: Reading) -> tuple[headers.Layout, Refusal | None]:
    """Where the columns are. Tombstones and partial updates may do without all but the key and the authority."""
    # A file that lacks its header has a row in that place, and a message must not repeat personal values.
    layout_of = partial(headers.layout, table.header, quote_header=not reading.is_personal)
    try:
        return layout_of(columns), None
    except Refusal as refusal:
        if reading.kind != "changes" or not (reading.deleted_when or reading.partial_updates):
            raise
        needed = (*reading.key, *reading.authority)
        spare = {name: one.model_copy(update={"optional": True}) for name, one in columns.items() if name not in needed}
        try:
            layout = layout_of({**columns, **spare})
        except Refusal:
            raise refusal from None
        # Beside a missing column, an unknown one may be its new name. JSON records differ freely.
        if reading.partial_updates and (table.strings_are_json or not layout.extra):
            return layout, None
        if reading.is_personal and layout.extra:
            raise  # The copy that is kept would lose that column.
        return layout, refusal


def stored_as(column: Column) -> Column:
    """A personal column holds hashes, whatever its values were."""
    return Column(type="text") if column.personal else column


def _from_path(delivery: Delivery, name: str, reading: Reading, speller: Speller) -> str | None:
    column = reading.columns[name]
    part, facts = column.from_path or "", delivery.facts
    text = facts.date.isoformat() if part == "date" and facts.date else facts.fields.get(part)
    try:
        value = speller.of(column)(text) if text and text != "__HIVE_DEFAULT_PARTITION__" else None
    except BadValue as error:
        raise Refusal(f"column {name}: {text!r} in the path {error}") from None
    if value is None and (name == reading.dated_by or (text is None and not column.optional)):
        wanted = "a date such as 2025-01-31" if part == "date" else f"a folder {part}=VALUE, or {{{part}}} in `path`"
        raise Refusal(f"column {name} comes from the path, which lacks {wanted}. Rename or move the file.")
    return value
