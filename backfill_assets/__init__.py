"""Backfills as releases. These names are the whole Python API. Dagster is imported only once one of them is used."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from backfill_assets.defs.definitions import definitions
    from backfill_assets.defs.resources import Warehouse

__all__ = ["Warehouse", "definitions"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    from backfill_assets.defs.definitions import definitions
    from backfill_assets.defs.resources import Warehouse

    return {"Warehouse": Warehouse, "definitions": definitions}[name]
