"""Proving from a model's SQL that no day's rows depend on another day's.

The proof follows the columns that hold a row's day, from the inputs to the output. It ends at the first step that could
bring rows of two days together. What it does not know counts as such a step, so its only error is to say no.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp

from backfill_assets.project.code import parse

DayColumns = list[str] | None
"""The columns of a relation whose date is the row's day. None for a relation that is the same on all days."""
_Scope = dict[str, DayColumns]
_Named = Mapping[str, Any]
"""The common table expressions in reach, each with those that it can read itself."""

_WITHIN_A_DAY = {"day", "hour", "minute", "second"}
_DATES = exp.DType.DATE, exp.DType.TIMESTAMP, exp.DType.TIMESTAMPNTZ, exp.DType.DATETIME
_KNOWN_CLAUSES = {"with_", "expressions", "from_", "joins", "where", "group", "having", "qualify", "order", "distinct"}


class _MixesDays(Exception):
    """Says how, as the end of a sentence about the model."""


def trace_days(
    text: str, views: Mapping[str, str], tables: Mapping[str, DayColumns], unseen_macros: Sequence[str], file: str = ""
) -> tuple[list[str], str | None]:
    """The output's columns that hold the day of the rows that it was made from; or else why there are none."""
    if all(columns is None for columns in tables.values()):
        return [], "it reads no table with days"
    if unseen_macros:
        return [], f"the macro {unseen_macros[0]} may read other days"
    try:
        columns = _Tracer(views, tables).query(parse(text, file)[1], {})
    except _MixesDays as how:
        return [], f"it {how}"
    return (columns, None) if columns else ([], "it reads no table with days")


class _Tracer:
    def __init__(self, views: Mapping[str, str], tables: Mapping[str, DayColumns]) -> None:
        self.views, self.tables = views, dict(tables)
        self._traced: dict[int, tuple[Any, DayColumns]] = {}

    def query(self, node: Any, named: _Named) -> DayColumns:
        if id(node) not in self._traced:  # or a chain of CTEs that each read the last twice would take for ever
            self._traced[id(node)] = node, self._query(node, named)
        return self._traced[id(node)][1]

    def _query(self, node: Any, named: _Named) -> DayColumns:
        if (ctes := node.args.get("with_")) and ctes.recursive:
            raise _MixesDays("is recursive")
        for cte in ctes.expressions if ctes else ():
            named = {**named, cte.alias.lower(): (cte, named)}
        columns: DayColumns
        if isinstance(node, exp.Select):
            columns = self._select(node, named)
        elif isinstance(node, exp.Union):
            columns = self._union(node, named)
        elif isinstance(node, exp.Subquery | exp.CTE):
            columns = self.query(node.this, named)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            columns = self._table(node, named)
        else:
            self._require_no_days_inside(node, named, f"uses {node.key.upper()} on a table with days")
            return None
        if columns is not None:
            for clause in ("limit", "offset", "pivots"):
                if node.args.get(clause):
                    raise _MixesDays(f"has a {clause.upper().removesuffix('S')}")
            if node.alias_column_names:
                raise _MixesDays("renames columns by their place")
        if node.args.get("joins") and not isinstance(node, exp.Select):
            raise _MixesDays("has a join in brackets")
        return columns

    def _table(self, table: exp.Table, named: _Named) -> DayColumns:
        name = ".".join(part.name.lower() for part in table.parts)
        if name in named:
            return self.query(*named[name])
        if name in self.views and name not in self.tables:
            self.tables[name] = self.query(parse(self.views[name], name)[1], {})
        columns = self.tables.get(name, ["day"] if name == "days" else [])
        if columns == []:
            raise _MixesDays(f"reads {name}, which is a dimension, or is not built day by day from a date column")
        return columns

    def _union(self, union: exp.Union, named: _Named) -> DayColumns:
        left, right = self.query(union.left, named), self.query(union.right, named)
        if left is None and right is None:
            return None
        if union.args.get("by_name"):
            shared = [name for name in left or () if name in (right or ())]
        elif union.is_star:
            raise _MixesDays("has a UNION of `*`. Name the columns")
        else:
            names = [[column.alias_or_name.lower() for column in side.selects] for side in (union.left, union.right)]
            shared = [
                ours for ours, theirs in zip(*names, strict=False) if ours in (left or ()) and theirs in (right or ())
            ]
        if not shared:
            raise _MixesDays("has a UNION whose sides do not share a date column")
        return shared

    def _select(self, select: exp.Select, named: _Named) -> DayColumns:
        scope: _Scope = {}
        if first := select.args.get("from_"):
            scope[first.this.alias_or_name.lower()] = self.query(first.this, named)
        joins = select.args.get("joins", [])
        for join in joins:
            self._join(join, scope, named)
        clauses = [clause for clause in select.iter_expressions() if clause.arg_key not in {"with_", "from_", "joins"}]
        clauses += [join.args["on"] for join in joins if join.args.get("on")]
        for clause in clauses:
            self._require_no_days_inside(clause, named, "has a subquery on a table with days")
        if all(columns is None for columns in scope.values()):
            return None

        given = {name for name, value in select.args.items() if value} - _KNOWN_CLAUSES - {"limit", "offset"}
        if (
            given
            or select.find(exp.Columns)
            or (select.args.get("distinct") and select.args["distinct"].args.get("on"))
        ):
            raise _MixesDays("uses COLUMNS, DISTINCT ON or a named WINDOW")
        if (group := select.args.get("group")) and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            raise _MixesDays("has totals over its groups")
        for window in (window for clause in clauses for window in clause.find_all(exp.Window)):
            if not any(_is_day(part, scope) for part in window.args.get("partition_by") or ()):
                raise _MixesDays("has a window function that is not partitioned by the date")
        # An aggregate needs no test: a plain date in the output is part of every group's key, or DuckDB refuses it.
        if columns := _output(select, scope):
            return columns
        raise _MixesDays("groups rows of several days" if group else "does not return its input's date column")

    def _join(self, join: exp.Join, scope: _Scope, named: _Named) -> None:
        name, right = join.this.alias_or_name.lower(), self.query(join.this, named)
        left_has_days = any(columns is not None for columns in scope.values())
        keeps_left, keeps_right = join.side in {"LEFT", "FULL"}, join.side in {"RIGHT", "FULL"}
        only_filters = join.kind in {"SEMI", "ANTI"}
        if right is None:
            is_safe = not (left_has_days and (keeps_right or join.method == "POSITIONAL"))
        elif not left_has_days:
            is_safe = not (keeps_left or only_filters or join.method)
        else:
            is_safe = not (keeps_right or join.method) and _joins_on_day(join, scope, {name: right})
        if not is_safe:
            raise _MixesDays(f"joins {name or 'a subquery'} across days")
        scope[name or f"subquery {len(scope)}"] = None if keeps_left or only_filters else right

    def _require_no_days_inside(self, node: Any, named: _Named, how: str) -> None:
        def is_relation(inner: Any) -> bool:
            return inner is not node and isinstance(inner, exp.Select | exp.Table)

        relations = [node] if isinstance(node, exp.Select) else filter(is_relation, node.walk(prune=is_relation))
        for relation in relations:
            try:
                has_days = self.query(relation, named) is not None
            except _MixesDays:
                has_days = True
            if has_days:
                raise _MixesDays(how)


def _joins_on_day(join: exp.Join, left: _Scope, right: _Scope) -> bool:
    for column in (exp.column(name.name) for name in join.args.get("using") or ()):
        if _is_day(column, left) and _is_day(column, right):
            return True
    on = join.args["on"].unnest() if join.args.get("on") else None
    for term in on.flatten() if isinstance(on, exp.And) else [on]:
        if isinstance(term, exp.EQ):
            for ours, theirs in ((term.left, term.right), (term.right, term.left)):
                if _is_day(ours, left) and _is_day(theirs, right):
                    return True
    return False


def _is_day(value: Any, scope: _Scope) -> bool:
    """Whether the date of this value is the row's day."""
    if isinstance(value, exp.Column):
        relations = [scope.get(value.table.lower())] if value.table else scope.values()
        return any(value.name.lower() in (columns or ()) for columns in relations)
    if isinstance(value, exp.Cast):
        return value.to.is_type(*_DATES) and _is_day(value.this, scope)
    if isinstance(value, exp.DateTrunc | exp.TimestampTrunc):
        return value.text("unit").lower() in _WITHIN_A_DAY and not value.args.get("zone") and _is_day(value.this, scope)
    if isinstance(value, exp.Date):
        return not (value.args.get("zone") or value.expressions) and _is_day(value.this, scope)
    return isinstance(value, exp.Alias | exp.Paren) and _is_day(value.this, scope)


def _output(select: exp.Select, scope: _Scope) -> list[str]:
    """Of two columns with one name, the first keeps it. So nothing counts that follows a `*` of unknown columns."""
    columns: list[str] = []
    taken: set[str] = set()
    follows_star = False
    for value in select.expressions:
        if not value.is_star:
            name = value.alias_or_name.lower() if isinstance(value, exp.Alias | exp.Column) else ""
            if name and name not in taken and not follows_star and _is_day(value, scope):
                columns.append(name)
            taken.add(name)
        elif not follows_star:
            star = value.find(exp.Star)
            relation = scope.get(value.table.lower()) if isinstance(value, exp.Column) else next(iter(scope.values()))
            changed = {
                part.name.lower() for change in star.iter_expressions() for part in change.find_all(exp.Identifier)
            }
            is_filtered = any(star.args.get(setting) for setting in ("ilike", "like"))
            columns += [name for name in relation or () if name not in taken | changed and not is_filtered]
            follows_star = True
    return columns
