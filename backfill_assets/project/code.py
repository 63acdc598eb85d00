"""Reading a model's code without running it: what it reads, and whether it can be repeated."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backfill_assets.errors import Mistakes, ProjectError
from backfill_assets.project import unrepeatable
from backfill_assets.project.limits import Limits
from backfill_assets.project.unrepeatable import SQL_CLOCK, SQL_RANDOM, WHY

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token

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
    calls: Sequence[str] = ()
    """The functions that SQL calls, of which some may be the project's macros."""


def tokenize(text: str, file: str) -> "list[Token]":
    import sqlglot

    try:
        return sqlglot.tokenize(text, "duckdb")
    except sqlglot.TokenError:
        raise ProjectError(f"{file}:1: the SQL has a quote or comment that never ends. Close it.") from None


@lru_cache(maxsize=1024)
def parse(text: str, file: str) -> "tuple[list[Token], Any]":
    """A query's tokens and its tree, which is shared and so must not be changed."""
    import sqlglot
    from sqlglot import exp

    tokens = tokenize(text, file)
    try:
        parsed = sqlglot.Dialect.get_or_raise("duckdb").parser().parse(tokens, text)
    except sqlglot.ParseError as error:
        at = error.errors[0] if error.errors else {}
        near = f" near {at['highlight']!r}" if at.get("highlight") else ""
        raise ProjectError(f"{file}:{at.get('line', 1)}: the SQL cannot be parsed{near}. Correct it there.") from None
    statements = [statement for statement in parsed if statement and not isinstance(statement, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query | exp.Values | exp.Pivot):
        raise ProjectError(f"{file}:1: a model is one SELECT. Remove the other statements; the engine stores the rows.")
    return tokens, statements[0]


def essence_and_calls(tokens: "list[Token]", file: str) -> tuple[str, list[str]]:
    """Refuses the calls that a rebuild could not repeat."""
    words, calls, mistakes = [], set(), Mistakes()
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        kind, word = token.token_type.name, token.text.lower()
        is_call = bool(following and following.text == "(")
        if is_call:
            calls.add(word)
        if kind.endswith("STRING") or kind == "IDENTIFIER":
            words.append(f"{kind[0]}{token.text!r}")
        elif kind != "SEMICOLON":
            words.extend(word.split())
            if word in _BARE or is_call:
                mistakes += _refusal(
                    word in SQL_CLOCK, word in SQL_RANDOM, bool(_FILES.fullmatch(word)), word, f"{file}:{token.line}"
                )
    mistakes.raise_if_any()
    return " ".join(words), sorted(calls)


def read_sql(text: str, file: str) -> Code:
    from sqlglot import exp

    tokens, tree = parse(text, file)
    essence, calls = essence_and_calls(tokens, file)
    for sample in tree.find_all(exp.TableSample):
        raise ProjectError(f"{file}:1: {sample.sql('duckdb').strip()} {WHY['random']}.")
    local = {cte.alias.lower() for cte in tree.find_all(exp.CTE)} | {"days"}
    reads: dict[str, int] = {}
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier):
            name = ".".join(part.name.lower() for part in table.parts)
            if name not in local:
                reads.setdefault(name, table.this.meta.get("line", 1))
    flaws = list(unrepeatable.in_sql(tree, tokens))
    return Code(dict(sorted(reads.items())), essence, flaws, list(unrepeatable.open_pivots(tree)), calls)


def parse_python(text: str, file: str) -> ast.Module:
    """The file without its docstrings. Refuses the calls that a rebuild could not repeat."""
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise ProjectError(f"{file}:{error.lineno}: {error.msg}. Correct it there.") from None
    mistakes = Mistakes()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            unseeded = called.endswith(".sample") and not any(
                keyword.arg == "random_state" for keyword in node.keywords
            )
            mistakes += _refusal(
                bool(_PYTHON_CLOCK.search(called)),
                unseeded or bool(_PYTHON_RANDOM.search(called)),
                bool(re.search(r"^open$|\.read_\w+$", called)),
                called,
                f"{file}:{node.lineno}",
            )
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    mistakes.raise_if_any()
    return tree


def read_python(text: str, file: str) -> Code:
    """A pandas model is `def model(staging_orders, days)`: each parameter is a table, with `_` for its dot."""
    tree = parse_python(text, file)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == "model":
            reads = {argument.arg: node.lineno for argument in node.args.args if argument.arg != "days"}
            return Code(reads, ast.unparse(tree), list(unrepeatable.in_python(tree)))
    raise ProjectError(f"{file}:1: no function named model. Define `def model(staging_orders, days)` there.")


def read_text(root: Path, file: str, limits: Limits) -> str:
    if (root / file).stat().st_size > limits.project_file_bytes:
        raise ProjectError(
            f"{file}: the file has more bytes than the limit of {limits.describe('project_file_bytes')}. "
            "Deliver data as a source, or raise the limit."
        )
    try:
        return (root / file).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ProjectError(f"{file}: the file is not UTF-8. Save it as UTF-8.") from None


def _refusal(clock: bool, random: bool, files: bool, what: str, where: str) -> Iterator[str]:
    if clock or random or files:
        yield f"{where}: {what} {WHY['clock' if clock else 'random' if random else 'files']}."
