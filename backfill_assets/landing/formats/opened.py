"""A delivery matched to its source's columns."""

from dataclasses import dataclass
from pathlib import Path

from backfill_assets.landing.formats import headers
from backfill_assets.landing.formats.detect import open_table
from backfill_assets.landing.formats.table import BadValue, Delivery, Refusal, Table
from backfill_assets.landing.formats.values import Speller
from backfill_assets.project.sources import Column, Reading
from backfill_assets.sql import Connection


@dataclass(frozen=True)
class Opened:
    delivery: Delivery
    table: Table
    layout: headers.Layout
    speller: Speller
    constants: dict[str, str | None]
    """The columns that come from the path, in plain notation."""

    def header(self, name: str) -> str:
        """What the file calls a declared column."""
        at = dict(self.layout.declared).get(name)
        return name if at is None else self.table.header[at]

    def is_hashed(self, name: str) -> bool:
        return self.header(name) in self.table.hashed


def open_delivery(db: Connection, delivery: Delivery, reading: Reading, scratch: Path) -> Opened:
    in_file = {name: column for name, column in reading.columns.items() if not column.from_path}
    table = open_table(db, delivery, in_file, reading.format, scratch)
    in_file |= {name: column for name, column in reading.columns.items() if name in table.hashed}
    # A file that lacks its header has a row in that place, and a message must not repeat personal values.
    is_personal = any(column.personal for column in reading.columns.values())
    layout = headers.layout(table.header, in_file, quote_header=not is_personal)
    speller = Speller(table, dict(layout.declared), in_file, reading.format)
    constants = {
        name: _from_path(delivery, name, reading, speller)
        for name, column in reading.columns.items()
        if name not in in_file and column.personal != "drop"
    }
    return Opened(delivery, table, layout, speller, constants)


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
