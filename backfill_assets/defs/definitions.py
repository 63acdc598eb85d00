"""All that Dagster knows of one project."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import dagster as dg

from backfill_assets.defs import assets, decisions, jobs, schedules, sensors, specs
from backfill_assets.defs.resources import SharedWarehouse, Warehouse
from backfill_assets.defs.translator import Translator
from backfill_assets.errors import UsageError, suggest
from backfill_assets.workspace import Workspace


def definitions(
    project_dir: Path | str,
    *,
    key_prefix: str | None = None,
    upstream: Mapping[str, Sequence[dg.AssetKey | str]] | None = None,
) -> dg.Definitions:
    """A project's assets, checks, jobs, schedules, sensors and `warehouse` resource, for `Definitions.merge`.

    `key_prefix` goes before every asset key and name, in place of `dagster.key_prefix` in `backfill.yaml`.
    `upstream` maps a source's name to the assets of yours that deliver its files.
    """
    with Workspace.open(project_dir) as ws:
        translator, settings = Translator.of(ws, key_prefix), ws.settings
        resource = Warehouse if ws.ledger.is_embedded else SharedWarehouse
        warehouse = resource(database=str(ws.warehouse), timezone=settings.timezone)
    for source in upstream or {}:
        if source not in settings.sources:
            raise UsageError(f"`upstream` names {source}, which is not a source. {suggest(source, settings.sources)}")

    daily_run, replay_drill = jobs.daily_run_job(translator), jobs.replay_drill_job(translator)
    record_commands = jobs.record_commands_job(translator)
    all_jobs = [daily_run, replay_drill, record_commands, *decisions.decision_jobs(translator)]
    all_sensors = [
        sensors.new_files_sensor(translator, daily_run),
        sensors.unrecorded_commands_sensor(translator, record_commands),
        sensors.stopped_backfills_sensor(translator),
        sensors.release_status_sensor(translator),
    ]
    if settings.team.publish_url_env or settings.publish.iceberg:
        all_jobs.append(sync := jobs.sync_job(translator))
        all_sensors.append(sensors.target_behind_sensor(translator, sync))
    return dg.Definitions(
        assets=[assets.backfill_assets(translator, upstream or {}), *specs.consumer_specs(translator)],
        jobs=all_jobs,
        schedules=[schedules.daily_schedule(translator, daily_run), schedules.drill_schedule(translator, replay_drill)],
        sensors=[*all_sensors, sensors.lost_retries_sensor(translator, {job.name for job in all_jobs})],
        resources={translator.name("warehouse"): warehouse},
    )
