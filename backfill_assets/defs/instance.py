"""The project's lasting Dagster instance, which the command line and the UI share."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

from backfill_assets.core.values import digest
from backfill_assets.defs.backfills import BACKFILL_TAG
from backfill_assets.errors import UsageError
from backfill_assets.ledger.locks import file_lock
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Settings
from backfill_assets.project.team import require

TESTED_VERSIONS = ("1.13.27", "1.13.35")
"""The versions of Dagster on which the tests of `private/` pass."""

_HEADER = "# Written by backfill, which replaces it. To choose these settings yourself, set DAGSTER_HOME.\n"
_QUIET = {"telemetry": {"enabled": False}, "nux": {"enabled": False}}
_POSTGRES_URL = "BACKFILL_DAGSTER_POSTGRES_URL"
_PRIVATE = "backfill_assets.defs.private"


def uses_private_api() -> bool:
    return dg.__version__ in TESTED_VERSIONS and os.environ.get("BACKFILL_DAGSTER_API") != "public"


def set_run_environment(project: Project) -> None:
    """For the code servers, daemons and runs that this process starts."""
    os.environ["BACKFILL_PROJECT"] = str(project.root)
    if project.settings.dagster.postgres_url_env or "DAGSTER_HOME" in os.environ:
        # In PostgreSQL an event can commit after later ones, and the backfill daemon would have read past it.
        os.environ.setdefault("ASSET_BACKFILL_CURSOR_OFFSET", "5000")
    if uses_private_api():  # A new run's planned events, one for each table and day, then come as a batch.
        os.environ["DAGSTER_EVENT_BATCH_SIZE"] = "2000"


def project_instance(project: Project) -> dg.DagsterInstance:
    return open_instance(project.root, project.settings.dagster.postgres_url_env, project.settings)


def open_instance(
    project_dir: Path, postgres_url_env: str | None = None, project: Settings | None = None
) -> dg.DagsterInstance:
    """The instance in `DAGSTER_HOME` if that is set, or else the project's own, which is made on first use.

    The project's own keeps its history in SQLite, or in PostgreSQL at the URL in the variable `postgres_url_env`.
    Its runs go to Celery workers if the `project`'s settings name a broker.
    """
    home = own_home(project_dir)
    chosen = Path(os.environ.get("DAGSTER_HOME") or home).expanduser().resolve()
    if chosen != home.resolve():
        if not chosen.is_dir():
            raise UsageError(f"DAGSTER_HOME is {chosen}, which is not a folder. Create it, or unset DAGSTER_HOME.")
        return dg.DagsterInstance.local_temp(str(chosen), _QUIET)  # Given a folder, it lasts.

    home = _fit_for_urls(home)
    file = home / "dagster.yaml"
    settings = _settings(home, postgres_url_env) | (_workers(project) if project else {})
    text = _HEADER + yaml.safe_dump(settings, sort_keys=False)
    # Dagster cannot create its tables from two processes at once. The file comes last, and so says that they exist.
    with file_lock(home / "setup.lock"):
        if file.is_file() and file.read_text() == text:
            return dg.DagsterInstance.from_config(str(home))
        draft = home / "dagster.yaml.new"
        draft.write_text(text)
        instance = dg.DagsterInstance.from_config(str(home), draft.name)
        draft.replace(file)
        return instance


def own_home(project_dir: Path) -> Path:
    return project_dir.resolve() / ".backfill" / "dagster"


def _fit_for_urls(home: Path) -> Path:
    """The folder, or a link to it. Dagster puts its path in SQLite's URLs as it is, where `%20` and `?` are syntax."""
    if not re.search(r"%[0-9A-Fa-f]{2}|\?", str(home)):
        return home
    link = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "backfill-assets", digest(str(home)))
    for folder in (home, link.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(home)
    return link


def _settings(home: Path, postgres_url_env: str | None) -> dict[str, Any]:
    settings: dict[str, Any] = {
        **_QUIET,
        # Backfills can take only half of the slots, so the schedule and decisions never queue behind them.
        "concurrency": {
            "runs": {"max_concurrent_runs": 4, "tag_concurrency_limits": [{"key": BACKFILL_TAG, "limit": 2}]}
        },
        "run_coordinator": _class("dagster", "QueuedRunCoordinator", dequeue_interval_seconds=1),
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 10, "cancel_timeout_seconds": 60},
        "python_logs": {"python_log_level": "INFO"},  # Or each run prints all its events where the server was started.
        "retention": {"sensor": {"purge_after_days": {"skipped": 7}}},
    }
    if postgres_url_env:
        settings |= _postgres_storage(postgres_url_env)
    if uses_private_api():  # These keep the same files and tables as Dagster's own classes.
        settings["run_launcher"] = _class(f"{_PRIVATE}.launcher", "ForkingLauncher")
        if postgres_url_env:
            settings["event_log_storage"] |= {"module": f"{_PRIVATE}.postgres", "class": "PostgresEventLog"}
        else:
            folder = str(home / "history" / "runs")
            settings["event_log_storage"] = _class(f"{_PRIVATE}.storage", "SqliteEventLog", base_dir=folder)
    return settings


def queue_name(project: Settings, queue: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]', '_', project.name)}.{queue}"


def _workers(project: Settings) -> dict[str, Any]:
    if not (variable := project.team.broker_url_env):
        return {}
    require("dagster_celery", "team")
    chunks, broker = project.team.backfill_slots, {"env": variable}
    queues = {"default_queue": queue_name(project, "daily"), "backfill_queue": queue_name(project, "backfills")}
    limits = {"max_concurrent_runs": chunks + 2, "tag_concurrency_limits": [{"key": BACKFILL_TAG, "limit": chunks}]}
    timeouts = {"start_timeout_seconds": 600, "cancel_timeout_seconds": 60}
    return {
        "run_launcher": _class(f"{_PRIVATE}.celery", "TwoQueueLauncher", broker=broker, backend=dict(broker), **queues),
        "concurrency": {"runs": limits},
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 10, "max_resume_run_attempts": 0, **timeouts},
        # A run whose worker died is started again. One that the gate failed is not.
        "run_retries": {"enabled": True, "max_retries": 3, "retry_on_asset_or_op_failure": False},
    }


def _postgres_storage(url_env: str) -> dict[str, Any]:
    """The URL may hold a password, so it goes to Dagster's processes in a variable and never into the file."""
    if not (url := os.environ.get(url_env)):
        raise UsageError(f"{url_env} is not set. Set it to the PostgreSQL URL for Dagster's history.")
    # SQLAlchemy 2.1 reads a bare `postgresql://` as psycopg 3, but dagster-postgres brings psycopg2.
    os.environ[_POSTGRES_URL] = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql+psycopg2://", url)
    config = {"postgres_url": {"env": _POSTGRES_URL}}
    return {
        "run_storage": _class("dagster_postgres", "PostgresRunStorage", **config),
        "schedule_storage": _class("dagster_postgres", "PostgresScheduleStorage", **config),
        "event_log_storage": _class("dagster_postgres", "PostgresEventLogStorage", **config),
    }


def _class(module: str, name: str, **config: Any) -> dict[str, Any]:
    return {"module": module, "class": name, "config": config}
