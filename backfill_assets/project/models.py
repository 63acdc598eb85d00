"""Turning models into logic."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from backfill_assets.core.logic import Input, Logic
from backfill_assets.core.reading import Column
from backfill_assets.core.values import digest
from backfill_assets.core.windows import Window
from backfill_assets.errors import Mistakes, ProjectError, suggest
from backfill_assets.project.code import Code
from backfill_assets.project.document import Document
from backfill_assets.project.macros import Macro, called
from backfill_assets.project.model_files import ModelFile
from backfill_assets.project.parsed import Parsed
from backfill_assets.project.settings import Settings

_EVERYTHING = Window(back="all", ahead="all")
Build = Literal["daily", "whole", "unpartitioned"]


@dataclass(frozen=True)
class Needs:
    """All that some code needs in order to run."""

    tables: list[str]
    views: list[str]
    """Each after those that it reads."""
    macros: list[Macro]


@dataclass
class Models:
    """A project's models. One with a mistake gets no logic, and nor does any that reads it."""

    files: dict[str, ModelFile]
    logic: dict[str, Logic]
    """The sources' at first, and then each stored model's, after its inputs'."""
    broken: set[str]
    macros: Mapping[str, Macro]
    settings: Settings
    document: Document
    parsed: Parsed
    not_incremental: dict[str, str] = field(default_factory=dict)
    """For each model whose `build` follows from its SQL, and is not `daily`: why not."""

    def compile(self, mistakes: Mistakes) -> None:
        tables = {*self.logic, *self.files, *self.broken}
        for name, file in list(self.files.items()):
            with mistakes.gathered():
                del self.files[name]
                self.files[name] = _resolved(file, tables)
        self._place = {name: place for place, name in enumerate(self._order(mistakes))}
        self._view_reads: dict[str, int] = {}
        for name in self._place:
            with mistakes.gathered():
                self._add(name, self.files[name])
        self.broken = tables - self.logic.keys() - self._view_reads.keys()

    def needs(self, code: Code) -> Needs:
        tables, views, calls = set(), set(), set(code.calls)
        waiting = list(code.reads)
        while waiting:
            if (name := waiting.pop()) not in self._view_reads:
                tables.add(name)
            elif name not in views:
                views.add(name)
                calls.update(self.files[name].code.calls)
                waiting += self.files[name].code.reads
        macros = called(calls, self.macros)
        for macro in macros:
            for table in macro.reads([*self.files, *self.logic]):
                if table in self.files and self.files[table].is_view:
                    raise ProjectError(f"{macro.place}: a macro cannot read the view {table}. Store that model.")
                tables.add(table)
        return Needs(sorted(tables), sorted(views, key=self._place.__getitem__), macros)

    def _order(self, mistakes: Mistakes) -> list[str]:
        """Each model after those that it reads."""
        reads: dict[str, list[str]] = {}
        for name, file in self.files.items():
            with mistakes.gathered():
                macros = called(file.code.calls, self.macros)
                reads[name] = [*file.code.reads, *(table for macro in macros for table in macro.reads(self.files))]
        while True:
            try:
                return [name for name in TopologicalSorter(reads).static_order() if name in reads]
            except CycleError as cycle:
                chain = cycle.args[1][::-1]
                first = self.files[chain[0]]
                mistakes.append(
                    f"{first.path}:{first.code.reads.get(chain[1], 1)}: the models form a cycle: "
                    f"{' reads '.join(chain)}. "
                    "Remove one of these reads; for a running total, read the input with `lookback: all`."
                )
                del reads[chain[0]]

    def _add(self, name: str, file: ModelFile) -> None:
        if file.is_python and file.is_view:
            raise ProjectError(f"{file.path}: only SQL can be a view. Remove `build: view`.")
        needs = self.needs(file.code)
        if all(table in self.logic for table in needs.tables):
            view_reads = self._count_view_reads(file)
            if file.is_view:
                self._view_reads[name] = view_reads
            else:
                self.logic[name] = self._logic(name, file, needs)

    def _count_view_reads(self, file: ModelFile) -> int:
        """DuckDB writes a view out wherever it is read, so views that each read another twice double at every step."""
        reads, limits = 0, self.settings.limits
        for view in self._view_reads.keys() & file.code.reads:
            mentions = re.findall(rf"\b{re.escape(view)}\b(?!\.)", file.code.essence.replace(" . ", "."))
            reads += max(len(mentions), 1) * (1 + self._view_reads[view])
        if reads > limits.view_reads:
            raise ProjectError(
                f"{file.path}: with those inside its views, it has more reads of views than the limit of "
                f"{limits.describe('view_reads')}. Remove `build: view` from some, or raise the limit."
            )
        return reads

    def _logic(self, name: str, file: ModelFile, needs: Needs) -> Logic:
        self._check_settings(name, file, needs)
        model, timezone = file.settings, self.settings.timezone
        build, day = self._build_and_day(name, file, needs)
        usual = Window(back=model.lookback)
        inputs = {
            table: Input(table=table, window=model.inputs.get(table, usual) if build == "daily" else _EVERYTHING)
            for table in needs.tables
        }
        views = {view: self.files[view] for view in needs.views}
        # Left out where there is none of it, so that earlier code versions stay as they are.
        shared = {macro.name: macro.essence for macro in needs.macros}
        shared |= {path: module.essence for path, module in file.modules.items()}
        more = [sorted(shared.items()), day, file.is_dbt] if shared or day or file.is_dbt else []
        flaws = [
            f"{part.path}:{flaw}"
            for part in (file, *views.values())
            for flaw in (*part.code.flaws, *(part.code.daily_flaws if build == "daily" else ()))
        ]
        flaws += [flaw for macro in needs.macros for flaw in macro.flaws]
        flaws += [flaw for module in file.modules.values() for flaw in module.flaws]
        return Logic(
            table=name,
            version=digest(
                name,
                build,
                timezone,
                file.code.essence,
                model.columns,
                {view: views[view].code.essence for view in sorted(views)},
                {table: [read.window.back, read.window.ahead] for table, read in inputs.items()},
                *more,
            ),
            kind=build,
            timezone=timezone,
            file=file.path,
            text=file.text,
            views={view: views[view].text for view in views},
            macros={macro.name: macro.statement for macro in needs.macros},
            modules={path: module.text for path, module in file.modules.items()},
            day=day,
            hides_day=file.is_dbt,
            inputs=inputs,
            columns={column: Column(type=kind).sql_type for column, kind in model.columns.items()},
            flaws=tuple(flaws),
        )

    def _check_settings(self, name: str, file: ModelFile, needs: Needs) -> None:
        for table in file.settings.inputs:
            if table not in needs.tables:
                is_view = table in needs.views
                problem = "is a view, so give the window to the table behind it" if is_view else "is not read by it"
                message = f"{table} {problem}. {suggest(table, needs.tables)}"
                raise self.document.error(["models", name, "inputs", table], message)
        if file.is_python != bool(file.settings.columns):
            advice = "Add `columns: {day: date, ...}`" if file.is_python else "Remove `columns`, and cast in the SQL"
            message = f"pandas models, and only they, declare their columns. {advice} for {name}."
            raise self.document.error(["models", name, "columns"], message)

    def _build_and_day(self, name: str, file: ModelFile, needs: Needs) -> tuple[Build, str | None]:
        """A model that was written for a whole table is built day by day only if its SQL proves that it can be."""
        model = file.settings
        assert model.build != "view"
        if model.build == "unpartitioned":
            return model.build, None
        if not (model.day or file.is_dbt):
            return model.build, None
        if file.is_python:
            columns, why_not = [], "it is Python"
        else:
            views = {view: self.files[view].text for view in needs.views}
            inputs = {table: _day_columns(self.logic[table], file.is_dbt) for table in needs.tables}
            columns, why_not = self.parsed.call(
                _trace_days, file.text, views, inputs, _unseen(needs.macros, inputs), file.path
            )
        day = model.day or next(iter(columns), None)
        if model.model_fields_set & {"build", "lookback", "inputs"}:
            return model.build, day or "day"
        if day and day.lower() in columns:
            return "daily", day
        self.not_incremental[name] = why_not or f"{day} is not the column that dates its input, as {columns[0]} is"
        return ("whole", day) if day else ("unpartitioned", None)


def _trace_days(*arguments: Any) -> object:
    from backfill_assets.project.incremental import trace_days  # It imports the parser.

    return trace_days(*arguments)


def _day_columns(table: Logic, is_for_dbt: bool) -> list[str] | None:
    """The columns whose date is a row's day, or None if the table has no days."""
    if not table.is_partitioned:
        return None
    if table.is_dimension or (is_for_dbt and table.keeps_every_row):
        return []
    own = None if table.keeps_every_row else table.day
    if table.reading and table.reading.before_start != "opening":
        own = table.reading.day
    is_hidden = is_for_dbt and table.hides_day
    return [column.lower() for column in (own, None if is_hidden else "day") if column]


def _unseen(macros: Iterable[Macro], inputs: Mapping[str, list[str] | None]) -> list[str]:
    """The macros that may look at other days' rows."""
    partitioned = [table for table, columns in inputs.items() if columns is not None]
    return [macro.name for macro in macros if macro.reads(partitioned) or re.search(r"\b(over|days)\b", macro.essence)]


def _resolved(file: ModelFile, tables: Collection[str]) -> ModelFile:
    """Check the tables that a file reads, and give those of a pandas model their dotted names."""
    if not file.is_python and all(name in tables for name in file.code.reads):
        return file
    known = {name.replace(".", "_") if file.is_python else name: name for name in tables}
    unknown = {name: line for name, line in file.code.reads.items() if name not in known}
    Mistakes(
        f"{file.path}:{line}: there is no table {name}. {suggest(name, known)}" for name, line in unknown.items()
    ).raise_if_any()
    return replace(file, code=replace(file.code, reads={known[name]: line for name, line in file.code.reads.items()}))
