"""Work that may outlast a request. Asking for the same work again finds it under way, or done."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from backfill_assets.core.values import Progress

PATIENCE = 3.0
"""The seconds for which a request waits, before it shows progress instead."""


@dataclass
class Task:
    future: Future[Any] = field(init=False)
    doing: str = "Waiting for its turn"
    done: int = 0
    total: int = 0

    def report(self, doing: str, done: int, total: int) -> None:
        self.doing, self.done, self.total = doing, done, total

    def is_over(self) -> bool:
        return bool(wait([self.future], PATIENCE).done)


class Tasks:
    def __init__(self, kept: int) -> None:
        """The results of the last `kept` tasks stay in memory."""
        self._kept, self._lock = kept, threading.Lock()
        self._tasks: OrderedDict[str, Task] = OrderedDict()
        self._threads = ThreadPoolExecutor(max_workers=2)  # Each may take the project's `memory_limit`.

    def start(self, key: str, work: Callable[[Progress], object]) -> Task:
        with self._lock:
            if not (task := self._tasks.get(key)):
                task = self._tasks[key] = Task()
                task.future = self._threads.submit(work, task.report)
            self._tasks.move_to_end(key)
            over = [old for old, other in self._tasks.items() if other.future.done()]
            for old in over[: -self._kept]:
                del self._tasks[old]
            return task

    def get(self, key: str) -> Task | None:
        return self._tasks.get(key)

    def forget(self, key: str) -> None:
        with self._lock:
            self._tasks.pop(key, None)

    def close(self) -> None:
        """What has begun is finished."""
        self._threads.shutdown(cancel_futures=True)
