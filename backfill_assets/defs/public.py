"""The package's entry point for Dagster projects. It imports Dagster only when it is called."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path

    import dagster as dg


def definitions(
    project_dir: Path | str,
    *,
    key_prefix: str | None = None,
    upstream: Mapping[str, Sequence[dg.AssetKey | str]] | None = None,
) -> dg.Definitions:
    """A project's assets, checks, jobs, schedules, sensors and `warehouse` resource, for `Definitions.merge`.

    `key_prefix` goes before every asset key and name, in place of `dagster.key_prefix` in `backfill.yaml`.
    `upstream` maps a source's name to the assets of yours that deliver its files.
    """
    from backfill_assets.defs.definitions import build_definitions

    return build_definitions(project_dir, key_prefix, upstream or {})
