"""Taking remnants out of Dagster's history. It has no API that edits an event, so its tables are edited as JSON."""

import base64
import json
import os
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from backfill_assets.core.remnants import Remnants
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import postgres
from backfill_assets.ledger.compacting import compact
from backfill_assets.workspace import Workspace

_COLUMNS = {
    "event_logs": "event",
    "asset_keys": "last_materialization",
    "asset_check_executions": "evaluation_event",
    "job_ticks": "tick_body",
    "runs": "run_body",
    "bulk_actions": "body",
}
_TEXT_KEYS = {
    "description", "message", "user_message", "md_str", "text", "stack", "skip_reason",
    "reason", "note", "title", "scope",
}  # fmt: skip
_CHART = re.compile(r"data:image/svg\+xml;base64,([\w+/=]+)")
_LEGEND_LENGTH = 14


def scrub(ws: Workspace, values: Sequence[str], days: Sequence[str]) -> None:
    """Sample rows of those days go too, whoever's they are."""
    # A chart's legend cuts a long name short.
    remnants, in_charts = Remnants(values), Remnants(value[:_LEGEND_LENGTH] for value in values)
    homes = {ws.project.state_folder / "dagster", *map(Path, filter(None, [os.environ.get("DAGSTER_HOME")]))}
    try:
        with ws.ledger.lock("dagster-history"):
            for engine in _databases(ws, homes):
                is_changed = _scrub_tables(engine, _Edit(remnants, in_charts, set(days)))
                if is_changed or _has_traces(engine, values):
                    compact(engine)
                engine.dispose()
            for log in (log for home in homes for kind in ("out", "err") for log in home.glob(f"storage/**/*.{kind}")):
                text = log.read_text(errors="surrogateescape")
                if (scrubbed := remnants.scrub(text)) != text:
                    log.write_text(scrubbed, errors="surrogateescape")
    except sa.exc.OperationalError as error:
        raise BackfillError(f"Dagster's history could not be edited ({str(error.orig).strip()}).") from None


class _Edit:
    def __init__(self, remnants: Remnants, in_charts: Remnants, days: Container[str]) -> None:
        self._remnants, self._in_charts, self._days = remnants, in_charts, days

    def __call__(self, value: Any, is_text: bool = False) -> Any:
        if isinstance(value, list):
            return [self(item, is_text) for item in value]
        if isinstance(value, dict):
            edited = {key: self(item, is_text or key in _TEXT_KEYS) for key, item in value.items()}
            is_reached = value.get("partition") is None or value["partition"] in self._days
            if value.get("__class__") == "AssetCheckEvaluation" and is_reached:
                edited["metadata"] = {label: entry for label, entry in edited["metadata"].items() if label != "samples"}
            return edited
        if not (is_text and isinstance(value, str)):
            return value
        parts = _CHART.split(value)
        for n, part in enumerate(parts):
            if n % 2 == 0:
                parts[n] = self._remnants.scrub(part)
            elif self._in_charts.found_in(chart := _words_of(part)) or self._remnants.found_in(chart):
                parts[n] = ""
            else:
                parts[n] = f"data:image/svg+xml;base64,{part}"
        return "".join(parts)


def _words_of(chart: str) -> str:
    return " ".join(re.findall(r">([^<]+)</(?:text|title|desc)>", base64.b64decode(chart).decode(errors="replace")))


def _databases(ws: Workspace, homes: set[Path]) -> Iterator[sa.Engine]:
    for home in homes:
        for file in sorted([*home.glob("history/**/*.db"), *home.glob("schedules/*.db")]):
            yield sa.create_engine(sa.URL.create("sqlite", database=str(file)), connect_args={"timeout": 60})
    if variable := ws.settings.dagster.postgres_url_env:
        yield sa.create_engine(postgres.url_from(variable))


def _scrub_tables(engine: sa.Engine, edit: _Edit) -> bool:
    changes = []
    with engine.connect() as connection:
        for name in _COLUMNS.keys() & sa.inspect(connection).get_table_names():
            table = sa.table(name, sa.column("id"), sa.column(_COLUMNS[name]))
            for id, text in connection.execution_options(yield_per=2000).execute(sa.select(table)):
                if text and (new := edit(old := json.loads(text))) != old:
                    changes.append(table.update().where(table.c.id == id).values({_COLUMNS[name]: json.dumps(new)}))
    with engine.begin() as transaction:
        for change in changes:
            transaction.execute(change)
    return bool(changes)


def _has_traces(engine: sa.Engine, values: Sequence[str]) -> bool:
    """Whether a SQLite file still has a value where a row used to be."""
    if engine.dialect.name != "sqlite":
        return False
    files = [Path(f"{engine.url.database}{suffix}") for suffix in ("", "-wal")]
    stored = b"".join(file.read_bytes() for file in files if file.exists())
    words = (max(re.findall(r"[A-Za-z0-9]+", value), key=len, default="") for value in values)
    return any(word.encode() in stored for word in words)
