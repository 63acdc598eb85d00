"""Remembering how each SQL file was read: loading the parser takes as long as a run with nothing to do."""

import json
import os
from contextlib import suppress
from dataclasses import astuple
from importlib.util import find_spec
from pathlib import Path

from backfill_assets.core.values import digest
from backfill_assets.project import code, unrepeatable
from backfill_assets.project.code import Code, read_sql


class Parsed:
    """Only a cache: if its file is missing, damaged or from another parser, the SQL is read again."""

    def __init__(self, root: Path) -> None:
        self._file = root / ".backfill" / "parsed.json"
        parsers = code.__file__, unrepeatable.__file__, getattr(find_spec("sqlglot"), "origin", code.__file__)
        self._parser = [(path, Path(path).stat().st_ctime_ns) for path in parsers]
        self._used: dict[str, Code] = {}
        self._known: dict[str, Code] = {}
        with suppress(OSError, ValueError, TypeError):
            self._known = {key: Code(*value) for key, *value in json.loads(self._file.read_text())}

    def read(self, text: str, file: str) -> Code:
        key = digest(self._parser, text)
        self._used[key] = self._known.get(key) or read_sql(text, file)
        return self._used[key]

    def save(self) -> None:
        if self._used.keys() - self._known.keys():
            draft = self._file.with_suffix(f".{os.urandom(4).hex()}")
            with suppress(OSError):
                draft.write_text(json.dumps([(key, *astuple(entry)) for key, entry in self._used.items()]))
                draft.replace(self._file)
