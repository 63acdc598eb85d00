"""Working on two chunks at once. A month of rows is too few for DuckDB to keep every core busy, and it idles while
Python hashes files and writes the ledger."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from backfill_assets.store.engine import QueryEngine

Item = TypeVar("Item")
Result = TypeVar("Result")
_LANES = 2


def side_by_side(
    engine: QueryEngine, work: Callable[[QueryEngine, Item], Result], items: Sequence[Item], item_bytes: int = 0
) -> Generator[Result, None, None]:
    """The results for the first items, in order. A lane's tables stay as `work` left them until the next is asked for.

    It ends early, and in silence, at an item that fails: the cause may be the memory that the lanes share. The caller
    does the rest one by one, and so meets any real fault as it would have without lanes. It does them all if
    two items of about `item_bytes` would spill to disk, which costs more than lanes save.
    """
    if len(items) < _LANES or _LANES * item_bytes > engine.memory_bytes:
        return
    lanes = [engine.lane() for _ in range(_LANES)]
    running: deque[Future[Result]] = deque()
    try:
        with ThreadPoolExecutor(_LANES) as pool:
            try:
                running += map(pool.submit, [work] * _LANES, lanes, items)
                for n in range(len(items)):
                    if running[0].exception():
                        return
                    yield running.popleft().result()
                    if n + _LANES < len(items):
                        running.append(pool.submit(work, lanes[n % _LANES], items[n + _LANES]))
            finally:
                while wait(running, timeout=0.05).not_done:
                    for lane in lanes:
                        lane.db.interrupt()
    finally:
        for lane in lanes:
            lane.close()
