"""Temporary folders that hold rows. Each is locked while in use, so an erasure can tell those that a kill left."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ENDING = ".backfill-tmp"


@contextmanager
def temporary_folder(purpose: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(_ENDING, f"backfill-{purpose}-") as folder, _locked(Path(folder), fcntl.LOCK_SH):
        yield Path(folder)


def remove_abandoned() -> None:
    """Those of any project, since nothing reads them again."""
    for folder in Path(tempfile.gettempdir()).glob(f"backfill-*{_ENDING}"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if any(folder.iterdir()):  # An empty one may be about to be locked.
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
