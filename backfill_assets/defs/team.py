"""What `backfill team` does in Dagster: it runs Celery workers, and moves the history to PostgreSQL."""

import os
from pathlib import Path

from backfill_assets.defs.instance import own_home, project_instance, queue_name, set_run_environment
from backfill_assets.errors import UsageError
from backfill_assets.project.loader import Project
from backfill_assets.project.team import require, url_in


def work(project: Project, queue: str, slots: int, name: str) -> None:
    """Run a Celery worker in this process, until it is told to stop."""
    if not (variable := project.settings.team.broker_url_env):
        raise UsageError("This project has no queue. Set `team.broker_url_env` in backfill.yaml.")
    require("dagster_celery", "team")
    from backfill_assets.defs.private.celery import run_worker

    broker = url_in(variable, "redis", "rediss")
    with project_instance(project) as instance:
        os.environ["DAGSTER_HOME"] = instance.root_directory
    set_run_environment(project)
    run_worker(broker, queue_name(project.settings, queue), slots, name)


def move_history(project: Project) -> int:
    """Copy the project's own Dagster history from SQLite to PostgreSQL. Returns how many runs were copied."""
    from backfill_assets.defs.private.moving import copy_history

    with project_instance(project) as instance:
        home = Path(instance.root_directory)
        return copy_history(home, instance) if home.resolve() == own_home(project.root).resolve() else 0
