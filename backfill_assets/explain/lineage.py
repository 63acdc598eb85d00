"""Reading a query to tell what each of its rows is made of. Nothing here runs it.

Names prove nothing: a model's `id` may be any table's. So the query is given one more column, in which each row lists
the input rows that it was made from, as JSON. An entry is one of:

    {"table": NAME, "row": [each value as text]}
    {"group": [the values of its plain columns], "members": [the entries of each of its first rows]}
    a list of entries, for a subquery; or null, where an outer join found none
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import sqlglot
from sqlglot import exp
from sqlglot.lineage import Node, lineage

from backfill_assets import sql

MADE_OF = "_made_of"
MOST_MEMBERS = 20
AGGREGATE = "the row is an aggregate of others"
_UNFOLLOWED = "the SQL combines rows in a way that cannot be followed"
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)
_HANDLE_NULLS = (exp.Coalesce, exp.Case, exp.If, exp.Is, exp.Concat, exp.ConcatWs, exp.Greatest, exp.Least, exp.AggFunc)


class Untraceable(Exception):
    """The message says why, to follow `as`."""


@dataclass
class Feeds:
    """What some of a query's columns are computed from."""

    columns: dict[str, set[str]] = field(default_factory=dict)
    """By table, in lower case."""
    null_carriers: dict[str, set[str]] = field(default_factory=dict)
    """Those of them in which a null makes the result null."""
    has_aggregate: bool = False
    has_other_rows: bool = False
    """Whether a window or a subquery brings in rows that the row's entries do not list."""


class ParsedQuery:
    def __init__(self, text: str, views: Mapping[str, str], tables: Mapping[str, Sequence[str]]) -> None:
        """`tables` has the columns of each stored table that it may read."""
        self.tables, self._numbers = tables, count()
        self._tree = _inlined(text, views)

    @property
    def removes_repeats(self) -> bool:
        queries = self._tree.find_all(exp.Select, exp.Union)
        return any((distinct := query.args.get("distinct")) is True or _is_plain(distinct) for query in queries)

    def with_lineage(self) -> str:
        tree = self._tree.copy()
        self._extend(tree, MADE_OF)
        return tree.sql("duckdb")

    def feeds(self, columns: Collection[str]) -> Feeds:
        schema: dict[str, dict[str, dict[str, str]]] = {}
        for table, names in self.tables.items():
            prefix, _, name = table.partition(".")
            schema.setdefault(prefix, {})[name] = dict.fromkeys(names, "UNKNOWN")
        feeds = Feeds()
        for column in columns:
            quoted = exp.column(column, quoted=True)
            _follow(lineage(quoted, self._tree.copy(), schema, dialect="duckdb"), feeds, carries_null=True)
        return feeds

    def judged(self) -> Feeds:
        """For a check's query: the columns that it tests or computes with. Those that it only shows are left out."""
        shown = {id(column.unalias()) for column in self._tree.selects}
        joining = {id(column) for join in self._tree.find_all(exp.Join) for column in _condition_columns(join)}
        tested = [column for column in self._tree.find_all(exp.Column) if id(column) not in shown | joining]
        names = {column.name.lower() for column in tested}
        is_about_nulls = all(_is_asked_to_be_null(column) for column in tested if column.name.lower() != "day")
        feeds = Feeds(has_aggregate=True, has_other_rows=_reads_other_rows(self._tree))
        for use in self._tree.find_all(exp.Table):
            if (table := _name(use)) in self.tables:
                own = {name.lower() for name in self.tables[table]}
                feeds.columns[table] = own if self._tree.find(exp.Columns) else own & names
                feeds.null_carriers[table] = feeds.columns[table] if is_about_nulls else set()
                feeds.has_other_rows |= _selects_by_match(use)
        return feeds

    def is_looked_up(self, table: str) -> bool:
        """Whether a row may find no partner in it. A row that lacks the other side of a UNION has missed nothing."""
        uses = (use for use in self._tree.find_all(exp.Table) if _name(use) == table)
        return any(use.find_ancestor(exp.Join, exp.Where) for use in uses)

    def joined_on(self, table: str) -> set[str]:
        """The columns of other tables that decide whether a row finds a partner in this one."""
        names = set()
        for join in self._tree.find_all(exp.Join):
            if table in map(_name, join.this.find_all(exp.Table)):
                alias = join.this.alias_or_name.lower()
                names |= {column.name.lower() for column in _condition_columns(join) if column.table.lower() != alias}
                names |= {name.name.lower() for name in join.args.get("using") or ()}
        return names

    def _extend(self, query: exp.Expr, column: str) -> None:
        """Give a query the column that lists what each row is made of, after all its others."""
        if isinstance(query, exp.Subquery):
            return self._extend(query.this, column)
        if isinstance(query, exp.Union):
            self._extend(query.left, column)
            return self._extend(query.right, column)
        if not isinstance(query, exp.Select):
            raise Untraceable(_UNFOLLOWED)
        entries, inner = [], []
        for source in _sources(query):
            if source.args.get("pivots") or (isinstance(source, exp.Lateral) and source.find(exp.Table)):
                raise Untraceable(_UNFOLLOWED)
            if isinstance(source, exp.Table) and (table := _name(source)) in self.tables:
                alias = sql.name(source.alias_or_name)
                values = ", ".join(f"{alias}.{sql.name(name)}::VARCHAR" for name in self.tables[table])
                entries.append(f"json_object('table', {sql.literal(table)}, 'row', json_array({values}))")
            elif isinstance(source, exp.Subquery) and source.find(exp.Table):
                inner.append((source.alias.lower(), name := f"{MADE_OF}_{next(self._numbers)}"))
                self._extend(source, name)
                entries.append(name)
        made_of = f"json_array({', '.join(entries)})"
        if query.args.get("group") or any(map(_is_aggregate, query.selects)):
            plain = (select.unalias() for select in query.selects if not select.is_star)
            kept = ", ".join(f"any_value({one.sql('duckdb')})::VARCHAR" for one in plain if isinstance(one, exp.Column))
            members = f"min({made_of}::VARCHAR, {MOST_MEMBERS + 1})::JSON[]"
            made_of = f"json_object('group', json_array({kept}), 'members', {members})"
        for select in query.selects:
            _leave_out(select, inner)
        query.append("expressions", exp.alias_(sqlglot.parse_one(made_of, "duckdb"), column))
        return None


def _inlined(text: str, views: Mapping[str, str]) -> exp.Query:
    """The query with a subquery in place of each use of a view or a CTE, so that each use can be extended alone."""
    tree = sqlglot.parse_one(text, "duckdb")
    if not isinstance(tree, exp.Query):
        raise Untraceable(_UNFOLLOWED)
    for clause in reversed(list(tree.find_all(exp.With))):
        if clause.recursive:
            raise Untraceable("the SQL is recursive")
        query, ctes = clause.parent, list(clause.expressions)
        assert query is not None
        clause.pop()
        for n, cte in enumerate(ctes):
            for reader in (*ctes[n + 1 :], query):
                _substitute(reader, cte.alias.lower(), cte.this, cte.args["alias"].columns)
    for name in set(map(_name, tree.find_all(exp.Table))) & views.keys():
        _substitute(tree, name, _inlined(views[name], views), [])
    return tree


def _substitute(reader: exp.Expr, name: str, query: exp.Expr, columns: Sequence[exp.Expr]) -> None:
    for table in [table for table in reader.find_all(exp.Table) if _name(table) == name]:
        alias = table.args.get("alias") or exp.TableAlias(this=table.this.copy())
        alias.set("columns", alias.columns or [column.copy() for column in columns])
        table.replace(exp.Subquery(this=query.copy(), alias=alias, pivots=table.args.get("pivots")))


def _name(table: exp.Table) -> str:
    return ".".join(part.name.lower() for part in table.parts)


def _sources(query: exp.Select) -> Iterator[exp.Expr]:
    """What gives a row its columns. The first is the one after FROM."""
    if start := query.args.get("from_"):
        yield start.this
    yield from (join.this for join in query.args.get("joins") or () if join.kind not in {"SEMI", "ANTI"})


def _leave_out(select: exp.Expr, inner: Sequence[tuple[str, str]]) -> None:
    """Keep the subqueries' added columns out of a `*`, or the sides of a UNION would differ in width."""
    star, table = (select.this, select.table.lower()) if isinstance(select, exp.Column) else (select, "")
    if isinstance(star, exp.Star):
        for alias, name in inner:
            if table in {"", alias}:
                star.append("except_", exp.column(name))


def _condition_columns(join: exp.Join) -> list[exp.Column]:
    return list(on.find_all(exp.Column)) if (on := join.args.get("on")) else []


def _is_asked_to_be_null(column: exp.Column) -> bool:
    test = column.parent
    is_null_test = isinstance(test, exp.Is) and isinstance(test.expression, exp.Null) and not test.args.get("negate")
    return is_null_test and not column.find_ancestor(exp.Not)


def _selects_by_match(table: exp.Table) -> bool:
    """Whether rows are kept for having a partner in it, which their entries then do not list."""
    test = table.find_ancestor(exp.In, exp.Exists, exp.Join)
    if isinstance(test, exp.Join):
        return test.kind == "SEMI"
    return test is not None and not isinstance(test.parent, exp.Not)


def _is_plain(distinct: object) -> bool:
    return isinstance(distinct, exp.Distinct) and not distinct.args.get("on")


def _is_aggregate(select: exp.Expr) -> bool:
    own = select.walk(prune=lambda node: isinstance(node, exp.Window | exp.Query))
    return any(isinstance(node, exp.AggFunc) for node in own)


def _reads_other_rows(expression: exp.Expr) -> bool:
    """Whether it has a window that does more than rank, or a subquery that is used for its value."""
    for node in expression.walk():
        if isinstance(node, exp.Window) and not isinstance(node.this, _RANKS):
            return True
        is_rows = isinstance(node.parent, exp.From | exp.Join | exp.In | exp.SetOperation | exp.Subquery | None)
        if isinstance(node, exp.Subquery) and not is_rows:
            return True
        if isinstance(node, exp.In | exp.Exists) and node.find(exp.AggFunc, exp.Group):
            return True
    return False


def _follow(node: Node, feeds: Feeds, *, carries_null: bool) -> None:
    expression = node.expression
    if isinstance(expression, exp.Table):
        table, column = _name(expression), exp.to_column(node.name, dialect="duckdb").name.lower()
        feeds.columns.setdefault(table, set()).add(column)
        if carries_null:
            feeds.null_carriers.setdefault(table, set()).add(column)
        return
    feeds.has_aggregate |= _is_aggregate(expression)
    feeds.has_other_rows |= _reads_other_rows(expression)
    for earlier in node.downstream:
        _follow(earlier, feeds, carries_null=carries_null and not expression.find(*_HANDLE_NULLS))
