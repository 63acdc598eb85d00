"""Named locks that end with their process, so a crash never leaves one behind."""

import fcntl
import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from backfill_assets.errors import UnavailableError


@contextmanager
def file_lock(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Yields whether it was free, if told not to wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as handle:
        try:
            fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            taken = True
        except BlockingIOError:
            taken = False
        yield taken


class AdvisoryLocks(threading.local):
    """PostgreSQL's locks, each held by a session of its own.

    Unlike a file lock, one can end while its holder lives on, as when the server restarts. Another process may then
    take it, so the holder must write nothing more: `check` comes before every commit.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._held: list[sa.Connection] = []

    @contextmanager
    def hold(self, name: str, *, shared: bool, wait: bool) -> Iterator[bool]:
        take = getattr(sa.func, f"pg_{'' if wait else 'try_'}advisory_lock{'_shared' if shared else ''}")
        key = sa.cast(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True), sa.BigInteger)
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as session:
            self._held.append(session)
            try:
                yield session.scalar(sa.select(take(key))) is not False
            finally:
                self._held.remove(session)
                try:
                    session.execute(sa.select(sa.func.pg_advisory_unlock_all()))
                except sa.exc.SQLAlchemyError:
                    session.invalidate()  # A session that may still hold it must not go back to the pool.

    def check(self) -> None:
        """Raise if a lock that this thread took has been lost."""
        for session in self._held:
            with suppress(sa.exc.SQLAlchemyError):
                if not session.invalidated:  # It would connect again, without the lock.
                    session.exec_driver_sql("SELECT 1")
                    continue
            raise UnavailableError(
                "The connection to the ledger broke, and this command's locks ended with it, so it stopped. "
                "Nothing was lost. Run it again: what it built is reused."
            )
