"""Remembering what the SQL parser found: loading it takes as long as a run with nothing to do."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from backfill_assets.core.values import digest
from backfill_assets.errors import ProjectError
from backfill_assets.project.code import Code, read_sql


class Parsed:
    """Only a cache: if its file is missing, damaged or from another parser, the SQL is read again."""

    def __init__(self, root: Path) -> None:
        self._file = root / ".backfill" / "parsed.json"
        parsers = [*sorted(Path(__file__).parent.rglob("*.py")), getattr(find_spec("sqlglot"), "origin", __file__)]
        self._parser = digest([(path, Path(path).stat().st_ctime_ns) for path in parsers])
        self._used: dict[str, list[Any]] = {}
        self._known: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._known = {key: [result, errors] for key, result, errors in json.loads(self._file.read_text())}

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """What a function of these plain values returns, as JSON gives it back, or the ProjectError that it raises."""
        key = digest(self._parser, function.__name__, arguments)
        if key not in self._used:
            try:
                self._used[key] = self._known.get(key) or [
                    json.loads(json.dumps(function(*arguments), default=vars)),
                    [],
                ]
            except ProjectError as error:
                self._used[key] = [None, error.args]
        result, errors = self._used[key]
        if errors:
            raise ProjectError(*errors)
        return result

    def read(self, text: str, file: str) -> Code:
        return Code(**self.call(read_sql, text, file))

    def save(self) -> None:
        if self._used.keys() - self._known.keys():
            draft = self._file.with_suffix(f".{os.urandom(4).hex()}")
            with suppress(OSError):
                draft.write_text(json.dumps([(key, *entry) for key, entry in self._used.items()]))
                draft.replace(self._file)
