"""All that Dagster knows of one project."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import dagster as dg

from backfill_assets.defs.assets import backfill_assets
from backfill_assets.defs.automation import (
    daily_run,
    daily_schedule,
    lost_retries_sensor,
    new_files_sensor,
    stopped_backfills_sensor,
)
from backfill_assets.defs.drills import drill_job, drill_schedule
from backfill_assets.defs.jobs import decision_jobs
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.resources import SharedWarehouse, Warehouse
from backfill_assets.defs.specs import consumer_specs
from backfill_assets.defs.team import catch_up_definitions
from backfill_assets.errors import UsageError, suggest
from backfill_assets.workspace import Workspace


def build_definitions(
    project_dir: Path | str, key_prefix: str | None, upstream: Mapping[str, Sequence[dg.AssetKey | str]]
) -> dg.Definitions:
    with Workspace.open(project_dir) as ws:
        layout = Layout.of(ws, key_prefix)
        kind = Warehouse if ws.ledger.is_embedded else SharedWarehouse
        warehouse = kind(database=str(ws.warehouse), timezone=ws.settings.timezone)
    for source in upstream.keys() - layout.settings.sources.keys():
        raise UsageError(
            f"`upstream` names {source}, which is not a source. {suggest(source, layout.settings.sources)}"
        )
    daily, drill = daily_run(layout), drill_job(layout)
    jobs = [daily, drill, *decision_jobs(layout)]
    lost_retries = lost_retries_sensor(layout, {job.name for job in jobs})
    own = dg.Definitions(
        assets=[backfill_assets(layout, upstream), *consumer_specs(layout)],
        jobs=jobs,
        schedules=[daily_schedule(layout, daily), drill_schedule(layout, drill)],
        sensors=[new_files_sensor(layout, daily), stopped_backfills_sensor(layout), lost_retries],
        resources={layout.name("warehouse"): warehouse},
    )
    return dg.Definitions.merge(own, catch_up_definitions(layout))
