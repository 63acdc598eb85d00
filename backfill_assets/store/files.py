"""The store: write-once files, named by paths relative to it."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_SYNCS = 8
"""Syncs that wait together share one write to the disk's journal."""


def sha256(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Store:
    """A file counts once the ledger names it, so nothing is renamed and a half-written file is only litter."""

    def __init__(self, root: Path, beneath: "Store | None" = None) -> None:
        self.root = root
        self._beneath = beneath  # a scratch store reads through to the production one

    @property
    def roots(self) -> list[Path]:
        """The folders that its files are read from."""
        return [self.root, *(self._beneath.roots if self._beneath else ())]

    def new(self, folder: str, suffix: str = "") -> Path:
        """Somewhere unused to write a file, or a folder of files."""
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        return self.root / folder / f"{secrets.token_hex(8)}{suffix}"

    def keep(self, paths: list[Path], hashes: list[str] | None = None) -> dict[str, str]:
        """Make written files durable. Returns each one's name in the store, with its SHA-256."""
        names = [str(path).removeprefix(f"{self.root}/") for path in paths]
        folders = {name[:n] for name in names for n, letter in enumerate(name) if letter == "/"}
        above = [self.root, self.root.parent] if paths else []
        with ThreadPoolExecutor(_SYNCS) as pool:
            list(pool.map(sync, [*paths, *(self.root / folder for folder in folders), *above]))
            return dict(zip(names, hashes or pool.map(sha256, paths), strict=True))

    def path(self, name: str) -> Path:
        """Where DuckDB can read a stored file."""
        return Path(self.paths([name])[0])

    def paths(self, names: Iterable[str]) -> list[str]:
        """Ask for many at once: a store in a bucket then fetches them in parallel."""
        if not self._beneath:
            root = str(self.root)
            return [f"{root}/{name}" for name in names]
        names = list(names)
        absent = [name for name in names if not (self.root / name).exists()]
        beneath = dict(zip(absent, self._beneath.paths(absent), strict=True))
        return [beneath.get(name, f"{self.root}/{name}") for name in names]

    def is_intact(self, name: str, expected: str) -> bool:
        """Whether a file still has its SHA-256. Raises FileNotFoundError if it is gone."""
        return sha256(self.path(name)) == expected

    def listing(self) -> Iterator[tuple[str, int]]:
        """Every file's name and size."""
        for path in self.root.rglob("*"):
            if path.is_file():
                yield path.relative_to(self.root).as_posix(), path.stat().st_size

    def remove(self, name: str) -> None:
        path = self.root / name
        path.unlink(missing_ok=True)
        for folder in path.parents:
            if folder == self.root or any(folder.iterdir()):
                break
            folder.rmdir()
