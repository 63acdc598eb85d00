"""Backfills as releases."""

from backfill_assets.defs.public import definitions

__all__ = ["definitions"]
