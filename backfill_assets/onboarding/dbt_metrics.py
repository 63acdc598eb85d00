"""Offering the simple metrics of dbt's semantic layer as contracts."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from backfill_assets.errors import ProjectError
from backfill_assets.project.dbt.importer import DbtProject, identifier
from backfill_assets.project.dbt.manifest import Node
from backfill_assets.project.loader import Project

_AGGREGATES = {
    "sum": "sum({})",
    "count": "count({})",
    "count_distinct": "count(DISTINCT {})",
    "average": "avg({})",
    "min": "min({})",
    "max": "max({})",
    "median": "median({})",
    "sum_boolean": "sum(({})::INTEGER)",
}
_DIMENSION = re.compile(r"""\{\{\s*Dimension\(\s*['"](\w+?)__(\w+)['"]\s*\)\s*\}\}""")


class Offer(NamedTuple):
    name: str
    settings: dict[str, Any] | None
    """None for a metric that is no plain aggregate of one table."""
    needs: str | None = None
    """The setting without which its months would not be those that dbt reports."""


def offers(project: Project) -> Iterator[Offer]:
    assert project.dbt
    for metric in project.dbt.manifest.data.get("metrics", {}).values():
        try:
            yield _offer(project, project.dbt, metric)
        except (LookupError, ProjectError):
            yield Offer(metric["name"], None)


def _offer(project: Project, dbt: DbtProject, metric: Node) -> Offer:
    if metric["type"] != "simple" or not (used := metric["type_params"]["measure"]):
        return Offer(metric["name"], None)
    semantic = dbt.manifest.data["semantic_models"][metric["depends_on"]["nodes"][0]]
    measure = {measure["name"]: measure for measure in semantic["measures"]}[used["name"]]
    logic = project.logic[dbt.tables[semantic["depends_on"]["nodes"][0]]]
    columns = {dimension["name"]: dimension["expr"] or dimension["name"] for dimension in semantic["dimensions"]}
    own = {entity["name"] for entity in semantic["entities"] if entity["type"] == "primary"}
    own.add(semantic.get("primary_entity"))
    filters = [part for owner in (metric, used) for part in (owner.get("filter") or {}).get("where_filters", ())]
    condition = " AND ".join(f"({part['where_sql_template'].strip()})" for part in filters)
    condition = _DIMENSION.sub(lambda use: f"({columns[use[2]]})" if use[1] in own else use[0], condition)
    if "{{" in condition or measure.get("non_additive_dimension"):
        return Offer(metric["name"], None)
    settings = {
        "model": logic.table,
        "value": dbt.translated(_AGGREGATES[measure["agg"]].format(measure["expr"] or measure["name"]), metric["name"]),
        "filter": condition and dbt.translated(condition, metric["name"]),
        "grain": "month",
        "tolerance": "1%",
        "description": metric["description"].strip(),
    }
    settings["value"] = settings["value"].replace("POSTGRES_SUMMAND(", "(")  # A metric has no macros.
    day = columns[measure.get("agg_time_dimension") or semantic["defaults"]["agg_time_dimension"]]
    needs = None if day.lower() == (logic.day or "").lower() else f"models.{logic.table}.day: {day}"
    return Offer(identifier(metric["name"]), {name: value for name, value in settings.items() if value}, needs)
