"""The replay drill: proof, once a month, that what is published can still be built again from what was delivered."""

import dagster as dg
from pydantic import Field

from backfill_assets.core.days import span
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.steps import working
from backfill_assets.defs.wording import reason
from backfill_assets.project.ranges import parse_period
from backfill_assets.upkeep.drill import drill
from backfill_assets.upkeep.verify import verify

_ABOUT = "Checks every stored file, builds the published days again from raw, and compares. It publishes nothing."


class DrillConfig(dg.Config):
    period: str | None = Field(None, description="Such as 2025-03 or 2025-03-01..2025-03-14. All history, unless set.")


def drill_job(layout: Layout) -> dg.JobDefinition:
    @dg.op(name=layout.name("replay_drill_step"), description=_ABOUT)
    def replay(context: dg.OpExecutionContext, config: DrillConfig) -> None:
        with working(context, layout) as ws:
            period = parse_period(config.period, ws.settings.calendars, ws.settings.limits) if config.period else None
            findings = verify(ws)
            if ws.ledger.head()[0] and not any(each.blocks for each in findings):
                findings += drill(ws, frozenset(span(period.first, period.last)) if period else None)
        for finding in findings:
            (context.log.error if finding.blocks else context.log.info)(reason(finding))
        if problems := [reason(each) for each in findings if each.blocks]:
            raise dg.Failure("\n".join(problems[:5]), allow_retries=False)

    @dg.job(name=layout.name("replay_drill"), description=_ABOUT, executor_def=dg.in_process_executor)
    def job() -> None:
        replay.alias("replay_drill")()

    return job


def drill_schedule(layout: Layout, job: dg.JobDefinition) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=layout.name("monthly_drill"),
        description="Runs the replay drill over all history, on the first of each month.",
        job=job,
        cron_schedule="0 4 1 * *",
        execution_timezone=layout.settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
