"""Giving a source's columns the names and types that a dbt project's SQL was written for."""

import re
from dataclasses import replace

import duckdb

from backfill_assets import sql
from backfill_assets.core.reading import TYPES
from backfill_assets.landing.formats.headers import fold
from backfill_assets.onboarding.profile import Draft

_SETTING_FOR = {kind: setting for setting, kind in TYPES.items()}


def with_dbts_names(draft: Draft, code: str, *, reads_files: bool) -> Draft:
    """dbt's SQL may name a column by its header, or as a loader would have tidied it."""
    names = {}
    for guess in draft.guesses:
        header = guess.headers[0] if guess.headers else guess.name
        is_reserved = header.lower() in {"day", "valid_from", "valid_to"} or header.startswith("_")
        is_used = reads_files or (guess.name not in code and header.lower() in code)
        names[guess.name] = guess.name = header if is_used and not is_reserved else guess.name
    settings = {
        setting: names.get(value, value) if isinstance(value, str) else [names[name] for name in value]
        for setting, value in draft.kind.settings.items()
    }
    return replace(draft, kind=replace(draft.kind, settings=settings))


def take_duckdbs_types(db: sql.Connection, draft: Draft, *, reads_files: bool) -> dict[str, str]:
    """Correct the guesses by the types that DuckDB reads. Returns those that no source can declare, by column.

    They are certain if dbt reads these very files, or if the files carry types. Otherwise they are a guess too, and
    only keep a whole number from being taken for money, which would change `//` and every hash of it.
    """
    first = draft.feed.files[0]
    reader = "csv" if first.delimiter else "parquet" if ".parquet" in first.path.suffixes else "json"
    files = sql.files(file.path for file in draft.feed.files)
    try:
        described = db.execute(f"DESCRIBE FROM read_{reader}({files}, union_by_name = true)").fetchall()
    except duckdb.Error:  # Then dbt does not read them either.
        return {}
    kinds, nested = {fold(name): kind for name, kind, *_ in described}, {}
    for guess in draft.guesses if not draft.log else ():
        kind = kinds.get(fold(guess.headers[0]), "") if guess.headers and not guess.format else ""
        is_certain = (reads_files or reader == "parquet") and not guess.is_datetime
        if re.match(r"STRUCT|MAP|.*\]$", kind):
            guess.type, nested[guess.name] = "json", kind
        elif is_certain and (kind in _SETTING_FOR or kind.startswith("DECIMAL")):
            guess.type = _SETTING_FOR.get(kind, kind.lower())
        elif kind == "BIGINT" and guess.type.startswith("decimal"):
            guess.type = "bigint"
    return nested
