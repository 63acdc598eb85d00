"""Sharing ordered work among the processes on one ledger: each prepares a group, and records it when its turn comes."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from backfill_assets.ledger.database import Ledger

Group = TypeVar("Group")


def take_turns(
    ledger: Ledger,
    waiting: Callable[[], Sequence[Group]],
    claim: Callable[[Group], str],
    prepare: Callable[[Group], Callable[[], None]],
    in_lanes: Callable[[Sequence[Group]], int] = lambda groups: 0,
) -> None:
    """Return once nothing is `waiting`, whoever did the work.

    `prepare` does the slow part, and returns the call that records it. That is made under the landing lock, and only
    while the group is the first that waits. So claims only save work: the order holds whatever becomes of a claimant.
    A process that shares with no other offers the groups to `in_lanes`, which says how many of the first it recorded.
    """
    if ledger.is_embedded:  # One process has all of the machine's cores.
        with ledger.lock("landing"):
            groups = waiting()
            for group in groups[in_lanes(groups) :]:
                prepare(group)()
        return

    def wait_for(groups: Sequence[Group]) -> None:
        for group in groups:
            with ledger.lock(claim(group), shared=True):
                pass

    while groups := waiting():
        for n, group in enumerate(groups):
            with ledger.lock(claim(group), wait=False) as is_mine:
                if not is_mine:
                    continue
                if group in waiting():
                    record = prepare(group)
                    wait_for(groups[:n])  # Only ever for earlier ones, so no two wait for each other.
                    with ledger.lock("landing"):
                        if list(waiting()[:1]) == [group]:
                            record()
                break
        else:
            wait_for(groups[:1])
