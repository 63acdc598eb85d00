"""The jobs that schedules and sensors start. Those that a person launches are in `decisions.py`."""

from typing import Any

import dagster as dg
from pydantic import Field

from backfill_assets.core.days import span
from backfill_assets.defs import history, wording
from backfill_assets.defs.recorder import get_recorder
from backfill_assets.defs.steps import workspace_for
from backfill_assets.defs.translator import Translator
from backfill_assets.errors import BackfillError
from backfill_assets.project.ranges import parse_period
from backfill_assets.upkeep.drill import drill
from backfill_assets.upkeep.verify import verify
from backfill_assets.workflow import followers

AHEAD_OF_BACKFILLS = {"dagster/priority": "10"}


def daily_run_job(translator: Translator) -> Any:
    return dg.define_asset_job(
        translator.name("daily_run"),
        dg.AssetSelection.assets(translator.release),
        description="Publishes the new day and all that late data touched. What the gate objects to is set aside.",
        run_tags=AHEAD_OF_BACKFILLS,
        executor_def=dg.in_process_executor,
    )


class DrillConfig(dg.Config):
    period: str | None = Field(None, description="Such as 2025-03 or 2025-03-01..2025-03-14. All history, unless set.")


def replay_drill_job(translator: Translator) -> dg.JobDefinition:
    @dg.op(name=translator.name("replay_drill_step"))
    def replay_drill(context: dg.OpExecutionContext, config: DrillConfig) -> None:
        """Checks every stored file, builds the published days again from raw, and compares. It publishes nothing."""
        with workspace_for(context, translator) as ws:
            period = parse_period(config.period, ws.settings.calendars, ws.settings.limits) if config.period else None
            findings = verify(ws)
            if ws.ledger.head()[0] and not any(finding.blocks for finding in findings):
                findings += drill(ws, frozenset(span(period.first, period.last)) if period else None)
        for finding in findings:
            context.log.log("ERROR" if finding.blocks else "INFO", wording.reason(finding))
        if problems := [wording.reason(finding) for finding in findings if finding.blocks]:
            raise get_recorder().failure("\n".join(problems[:5]))

    return single_op_job(translator.name("replay_drill"), replay_drill, alias="replay_drill")


def record_commands_job(translator: Translator) -> dg.JobDefinition:
    @dg.op(name=translator.name("record_commands_step"))
    def record_commands(context: dg.OpExecutionContext) -> None:
        """Adds a run for each command of the command line that this instance does not show yet."""
        with translator.open_workspace() as ws:
            history.catch_up(ws, context.instance, translator.prefix)

    return single_op_job(translator.name("record_commands"), record_commands, run_tags=AHEAD_OF_BACKFILLS)


def sync_job(translator: Translator) -> dg.JobDefinition:
    @dg.op(name=translator.name("sync_step"))
    def sync(context: dg.OpExecutionContext) -> None:
        """Bring what readers see up to the ledger, or say why it is behind."""
        with workspace_for(context, translator) as ws:
            if notes := followers.catch_up(ws):
                raise BackfillError("\n".join(notes))

    return single_op_job(translator.name("sync"), sync, run_tags=AHEAD_OF_BACKFILLS)


def single_op_job(name: str, op: dg.OpDefinition, alias: str | None = None, **options: Any) -> dg.JobDefinition:
    """`alias` is the op's name in run config, which does not change with the key prefix."""

    @dg.job(name=name, description=op.description, executor_def=dg.in_process_executor, **options)
    def job() -> None:
        op.alias(alias or op.name)()

    return job
