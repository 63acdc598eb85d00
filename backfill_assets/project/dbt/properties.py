"""What dbt's YAML and configs say of a model: as its settings here, or as things that have no effect here."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from backfill_assets.project.dbt.dialects import TESTED
from backfill_assets.project.dbt.manifest import Manifest, Node, name_of

_TABLES = {"table", "view", "incremental", "ephemeral", "materialized_view", "dynamic_table", "seed"}
_HOOKS = "Hooks are not run. Move what changes rows into a model, and grant access where you publish"
_MERGES = ("merge_update_columns", "merge_exclude_columns", "incremental_predicates", "predicates")
_JINJA_CLOCK = re.compile(r"\b(run_started_at|invocation_id)\b|modules\.datetime\.[\w.]*(now|today)\(")
_ASKS_DATABASE = re.compile(r"\b(run_query|statement|get_columns_in_relation|load_relation|get_relation)\s*\(")
_FILTER = re.compile(
    r"\{%-?\s*if\s+is_incremental\(\)\s*-?%\}\s*(--[^\n]*\s*|\{#.*?#\}\s*)*(where|and)\b((?!\{%).)*\{%-?\s*endif\s*-?%\}",
    re.IGNORECASE | re.DOTALL,
)


def settings_of(node: Node, manifest: Manifest) -> dict[str, Any]:
    meta = {**node.get("meta", {}), **(node["config"].get("meta") or {})}
    groups = (
        group for group in manifest.data.get("groups", {}).values() if group["name"] == node["config"].get("group")
    )
    owner = meta.get("owner") or next((group["owner"].get("email") or group["name"] for group in groups), None)
    owner = owner[0] if isinstance(owner, list) else owner
    day = meta.get("day") or node["config"].get("event_time")
    columns = node.get("columns", {})
    settings = {
        "day": str(day).strip('"`') if day else None,
        "description": node.get("description"),
        "column_descriptions": {name: text for name in columns if (text := columns[name].get("description"))},
        "owner": owner if isinstance(owner, str) else None,
        "tags": tuple(node.get("tags", ())),
    }
    return {name: value for name, value in settings.items() if value}


def keys(tests: Iterable[Node]) -> dict[str, str]:
    """By a model's id: the first column that must be unique and filled, with no condition and no allowance."""
    required: dict[tuple[str, str], set[str]] = defaultdict(set)
    for test in tests:
        config, generic = test["config"], test.get("test_metadata") or {}
        is_strict = (config["severity"].lower(), config["error_if"], config.get("where")) == ("error", "!= 0", None)
        if is_strict and test.get("attached_node") and test.get("column_name") and not generic.get("namespace"):
            required[test["attached_node"], test["column_name"]].add(generic.get("name", ""))
    return {id: column for (id, column), names in reversed(required.items()) if {"unique", "not_null"} <= names}


def without_effect(manifest: Manifest, carried: Iterable[Node]) -> list[str]:
    """A sentence for each kind of thing that dbt would do and this project does not, with all that have it."""
    names: dict[str, list[str]] = defaultdict(list)
    for node in carried:
        for remark in _remarks(node, manifest):
            names[remark].append(name_of(node))
    for hook in manifest.of_type("operation"):
        names[_HOOKS].append(hook["name"])
    for source in manifest.of_type("source"):
        if any(
            (limit or {}).get("count") for limit in (source.get("freshness") or {}).values() if isinstance(limit, dict)
        ):
            names["Source freshness is not checked. A day with no delivery is reported instead"].append(name_of(source))
    for exposure in manifest.data.get("exposures", {}).values():
        names["Exposures are not shown. Declare them under `consumers`"].append(exposure["name"])
    notes = [f"{', '.join(sorted(having))}: {remark}." for remark, having in names.items()]
    if manifest.adapter not in TESTED:
        notes.append(f"The SQL is translated from {manifest.adapter}, which is untested. Compare each table once.")
    return notes


def _remarks(node: Node, manifest: Manifest) -> Iterator[str]:
    config = node["config"]
    if config.get("pre-hook") or config.get("post-hook") or config.get("sql_header") or config.get("grants"):
        yield _HOOKS
    if config["materialized"] not in _TABLES:
        yield f"The materialization {config['materialized']} is not run. The model's SQL is stored as a table"
    if node.get("constraints") or any(column.get("constraints") for column in node.get("columns", {}).values()):
        yield "Constraints are not enforced. Write them as tests"
    jinja = "\n".join(_jinja(node, manifest))
    if _JINJA_CLOCK.search(jinja):
        yield "The time or id of the compile is part of the SQL, so each compile is a logic change. Remove it"
    if _ASKS_DATABASE.search(jinja):
        yield "The SQL depends on what dbt's database held when it was compiled. Compile only after `dbt build`"
    has_branch = "is_incremental" in _FILTER.sub("", jinja)
    if config["materialized"] == "incremental" and (has_branch or any(config.get(setting) for setting in _MERGES)):
        yield (
            "Only the whole-table SQL is used, and an incremental run does more than filter. "
            "If that matters to the rows, write it for the whole table too"
        )


def _jinja(node: Node, manifest: Manifest) -> Iterator[str]:
    """The model's code, and that of the macros which it calls. dbt's own are left out."""
    yield node.get("raw_code", "")
    waiting, seen = list(node["depends_on"].get("macros", ())), set()
    while waiting:
        macro = manifest.data["macros"].get(id := waiting.pop())
        if macro and id not in seen and macro["package_name"] != "dbt":
            seen.add(id)
            waiting += macro["depends_on"]["macros"]
            yield macro["macro_sql"]
