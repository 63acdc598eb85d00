"""`backfill.yaml`, or another of a project's YAML files, with line numbers, so that every complaint has its line."""

import re
import typing
from collections.abc import Sequence
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from backfill_assets.errors import Mistakes, ProjectError, suggest
from backfill_assets.project.limits import Limits
from backfill_assets.project.settings import Settings

FILE = "backfill.yaml"
Location = Sequence[str | int]
_Section = TypeVar("_Section", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Leaves dates as text, so that a wrong one is reported with its line like any other value."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


class Document:
    def __init__(self, root: Path, file: str = FILE) -> None:
        self.file = file
        self.elsewhere: dict[tuple[str | int, ...], Document | str] = {}
        """The entries and settings that another file gives: one beside a model, or one of a dbt project."""
        try:
            content = (root / file).read_bytes()
            _check_size(file, len(content), content)
            loader = _Loader(content)
            self._tree = loader.get_single_node()
            _check_size(file, _written_out(self._tree, {}), content)
            _refuse_repeats(file, self._tree)
            self.data = loader.construct_document(self._tree) if self._tree else {}
        except (FileNotFoundError, NotADirectoryError):
            raise ProjectError(
                f"There is no {file} in {root}. "
                "Name the project with --project DIR, or start one with `backfill init DIR`."
            ) from None
        except RecursionError:
            raise ProjectError(f"{file}: it nests too deeply, or an alias is inside itself. Flatten it.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ProjectError(f"{file}:{line}: {error.problem}. Check the indentation and quotes there.") from None
        except (yaml.YAMLError, ValueError) as error:
            raise ProjectError(
                f"{file}: {str(error).splitlines()[0]}. Correct that value, and save as UTF-8."
            ) from None

    def settings(self) -> Settings:
        return self.read_as(Settings)

    def read_as(self, section: type[_Section]) -> _Section:
        try:
            return section.model_validate(self.data)
        except ValidationError as invalid:
            raise ProjectError(*self._messages(section, invalid)) from None

    def usable_settings(self, mistakes: Mistakes) -> tuple[Settings, set[str]]:
        """The settings without the entries that are wrong, so that the rest can be checked; and their names."""
        try:
            return Settings.model_validate(self.data), set()
        except ValidationError as invalid:
            mistakes += self._messages(Settings, invalid)
            places = [error["loc"] for error in invalid.errors() if error["loc"]]
        rest, dropped = deepcopy(self.data), set()
        for block, *inside in places:
            if inside and block in {"sources", "models", "metrics", "checks"}:
                rest[block].pop(inside[0], None)
                dropped.add(f"{block}.{inside[0]}")
            elif block not in {"sources", "models", "dbt", "calendars"}:
                rest.pop(block, None)
        try:
            return Settings.model_validate(rest), dropped
        except ValidationError:
            raise ProjectError(*mistakes) from None

    def _messages(self, section: type[BaseModel], invalid: ValidationError) -> list[str]:
        """One for each wrong value, since a value that fits no type of a union has an error for each."""
        errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        misspelt = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
        messages: dict[str, str] = {}
        for error in errors:
            if messages and error["loc"] and str(error["loc"][-1]).endswith(")"):
                continue  # The second half of a value that a comma has split.
            if error["type"] != "missing":
                messages.setdefault(str(self.error(error["loc"], "")), _explain(section, error))
            elif error["loc"][:-1] not in misspelt:  # A misspelt key also shows as a missing one.
                messages[str(self.error(error["loc"], _explain(section, error)))] = ""
        return [place + problem for place, problem in messages.items()]

    def error(self, location: Location, message: str) -> ProjectError:
        origin = self.elsewhere.get(tuple(location[:3])) or self.elsewhere.get(tuple(location[:2]))
        if isinstance(origin, Document):
            return origin.error(location[2:], message)
        if origin:
            return ProjectError(f"{origin}:1: {location[1]}: {message}")
        node, line, path = self._tree, 1, []
        for step in location:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(step):
                        node, line = value, key.start_mark.line + 1
                        path.append(key.value)
                        break
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line + 1
        return ProjectError(f"{self.file}:{line}: {'.'.join(path)}{': ' if path else ''}{message}")


def _check_size(file: str, size: int, content: bytes) -> None:
    """The limit is looked for in the bytes, as it must be known before they are parsed."""
    given = re.search(rb"(?m)^[^#\n]*\bproject_file_bytes: *([1-9][\d_]{0,20})", content)
    limits = Limits(project_file_bytes=int(given[1].replace(b"_", b""))) if given else Limits()
    if size > limits.project_file_bytes:
        raise ProjectError(
            f"{file}: with any aliases written out, it has more bytes than the limit of "
            f"{limits.describe('project_file_bytes')}. Shorten it, or raise the limit."
        )


def _written_out(node: yaml.Node | None, sizes: dict[int, int]) -> int:
    """About how long a node would be with no aliases. A few lines of them can stand for billions of values."""
    if not isinstance(node, yaml.CollectionNode):
        return len(node.value) + 1 if node else 0
    if id(node) not in sizes:
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes[id(node)] = 1 + sum(_written_out(child, sizes) for child in children)
    return sizes[id(node)]


def _refuse_repeats(file: str, node: yaml.Node | None) -> None:
    """YAML lets a repeated key silently replace the first."""
    if not isinstance(node, yaml.MappingNode):
        return
    seen = set()
    for key, value in node.value:
        if str(key.value) in seen:
            raise ProjectError(f"{file}:{key.start_mark.line + 1}: {key.value} is given twice. Keep one.")
        seen.add(str(key.value))
        _refuse_repeats(file, value)


def _explain(section: type[BaseModel], error: ErrorDetails) -> str:
    last = str(error["loc"][-1]) if error["loc"] else ""
    if error["type"] == "extra_forbidden":
        if last.endswith(")"):
            return 'a comma splits a value inside { }. Put the type in quotes, as "decimal(18,2)".'
        keys = _keys_at(section, error["loc"][:-1])
        meant = keys & {"model", "table"} if last in {"model", "table"} else set()
        return f"there is no such setting. {suggest(min(meant, default=last), keys)}"
    if error["type"] == "missing":
        return f"`{last}` is missing. Add it."
    if error["type"] == "value_error":
        text = error["msg"].removeprefix("Value error, ")
        return text if text.endswith((".", "?")) else f"{text}."
    if error["type"] == "union_tag_invalid":
        kinds = re.findall(r"'(\w+)'", error["ctx"]["expected_tags"])
        kind = error["ctx"]["tag"]
        hint = " Keys and required columns are `key` and `not_null` under `models`."
        return f"{kind} is not a kind. {suggest(kind, kinds)}{hint if kind in {'not_null', 'unique'} else ''}"
    if error["type"] == "union_tag_not_found":
        return "`kind` is missing. Add it."
    if error["type"] in {"model_type", "dict_type"}:
        return "expected a block of `name: value` lines. Check the indentation."
    given = "" if isinstance(error["input"], dict) else f", not {error['input']!r}"
    return f"{error['msg'][0].lower()}{error['msg'][1:]}{given}. Correct the value."


def _keys_at(section: type[BaseModel], location: Location) -> set[str]:
    """The settings allowed at a place in the document."""
    for n, step in enumerate(location):
        if step in section.model_fields:
            inner = _sections(section.model_fields[str(step)].annotation)
            named = typing.get_origin(section.model_fields[str(step)].annotation) in {dict, tuple}
            return {key for item in inner for key in _keys_at(item, location[n + 1 + named :])}
    return set(section.model_fields)


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for argument in typing.get_args(annotation) for section in _sections(argument)]
