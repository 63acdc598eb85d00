"""Rebasing an edit on the live release, and applying it. The result is a plan: all that a build needs to know."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from backfill_assets.core.catalog import Catalog, Catalogs, Sources, exact, in_short, sources_of
from backfill_assets.core.days import DAY, UNPARTITIONED, span
from backfill_assets.core.deliveries import batch_of, day_of, sibling_of
from backfill_assets.core.events import Decisions
from backfill_assets.core.graph import Graph
from backfill_assets.core.head import Head
from backfill_assets.core.logic_edits import drop_orphans
from backfill_assets.core.parts import Part
from backfill_assets.core.portions import as_in, common, joined, portions, without
from backfill_assets.core.proposal import Proposal
from backfill_assets.core.recipes import Edit, Recipe, formula_key, logic_key, stamp
from backfill_assets.core.releases import Release
from backfill_assets.core.values import digest
from backfill_assets.core.versions import Versions


@dataclass
class Plan:
    base: Release
    edit: Edit
    recipe: Recipe
    """The base's, with the edit applied."""
    catalogs: Catalogs
    """Those of both recipes."""

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.recipe)

    @cached_property
    def sources(self) -> Sources:
        return sources_of(self.recipe.logic, self.catalogs)

    @property
    def ending(self) -> frozenset[date]:
        """The days that are published as incomplete, and that it takes as ended."""
        return self.base.recipe.incomplete - self.recipe.incomplete

    def adds_source(self, name: str) -> bool:
        """Whether a source joins a published project. It then brings all of its days, or none."""
        return self.base.number > 0 and f"raw.{name}" not in self.base.recipe.logic

    def published_source(self, name: str) -> Catalog:
        """A source's catalog under its published settings."""
        return self.catalogs[self.base.recipe.newest(f"raw.{name}").version]

    def published(self, table: str) -> Versions:
        return self.base.tables.get(table, {})


def plan(head: Head, edit: Edit, catalogs: Catalogs) -> Plan:
    return Plan(head.release, edit, apply(head.recipe, edit, head.decisions, head.proposal, catalogs), catalogs)


def rebase(edit: Edit, head: Head) -> Edit:
    """What an edit still has to do to the live release and its terms."""
    left = remaining(edit, head.recipe, head.decisions)
    if edit.terms:
        left = left.but(terms=head.proposal.remaining(left.but(terms=edit.terms), head.decisions))
    if edit.rebuild:
        live = {version.id for versions in head.release.tables.values() for version in versions.values()}
        left = left.but(rebuild=edit.rebuild & live)
    return left


def declined_digest(edit: Edit, rebased: Edit, recipe: Recipe, sources: Sources) -> str:
    """Names the part of an edit that was neither done by others nor kept by the rebase. Empty if there is none."""
    part = remaining(edit, recipe, Decisions()) - rebased.but(rebuild=edit.rebuild)
    part = in_short(part, sources)
    return digest(sorted(part.days), sorted(part.admit), sorted([*part.logic, *part.formulas])) if part else ""


def remaining(edit: Edit, recipe: Recipe, decisions: Decisions) -> Edit:
    """What an edit still has to do to a newer recipe: less what is done, and what has been declined.

    Terms are no part of a recipe, so they are left out.
    """
    logic = {
        table: timeline
        for table, timeline in edit.logic.items()
        if stamp(timeline) != stamp(recipe.logic.get(table, ())) and logic_key(table, timeline) not in decisions.logic
    }
    drop_orphans(recipe, logic)
    days = recipe.uncovered(edit.days, edit.incomplete)
    return edit.but(
        days=days,
        incomplete=edit.incomplete & days,
        admit=decisions.allowed(without(edit.admit, recipe.admitted)),
        retract=common(edit.retract, recipe.admitted),
        logic=logic,
        terms=frozenset(),
        formulas={
            name: formula
            for name, formula in edit.formulas.items()
            if recipe.formulas.get(name) != formula
            and (
                formula_key(name, formula) not in decisions.logic
                or recipe.series.get(formula.model, formula.model) in logic
            )
        },
    )


def overtaken(edit: Edit, recipe: Recipe) -> list[str]:
    """The tables whose logic has been changed by another release since the edit was drafted."""
    return [table for table in edit.logic if edit.replaces[table] != stamp(recipe.logic.get(table, ()))]


def apply(recipe: Recipe, edit: Edit, decisions: Decisions, proposal: Proposal, catalogs: Catalogs) -> Recipe:
    logic = {table: timeline for table, timeline in {**recipe.logic, **edit.logic}.items() if timeline}
    admitted = recipe.admitted
    for table, timeline in edit.logic.items():
        if timeline and timeline[-1].logic.kind == "raw" and table in recipe.logic:
            old, new = catalogs[recipe.newest(table).version], catalogs[timeline[-1].logic.version]
            admitted |= {id for id in _carried_over(old, new, recipe) if not decisions.declines(id)}
            admitted = joined(admitted, parted_otherwise(old, new, recipe.admitted))
    admitted = without(joined(admitted, edit.admit), edit.retract)
    # Only the slices that the edit touches are looked into.
    touched = as_in(admitted, portions(edit.admit).keys() | portions(edit.retract).keys())
    admitted = (admitted - touched) | exact(touched, sources_of(logic, catalogs)) if touched else admitted
    days = recipe.days | edit.days
    # Published days were built without what lies before their `start`, and must not lose their place for want of it.
    earlier = span(edit.start, recipe.start - DAY) if recipe.days else []
    models = {timeline[-1].logic.declared_as for timeline in logic.values()}
    formulas = {
        name: formula for name, formula in {**recipe.formulas, **edit.formulas}.items() if formula.model in models
    }
    # A removed metric keeps its formula for as long as the terms keep the metric.
    metrics = proposal.in_force(edit.terms).metrics
    return replace(
        recipe,
        start=min(recipe.start, edit.start),
        days=days,
        incomplete=(recipe.incomplete - (edit.days - edit.incomplete)) | (edit.incomplete - recipe.days),
        withheld=recipe.withheld.union(edit.withhold, earlier) - days,
        admitted=admitted,
        logic=logic,
        series={table: name for table, name in (*recipe.series.items(), *edit.series.items()) if name in logic},
        formulas={name: formulas.get(name, metric.formula) for name, metric in metrics.items()},
    )


def parted_otherwise(old: Catalog, new: Catalog, ids: Set[int]) -> set[int]:
    """The slices that a set has in part, and whose parts are other rows under new settings. They go on whole."""

    def sizes(parts: Iterable[Part]) -> dict[int, int]:
        return {part.tag: part.slice.rows for part in parts}

    before, after = (source.parts(portions(ids)) for source in (old, new))
    return {id for id, parts in before.items() if sizes(parts) != sizes(after.get(id, ()))}


def _carried_over(old: Catalog, new: Catalog, recipe: Recipe) -> Iterable[int]:
    """Read anew, an admitted batch may have rows on other days. They are as admitted as it is."""
    published = {batch_of(id) for id in recipe.admitted & old.slices.keys()}
    for id in new.slices.keys() - old.slices.keys():
        sibling = sibling_of(id)
        if sibling in old.slices:
            if sibling in recipe.admitted:
                yield id
        elif batch_of(id) in published and (
            day_of(id) in recipe.days or new.opens_early or new.reading.parent or day_of(id) == UNPARTITIONED
        ):
            yield id
