"""Takes personal data out of a delivery before anything of it is stored."""

from collections.abc import Iterator

from backfill_assets.core.pseudonyms import pseudonym
from backfill_assets.core.reading import Reading
from backfill_assets.landing.formats.opened import OpenedFile
from backfill_assets.landing.formats.table import BadValue, Cells, TextRecord, TextTable


def redact(opened: OpenedFile, reading: Reading, salt: str) -> TextTable:
    """The table with only the declared columns that are kept, and hashes in place of personal values."""
    positions = dict(opened.positions.declared)
    hashed = {name for name in reading.types if reading.columns[name].personal}
    kept = [name for name in reading.types if name in positions or (name in hashed and name in opened.constants)]
    parsers = {name: opened.parser(reading.columns[name]) for name in hashed if not opened.is_hashed(name)}

    def cell(name: str, cells: Cells) -> str | None:
        text = cells[positions[name]] if name in positions else opened.constants[name]
        if text is None or name not in parsers:
            return text
        try:
            canonical = parsers[name].normalize(text)  # So that 17850 and 17850.0 in a bigint column are one person.
        except BadValue:
            canonical = text
        return None if canonical is None else pseudonym(salt, canonical)

    def records() -> Iterator[TextRecord]:
        for line, cells, fault, left_out in opened.table.records():
            kept_left_out = tuple(at for at, name in enumerate(kept) if positions.get(name) in left_out)
            # In a row that doesn't fit the header, any cell may be the personal one.
            yield TextRecord(line, [] if fault else [cell(name, cells) for name in kept], fault, kept_left_out)

    header, hashes = tuple(map(opened.header, kept)), frozenset(map(opened.header, hashed))
    return opened.table.with_records(records, header=header, hashed=hashes)
