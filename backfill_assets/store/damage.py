"""Telling a damaged stored file from the other causes of an error."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from backfill_assets.core.versions import Version
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import inventory
from backfill_assets.ledger.database import Ledger
from backfill_assets.store.files import Store, sha256


class DamageError(BackfillError):
    """A stored file is not as it was written."""

    def __init__(self, name: str) -> None:
        super().__init__(f"The stored file {name} is damaged or missing. Run `backfill verify --repair`.")


def require_intact(store: Store, name: str, expected: str) -> None:
    """Judges the copy that is read, which for a store in a bucket is the cached one."""
    try:
        if sha256(store.path(name)) != expected:
            raise DamageError(name)
    except FileNotFoundError:
        raise DamageError(name) from None


def are_intact(store: Store, versions: Iterable[Version]) -> bool:
    """Whether these versions' files are as they were written. Parquet can be damaged and still read."""
    files = {name: expected for version in versions for name, expected in version.detail.get("files", {}).items()}
    try:
        return [sha256(Path(path)) for path in store.paths(files)] == list(files.values())
    except FileNotFoundError:
        return False


def raise_if_behind(error: BaseException, store: Store, ledger: Ledger) -> None:
    """Raises `DamageError` if DuckDB failed on a stored file that is not as it was written."""
    duckdb = sys.modules.get("duckdb")
    failure = next((cause for cause in _causes(error) if duckdb and isinstance(cause, duckdb.Error)), None)
    if not (duckdb and failure):
        return
    # Damage inside a page gives an error that names no file. Only then is it worth hashing them all.
    is_nameless = type(failure) is duckdb.Error or (
        failure is error and isinstance(error, duckdb.InvalidInputException)
    )
    if ".parquet" not in str(failure) and not is_nameless:
        return
    files = [file for file in inventory.stored_files(ledger).values() if file.kind != "original"]
    named = [file for file in files if file.name in str(failure)]
    for file in named or (file for file in files if is_nameless and (store.root / file.name).exists()):
        require_intact(store, file.name, file.sha256)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__
