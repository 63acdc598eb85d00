"""Counting the parts of slices in the landed files. It is done only when asked, and stored nowhere."""

from collections.abc import Mapping

from backfill_assets import sql
from backfill_assets.core.logic import Logic
from backfill_assets.core.parts import Size
from backfill_assets.store import digests, parts
from backfill_assets.store.engine import QueryEngine


def measure(engine: QueryEngine, logic: Logic, files: Mapping[int, str]) -> dict[int, dict[str, Size]]:
    """For each slice, which is given with its file: the size of each part, by label."""
    assert logic.reading is not None
    sizes: dict[int, dict[str, Size]] = {id: {} for id in files}
    label, content = parts.text_sql(parts.label_columns(logic.reading)), digests.row_hash(logic.reading, logic.timezone)
    for id, text, rows, total in engine.db.execute(f"""
        SELECT _slice, {label}, count(*), sum({content})
        FROM {sql.parquet(engine.store.paths(sorted(set(files.values()))))}
        WHERE _slice IN ({sql.members(files, "BIGINT")}) GROUP BY 1, 2""").fetchall():
        sizes[id][text] = Size(rows, digests.of_sum(total))
    return sizes
