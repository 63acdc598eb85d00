"""The schedules. Both start switched on."""

from typing import Any

import dagster as dg

from backfill_assets.defs.translator import Translator


def daily_schedule(translator: Translator, job: Any) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=translator.name("daily"),
        description="Takes all that is pending, so one run also makes up for any that were missed.",
        job=job,
        cron_schedule=translator.settings.schedule,
        execution_timezone=translator.settings.timezone,
        run_config=translator.run_config(by="schedule"),
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def drill_schedule(translator: Translator, job: dg.JobDefinition) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=translator.name("monthly_drill"),
        description="Runs the replay drill over all history, on the first of each month.",
        job=job,
        cron_schedule="0 4 1 * *",
        execution_timezone=translator.settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
