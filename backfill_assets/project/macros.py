"""Shared SQL: the DuckDB macros in `macros/`."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from pathlib import Path

from backfill_assets.errors import Mistakes, ProjectError
from backfill_assets.project import unrepeatable
from backfill_assets.project.code import essence_and_calls, read_text, tokenize
from backfill_assets.project.limits import Limits
from backfill_assets.project.parsed import Parsed

_CREATE = re.compile(r"create (?:or replace )?(?:temp |temporary )?(?:macro|function) ([a-z_]\w*) \(")


@dataclass(frozen=True)
class Macro:
    name: str
    place: str
    """`FILE:LINE`."""
    statement: str
    essence: str
    calls: list[str]
    flaws: list[str]

    def reads(self, tables: Collection[str]) -> list[str]:
        """The tables that it names. A column that looks like one only adds an input that it did not need."""
        words = re.sub(r"I'(\w+)'", r"\1", self.essence).lower()
        names = {".".join(pair) for pair in re.findall(r"(?=\b(\w+) \. (\w+))", words)}
        names |= {f"main.{name}" for name in re.findall(r"(?:from|join|,) (\w+)\b(?! [.(])", words)}
        return sorted(names.intersection(tables))


def read_macros(root: Path, limits: Limits, parsed: Parsed, mistakes: Mistakes) -> dict[str, Macro]:
    macros: dict[str, Macro] = {}
    for path in sorted((root / "macros").rglob("[!._]*.sql")):
        file = path.relative_to(root).as_posix()
        with mistakes.gathered():
            for fields in parsed.call(macros_in, read_text(root, file, limits), file):
                macro = Macro(**fields)
                if (first := macros.setdefault(macro.name, macro)) is not macro:
                    mistakes.append(f"{macro.place}: the macro {macro.name} is also at {first.place}. Keep one.")
    return macros


def macros_in(text: str, file: str) -> list[Macro]:
    if re.search(r"\{%-? *(macro|test|materialization) ", text):  # The folder is shared with a dbt project.
        return []
    macros = []
    for is_semicolon, group in groupby(tokenize(text, file), lambda token: token.token_type.name == "SEMICOLON"):
        if is_semicolon:
            continue
        tokens = list(group)
        place, (essence, calls) = f"{file}:{tokens[0].line}", essence_and_calls(tokens, file)
        if not (head := _CREATE.match(essence)):
            raise ProjectError(f"{place}: only `CREATE MACRO name(arguments) AS ...;` belongs here. Correct it.")
        name = next(token for token in tokens[2:] if token.text.lower() == head[1])
        statement = f"CREATE OR REPLACE TEMP MACRO {text[name.start : tokens[-1].end + 1]}"
        flaws = [f"{file}:{flaw}" for flaw in unrepeatable.in_tokens(tokens)]
        macros.append(Macro(head[1], place, statement, essence[head.start(1) :], calls, flaws))
    return macros


def called(calls: Iterable[str], macros: Mapping[str, Macro]) -> list[Macro]:
    """The macros among these calls, and those that they call, each after the ones that it needs."""
    needs: dict[str, list[str]] = {}
    waiting = sorted(macros.keys() & calls)
    while waiting:
        if (name := waiting.pop()) not in needs:
            needs[name] = [other for other in macros[name].calls if other in macros and other != name]
            waiting += needs[name]
    try:
        return [macros[name] for name in TopologicalSorter(needs).static_order()]
    except CycleError as cycle:
        chain = cycle.args[1][::-1]
        raise ProjectError(
            f"{macros[chain[0]].place}: the macros form a cycle: {' calls '.join(chain)}. Remove one of these calls."
        ) from None
