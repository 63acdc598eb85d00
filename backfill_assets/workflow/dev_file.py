"""`dev.duckdb`: the last scratch run's tables. What it built is kept in `.backfill/dev`; the rest is read in place."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.graph import Graph
from backfill_assets.ledger import locks, releases, versions
from backfill_assets.project.loader import Project
from backfill_assets.publish.duckdb_file import DuckDBFile
from backfill_assets.publish.former_names import with_former_names
from backfill_assets.workspace import Workspace

NAME = "dev.duckdb"


@contextmanager
def scratch(ws: Workspace) -> Iterator[Workspace]:
    """A scratch copy whose files outlast it. The last result goes first, so that it never passes for this one."""
    project = ws.project
    with locks.file_lock(project.state_folder / "locks" / "dev"):
        remove(project)
        with ws.scratch(project.state_folder / "dev") as copy:
            versions.reuse_only_published(copy.ledger)
            yield copy


def remove(project: Project) -> None:
    if _is_ours(path := project.root / NAME):
        path.unlink()
    shutil.rmtree(project.state_folder / "dev", ignore_errors=True)


def write(copy: Workspace, backfill: Backfill | None) -> str:
    """Show a scratch backfill's candidate, or with none the live release. Returns what a person should know."""
    path, live = copy.project.root / NAME, copy.release()
    if path.exists():  # dbt's own database often has this name
        return f"{NAME} was not written: another program's file has that name. Move it away to query the result."
    if backfill and not backfill.change:
        return f"{NAME} was not written, as nothing was built."
    if backfill and backfill.request.mode == "preview":  # its tables would mix the old logic with the new
        return f"{NAME} was not written, as a preview builds only a part. Leave out --trial, --select and --where."
    snapshot = releases.snapshot_of(copy.ledger, backfill.change) if backfill and backfill.change else live.snapshot
    graph = Graph(snapshot.recipe)
    # A table that lacks days would give wrong sums, with no sign of it.
    partial = graph.downstream(table for table, days in snapshot.tables.items() if graph.days(table) - days.keys())
    snapshot = replace(snapshot, tables={name: days for name, days in snapshot.tables.items() if name not in partial})
    shown = with_former_names(copy.project, copy.ledger, copy.today, snapshot, live.number)
    DuckDBFile(copy.project, copy.ledger, copy.engine, path).show(shown, live, mark="")
    lacking = f" It leaves out {', '.join(sorted(partial))}, which did not get every day." if partial else ""
    return f"Query the result in {path}.{lacking}"


def _is_ours(path: Path) -> bool:
    if not path.exists():
        return False
    import duckdb

    try:
        with sql.connect() as db:
            sql.use_published(db, path, "dev")
            db.execute("FROM ops.backfill_runs LIMIT 0")
    except duckdb.Error:
        return False
    return True
