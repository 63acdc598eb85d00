"""Backfills as releases. These names are the whole Python API."""

from typing import TYPE_CHECKING, Any

from backfill_assets.defs.public import definitions

if TYPE_CHECKING:
    from backfill_assets.defs.resources import Warehouse

__all__ = ["Warehouse", "definitions"]


def __getattr__(name: str) -> Any:
    if name != "Warehouse":
        raise AttributeError(name)
    from backfill_assets.defs.resources import Warehouse  # It imports Dagster, which most commands do without.

    return Warehouse
