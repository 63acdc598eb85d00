"""Dagster's own backfills, whose many runs feed one backfill of ours."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Self

import dagster as dg

BACKFILL_TAG = "dagster/backfill"
_GOING = {"REQUESTED", "CANCELING", "FAILING"}


@dataclass(frozen=True)
class DagsterBackfill:
    """An asset backfill as it was first launched. Its re-executions only repeat a part of it."""

    id: str
    days: list[date]
    title: str | None

    @classmethod
    def behind(cls, instance: dg.DagsterInstance, backfill_id: str, keys: Iterable[dg.AssetKey]) -> Self | None:
        """The first launch behind `backfill_id`, with the days that it asks of these assets."""
        if not (asked := instance.get_backfill(backfill_id)):
            return None
        root = instance.get_backfill(asked.tags.get("dagster/root_backfill_id", backfill_id)) or asked
        if not root.asset_backfill_data:
            return None
        subsets = root.asset_backfill_data.target_subset.partitions_subsets_by_asset_key
        days = {date.fromisoformat(day) for key in subsets.keys() & keys for day in subsets[key].get_partition_keys()}
        return cls(root.backfill_id, sorted(days), ": ".join(filter(None, [root.title, root.description])) or None)


def targeted_days(instance: dg.DagsterInstance, backfill_id: str) -> dict[dg.AssetKey, set[date]]:
    """For each partitioned asset of a backfill, the days against which its page counts progress."""
    data = backfill.asset_backfill_data if (backfill := instance.get_backfill(backfill_id)) else None
    subsets = data.target_subset.partitions_subsets_by_asset_key if data else {}
    return {key: set(map(date.fromisoformat, subset.get_partition_keys())) for key, subset in subsets.items()}


def is_going(instance: dg.DagsterInstance, backfill_id: str) -> bool:
    backfill = instance.get_backfill(backfill_id)
    return backfill is not None and backfill.status.value in _GOING


def why_stopped(instance: dg.DagsterInstance, launch_id: str) -> str | None:
    """Why a Dagster backfill or run is over though it never reached the gate. None while it is not over."""
    if (backfill := instance.get_backfill(launch_id)) and backfill.status.value not in _GOING:
        status = backfill.status.value
    elif (run := instance.get_run_by_id(launch_id)) and run.is_finished:
        status = run.status.value
    else:
        return None
    if "CANCELED" in status:
        return "It was cancelled in Dagster."
    if "FAIL" in status:
        return "One of its runs ended early in Dagster, before `release` could judge it."
    return "It was launched without `release`."
