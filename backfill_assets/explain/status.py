"""Where a project stands: what is live, what waits and for whom, and what to do next."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from pathlib import Path

from backfill_assets.checks.deliveries import undelivered
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.backlog import backlog
from backfill_assets.core.catalog import Catalog, Sources
from backfill_assets.core.days import count, describe, span
from backfill_assets.core.deliveries import Batch, Slice
from backfill_assets.core.events import Event
from backfill_assets.core.findings import Finding
from backfill_assets.core.head import Head
from backfill_assets.core.logic_edits import edited, edited_formulas
from backfill_assets.core.recipes import Timeline, formula_key, logic_key
from backfill_assets.core.releases import Summary
from backfill_assets.explain.words import sentence
from backfill_assets.landing.listing import Inbox
from backfill_assets.landing.originals import size_in, stamp_of
from backfill_assets.landing.scan import unlanded
from backfill_assets.ledger import backfills, batches, events
from backfill_assets.store.files import sha256
from backfill_assets.workflow import followers
from backfill_assets.workflow.decisions import waivable
from backfill_assets.workspace import Workspace


@dataclass
class LandedRows:
    """Some of a source's landed rows."""

    source: str
    rows: int
    days: list[date]
    batches: list[int]

    def __str__(self) -> str:
        return f"{count(self.rows, 'row')} of {self.source} on {describe(self.days)}"


@dataclass
class Declined:
    what: LandedRows | str
    decision: Event | None
    """None for rows that repeat declined ones."""

    @property
    def why(self) -> str:
        if (event := self.decision) is None:
            return "they repeat declined rows"
        undo = (
            self.what.batches[0] if isinstance(self.what, LandedRows) and not event.backfill else f"b{event.backfill}"
        )
        note = f" ({event.note})" if event.note else ""
        return f"{event.action} by {event.by}{note}. To undo: backfill readmit {undo} --by NAME"


@dataclass
class Status:
    live: Summary
    waiting: list[Backfill]
    uncovered: list[date]
    unlanded: dict[str, int]
    """For each source, how many files are new or changed since the last landing."""
    unmarked: list[str]
    """The files that wait for a `_SUCCESS` in their folder."""
    closed: list[date]
    frozen: dict[str, Event]
    behind: dict[str, int | None]
    """The publish targets that do not show the ledger's state, each with how many releases it lacks, if known."""
    uncompared: dict[str, int] = field(default_factory=dict)
    """How many of the `unlanded` are in a bucket, with the path and the size of a landed file, and may be copies."""
    pending: list[LandedRows] = field(default_factory=list)
    outside: list[LandedRows] = field(default_factory=list)
    """Dated outside the project's days."""
    declined: list[Declined] = field(default_factory=list)
    refused: list[Finding] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    """Tables and metrics whose files differ from their published logic."""


def status(ws: Workspace, load_sources: Callable[[Mapping[str, Timeline]], Sources]) -> Status:
    """`load_sources` comes from the workflow, as it records what it reads in batches that were not read before."""
    head = ws.head()
    live, decisions = head.release, head.decisions
    recipe, files = live.recipe, {name: unlanded(ws.landing, name) for name in ws.settings.sources}
    current = Status(
        live.summary,
        backfills.in_state(ws.ledger, *OPEN),
        [day for day in span(ws.settings.start, ws.last_day) if day not in recipe.days],
        {},
        [path for listing in files.values() for path in listing.unmarked],
        sorted(decisions.closed),
        decisions.frozen,
        {name: _releases_behind(ws, name) for name in followers.behind(ws)},
    )
    for name, listing in files.items():
        _add_files(ws, current, name, listing.ready)
    changes = edited(head)
    keys = {table: logic_key(table, timeline) for table, timeline in changes.items()}
    keys |= {name: formula_key(name, formula) for name, formula in edited_formulas(head).items()}
    keys |= {amendment.name: amendment.key for amendment in head.proposal.waiting}
    if not live.number:
        keys = {}  # with nothing published, nothing counts as an edit
    for name, key in keys.items():
        if decision := decisions.logic.get(key):
            current.declined.append(Declined(f"the edit to {name}", decision))
        else:
            current.edits.append(name)
    for source in load_sources({**changes, **recipe.logic}).values():
        _add_source(ws, current, source, head)
    return current


def _add_files(ws: Workspace, current: Status, source: str, stamps: Mapping[str, str]) -> None:
    """A file that was copied, restored or touched has a new stamp, though its bytes may be those that were landed."""
    if not stamps:
        return
    landed = {batch.path: batch for batch in batches.all_batches(ws.ledger, source).values()}
    known, same = stamps.keys() & landed.keys(), 0
    if Inbox.of(ws.settings.team, ws.settings.sources[source].path or ""):  # To compare one, it must be fetched.
        current.uncompared[source] = sum(size_in(stamps[path]) == landed[path].size for path in known)
    else:
        same = sum(_has_bytes_of(ws.project.root / path, landed[path]) for path in known)
    if same < len(stamps):
        current.unlanded[source] = len(stamps) - same


def _has_bytes_of(file: Path, batch: Batch) -> bool:
    try:
        return file.stat().st_size == batch.size and _checksum(file, stamp_of(file)) == batch.sha256
    except OSError:
        return False


@lru_cache(maxsize=100_000)
def _checksum(file: Path, stamp: str | None) -> str:
    """Kept by stamp, since a sensor asks every 30 seconds until the next run lands the file."""
    return sha256(file)


def _releases_behind(ws: Workspace, target: str) -> int | None:
    shown = followers.last_shown(ws, target)
    return None if shown is None else max(ws.ledger.head()[0] - shown, 0)


def status_lines(current: Status) -> Iterator[tuple[str, str]]:
    """All but the live release and the open backfills, each line with its label."""
    for name, lacking in current.behind.items():
        how = "lacks this release" if lacking is None else f"is {count(lacking, 'release')} behind"
        yield "Behind", f"{name} {'is not up to date' if lacking == 0 else how}. `backfill team sync` says why."
    for name, event in current.frozen.items():
        yield "Frozen", f"{name}, by {event.by}: {event.note}"
    if current.closed:
        yield "Closed", describe(current.closed)
    if incomplete := current.live.outline.incomplete:
        yield "Incomplete", f"{describe(incomplete)}, until a run takes it as ended"
    if current.uncovered:
        yield "Not covered", describe(current.uncovered)
    for name, files in current.unlanded.items():
        if changed := files - (alike := current.uncompared.get(name, 0)):
            yield "Not landed", f"{count(changed, 'new or changed file')} of {name}"
        if alike:
            yield "Not compared", f"{count(alike, 'file')} of {name}, perhaps only copied. The next run will tell."
    if paths := current.unmarked:
        yield "Not landed", f"{count(len(paths), 'file')} with no _SUCCESS yet, such as {paths[0]}"
    yield from (("Pending", str(rows)) for rows in current.pending)
    for rows in current.outside:
        yield "Outside", f"{rows}, waiting because the project does not have those days"
    yield from (("Refused", finding.message) for finding in current.refused)
    yield from (("Declined", f"{declined.what}: {declined.why}") for declined in current.declined)
    if current.edits:
        is_published = not {*current.live.outline.logic, *current.live.metrics}.isdisjoint(current.edits)
        kind = " --kind correction" if is_published else ""
        yield "Edited", f"{', '.join(current.edits)}. Release with `backfill run{kind}`."


def rejection(ws: Workspace, backfill: Backfill) -> tuple[str, str]:
    """Who rejected a backfill and why, as two sentences."""
    by = "".join(f" by {event.by}" for event in events.log(ws.ledger, ["rejected"], backfill.number))
    why = f"Reason: {sentence(backfill.note)}" if backfill.note else "No reason was given."
    return f"Backfill {backfill.id} was rejected{by}.", why


def is_stopped(ws: Workspace, backfill: Backfill) -> bool:
    """Whether an unfinished backfill is known to wait for a person. A launch gets a note once its runs have ended."""
    is_at_work = ws.ledger.is_locked(f"backfill-{backfill.number}") or (backfill.launch and not backfill.note)
    return backfill.state == "building" and not is_at_work


def needs_sign_in(ws: Workspace) -> bool:
    """Whether the terms in force refuse typed names. They take a while to work out, and most projects never ask."""
    published = ws.release().summary.terms
    is_asked = ws.settings.review.require_sign_in or bool(published and published.review.require_sign_in)
    return is_asked and ws.head().proposal.in_force().review.require_sign_in


def state_of(backfill: Backfill) -> str:
    """What became of a backfill, to follow its name."""
    owners = " and ".join(owner for owner in backfill.waits_for if owner != "anyone")
    approval = f"the approval of {owners}" if owners else "approval"
    return {
        "published": f"is published as release {backfill.release}",
        "unchanged": "changes nothing",
        "held": f"is held for {approval}" if backfill.waits_for else "is held",
        "failed": "failed",
        "building": "is not finished",
        "preview": "is a preview",
    }.get(backfill.state, f"was {backfill.state}")


def next_step(ws: Workspace, backfill: Backfill) -> str:
    """What an open backfill is waiting for, and the command that moves it on."""
    id = backfill.id
    if backfill.state == "building":
        if ws.ledger.is_locked(f"backfill-{backfill.number}"):
            return "It is being built now."
        in_dagster = f"Its runs are in Dagster ({backfill.launch}), or have stopped."
        why = backfill.note or (in_dagster if backfill.launch else "It was interrupted.")
        return f"{why} Finish it with `backfill resume {id}`, or drop it with `backfill reject {id} --by NAME`."
    if (backfill.waits_for or backfill.state == "failed") and needs_sign_in(ws):
        link = ws.project.review_link(id)  # A typed name would lift no hold, and waive nothing.
        if backfill.state == "failed":
            return f"Correct the cause and run again, or sign in to decide: {link}"
        conditions = dict.fromkeys(finding.lasts_until for finding in backfill.blocking if finding.lasts_until)
        return "".join(f"It waits for `{step}`. " for step in conditions) + f"Sign in to approve or reject it: {link}"
    if backfill.state == "failed":
        own = next(iter(waivable(ws, backfill)), None)
        waive = f", waive the check with `backfill waive {id} {own} --by NAME --reason TEXT`," if own else ","
        return f"Correct the cause and run again{waive} or drop it with `backfill reject {id} --by NAME`."
    steps = [
        f"backfill approve {id} --by {'NAME' if owner == 'anyone' else shlex.quote(owner)}"
        for owner in backfill.waits_for
    ]
    steps += dict.fromkeys(finding.lasts_until for finding in backfill.blocking if finding.lasts_until)
    waits = " and ".join(f"`{step}`" for step in steps)
    return f"It waits for {waits}; or drop it with `backfill reject {id} --by NAME`."


def _add_source(ws: Workspace, current: Status, source: Catalog, head: Head) -> None:
    def rows(slices: list[Slice]) -> LandedRows:
        days, ids = sorted({slice.day for slice in slices}), sorted({slice.batch for slice in slices})
        return LandedRows(source.source, sum(slice.rows for slice in slices), days, ids)

    waiting, decisions = backlog(head, source, head.recipe), head.decisions
    if waiting.pending:
        current.pending.append(rows(source.among(waiting.pending)))
    if (outside := rows(source.among(waiting.outside))).rows:
        current.outside.append(outside)
    by_decision: dict[int, list[Slice]] = defaultdict(list)
    # The parts of one slice may have been declined one by one.
    parts = [part.slice for part in source.parts_in(waiting.declined)] if decisions.parts else []
    for slice in parts or source.among(waiting.declined):
        decision = decisions.declines_part(set(slice.ids))
        by_decision[decision.id if decision else 0].append(slice)
    current.declined += [
        Declined(rows(slices), decisions.declines_part(set(slices[0].ids))) for _, slices in sorted(by_decision.items())
    ]
    current.refused += undelivered(ws.settings, ws.ledger, source, decisions)
