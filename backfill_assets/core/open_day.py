"""With `end: today`, the open day is covered twice: first as incomplete, and again once it has ended.

To the gate, the second time is a new day like any other, whether or not its rows change. So it gets every rule for new
days, and what is objected to is set aside as usual. The day then stays published, and stays marked.
"""

from collections.abc import Iterable
from datetime import date

from backfill_assets.core.catalog import Catalog, Sources
from backfill_assets.core.deliveries import is_moved
from backfill_assets.core.graph import Graph
from backfill_assets.core.portions import joined
from backfill_assets.core.recipes import Edit, Recipe

MEANING = "More rows may come, and the checks that need a whole day have yet to pass."


def waiting_for_rows(recipe: Recipe, waiting: Edit, sources: Sources) -> set[date]:
    """The incomplete days for which a waiting edit has rows. Without those they are not whole."""
    own_rows = [id for id in waiting.admit if not is_moved(id)] if recipe.incomplete else []
    feeds = (source for source in sources.values() if source.reading.has_days)
    return {day for source in feeds for day in source.by_day(own_rows, waiting.start, recipe.incomplete)}


def cut_short(recipe: Recipe, edit: Edit, source: Catalog, declined: Iterable[int]) -> set[date]:
    """The incomplete days whose last delivery is declined. What came before it is not the whole day."""
    kept = source.by_day(joined(recipe.admitted, edit.admit), edit.start, recipe.incomplete)
    return {
        day
        for day, slices in source.by_day(declined, edit.start, recipe.incomplete).items()
        if max(slice.batch for slice in slices) > max((slice.batch for slice in kept.get(day, ())), default=0)
    }


def incomplete_behind(graph: Graph, table: str, days: Iterable[date]) -> frozenset[date]:
    """The incomplete days from which these partitions of a table are built."""
    wanted = set(days)
    needed = graph.needs({table: wanted})
    read = (on for name, on in needed.items() if graph.logic(name).has_separate_days)
    return graph.recipe.incomplete & wanted.union(*read)
