"""Holding a pull to its time limits, whatever it is stuck in.

Not every driver has timeouts, and a call into one cannot be interrupted. So the pull runs in a thread of its own,
and the caller waits for that thread only until the nearest deadline.
"""

import asyncio
import ctypes
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from backfill_assets.errors import BackfillError

T = TypeVar("T")
_LOOK_SECONDS = 0.1


class NoAnswer(BackfillError, TimeoutError):
    """A server was silent. The request may be tried again."""


class TookTooLong(BackfillError):
    """A window has used up its time."""


class _Abandoned(BaseException):
    """Raised in a thread that nobody waits for. `except Exception` in a pull function does not catch it."""


@dataclass(frozen=True)
class Deadline:
    at: float
    error: BackfillError

    @classmethod
    def after(cls, seconds: int, error: BackfillError) -> "Deadline":
        return cls(time.monotonic() + seconds, error)


class Watch:
    """Keeps one thread for all of a source's windows, as a function may keep a connection that is tied to it."""

    def __init__(self) -> None:
        self._worker: _Worker | None = None
        self._step: Deadline | None = None

    def run(self, work: Callable[[], T], deadline: Deadline) -> T:
        if not self._worker:
            self._worker, self._step = _Worker(), None
        result = self._worker.submit(work)
        try:
            while not futures.wait([result], _LOOK_SECONDS).done:
                for due in (deadline, self._step):
                    if due and time.monotonic() > due.at:
                        raise due.error
        except BaseException:
            self._worker.interrupt()
            self.close()
            raise
        return result.result()

    @contextmanager
    def step(self, deadline: Deadline) -> Iterator[None]:
        """Around a part of the work that has a nearer deadline."""
        self._step = deadline
        try:
            yield
        finally:
            if self._step is deadline:  # An abandoned thread may wake during a later try.
                self._step = None

    def close(self) -> None:
        if self._worker:
            self._worker.finish()
        self._worker = None


class _Worker:
    """Unlike an executor's thread, this one does not keep the process from ending."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]] | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="pull", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[], T]) -> futures.Future[T]:
        result: futures.Future[T] = futures.Future()
        self._jobs.put((work, result))
        return result

    def interrupt(self) -> None:
        """The work ends at its next line of Python, so it writes nothing more."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(_Abandoned)
        )

    def finish(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        # `asyncio.get_event_loop()` makes a loop only in the main thread.
        with suppress(_Abandoned), closing(asyncio.new_event_loop()) as loop:
            asyncio.set_event_loop(loop)
            for work, result in iter(self._jobs.get, None):
                try:
                    result.set_result(work())
                except BaseException as error:
                    result.set_exception(error)
