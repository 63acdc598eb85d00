"""`--against`: a checkout's files, with a throw-away copy of production's ledger over production's stored files.

Production is only read, so not even a lock is taken there. That is safe because no published file is ever freed.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path

from backfill_assets.errors import UsageError
from backfill_assets.ledger import postgres, snapshots, versions
from backfill_assets.ledger.database import FILE, MOVED, Ledger
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.project.loader import Project, load
from backfill_assets.store.files import Store
from backfill_assets.store.shared import SharedStore
from backfill_assets.store.temporary import temporary_folder
from backfill_assets.workspace import Workspace, todays_date


@contextmanager
def open_copy(root: Path, against: str, today: date | None) -> Iterator[Workspace]:
    """`against` is production's folder, or its ledger's URL. It may hold a password, so no message repeats it."""
    state = None if "://" in against else _state_folder(against, root)
    project = load(root)
    today = today or todays_date(project.settings)
    project.check_days(today)
    with temporary_folder("against") as folder:
        is_embedded = state is not None and (state / FILE).exists() and not (state / MOVED).exists()
        if state and is_embedded:
            snapshots.copy_embedded(state, folder)
        else:
            snapshots.copy_shared(_team_url(project) if state else _checked_url(against), folder)
        with closing(Ledger(folder)) as ledger:
            if not (live := ledger.head()[0]):
                raise UsageError("Production has no release to compare with. Correct --against, or publish there.")
            versions.reuse_only_published(ledger)
            files = Store(state / "store") if state and is_embedded else _team_store(project, state, ledger)
            tables = StoredRelease(ledger, live).summary.outline.logic
            sources = frozenset(table.removeprefix("raw.") for table in tables if table.startswith("raw."))
            store = Store(folder / "store", beneath=files)
            with Workspace(project, ledger, store, today, is_scratch=True, production_sources=sources) as ws:
                yield ws


def _state_folder(path: str, root: Path) -> Path:
    given = Path(path).expanduser()
    state = (given / ".backfill" if (given / ".backfill").is_dir() else given).resolve()
    if not any((state / name).exists() for name in (FILE, "team-ledger")):
        raise UsageError(
            f"{given if given.is_dir() else 'What --against names'} is no folder with a project's state. "
            "Give production's project folder, or the postgresql:// URL of its ledger."
        )
    if state == (root / ".backfill").resolve():
        raise UsageError("--against names this project's own state. Leave it out, or remove the link to .backfill.")
    return state


def _checked_url(text: str) -> str:
    if text.partition("://")[0].partition("+")[0] not in {"postgresql", "postgres"}:
        raise UsageError("--against takes a folder, or a URL that starts with postgresql://. Give one of those.")
    # After a second @, a part of the password could pass for the host, and be quoted in an error.
    if text.count("@") > 1:
        raise UsageError("The URL of --against has more than one @. In a name or a password, write @ as %40.")
    return postgres.checked(text, "The URL of --against")


def _team_url(project: Project) -> str:
    if not (variable := project.settings.team.ledger_url_env):
        raise UsageError("That project's ledger is in PostgreSQL. Give its URL to --against.")
    return postgres.url_from(variable)


def _team_store(project: Project, state: Path | None, ledger: Ledger) -> Store:
    if state and (state / "team-ledger").exists() and (state / "team-ledger").read_text() != ledger.identity():
        raise UsageError(
            f"{project.settings.team.ledger_url_env} leads to another ledger than that of {state}. Correct it."
        )
    if variable := project.settings.team.store_url_env:
        # Apart from `store`, which belongs to the checkout's own ledger.
        return SharedStore(project.state_folder / "production", variable, ledger)
    if state is None:
        raise UsageError(
            "backfill.yaml names no bucket that has production's files. Set `team.store_url_env`; or, if they are on "
            "a disk, give --against production's folder, and put the URL in the variable of `team.ledger_url_env`."
        )
    return Store(state / "store")
