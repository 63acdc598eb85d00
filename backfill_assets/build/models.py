"""Running a model on some days of its inputs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date

from backfill_assets import sql
from backfill_assets.build import dimensions
from backfill_assets.build.faults import ModelError
from backfill_assets.build.writer import Output
from backfill_assets.core.days import UNPARTITIONED, is_unpartitioned
from backfill_assets.core.graph import Graph
from backfill_assets.core.logic import Input, Logic
from backfill_assets.core.versions import Detail, Shape, Tables
from backfill_assets.errors import suggest
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.helpers import defined


def run(
    engine: QueryEngine, logic: Logic, graph: Graph, tables: Tables, days: Collection[date], order: str = ""
) -> Output:
    """The model's rows for `days`. It sees its inputs cut to those days and their windows, and `days` itself.

    With an `order`, such as `DESC`, it sees their rows sorted that way.
    """
    define_inputs(engine, logic, graph, tables, days, order)
    shape, query = execute(engine.db, logic)
    if not logic.is_partitioned:
        return Output(f"SELECT {sql.literal(UNPARTITIONED)} AS _day, * FROM ({query})", shape)
    inside = f"day IN ({sql.members(days, 'DATE')})"
    if logic.keeps_every_row:
        waiting = sql.value(engine.db, f"SELECT count(*) FROM ({query}) WHERE day IS NULL OR NOT {inside}")
        kept_on = f"CASE WHEN {inside} THEN day ELSE {sql.literal(min(days))} END"
        placed = f"{kept_on} AS day, coalesce({inside}, false) AS {views.IS_ON_ITS_DAY}"
        rows = f"SELECT {kept_on} AS _day, * REPLACE ({placed}) FROM ({query})"
        return Output(rows, shape, {min(days): Detail(waiting=waiting)})
    # A model's own `day` is judged before it is cast, as a time of day in it is a mistake.
    returned = f"({query})" if logic.day else "output"
    stray = sql.samples(engine.db, f"FROM {returned} WHERE {_astray(logic, graph, inside)}")
    details = {day: Detail(stray=stray) for day in days}
    if logic.day and not logic.is_incremental and days:
        details[min(days)]["waiting"] = sql.value(engine.db, f"SELECT count(*) FROM ({query}) WHERE NOT {inside}")
    return Output(f"SELECT day AS _day, * FROM ({query}) WHERE {inside}", shape, details)


def define_inputs(
    engine: QueryEngine, logic: Logic, graph: Graph, tables: Tables, days: Collection[date], order: str = ""
) -> None:
    for name, read in logic.inputs.items():
        rows = _input(engine, read, graph, tables, days)
        if logic.hides_day:
            rows = views.as_written(tables[read.table], rows)
        if order:
            engine.db.execute(f"CREATE OR REPLACE TABLE {sorted_table(name)} AS FROM ({rows}) ORDER BY ALL {order}")
            rows = f"FROM {sorted_table(name)}"
        views.define(engine.db, name, rows)
    listed = sorted(graph.recipe.days if is_unpartitioned(days) else days, reverse=order.startswith("DESC"))
    engine.db.execute(f"CREATE OR REPLACE VIEW days (day) AS {sql.members(listed, 'DATE')}")


def sorted_table(name: str) -> str:
    return f"main.{sql.name(f'sorted {name}')}"


def alike(logic: Logic, graph: Graph, tables: Tables, days: Iterable[date]) -> list[list[date]]:
    """`days` in the groups that can be built together: those whose inputs have the same columns."""
    varying = varying_inputs(logic, graph, tables) if logic.is_incremental else []
    groups = defaultdict(list)
    for day in days:
        seen = ((tables[read.table], graph.reads(read, [day])) for read in varying)
        groups[
            tuple(frozenset(table[input_day].shape_json for input_day in on & table.keys()) for table, on in seen)
        ].append(day)
    return list(groups.values())


def execute(db: sql.Connection, logic: Logic) -> tuple[Shape, str]:
    """Fill `output` from the inputs now defined. Returns its shape, and a query for it in types that Parquet keeps."""
    with defined(db, logic.macros, logic.views):
        if logic.is_python:
            from backfill_assets.build.frames import run_pandas

            run_pandas(db, logic)
        else:
            db.execute(f"CREATE OR REPLACE TEMP TABLE output AS {logic.text}")
    return shaped(logic, {name: kind for name, kind, *_ in db.execute("DESCRIBE output").fetchall()})


def shaped(logic: Logic, returned: Mapping[str, str]) -> tuple[Shape, str]:
    """How the columns that a model returns are stored."""
    columns = {name: (sql.name(name), _storable(kind)) for name, kind in returned.items()}
    hidden: tuple[str, ...] = ()
    for name in columns:
        if name.lower() in {"_day", "_piece", views.IS_ON_ITS_DAY} or name.startswith(views.OWN_DAY):
            raise ModelError(f"{logic.file}:1: the column name {name} is reserved. Rename it.")
    if logic.is_partitioned:
        dated_by = _day_column(logic, returned)
        day, own = (sql.name(dated_by), "DATE"), next((name for name in returned if name.lower() == "day"), None)
        if logic.keeps_every_row or (logic.hides_day and (dated_by, returned[dated_by]) != ("day", "DATE")):
            columns = {"day": day} | {views.OWN_DAY + name if name == own else name: columns[name] for name in columns}
            columns |= {views.IS_ON_ITS_DAY: ("true", "BOOLEAN")} if logic.keeps_every_row else {}
            hidden = ("day",)
        elif own:
            columns = {"day" if name == own else name: day if name == own else columns[name] for name in columns}
        else:
            columns = {"day": day} | columns
    casts = ", ".join(f"{value}::{kind} AS {sql.name(name)}" for name, (value, kind) in columns.items())
    shape = Shape(tuple((name, kind) for name, (_, kind) in columns.items()), hidden=hidden)
    return shape, f"SELECT {casts} FROM output"


def _day_column(logic: Logic, returned: Mapping[str, str]) -> str:
    dates = [name for name, kind in returned.items() if kind.startswith(("DATE", "TIMESTAMP"))]
    for name in dates:
        if name.lower() == (logic.day or "day").lower():
            return name
    if logic.day:
        raise ModelError(
            f"{logic.file}:1: its `day` is {logic.day}, and it returns no such date or timestamp column. "
            f"{suggest(logic.day, dates) if dates else 'Add one.'}"
        )
    raise ModelError(
        f"{logic.file}:1: the model must return a date column named day. "
        f"Add one, or set `build: unpartitioned` for {logic.declared_as} in backfill.yaml."
    )


def varying_inputs(logic: Logic, graph: Graph, tables: Tables) -> list[Input]:
    """The inputs whose columns are not the same on all days."""
    models = (read for read in logic.inputs.values() if not graph.logic(read.table).reading)
    return [read for read in models if len({version.shape_json for version in tables[read.table].values()}) > 1]


def _input(engine: QueryEngine, read: Input, graph: Graph, tables: Tables, days: Collection[date]) -> str:
    versions, wanted = tables[read.table], graph.reads(read, days)
    if not graph.logic(read.table).is_dimension:
        # After a from-date, other days may have other columns. They must not reach these.
        return views.select(engine.store, {day: versions[day] for day in wanted & versions.keys()} or versions, wanted)
    history = dimensions.history(engine, read.table, versions)
    return dimensions.cut(history, versions[graph.first].shape, min(wanted), max(wanted), graph.first)


def _astray(logic: Logic, graph: Graph, inside: str) -> str:
    """The rows that no day would keep. A model with a window also returns its neighbours' rows, which they build."""
    windows = [read.window for read in logic.inputs.values()]
    lost = "day IS NULL OR day <> day::DATE"
    if logic.is_incremental and not any(window.is_wide for window in windows):
        return f"{lost} OR NOT {inside}"
    if logic.day or any(window.ahead in {"week", "month"} for window in windows):
        return f"{lost} OR day < {sql.literal(graph.first)}"  # such as the first period's row, if `start` cuts it
    return lost


def _storable(kind: str) -> str:
    kind = sql.without_hugeint(kind, "BIGINT")
    return "VARCHAR" if kind.startswith(("ENUM", '"NULL"')) else kind
