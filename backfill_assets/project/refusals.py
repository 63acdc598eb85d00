"""Code that cannot be repeated, and settings that would have no effect.

Neither stops a project from loading: a release may have been published with them, and must stay readable. They are
refused by `validate` and in any table that is new or edited, and every run names those that are published.
"""

from collections.abc import Collection, Iterator

from backfill_assets.core.periods import GRAINS
from backfill_assets.core.reading import Column
from backfill_assets.errors import Mistakes, ProjectError
from backfill_assets.project.document import Location
from backfill_assets.project.loader import Project
from backfill_assets.project.patterns import format_fault
from backfill_assets.project.settings import Model
from backfill_assets.project.sources import Source

_Idle = Iterator[tuple[Location, str]]
"""Settings, each with why it has no effect and what to do."""


def refuse(project: Project, new: Collection[str] | None = None) -> list[str]:
    """Raise for the faults in the `new` tables, or in any. Returns the faults of the others."""
    if project.dbt and project.dbt.manifest.fault:
        raise ProjectError(project.dbt.manifest.fault)
    faults = list(_faults(project))
    Mistakes(message for tables, message in faults if new is None or not set(tables).isdisjoint(new)).raise_if_any()
    return list(dict.fromkeys(message for _, message in faults))


def _faults(project: Project) -> Iterator[tuple[list[str], str]]:
    """Each fault, with the stored tables that it is part of."""

    def told(block: str, name: str, tables: list[str], idle: _Idle) -> Iterator[tuple[list[str], str]]:
        for location, why in idle:
            yield tables, str(project.document.error([block, name, *location], f"this has no effect, as {why}."))

    for table, logic in project.logic.items():
        yield from (([table], flaw) for flaw in logic.flaws)
    for name, source in project.settings.sources.items():
        yield from told("sources", name, [f"staging.{name}"], _of_source(source))
    for name, model in project.settings.models.items():
        if model.build == "view":
            readers = [table for table, logic in project.logic.items() if name in logic.views]
            idle = _of_view(model, is_read=bool(readers), is_dbts=bool(project.dbt and name in project.dbt.files))
            yield from told("models", name, readers or list(project.logic), idle)
        elif name in project.logic:
            yield from told("models", name, [name], _of_model(project, name, model))
    for name in sorted(project.settings.calendars.keys() & set(GRAINS) - {"month"}):  # A calendar does replace months.
        measured = [metric.model for metric in project.settings.metrics.values() if metric.grain == name]
        why = f"{name} is a built-in grain. Rename it, as fiscal_{name}, and each `grain` that should use it"
        yield from told("calendars", name, measured, iter([([], why)]))


def _given(section: Model | Source | Column, *settings: str) -> list[str]:
    return [name for name in settings if getattr(section, name) != type(section).model_fields[name].default]


def _of_view(model: Model, *, is_read: bool, is_dbts: bool) -> _Idle:
    for setting in _given(model, "lookback", "inputs"):
        yield [setting], "a view sees what the model that reads it sees. Give that model the window"
    if model.day and not is_dbts:
        yield ["day"], "a view is not stored, so it has no days. Give it to a model that reads it"
    if model.columns:
        yield ["columns"], "only pandas models declare their columns. Remove it, and cast in the SQL"
    if model.row_tolerance:
        yield ["row_tolerance"], "a view is not stored, so its rows are not counted. Give it to a model that reads it"
    for setting in () if is_read else _given(model, "key", "not_null"):
        yield [setting], "no stored model reads this view. Read it in one, or remove `build: view`"


def _of_model(project: Project, name: str, model: Model) -> _Idle:
    if model.day and model.build == "unpartitioned" and not project.logic[name].hides_day:
        yield ["day"], "a model with `build: unpartitioned` has no days. Remove one of the two settings"
    if model.build != "daily":
        for setting in _given(model, "lookback", "inputs"):
            yield [setting], f"a model with `build: {model.build}` sees all days. Remove one of the two settings"
        return
    dated = {table for table in project.logic[name].inputs if project.logic[table].is_partitioned}
    for table, window in model.inputs.items():
        if window.is_wide and table not in dated:
            yield ["inputs", table], f"{table} has no days, and is always seen whole. Remove its window"
    if model.lookback and dated <= model.inputs.keys():
        why = "every input has a window of its own under `inputs`" if dated else "the model reads no table with days"
        yield ["lookback"], f"{why}. Remove it"


def _of_source(source: Source) -> _Idle:
    for setting in _given(source, "authority", "deleted_when", "row_id") if source.snapshots else ():
        yield [setting], "a snapshot replaces the one before it whole. Remove it, or `snapshots`"
    for setting in () if source.dated_by else _given(source, "before_start", "covers"):
        why = "a child's rows follow their parent. Remove it" if source.parent else None
        yield [setting], why or "the source has no `day`. Add one, or remove this"
    for name, column in source.columns.items():
        yield from ((["columns", name, *location], why) for location, why in _of_column(column))
    yield from _of_notation(source)
    if source.pull and source.is_pulled_whole:
        idle = {"window_days", "since" if source.pull.iceberg else "refresh_days"}
        for setting in sorted(source.pull.model_fields_set & idle):
            yield ["pull", setting], "each pull of this source is the whole table. Remove it"


def _of_column(column: Column) -> _Idle:
    if column.format and (fault := format_fault(column.format, column.type)):
        yield ["format"], fault
    if column.aliases and column.from_path:
        yield ["aliases"], "the value comes from the path, and not from a header. Remove it, or `from_path`"
    for setting in _given(column, "format", "from_path") if column.personal == "drop" else ():
        yield [setting], "the column is dropped unread. Remove it"


def _of_notation(source: Source) -> _Idle:
    """The settings that say how to read some type of value, in a source that has none."""
    types = {column.type.partition("(")[0] for column in source.columns.values() if column.personal != "drop"}
    moments = {"timestamp", "timestamptz"}
    if source.timezone and not source.pull and types.isdisjoint(moments):
        yield ["timezone"], "no column is a timestamp, and a date is in no zone. Remove it, or declare the timestamp"
    if source.format.decimal and types.isdisjoint({"decimal", "double", "integer", "bigint"}):
        yield ["format", "decimal"], "no column is a number. Remove it, or declare the number"
    for setting in ("date_order", "years_from"):
        if getattr(source.format, setting) and types.isdisjoint({"date", *moments}):
            yield ["format", setting], "no column is a date or a timestamp. Remove it, or declare the date"
    if source.format.round and types.isdisjoint({"decimal", "integer", "bigint", "time", "date", *moments}):
        yield ["format", "round"], "no column has digits to round. Remove it"
