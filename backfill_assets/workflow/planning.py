"""The plan step: loading what core's rules need to draft, rebase and apply an edit."""

from collections.abc import Mapping

from backfill_assets.build import children
from backfill_assets.core import branches, drafts, plans
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.backlog import backlog
from backfill_assets.core.blame import declined_days
from backfill_assets.core.catalog import Catalog, Catalogs, Sources, in_short, raw_logic, sources_of
from backfill_assets.core.deliveries import day_of
from backfill_assets.core.head import Head
from backfill_assets.core.logic import Logic
from backfill_assets.core.logic_edits import draft_logic, edited
from backfill_assets.core.plans import Plan
from backfill_assets.core.portions import portions
from backfill_assets.core.recipes import Edit, Timeline
from backfill_assets.core.requests import Request
from backfill_assets.ledger import releases, suspects
from backfill_assets.project import refusals
from backfill_assets.workflow import scoping
from backfill_assets.workspace import Workspace


def catalog(ws: Workspace, logic: Logic) -> Catalog:
    """The catalog for a source's raw logic. Batches that it has not read yet are read now."""
    if (known := ws.catalogs.as_read(logic)).has_unread:
        from backfill_assets.landing.index import read_new  # the readers are slow to import

        read_new(ws.landing, logic, known.batches, dict(known.contents))
        return ws.catalogs.as_read(logic)
    return known


def catalogs(ws: Workspace, *timelines: Mapping[str, Timeline]) -> Catalogs:
    """Those of all the sources in some recipes' or edits' logic."""
    return {logic.version: catalog(ws, logic) for tables in timelines for logic in raw_logic(tables)}


def sources(ws: Workspace, timelines: Mapping[str, Timeline]) -> Sources:
    return sources_of(timelines, catalogs(ws, timelines))


def parted_sources(ws: Workspace, head: Head, edit: Edit) -> Sources:
    """An edit's sources, if any slice is in it, admitted or declined only in part. Otherwise none is loaded."""
    is_parted = portions(edit.admit) or portions(head.recipe.admitted) or head.decisions.parts
    return sources(ws, {**head.recipe.logic, **edit.logic}) if is_parted else {}


def draft(ws: Workspace, head: Head, request: Request) -> tuple[Edit, list[str]]:
    """The edit that a request makes to the live release, and what a person should know of it."""
    if not drafts.days_asked(head, request):
        return Edit(start=head.start), [f"The project starts on {head.start}, and no day of it has ended yet."]
    changed = [timeline[-1].logic.declared_as for timeline in edited(head).values() if timeline]
    faults = refusals.refuse(ws.project, changed)
    published = catalogs(ws, head.recipe.logic)
    logic = draft_logic(head, request, published)
    releases.keep_logic(ws.ledger, (entry.logic for timeline in logic.timelines.values() for entry in timeline))
    both = {**published, **catalogs(ws, logic.timelines)}
    edit, notes = drafts.draft(head, request, logic, both, suspects.live(ws.ledger, "stale"))
    edit = _with_children(ws, head, request, edit, both)
    if request.scope:
        edit, about_scope = scoping.confined(ws, head, request.scope, edit, both)
        notes += about_scope
    if ws.production_sources and not request.days:
        edit, left_out = branches.own_part(head, edit, both)
        notes += left_out
    if unknown := [table for table in ws.settings.retired if not releases.has_had(ws.ledger, table)]:
        notes.append(f"`retired` lists {', '.join(unknown)}, which no release has had. Correct the name.")
    if ws.project.dbt and edit.logic and ws.project.dbt.notes():
        notes.append("Parts of the dbt project are not carried over. `backfill validate` lists them.")
    return edit, notes + faults


def _with_children(ws: Workspace, head: Head, request: Request, edit: Edit, known: Catalogs) -> Edit:
    """Also admit the children's rows that landed under another day, if their parents are on one of the edit's."""
    if not any(source.reading.parent for source in known.values()):
        return edit
    planned, waiting = plans.plan(head, edit, known), {}
    for name, source in planned.sources.items():
        if source.reading.parent:
            unadmitted = backlog(head, source, planned.recipe)
            waiting[name] = unadmitted.pending | unadmitted.outside
    days = request.days or edit.days | (planned.recipe.days & set(map(day_of, edit.admit)))
    return edit.but(admit=edit.admit | children.waiting_for(ws.engine, planned, days, waiting))


def rebased(ws: Workspace, head: Head, backfill: Backfill) -> Edit:
    """What a backfill still has to do. Unless it was asked for by date, it covers no day whose rows are declined."""
    edit = plans.rebase(backfill.edit, head)
    if portions(edit.admit):
        edit = in_short(edit, parted_sources(ws, head, edit))
    if backfill.request.days or not (head.release.number and edit.days and head.decisions.declines_rows):
        return edit
    return edit - declined_days(head, edit, sources(ws, {**head.recipe.logic, **edit.logic}))


def plan(ws: Workspace, head: Head, edit: Edit) -> Plan:
    return plans.plan(head, edit, catalogs(ws, head.recipe.logic, edit.logic))
