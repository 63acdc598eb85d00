"""Reading a model's code without running it: what it reads, and whether it can be repeated."""

import ast
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from backfill_assets.errors import ProjectError
from backfill_assets.project import unrepeatable
from backfill_assets.project.unrepeatable import SQL_CLOCK, SQL_RANDOM, WHY

_BARE = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_FILES = re.compile(r"read_\w+|\w+_scan|glob|query|query_table|getenv")
_PYTHON_CLOCK = re.compile(r"(^|\.)(now|utcnow|today|time_ns)$|^time(\.time)?$")
_PYTHON_RANDOM = re.compile(r"(^|\.)(random|secrets)(\.|$)|(^|\.)(uuid[1467]|urandom)$")


@dataclass(frozen=True)
class Code:
    reads: dict[str, int]
    """Each table that the code names, with the line where it first does."""
    essence: str
    """The code without comments and layout."""
    flaws: Sequence[str] = ()
    """Why it may not be published, each as `LINE: problem`."""
    daily_flaws: Sequence[str] = ()
    """The same, if it is built day by day."""


def read_sql(text: str, file: str) -> Code:
    import sqlglot
    from sqlglot import exp
    from sqlglot.errors import ParseError, TokenError

    dialect = sqlglot.Dialect.get_or_raise("duckdb")
    try:
        tokens = dialect.tokenize(text)
        statements = [
            statement
            for statement in dialect.parser().parse(tokens, text)
            if statement and not isinstance(statement, exp.Semicolon)
        ]
    except ParseError as error:
        at = error.errors[0] if error.errors else {}
        near = f" near {at['highlight']!r}" if at.get("highlight") else ""
        raise ProjectError(f"{file}:{at.get('line', 1)}: the SQL cannot be parsed{near}. Correct it there.") from None
    except TokenError:
        raise ProjectError(f"{file}:1: the SQL has a quote or comment that never ends. Close it.") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query | exp.Values | exp.Pivot):
        raise ProjectError(f"{file}:1: a model is one SELECT. Remove the other statements; the engine stores the rows.")

    words = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        kind = token.token_type.name
        if kind.endswith("STRING") or kind == "IDENTIFIER":
            words.append(f"{kind[0]}{token.text!r}")
        elif kind != "SEMICOLON":
            word = token.text.lower()
            words.extend(word.split())
            if word in _BARE or (following and following.text == "("):
                _refuse(
                    word in SQL_CLOCK, word in SQL_RANDOM, bool(_FILES.fullmatch(word)), word, f"{file}:{token.line}"
                )

    tree = statements[0]
    for sample in tree.find_all(exp.TableSample):
        _refuse(False, True, False, sample.sql("duckdb").strip(), f"{file}:1")
    local = {cte.alias.lower() for cte in tree.find_all(exp.CTE)} | {"days"}
    reads: dict[str, int] = {}
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier):
            name = ".".join(part.name.lower() for part in table.parts)
            if name not in local:
                reads.setdefault(name, table.this.meta.get("line", 1))
    flaws = list(unrepeatable.in_sql(tree, tokens))
    return Code(dict(sorted(reads.items())), " ".join(words), flaws, list(unrepeatable.open_pivots(tree)))


def read_python(text: str, file: str, root: Path) -> Code:
    """A pandas model is `def model(staging_orders, days)`: each parameter is a table, with `_` for its dot."""
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise ProjectError(f"{file}:{error.lineno}: {error.msg}. Correct it there.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and _imports_from_project(node, root):
            raise ProjectError(
                f"{file}:{node.lineno}: it imports a file of this project, whose edits would change rows unseen. "
                "Move that code into the model's own file."
            )
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            unseeded = called.endswith(".sample") and not any(
                keyword.arg == "random_state" for keyword in node.keywords
            )
            _refuse(
                bool(_PYTHON_CLOCK.search(called)),
                unseeded or bool(_PYTHON_RANDOM.search(called)),
                bool(re.search(r"^open$|\.read_\w+$", called)),
                called,
                f"{file}:{node.lineno}",
            )
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == "model":
            reads = {argument.arg: node.lineno for argument in node.args.args if argument.arg != "days"}
            return Code(reads, ast.unparse(tree), list(unrepeatable.in_python(tree)))
    raise ProjectError(f"{file}:1: no function named model. Define `def model(staging_orders, days)` there.")


def _imports_from_project(node: ast.Import | ast.ImportFrom, root: Path) -> bool:
    if isinstance(node, ast.ImportFrom) and node.level:
        return True
    modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [str(node.module)]
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    return any((root / f"{name}.py").is_file() or any((root / name).rglob("*.py")) for name in packages)


def _refuse(clock: bool, random: bool, files: bool, what: str, where: str) -> None:
    if clock or random or files:
        raise ProjectError(f"{where}: {what} {WHY['clock' if clock else 'random' if random else 'files']}.")
