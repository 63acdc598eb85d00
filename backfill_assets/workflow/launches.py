"""A backfill from the Dagster UI. Its days are spread over runs, so it takes three calls where `runs.run` takes one.

1. `launch` pins the edit. Every run calls it with the same key (the root backfill id, or the run id of a one-day
   launch) and all of the backfill's days; only the first call lands and plans.
2. `build_part` builds or reuses some days of some tables, and runs the checks that judge a day by itself.
3. `finish` completes the footprint, gates, and publishes or holds. It trusts nothing about earlier runs.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from functools import partial

from backfill_assets.checks.suite import judge_part
from backfill_assets.core import lifecycle
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.requests import Request
from backfill_assets.core.signatures import verdict
from backfill_assets.errors import ConflictError
from backfill_assets.landing.scan import land
from backfill_assets.ledger import backfills
from backfill_assets.workflow import gate, planning
from backfill_assets.workflow.advance import advance, hold_unbuilt
from backfill_assets.workflow.command import command
from backfill_assets.workflow.outcome import Outcome, Result
from backfill_assets.workflow.runs import checked, draft_with_pulls, land_and_expire, pin
from backfill_assets.workflow.transitions import wait
from backfill_assets.workspace import Workspace


def launch(ws: Workspace, request: Request, key: str) -> Backfill:
    """The backfill that a Dagster launch feeds. If the project's limits stop it, it is held before it is built."""
    if ws.settings.team.store_url_env and not backfills.of_launch(ws.ledger, key):
        _help_to_land(ws, request)
    with ws.ledger.lock(f"launch-{re.sub(r'[^A-Za-z0-9]', '', key)}"):
        if pinned := backfills.of_launch(ws.ledger, key):
            return pinned
        request = checked(ws, request)
        # Other expiries are left to the daily run. Here they would wait for every build before this one had begun.
        with command(ws, first=partial(land_and_expire, ws, request, only_late=True)) as outcome:
            backfill = pin(ws, request, draft_with_pulls(ws, request)[0], outcome, key)
            limits = gate.before_building(ws, ws.head(), backfill)
            return backfill if verdict(limits) == "pass" else hold_unbuilt(ws.ledger, backfill, limits).backfill


def build_part(ws: Workspace, backfill: Backfill, wanted: Mapping[str, Iterable[date]]) -> Outcome:
    """Build some partitions of some tables, and check them.

    The one result has the wanted versions that exist, and its backfill has these days' findings alone. A day that a
    `fail` finding names must not be shown as materialized; a `hold` is for `finish` to decide. Status `held` means
    that nothing was built, because the backfill may not start yet.
    """
    with command(ws) as outcome:
        backfill, head = lifecycle.require(backfills.get(ws.ledger, backfill.number), "build part"), ws.head()
        if backfill.state == "held" and verdict(gate.before_building(ws, head, backfill)) != "pass":
            outcome.results.append(Result(backfill, is_news=False))
            return outcome
        wanted = {table: set(days) for table, days in wanted.items()}
        review = gate.build_for_review(ws, head, backfill.request, planning.rebased(ws, head, backfill), wanted)
        part = lifecycle.as_seen_by_part(backfill, judge_part(review, set().union(*wanted.values())))
        if part.state == "failed":
            with suppress(ConflictError), ws.ledger.lock(f"backfill-{backfill.number}"):
                latest = backfills.get(ws.ledger, backfill.number)
                earlier = [finding for finding in latest.blocking if finding not in part.findings]
                wait(ws.ledger, latest, "fail", latest.but(findings=[*earlier, *part.blocking]))
        outcome.results.append(Result(part, review.versions_in_scope))
    return outcome


def _help_to_land(ws: Workspace, request: Request) -> None:
    """The first runs of a backfill each take a share of the files, instead of waiting for the one that pins it."""
    checked(ws, request)
    land(ws.landing)
    for logic in ws.project.logic.values():
        if logic.kind == "raw":
            planning.catalog(ws, logic)


def finish(ws: Workspace, backfill: Backfill) -> Outcome:
    """Also resumes a backfill that was cancelled, crashed, or waits for something other than an approval."""
    with command(ws) as outcome:
        outcome.results.append(advance(ws, backfill.number))
    return outcome


def interrupted(ws: Workspace, key: str, why: str) -> None:
    """Note why a launch's backfill stopped short of the gate, if it did."""
    backfill = backfills.of_launch(ws.ledger, key)
    if backfill and backfill.state == "building" and backfill.note != why:
        with suppress(ConflictError), ws.ledger.write() as transaction:
            backfills.save(transaction, backfill.but(note=why))
