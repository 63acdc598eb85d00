"""A branch is tried on what production has published, so that the diff shows the branch's own effect."""

from backfill_assets.core.backlog import backlog
from backfill_assets.core.catalog import Catalogs, sources_of
from backfill_assets.core.days import DAY, count, span, with_unpartitioned
from backfill_assets.core.head import Head
from backfill_assets.core.recipes import Edit


def own_part(head: Head, edit: Edit, catalogs: Catalogs) -> tuple[Edit, list[str]]:
    """An edit without the days and rows that production has yet to publish, and what a person should know."""
    recipe, start, last = head.recipe, head.start, head.declared.last_day
    earlier = frozenset(span(start, recipe.start - DAY))  # the branch has moved `start`
    covered = with_unpartitioned(span(start, max(recipe.days, default=start)))
    published = sources_of(recipe.logic, catalogs)
    admit: set[int] = set()
    waiting = 0
    for name, source in sources_of({**recipe.logic, **edit.logic}, catalogs).items():
        pending = backlog(head, published[name], recipe).pending if name in published else set()
        for slice in source.among(edit.admit):
            if source.days_changed(slice.id, start, last) & (earlier if slice.id in pending else covered):
                admit.update(slice.ids)
            elif slice.id in pending:
                waiting += slice.rows
    note = f"Left out: {count(waiting, 'row')} that production has landed and not published."
    return edit.but(days=edit.days & earlier, incomplete=frozenset(), admit=frozenset(admit)), [note] if waiting else []
