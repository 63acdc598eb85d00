"""Refusing SQL that could write.

DuckDB has no setting to read a folder but not write to it, and calling a statement a SELECT does not make it harmless:
a CTE can be a COPY, and some table functions write logs or run the SQL in a string. So its tokens are looked at.
"""

import re
from itertools import pairwise

import duckdb

from backfill_assets import sql
from backfill_assets.errors import UsageError

_QUERY_STARTS = {"select", "from", "with", "pivot", "("}
_READERS = re.compile(r"(read|parquet|duckdb|pragma)_.*|range|generate_series|unnest|repeat|json_each|json_tree|glob")


def require(db: sql.Connection, text: str) -> None:
    """Raise unless `text` is one query that only reads."""
    words, kinds = _words(text), [statement.type.name for statement in db.extract_statements(text)]
    # Whatever holds a PIVOT with no list of values is a MULTI: DuckDB makes a type of them first.
    if kinds != ["SELECT"] and not (kinds == ["MULTI"] and words[0] in _QUERY_STARTS):
        raise _refusal("Give it one SELECT")
    functions = db.execute("SELECT function_name FROM duckdb_functions() WHERE function_type = 'table'").fetchall()
    unsafe = {name for (name,) in functions if not _READERS.fullmatch(name)}
    for word, following in pairwise(words):
        if word.strip('"') in unsafe and following == "(":
            raise _refusal(f"Leave out the function {word}")
    if write := re.search(r"\0(?:as|materialized)(?:\0\()+\0(copy|insert|update|delete|merge)\0", "\0".join(words)):
        raise _refusal(f"Leave out the {write[1].upper()}")


def _words(text: str) -> list[str]:
    """DuckDB's own tokens, in lower case and without comments."""
    encoded, tokens = text.encode(), duckdb.tokenize(text)
    return [
        encoded[start:end].decode().strip().lower()
        for (start, kind), (end, _) in pairwise([*tokens, (len(encoded), None)])
        if kind != duckdb.token_type.comment
    ]


def _refusal(advice: str) -> UsageError:
    return UsageError(f"`query` only reads. {advice}; to save the rows, add --output FILE.")
