"""Named locks that end with their process, so a crash never leaves one behind."""

import fcntl
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Engine, func, select


@contextmanager
def file_lock(path: Path, *, shared: bool, wait: bool) -> Iterator[bool]:
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as handle:
        try:
            fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            taken = True
        except BlockingIOError:
            taken = False
        yield taken


@contextmanager
def advisory_lock(engine: Engine, name: str, *, shared: bool, wait: bool) -> Iterator[bool]:
    take = getattr(func, f"pg_{'' if wait else 'try_'}advisory_lock{'_shared' if shared else ''}")
    connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    connection.detach()  # closing it must end the session, and so the lock
    try:
        yield connection.scalar(select(take(zlib.crc32(name.encode())))) is not False
    finally:
        connection.invalidate()
        connection.close()
