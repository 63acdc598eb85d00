"""Telling which days a target lacks."""

from backfill_assets.core.values import digest
from backfill_assets.core.versions import Version


def stamp(version: Version) -> str:
    """Changes when the rows do: files never change, and a day that is built again with the same rows keeps its own."""
    detail, is_raw = version.detail, version.shape.layout == "raw"
    return digest(version.shape_json, detail.get("files"), detail.get("slices") if is_raw else None)
