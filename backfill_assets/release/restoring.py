"""What a rollback records. No one signs it, so it loosens no term, changes no owner and makes no day younger."""

from backfill_assets.checks import figures
from backfill_assets.core.ageing import Ages
from backfill_assets.core.amendments import amendments
from backfill_assets.core.contracts import Formula, Metric
from backfill_assets.core.graph import Graph
from backfill_assets.core.releases import Summary
from backfill_assets.core.terms import Terms
from backfill_assets.ledger.releases import Release
from backfill_assets.plan.term_edits import published_terms
from backfill_assets.workspace import Workspace


def restored_summary(ws: Workspace, live: Release, target: Release) -> Summary:
    terms = _terms(ws, published_terms(ws, live), published_terms(ws, target))
    shared = {table: table for table in target.recipe.logic if table in live.recipe.logic}
    aged = Ages(Graph(live.recipe), live.summary.aged_through).carried_to(Graph(target.recipe), shared, terms.today)
    return target.summary.but(
        restores=target.number,
        terms=terms,
        metrics=_metrics(ws, live, target, terms),
        outline=target.summary.outline.but(formulas=_formulas(live, target)),
        aged_through=target.summary.aged_through | aged,
    )


def _terms(ws: Workspace, now: Terms, then: Terms) -> Terms:
    then = then.with_names_of(now)
    calendars = now.calendars | then.calendars  # the figures that come back were cut by those of their time
    restored = {
        amendment.path: amendment.new
        for amendment in amendments(now, then)
        if (not amendment.loosens and amendment.new is not None)
        or (
            amendment.path[2:] == ("grain",) and amendment.metric and {amendment.old, amendment.new} <= calendars.keys()
        )
    }
    return now.with_values(restored).model_copy(update={"today": max(now.today, ws.today), "calendars": calendars})


def _metrics(ws: Workspace, live: Release, target: Release, terms: Terms) -> dict[str, Metric]:
    """The target's under today's owners, and those added since that its tables can give."""
    today = terms.metrics | live.summary.metrics
    metrics = {
        name: metric.model_copy(update={"owner": today.get(name, metric).owner or metric.owner})
        for name, metric in target.summary.metrics.items()
    }
    former_formulas = {metric.formula for name, metric in metrics.items() if name not in live.summary.metrics}
    for name, metric in live.summary.metrics.items():
        rows = target.tables.get(metric.model)
        if rows and metric.formula not in former_formulas and not figures.problem(ws, metric, rows):
            metrics.setdefault(name, metric)
    return metrics


def _formulas(live: Release, target: Release) -> dict[str, Formula]:
    """A metric added since keeps its formula too. The next run would otherwise take any from the project's files."""
    models = {timeline[-1].logic.declared_as for timeline in target.recipe.logic.values()}
    kept = {name: formula for name, formula in live.recipe.formulas.items() if formula.model in models}
    return kept | dict(target.recipe.formulas)
