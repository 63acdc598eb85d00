"""Turning the files in `models/` into logic."""

import re
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from backfill_assets.core.logic import Input, Logic
from backfill_assets.core.reading import Column
from backfill_assets.core.values import digest
from backfill_assets.core.windows import Window
from backfill_assets.errors import ProjectError, suggest
from backfill_assets.project.code import Code, read_python
from backfill_assets.project.document import Document
from backfill_assets.project.limits import Limits
from backfill_assets.project.parsed import Parsed
from backfill_assets.project.settings import Model, Settings

RESERVED_SCHEMAS = {"raw", "ops", "quarantine", "temp", "system", "memory", "warehouse", "canary", "information_schema"}
_EVERYTHING = Window(back="all", ahead="all")


@dataclass(frozen=True)
class _File:
    path: str
    text: str
    code: Code
    settings: Model


def model_logic(root: Path, settings: Settings, sources: set[str], document: Document) -> dict[str, Logic]:
    """The logic of each stored model, each after its inputs."""
    files = _read_files(root, settings, sources)
    for name in settings.models:
        if name not in files:
            path = f"models/{name.replace('.', '/')}.sql"
            raise document.error(
                ["models", name], f"there is no {path}. Add it, or correct the name. {suggest(name, files)}"
            )
    files = {name: _resolve(file, sources, files) for name, file in files.items()}
    try:
        order = list(TopologicalSorter({name: file.code.reads for name, file in files.items()}).static_order())
    except CycleError as cycle:
        chain = cycle.args[1][::-1]
        first = files[chain[0]]
        raise ProjectError(
            f"{first.path}:{first.code.reads[chain[1]]}: the models form a cycle: {' reads '.join(chain)}. "
            "Remove one of these reads; for a running total, read the input with `lookback: all`."
        ) from None
    _check_views(files, order, settings.limits)
    return {
        name: _logic(name, files, order, settings.timezone, document)
        for name in order
        if name in files and files[name].settings.build != "view"
    }


def _check_limits(path: Path, shown: str, before: int, limits: Limits) -> None:
    if before >= limits.models:
        raise ProjectError(f"There are more models than the limit of {limits.describe('models')}. Raise the limit.")
    if path.stat().st_size > limits.project_file_bytes:
        raise ProjectError(
            f"{shown}: the file has more bytes than the limit of {limits.describe('project_file_bytes')}. "
            "Deliver data as a source, or raise the limit."
        )


def _check_views(files: dict[str, _File], order: list[str], limits: Limits) -> None:
    """DuckDB writes a view out wherever it is read, so views that each read another twice double at every step."""
    reads_of_view: dict[str, int] = {}
    for name in filter(files.__contains__, order):
        file, reads = files[name], 0
        for view in reads_of_view.keys() & file.code.reads:
            mentions = re.findall(rf"\b{re.escape(view)}\b(?!\.)", file.code.essence.replace(" . ", "."))
            reads += max(len(mentions), 1) * (1 + reads_of_view[view])
        if reads > limits.view_reads:
            raise ProjectError(
                f"{file.path}: with those inside its views, it has more reads of views than the limit of "
                f"{limits.describe('view_reads')}. Remove `build: view` from some, or raise the limit."
            )
        if file.settings.build == "view":
            reads_of_view[name] = reads


def _read_files(root: Path, settings: Settings, sources: set[str]) -> dict[str, _File]:
    files: dict[str, _File] = {}
    parsed = Parsed(root)
    for path in sorted((root / "models").rglob("*")):
        parts = path.relative_to(root / "models").with_suffix("").parts
        if path.suffix not in {".sql", ".py"} or any(part.startswith((".", "_")) for part in parts):
            continue
        shown, name = path.relative_to(root).as_posix(), ".".join(parts)
        if len(parts) != 2 or not all(re.fullmatch(r"[a-z][a-z0-9_]*", part) for part in parts):
            raise ProjectError(f"{shown}: a model is models/SCHEMA/NAME.sql, in a-z, digits and _. Move or rename it.")
        if parts[0] in RESERVED_SCHEMAS or name in sources or name in files:
            raise ProjectError(f"{shown}: the name {name} is taken. Rename the file or its folder.")
        _check_limits(path, shown, len(files), settings.limits)
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ProjectError(f"{shown}: the file is not UTF-8. Save it as UTF-8.") from None
        code = read_python(text, shown, root) if path.suffix == ".py" else parsed.read(text, shown)
        files[name] = _File(shown, text, code, settings.models.get(name, Model()))
        if path.suffix == ".py" and files[name].settings.build == "view":
            raise ProjectError(f"{shown}: only SQL can be a view. Remove `build: view`.")
    parsed.save()
    return files


def _resolve(file: _File, sources: set[str], files: dict[str, _File]) -> _File:
    """Check the tables that a file reads, and give those of a pandas model their dotted names."""
    tables = sources | set(files)
    known = {name.replace(".", "_") if file.path.endswith(".py") else name: name for name in tables}
    for name, line in file.code.reads.items():
        if name not in known:
            raise ProjectError(f"{file.path}:{line}: there is no table {name}. {suggest(name, known)}")
    return replace(file, code=replace(file.code, reads={known[name]: line for name, line in file.code.reads.items()}))


def _logic(name: str, files: dict[str, _File], order: list[str], timezone: str, document: Document) -> Logic:
    file, model = files[name], files[name].settings
    reads = set(file.code.reads)
    views: list[str] = []
    for upstream in reversed(order):
        if upstream in reads and upstream in files and files[upstream].settings.build == "view":
            views.insert(0, upstream)
            reads = (reads - {upstream}) | set(files[upstream].code.reads)
    for upstream in model.inputs:
        if upstream not in reads:
            problem = (
                "is a view, so give the window to the table behind it" if upstream in views else "is not read by it"
            )
            raise document.error(
                ["models", name, "inputs", upstream], f"{upstream} {problem}. {suggest(upstream, reads)}"
            )
    usual = Window(back=model.lookback)
    inputs = {
        upstream: Input(
            table=upstream, window=model.inputs.get(upstream, usual) if model.build == "daily" else _EVERYTHING
        )
        for upstream in sorted(reads)
    }
    if file.path.endswith(".py") != bool(model.columns):
        advice = (
            "Add `columns: {day: date, ...}`" if file.path.endswith(".py") else "Remove `columns`, and cast in the SQL"
        )
        raise document.error(
            ["models", name], f"pandas models, and only they, declare their columns. {advice} for {name}."
        )
    assert model.build != "view"
    return Logic(
        table=name,
        version=digest(
            name,
            model.build,
            timezone,
            file.code.essence,
            model.columns,
            {view: files[view].code.essence for view in sorted(views)},
            {upstream: [read.window.back, read.window.ahead] for upstream, read in inputs.items()},
        ),
        kind=model.build,
        timezone=timezone,
        file=file.path,
        text=file.text,
        views={view: files[view].text for view in views},
        inputs=inputs,
        columns={column: Column(type=kind).sql_type for column, kind in model.columns.items()},
        flaws=tuple(
            f"{part.path}:{flaw}"
            for part in (file, *(files[view] for view in views))
            for flaw in (*part.code.flaws, *(part.code.daily_flaws if model.build == "daily" else ()))
        ),
    )
