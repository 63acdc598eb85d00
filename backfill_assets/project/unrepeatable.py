"""The less plain ways in which code gives other rows when it is run again. Each finder yields `LINE: problem`."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

WHY = {
    "clock": "reads the clock, so a rebuild would give other rows. Use the `day` being built instead",
    "random": "gives random values, so a rebuild would give other rows. Derive the value from the row, as md5(key)",
    "files": "reads data that is not versioned. Declare it as a source, and read staging.NAME",
    "session": "depends on the process that runs it, so a rebuild may give other rows. Write the value itself",
}
# fmt: off
SQL_CLOCK = {
    "now", "today", "current_date", "current_time", "current_timestamp", "current_localtime", "current_localtimestamp",
    "localtime", "localtimestamp", "get_current_time", "get_current_timestamp", "transaction_timestamp", "ago",
}
SQL_RANDOM = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "setseed"}
_SQL_CALLS = {
    **dict.fromkeys([*SQL_CLOCK, "pg_conf_load_time", "pg_postmaster_start_time"], "clock"),
    **dict.fromkeys(SQL_RANDOM, "random"),
    **dict.fromkeys(
        ["current_connection_id", "current_query", "current_query_id", "current_transaction_id", "txid_current",
         "currval", "setval", "vector_type"], "session"),
}
# fmt: on
_PYTHON_NAMES = {
    "clock": re.compile(
        r"(datetime|pandas|arrow|pendulum)\.(\w+\.)?(now|utcnow|today|yesterday|tomorrow)"
        r"|time\.(time|monotonic|perf_counter|process_time|clock_gettime)(_ns)?"
    ),
    "random": re.compile(r"(numpy\.)?(random|secrets)\.[a-z]\w*|uuid\.uuid[1467]|os\.urandom"),
}
_NOW_UNLESS_GIVEN = {"time.localtime": 1, "time.gmtime": 1, "time.ctime": 1, "time.asctime": 1, "time.strftime": 2}
"""How many arguments each needs, to tell of another moment than the present."""
_PARSES_DATES = re.compile(
    r"(^|\.)(Timestamp|to_datetime|datetime64|Period|DatetimeIndex|PeriodIndex|(b?date|period)_range|between|asof"
    r"|truncate|lt|le|gt|ge)$"
)
_PRESENT = re.compile(r"\s*(now|today)\s*", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*", re.IGNORECASE)


def in_tokens(tokens: list[Any]) -> Iterator[str]:
    for token, following in pairwise(tokens):
        why = _SQL_CALLS.get(token.text.lower())
        if why and following.text == "(" and not token.token_type.name.endswith("STRING"):
            yield f"{token.line}: {token.text} {WHY[why]}."


def in_sql(tree: Any, tokens: list[Any]) -> Iterator[str]:
    from sqlglot import exp

    yield from in_tokens(tokens)
    for call in tree.find_all(exp.Anonymous):
        is_method = isinstance(call.parent, exp.Dot) and call.parent.this.sql().lower() not in {"main", "system.main"}
        if call.name.lower() == "age" and len(call.expressions) + is_method == 1:
            yield f"{_line(call)}: age with one argument {WHY['clock']}, as age(day, born)."


def open_pivots(tree: Any) -> Iterator[str]:
    """The PIVOTs whose columns come from the rows. They are right only in a model that sees all of them."""
    from sqlglot import exp

    for pivot in tree.find_all(exp.Pivot):
        if pivot.this and not pivot.args.get("unpivot"):
            for on in pivot.args.get("expressions") or ():
                if not (isinstance(on, exp.In) and on.expressions):
                    column = (on.this if isinstance(on, exp.In) else on).sql("duckdb")
                    yield (
                        f"{_line(on)}: PIVOT has no list of values for {column}, so its columns would depend on which "
                        f"days are built together. List them, as `ON {column} IN ('a', 'b')`, or set `build: whole`."
                    )


def _line(node: Any) -> int:
    return int(next((part.meta["line"] for part in node.walk() if "line" in part.meta), 1))


def in_python(tree: ast.Module) -> Iterator[str]:
    imported, texts = _imported(tree), _named_texts(tree)

    def full_name(node: ast.expr) -> str:
        first, dot, rest = ast.unparse(node).partition(".")
        return imported[first] + dot + rest if first in imported else ""

    def spelt(node: ast.AST, pattern: re.Pattern[str]) -> bool:
        """Whether a value is such a text, or a list with one."""
        if isinstance(node, ast.List | ast.Tuple):
            return any(spelt(item, pattern) for item in node.elts)
        text = node.value if isinstance(node, ast.Constant) else isinstance(node, ast.Name) and texts.get(node.id)
        return isinstance(text, str) and bool(pattern.fullmatch(text))

    def why(node: ast.expr) -> str | None:
        if isinstance(node, ast.Name | ast.Attribute):
            return next((why for why, names in _PYTHON_NAMES.items() if names.fullmatch(full_name(node))), None)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            return "clock" if any(spelt(side, _PRESENT) for side in (node.left, *node.comparators)) else None
        if not isinstance(node, ast.Call):
            return None
        called = full_name(node.func) or ast.unparse(node.func)
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        reads_clock = (
            len(given) < _NOW_UNLESS_GIVEN.get(called, 0)
            or (_PARSES_DATES.search(called) and any(spelt(value, _PRESENT) for value in given))
            # A time with no date is taken to be today's.
            or (called == "pandas.Timestamp" and _keeps_date(node, tree) and any(spelt(v, _TIME_OF_DAY) for v in given))
        )
        return "clock" if reads_clock else None

    for node in ast.walk(tree):
        if isinstance(node, ast.expr) and (reason := why(node)):
            yield f"{node.lineno}: {ast.unparse(node)} {WHY[reason]}."


def _keeps_date(call: ast.Call, tree: ast.Module) -> bool:
    """False for `Timestamp("09:00").time()`."""
    parts = (node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.value is call)
    return {"time", "hour", "minute", "second"}.isdisjoint(parts)


def _imported(tree: ast.Module) -> dict[str, str]:
    """What each imported name stands for."""
    imports: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imports |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    return imports


def _named_texts(tree: ast.Module) -> dict[str, object]:
    return {
        target.id: node.value.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
