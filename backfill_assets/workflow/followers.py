"""Having the publish targets catch up with the ledger."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.releases import Release, Snapshot
from backfill_assets.core.values import digest
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import backfills, erasures, events, inventory, releases
from backfill_assets.ledger.database import FILE, Ledger
from backfill_assets.publish.duckdb_file import DuckDBFile
from backfill_assets.publish.former_names import asked_for, with_former_names
from backfill_assets.publish.iceberg.target import IcebergTarget
from backfill_assets.publish.target import Target
from backfill_assets.store.temporary import remove_abandoned
from backfill_assets.workflow import dev_file
from backfill_assets.workspace import Workspace

_KEEP = "keep-warehouse"
_Shown = Callable[[Ledger, Release], Snapshot]
"""What a target should show, given the live release."""


def catch_up(ws: Workspace) -> list[str]:
    """Bring every target up to the ledger. Returns a note for each that could not be reached."""
    notes = []
    _forget_erased(ws)
    for target, shown in _targets(ws):
        try:
            if target.shows() != _mark(ws):
                with target.locked():
                    mark, live = _mark(ws), ws.release()
                    if target.shows() != mark:
                        snapshot = with_former_names(
                            ws.project, ws.ledger, ws.today, shown(ws.ledger, live), live.number
                        )
                        target.show(snapshot, live, mark)
                        _note_shown(ws, target, live.number)
        except BackfillError as error:
            notes.append(f"{target.name} is behind: {error} Any command tries again.")
    return notes


def compact(ws: Workspace) -> list[str]:
    """Compact the settled days for `warehouse.duckdb`, if this machine keeps one. Returns a note if that failed."""
    import duckdb

    if ws.is_scratch or not ws.warehouse.exists():
        return []
    try:
        with ws.writing():
            warehouse_file(ws).compact(ws.release().tables, ws.today - timedelta(ws.settings.history.settle_days))
    except (BackfillError, OSError, duckdb.Error) as error:
        return [f"Small files were not compacted, which only leaves queries slower: {sql.cause(error)}"]
    return []


def behind(ws: Workspace) -> list[str]:
    """The names of the targets that do not show the ledger's present state, or cannot say."""
    mark, names = _mark(ws), []
    for target, _ in _targets(ws):
        with suppress(BackfillError):
            if target.shows() == mark:
                continue
        names.append(target.name)
    return names


def last_shown(ws: Workspace, name: str) -> int | None:
    """The release that this machine last gave a target. One that cannot be reached cannot be asked."""
    with suppress(FileNotFoundError, ValueError):
        return int(_shown_note(ws, name).read_text())
    return None


def keep_warehouse_here(ws: Workspace) -> None:
    """Have this machine keep `warehouse.duckdb` up to date from now on, though the store is in a bucket."""
    (ws.project.state_folder / _KEEP).touch()


def warehouse_file(ws: Workspace, *, is_canary: bool = False) -> DuckDBFile:
    path = ws.warehouse.with_name("canary.duckdb") if is_canary else ws.warehouse
    return DuckDBFile(ws.project, ws.ledger, ws.engine, path)


def iceberg(ws: Workspace) -> IcebergTarget | None:
    settings = None if ws.is_scratch else ws.settings.publish.iceberg
    return IcebergTarget(ws.project, ws.ledger, ws.engine, settings, ws.today) if settings else None


def _note_shown(ws: Workspace, target: Target, release: int) -> None:
    if not isinstance(target, DuckDBFile):
        _shown_note(ws, target.name).write_text(str(release))


def _shown_note(ws: Workspace, name: str) -> Path:
    return ws.project.state_folder / f"shown-{digest(name)}"


def _forget_erased(ws: Workspace) -> None:
    """Each machine removes what it made or fetched for itself before an erasure, once it learns of that."""
    root, note = ws.project.root, ws.project.state_folder / "last-erasure"
    last = 0 if ws.is_scratch else events.last_id(ws.ledger, "erased")
    if not last or (note.exists() and note.read_text() == str(last)):
        return
    stale = [*root.glob("report-b[0-9]*.html"), root / "warehouse.duckdb.new", root / "canary.duckdb.new"]
    if not ws.ledger.is_embedded:  # `team move` leaves the old ledger behind.
        stale += ws.project.state_folder.glob(f"{FILE}*")
    if ws.settings.team.store_url_env:
        named = {ws.store.root / name for name in inventory.stored_files(ws.ledger)}
        stale += [path for path in ws.store.root.rglob("*") if path.is_file() and path not in named]
    erased_at = datetime.fromisoformat(erasures.certificates(ws.ledger)[-1].at).timestamp()
    for path in stale:
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < erased_at:  # A newer one may be a build's, and not named yet.
                path.unlink()
    dev_file.remove(ws.project)
    remove_abandoned()
    for is_canary in (False, True):  # Or it would copy parts of itself.
        warehouse_file(ws, is_canary=is_canary).forget()
    note.write_text(str(last))


def _configured(ws: Workspace, *, is_canary: bool) -> Iterator[Target]:
    """The targets that the project asks for. Each but Iceberg has a twin for the canary."""
    team = ws.settings.team
    # The file needs a copy of the whole release, which a worker or a laptop should not fetch unasked.
    if not team.store_url_env or ws.warehouse.exists() or (ws.project.state_folder / _KEEP).exists():
        yield warehouse_file(ws, is_canary=is_canary)
    if team.publish_url_env:
        from backfill_assets.publish.postgres import PostgresTarget

        yield PostgresTarget(ws.project, ws.ledger, ws.engine, team.publish_url_env, "canary_" if is_canary else "")
    if not is_canary and (lake := iceberg(ws)):
        yield lake


def _targets(ws: Workspace) -> Iterator[tuple[Target, _Shown]]:
    if ws.ledger.head()[0] and not ws.is_scratch:
        yield from ((target, lambda _, live: live.snapshot) for target in _configured(ws, is_canary=False))
        if any(consumer.canary for consumer in ws.settings.consumers.values()) or events.log(ws.ledger, ["canary"]):
            yield from ((target, _canary) for target in _configured(ws, is_canary=True))


def _canary(ledger: Ledger, live: Release) -> Snapshot:
    """The candidate last sent to the canary, while it is held. At other times, the live release."""
    sent = events.log(ledger, ["canary"])
    backfill = backfills.get(ledger, sent[-1].backfill or 0) if sent else None
    if backfill and backfill.state == "held" and backfill.change:
        return releases.snapshot_of(ledger, backfill.change)
    return live.snapshot


def _mark(ws: Workspace) -> str:
    """Changes whenever readers should see something else. It has a time, as a restored ledger reuses its numbers."""
    live = ws.release()
    mark = f"{live.number}.{live.summary.published_at}.{events.last_id(ws.ledger)}.{backfills.checksum(ws.ledger)}"
    names = asked_for(ws.project, ws.today)
    return f"{mark}.{digest(names, sorted(ws.settings.former_names))}" if names else mark
