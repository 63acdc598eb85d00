"""Reading `manifest.json`, and telling whether it is the whole-table SQL of the files as they are now."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import from_json

from backfill_assets.errors import ProjectError
from backfill_assets.project.limits import Limits

Node = dict[str, Any]
COMPILE = "Run `dbt compile --full-refresh`"
_FOLDERS = {"model-paths": "models", "seed-paths": "seeds", "snapshot-paths": "snapshots", "test-paths": "tests"}
_OLDEST_SCHEMA = 10


@dataclass(frozen=True)
class Manifest:
    data: dict[str, Any]
    folder: Path
    """The dbt project's, or else the one that it would be if only `target` was copied."""
    project_root: Path
    fault: str | None = None
    """Why no logic may be released from it. Commands that release none go on working."""

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """Models, seeds, snapshots, tests and sources, by id."""
        return {**self.data["nodes"], **self.data["sources"]}

    @property
    def adapter(self) -> str:
        return str(self.data["metadata"].get("adapter_type") or "duckdb")

    def of_type(self, *resource_types: str) -> list[Node]:
        return [node for node in self.nodes.values() if node["resource_type"] in resource_types]

    def path_of(self, node: Node) -> str:
        """Its file, from this project's folder."""
        package = self._packages.get(node["package_name"], "")
        return os.path.normpath(f"{self._way_there}/{package}/{node['original_file_path']}")

    def inputs_of(self, node: Node) -> Iterator[Node]:
        """What its compiled SQL reads. An ephemeral model is part of that SQL, so its inputs follow it."""
        waiting, seen = list(node["depends_on"].get("nodes", ())), set()
        while waiting:
            if (id := waiting.pop(0)) in self.nodes and id not in seen:
                seen.add(id)
                yield self.nodes[id]
                if is_ephemeral(self.nodes[id]):
                    waiting += self.nodes[id]["depends_on"]["nodes"]

    @cached_property
    def _way_there(self) -> str:
        return os.path.relpath(self.folder, self.project_root)

    @cached_property
    def _packages(self) -> dict[str, str]:
        installed = self.folder / _settings(self.folder).get("packages-install-path", "dbt_packages")
        folders = (file.parent for file in installed.glob("*/dbt_project.yml"))
        return {_settings(folder).get("name", ""): os.path.relpath(folder, self.folder) for folder in folders}


def is_ephemeral(node: Node) -> bool:
    return bool(node["config"].get("materialized") == "ephemeral")


def name_of(node: Node) -> str:
    """As a person names it in `dbt.skip` and `dbt.sources`."""
    if node["resource_type"] == "source":
        return f"{node['source_name']}.{node['name']}"
    return f"{node['name']}.v{node['version']}" if node.get("version") else str(node["name"])


def read_manifest(root: Path, shown: str, limits: Limits) -> Manifest:
    """Any dbt command replaces the manifest. So a copy of the last good one stands in while it is unusable."""
    path, kept = root / shown, root / ".backfill" / "dbt-manifest.json"
    results = _run_results(path)
    folder = _project_folder(path, results)
    try:
        data = _read(path, shown, limits)
        _require_whole_table_sql(data, results, shown)
    except ProjectError as error:
        if not kept.exists():
            raise
        return Manifest(_read(kept, str(kept), limits), folder, root, fault=str(error))
    _keep(path, kept)
    edited = sorted(set(_edited_since(data, folder, path.stat().st_mtime_ns)))
    others = f" and {len(edited) - 3} more files" if len(edited) > 3 else ""
    stale = f"{shown}: it is older than {', '.join(edited[:3])}{others}. {COMPILE}." if edited else None
    return Manifest(data, folder, root, stale)


def _read(path: Path, shown: str, limits: Limits) -> dict[str, Any]:
    try:
        if path.stat().st_size > limits.json_document_bytes:
            limit = limits.describe("json_document_bytes")
            raise ProjectError(f"{shown}: it has more bytes than the limit of {limit}. Raise the limit.")
        data: dict[str, Any] = from_json(path.read_bytes())
        schema = int(re.findall(r"/manifest/v(\d+)", data["metadata"]["dbt_schema_version"])[0])
    except (FileNotFoundError, NotADirectoryError):
        raise ProjectError(f"There is no {shown}. {COMPILE} in the dbt project, which writes it.") from None
    except (IsADirectoryError, ValueError, LookupError, TypeError):
        raise ProjectError(f"{shown}: this is no dbt manifest. {COMPILE}, and name target/manifest.json.") from None
    if schema < _OLDEST_SCHEMA:
        raise ProjectError(f"{shown}: it is from dbt {data['metadata'].get('dbt_version')}. Use dbt 1.6 or later.")
    # The tests of a disabled model stay among the nodes, and are never compiled.
    off = {id: [node] for id, node in data["nodes"].items() if node["config"].get("enabled") is False}
    nodes = {id: node for id, node in data["nodes"].items() if id not in off}
    return data | {"nodes": nodes, "disabled": (data.get("disabled") or {}) | off}


def _run_results(manifest: Path) -> dict[str, Any]:
    """Only this file beside the manifest says how dbt was called."""
    with suppress(OSError, ValueError, TypeError):
        return dict(from_json(manifest.with_name("run_results.json").read_bytes()))
    return {}


def _project_folder(manifest: Path, results: dict[str, Any]) -> Path:
    above, recorded = manifest.resolve().parents, results.get("args", {}).get("project_dir")
    folders = [*above[:3], Path(recorded)] if recorded else above[:3]
    return next((folder for folder in folders if (folder / "dbt_project.yml").is_file()), manifest.parent.parent)


def _require_whole_table_sql(data: dict[str, Any], results: dict[str, Any], shown: str) -> None:
    nodes = [node for node in data["nodes"].values() if node["resource_type"] in {"model", "test"}]
    for node in nodes:
        if node.get("compiled_code") is None and not is_ephemeral(node):
            raise ProjectError(f"{shown}: it has no compiled SQL for {node['name']}. {COMPILE}, with no --select.")
    is_its_own = results.get("metadata", {}).get("invocation_id") == data["metadata"].get("invocation_id")
    flags = results.get("args", {}) if is_its_own else {}
    for flag in ("empty", "sample"):
        if flags.get(flag):
            raise ProjectError(f"{shown}: it was compiled with --{flag}, so it reads only some rows. {COMPILE}.")
    incremental = [node["name"] for node in nodes if node["config"].get("materialized") == "incremental"]
    if incremental and not is_its_own:
        raise ProjectError(
            f"{shown}: its run_results.json is not beside it, and only that shows whether {incremental[0]} was "
            f"compiled for the whole table. {COMPILE}, and keep the two files together."
        )
    if incremental and not (flags.get("full_refresh") and flags.get("which") == "compile"):
        raise ProjectError(
            f"{shown}: it was compiled for an incremental run or a build, so {incremental[0]} may select only "
            f"some rows. {COMPILE}."
        )


def _keep(path: Path, kept: Path) -> None:
    with suppress(OSError):  # Until a first command there is no folder, and nothing to decide on.
        if not kept.exists() or kept.stat().st_mtime_ns != path.stat().st_mtime_ns:
            Path(shutil.copy2(path, kept.with_suffix(f".{os.urandom(4).hex()}"))).replace(kept)


def _edited_since(data: dict[str, Any], folder: Path, compiled_at: int) -> Iterator[str]:
    """The project's files that the manifest does not have as they are. Seeds are data, and need no compiling."""
    settings, name = _settings(folder), data["metadata"].get("project_name")
    if not settings:
        return
    disabled = [node for nodes in data["disabled"].values() for node in nodes]
    own = [
        part for part in [*data["nodes"].values(), *disabled, *data["macros"].values()] if part["package_name"] == name
    ]
    known = {part["original_file_path"] for part in own}
    for part in own:
        file = folder / part["original_file_path"]
        if not file.is_file() or (file.suffix in {".sql", ".py"} and not _is_as_compiled(part, file)):
            yield part["original_file_path"]
    paths = {
        setting: settings.get(setting, [usual]) for setting, usual in (_FOLDERS | {"macro-paths": "macros"}).items()
    }
    files = (file for names in paths.values() for below in names for file in (folder / below).rglob("[!.#~]*"))
    for file in [*folder.glob("dbt_project.yml"), *files]:
        # The manifest has no checksum of a YAML file, and no trace of one that dbt was told to ignore.
        if file.suffix in {".yml", ".yaml", ".sql", ".py", ".csv"} and file.stat().st_mtime_ns > compiled_at:
            path = file.relative_to(folder).as_posix()
            if file.suffix in {".yml", ".yaml"} or path not in known:
                yield path


def _is_as_compiled(part: Node, file: Path) -> bool:
    text = file.read_bytes().decode(errors="replace").strip()
    if part["resource_type"] == "macro":
        return part["macro_sql"] in text
    return bool(part["checksum"]["checksum"] == hashlib.sha256(text.encode()).hexdigest())


def _settings(folder: Path) -> dict[str, Any]:
    with suppress(OSError, yaml.YAMLError, TypeError, ValueError):
        return dict(yaml.safe_load((folder / "dbt_project.yml").read_bytes()))
    return {}
