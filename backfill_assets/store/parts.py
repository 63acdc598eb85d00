"""The SQL that tells the parts of a slice apart. `core/parts.py` says what a part is."""

from collections.abc import Iterable, Sequence
from itertools import filterfalse

from backfill_assets import sql
from backfill_assets.core.parts import DIGITS
from backfill_assets.core.portions import is_mark, portions
from backfill_assets.core.reading import Reading

LABEL = "_scope"
"""The hidden column in which a landed change has its label."""


def label_columns(reading: Reading) -> Sequence[str]:
    return reading.scope if reading.replaces else [LABEL]


def text_sql(columns: Sequence[str]) -> str:
    """Some columns of a row, as one text value."""
    values = ", ".join(f"coalesce({sql.name(column)}::VARCHAR, '')" for column in columns)
    return f"concat_ws(chr(31), {values})" if values else "''"


def digest_sql(text: str) -> str:
    return f"left(md5({text}), {DIGITS})"


def among_sql(ids: Iterable[int], label: Sequence[str]) -> str:
    """The condition that a landed row is in a set of slices, or in those parts of them that the set has."""
    ids = list(ids)
    has_marks = is_mark(max(ids, default=0))
    condition = f"_slice IN ({sql.members(filterfalse(is_mark, ids) if has_marks else ids, 'BIGINT')})"
    if not (has_marks and (cut := dict(sorted(portions(ids).items())))):
        return condition
    named = ",".join(f"{id}_{tag:0{DIGITS}x}" for id, portion in cut.items() for tag in sorted(portion.tags))
    partial, rests = sql.members(cut, "BIGINT"), sql.members((id for id in cut if cut[id].is_rest), "BIGINT")
    is_named = f"_slice || '_' || {digest_sql(text_sql(label))} IN (SELECT unnest(string_split('{named}', ',')))"
    return f"{condition} AND (_slice NOT IN ({partial}) OR ({is_named}) <> (_slice IN ({rests})))"
