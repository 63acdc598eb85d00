"""Finding the files in `models/`, and the settings that go with each."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from backfill_assets.errors import Mistakes, ProjectError, suggest
from backfill_assets.project.code import Code, read_python, read_text
from backfill_assets.project.document import FILE, Document
from backfill_assets.project.limits import Limits
from backfill_assets.project.modules import Module, imported
from backfill_assets.project.parsed import Parsed
from backfill_assets.project.settings import Model

RESERVED_SCHEMAS = {"raw", "ops", "quarantine", "temp", "system", "memory", "warehouse", "canary", "information_schema"}
DEFAULTS = "_defaults"
_YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class ModelFile:
    path: str
    text: str
    code: Code
    settings: Model = field(default_factory=Model)
    modules: dict[str, Module] = field(default_factory=dict)
    is_dbt: bool = False

    def with_settings(self, settings: Mapping[str, Any]) -> "ModelFile":
        return replace(self, settings=self.settings.model_copy(update=settings))

    @property
    def has_settings(self) -> bool:
        """The view that stands for a dbt source has none of a person's."""
        return bool(self.settings.model_fields_set) and not (self.is_dbt and self.is_view)

    @property
    def is_view(self) -> bool:
        return self.settings.build == "view"

    @property
    def is_python(self) -> bool:
        return self.path.endswith(".py")


def find(root: Path, sources: Collection[str], limits: Limits, mistakes: Mistakes) -> dict[str, str]:
    """Each model's path. The first folder is its schema, and any further ones are only for order."""
    paths: dict[str, str] = {}
    for path, parts in _listed(root, (".sql", ".py")):
        name = f"{parts[0]}.{parts[-1]}"
        if len(parts) < 2 or not re.fullmatch(r"[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*", name):
            mistakes.append(f"{path}: a model is models/SCHEMA/NAME.sql, in a-z, digits and _. Move or rename it.")
        elif parts[0] in RESERVED_SCHEMAS or name in sources or name in paths:
            by = f" by {paths[name]}" if name in paths else ""
            mistakes.append(f"{path}: the name {name} is taken{by}. Rename the file or its folder.")
        else:
            paths[name] = path
    check_count(len(paths), limits)
    return paths


def check_count(models: int, limits: Limits) -> None:
    if models > limits.models:
        raise ProjectError(f"There are more models than the limit of {limits.describe('models')}. Raise the limit.")


def read(root: Path, path: str, limits: Limits, parsed: Parsed) -> ModelFile:
    text = read_text(root, path, limits)
    if path.endswith(".py"):
        return ModelFile(path, text, read_python(text, path), modules=imported(root, text, path, limits))
    return ModelFile(path, text, parsed.read(text, path))


class SettingsFiles:
    """The YAML in `models/`: `_defaults.yaml` for all below its folder, and `NAME.yaml` for the model beside it."""

    def __init__(self, root: Path, models: Collection[str], mistakes: Mistakes) -> None:
        self._files: dict[str, tuple[Document, Model]] = {}
        self._wrong: set[str] = set()
        stems = {path.rpartition(".")[0] for path in models}
        for path, parts in _listed(root, _YAML):
            stem = path.rpartition(".")[0]
            is_used = stem in stems or parts[-1] == DEFAULTS
            try:
                document = Document(root, path)
                keys = document.data.keys() if isinstance(document.data, dict) else set()
                if keys & {"version", "models", "sources"}:  # dbt's, left from a port
                    continue
                if is_used:
                    self._files[stem] = document, document.read_as(Model)
                elif keys & Model.model_fields.keys():
                    names = [other.rpartition("/")[2] for other in stems]
                    mistakes.append(f"{path}:1: there is no model {parts[-1]} beside it. {suggest(parts[-1], names)}")
            except ProjectError as error:
                if is_used:
                    mistakes.add(error)
                    self._wrong.add(stem)

    def are_wrong_for(self, path: str) -> bool:
        return not self._wrong.isdisjoint(_stems(path))

    def inherited(self, name: str, path: str, main: Document, own: Model) -> dict[str, Any]:
        """What these files give a model. `main` learns where, so that a complaint can point there."""
        given: dict[str, Any] = {}
        beside = _stems(path)[-1]
        for stem in filter(self._files.__contains__, _stems(path)):
            document, model = self._files[stem]
            for setting in model.model_fields_set:
                if setting not in own.model_fields_set:
                    given[setting] = getattr(model, setting)
                    main.elsewhere["models", name, setting] = document
                elif stem == beside:
                    raise document.error([setting], f"{FILE} sets this too, under models.{name}. Keep one.")
        build = own.build if "build" in own.model_fields_set else given.get("build", "daily")
        own_settings = self._files[beside][1].model_fields_set if beside in self._files else set()
        unfit = {"daily": set(), "whole": {"lookback", "inputs"}}.get(build, {"lookback", "inputs", "day"})
        return {setting: value for setting, value in given.items() if setting not in unfit - own_settings}


def _stems(path: str) -> list[str]:
    """The files that may have a model's settings, without their endings. A later one overrides an earlier."""
    *folders, _ = path.split("/")
    defaults = ["/".join([*folders[: depth + 1], DEFAULTS]) for depth in range(len(folders))]
    return [*defaults, path.rpartition(".")[0]]


def _listed(root: Path, endings: Collection[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if (root / "dbt_project.yml").exists():  # Then `models/` is dbt's.
        return
    for path in sorted((root / "models").rglob("*")):
        parts = path.relative_to(root / "models").with_suffix("").parts
        is_defaults = parts[-1] == DEFAULTS and path.suffix in _YAML
        is_hidden = any(part.startswith((".", "_")) for part in (parts[:-1] if is_defaults else parts))
        if path.suffix in endings and not is_hidden:
            yield path.relative_to(root).as_posix(), parts
