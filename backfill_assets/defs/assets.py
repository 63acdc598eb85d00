"""The one step behind every table and `release`.

It is one step because Dagster then starts one process, takes one config, and can run a single day's tables and
`release` together. Nothing here decides anything: the gate reads the ledger, never the state of a run.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from graphlib import TopologicalSorter
from typing import Any, Literal

import dagster as dg
from pydantic import Field

from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.requests import Request
from backfill_assets.core.scopes import condition
from backfill_assets.defs import specs, wording
from backfill_assets.defs.backfills import BACKFILL_TAG, DagsterBackfill
from backfill_assets.defs.events import EventBuilder, run_tags
from backfill_assets.defs.recorder import get_recorder
from backfill_assets.defs.release_checks import ReleaseChecks
from backfill_assets.defs.retries import retried_in_outages
from backfill_assets.defs.steps import failure, record_earlier_commands, report, report_checks, workspace_for
from backfill_assets.defs.translator import Translator
from backfill_assets.errors import UsageError
from backfill_assets.workflow import launches, runs
from backfill_assets.workflow.outcome import Outcome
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
    scope: list[str] = Field([], description="Admit only these rows, such as 'region=emea'. No other row may change.")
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
        return Request.model_validate(self.model_dump() | given | {"scope": tuple(map(condition, self.scope))})


def backfill_assets(translator: Translator, upstream: Mapping[str, Sequence[dg.AssetKey | str]]) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=translator.name("backfill"),
        description="Builds and checks the chosen tables' days, and publishes them if `release` is chosen too.",
        specs=[*specs.table_specs(translator, upstream), specs.release_spec(translator)],
        check_specs=specs.check_specs(translator),
        backfill_policy=dg.BackfillPolicy.multi_run(translator.settings.engine.chunk_days),
        can_subset=True,
    )
    def backfill(context: dg.AssetExecutionContext, config: RequestConfig) -> Iterator[Any]:
        with retried_in_outages(translator.settings), workspace_for(context, translator) as ws:
            yield from _materialize(context, ws, translator, config)
        if len(context.job_def.nodes) > 1:
            parents = {spec.key: [dep.asset_key for dep in spec.deps] for spec in context.assets_def.specs}
            keys = [key for key in TopologicalSorter(parents).static_order() if key in context.selected_asset_keys]
            yield from get_recorder().unblock_downstream(context, keys)
        # The results are recorded day by day. These only tell Dagster that the checks were not forgotten.
        for check in context.selected_asset_check_keys:
            yield dg.Output(None, context.assets_def.get_output_name_for_asset_check_key(check))

    return backfill


def _materialize(
    context: dg.AssetExecutionContext, ws: Workspace, translator: Translator, config: RequestConfig
) -> Iterator[Any]:
    tables = [table for table in translator.tables if translator.key(table) in context.selected_asset_keys]
    publishes = translator.release in context.selected_asset_keys
    if not (tables or publishes):
        raise UsageError("Checks judge a candidate, so they cannot run alone. Materialize their asset instead.")
    partitioned = [table for table in tables if translator.tables[table].is_partitioned]
    days = [date.fromisoformat(day) for day in context.partition_keys] if partitioned else []

    # A launch is a Dagster backfill with all of its runs, or else this run with its re-executions.
    all_keys = map(translator.key, translator.tables)
    parent = DagsterBackfill.behind(context.instance, context.run.tags.get(BACKFILL_TAG, ""), all_keys)
    launch_id = parent.id if parent else context.run.root_run_id or context.run.run_id
    request = config.request(parent.days, parent.title) if parent else config.request(days, None)
    if publishes and not request.days:
        yield from report(context, ws, translator, runs.run(ws, request), "launch" if parent else "daily_run")
        return

    backfill = launches.launch(ws, request, launch_id)
    if tables:
        wanted = {table: days if table in partitioned else [UNPARTITIONED] for table in tables}
        yield from _report_built(context, ws, translator, launches.build_part(ws, backfill, wanted))
    if publishes:
        outcome = launches.finish(ws, backfill)
        if (ended := outcome.results[0].backfill).state in {"rejected", "superseded"}:
            raise UsageError(f"{wording.verdict(ws, translator, ended)} Launch a new one.")
        yield from report(context, ws, translator, outcome, "launch")
    elif not parent:
        launches.interrupted(ws, launch_id, "It was launched without `release`.")


def _report_built(
    context: dg.AssetExecutionContext, ws: Workspace, translator: Translator, outcome: Outcome
) -> Iterator[Any]:
    record_earlier_commands(context, ws, translator)
    builder, [result] = EventBuilder(ws, translator, context.instance, outcome), outcome.results
    yield from get_recorder().record(context, builder.built_days(result))
    if outcome.status in {"held", "failed"}:  # Say on `release` why the backfill will not reach it.
        yield from get_recorder().record(context, [builder.observation(result.backfill)])
        yield from report_checks(context, ReleaseChecks(ws, translator, context.instance, outcome))
        context.instance.add_run_tags(context.run.run_id, run_tags(outcome))
        raise failure(ws, translator, outcome)
    context.instance.add_run_tags(context.run.run_id, {"backfill/id": result.backfill.id})
    context.log.info(f"Backfill {result.backfill.id} is built and checked for these days. `release` publishes it.")
