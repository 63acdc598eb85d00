"""The one step behind every table and `release`.

It is one step because Dagster then starts one process, takes one config, and can run a single day's tables and
`release` together. Nothing here decides anything: the gate reads the ledger, never the state of a run.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, Literal

import dagster as dg
from pydantic import Field

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.requests import Request
from backfill_assets.defs import specs, wording
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.mirror import Mirror, run_tags
from backfill_assets.defs.private.runs import BACKFILL_TAG, step_log, ui_backfill, unblock_downstream
from backfill_assets.defs.steps import conclude, working
from backfill_assets.defs.team import retried_in_outages
from backfill_assets.errors import UsageError
from backfill_assets.workflow import launches, runs
from backfill_assets.workspace import Workspace


class RequestConfig(dg.Config):
    """The request. All of it is optional."""

    kind: Literal["coverage", "correction", "migration", "auto"] = Field(
        "auto", description="Coverage adds days, a correction restates them, and a migration starts a new series."
    )
    reason: str | None = Field(None, description="Why, for the audit log and the restatement note.")
    by: str = Field("dagster", description="Who asks. It is recorded, not authenticated.")
    hold: bool = Field(False, description="Wait for an approval even if everything passes.")
    canary: bool = Field(False, description="Show the candidate in canary.duckdb, and wait for an approval.")
    expect: list[str] = Field([], description="What should happen, such as 'revenue up 1-3%'. It is checked.")
    from_date: str | None = Field(None, description="Apply edited logic only from this day on, as 2025-03-01.")
    series: str = Field("v2", description="A migration's suffix for its new tables and metrics.")
    note: str | None = Field(None, description="Your own words for the restatement note.")

    def request(self, days: Sequence[date], title: str | None) -> Request:
        try:
            from_date = date.fromisoformat(self.from_date) if self.from_date else None
        except ValueError:
            raise UsageError(f"from_date is {self.from_date!r}, which is not a date. Write it as 2025-03-01.") from None
        kind = None if self.kind == "auto" else self.kind
        given = {"days": days, "kind": kind, "from_date": from_date, "reason": self.reason or title}
        return Request.model_validate(self.model_dump() | given)


def backfill_assets(layout: Layout, upstream: Mapping[str, Sequence[dg.AssetKey | str]]) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=layout.name("backfill"),
        description="Builds and checks the chosen tables' days, and publishes them if `release` is chosen too.",
        specs=[*specs.table_specs(layout, upstream), specs.release_spec(layout)],
        check_specs=specs.check_specs(layout),
        backfill_policy=dg.BackfillPolicy.multi_run(layout.settings.engine.chunk_days),
        can_subset=True,
    )
    def backfill(context: dg.AssetExecutionContext, config: RequestConfig) -> Iterator[Any]:
        with retried_in_outages(layout), working(context, layout) as ws:
            _materialize(context, ws, layout, config)
        yield from unblock_downstream(context, context.selected_asset_keys)
        # The results are recorded day by day. These only tell Dagster that the checks were not forgotten.
        for check in context.selected_asset_check_keys:
            yield dg.Output(None, context.assets_def.get_output_name_for_asset_check_key(check))

    return backfill


def _materialize(context: dg.AssetExecutionContext, ws: Workspace, layout: Layout, config: RequestConfig) -> None:
    chosen = [table for table in layout.tables if layout.key(table) in context.selected_asset_keys]
    publishes = layout.release in context.selected_asset_keys
    if not (chosen or publishes):
        raise UsageError("Checks judge a candidate, so they cannot run alone. Materialize their asset instead.")

    is_daily = any(layout.tables[table].is_partitioned for table in chosen)
    days = [date.fromisoformat(day) for day in context.partition_keys] if is_daily else []
    key, asked, title = context.run.root_run_id or context.run.run_id, days, None
    if whole := ui_backfill(context.instance, context.run.tags.get(BACKFILL_TAG, "")):
        key, title = whole.id, ": ".join(filter(None, [whole.title, whole.description])) or None
        asked = sorted({day for table in layout.tables for day in whole.days.get(layout.key(table), ())})
    if publishes and not asked:
        conclude(context, ws, layout, runs.run(ws, config.request([], title)), "launch" if whole else "daily")
        return

    backfill = launches.launch(ws, config.request(asked, title), key)
    if chosen:
        wanted = {table: days if layout.tables[table].is_partitioned else [UNPARTITIONED] for table in chosen}
        _build(context, ws, layout, backfill, wanted)
    if publishes:
        outcome = launches.finish(ws, backfill)
        if (ended := outcome.results[0].backfill).state in {"rejected", "superseded"}:
            raise UsageError(f"{wording.verdict(layout, ended)} Launch a new one.")
        conclude(context, ws, layout, outcome, "launch")
    elif not whole:
        launches.interrupted(ws, key, "It was launched without `release`.")


def _build(
    context: dg.AssetExecutionContext,
    ws: Workspace,
    layout: Layout,
    backfill: Backfill,
    wanted: Mapping[str, list[date]],
) -> None:
    outcome = launches.build_part(ws, backfill, wanted)
    mirror, log, [step] = Mirror(ws, layout, context.instance), step_log(context), outcome.results
    log.write(mirror.tables(step))
    if outcome.status in {"held", "failed"}:
        log.write(mirror.stopped(step.backfill))
        context.instance.add_run_tags(context.run.run_id, run_tags(outcome))
        raise dg.Failure(wording.summary(layout, outcome), allow_retries=False)
    context.instance.add_run_tags(context.run.run_id, {"backfill/id": backfill.id})
    context.log.info(wording.headline(step.backfill))
