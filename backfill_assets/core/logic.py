"""Logic: all that decides a table's rows, in a form that the ledger can keep and run again."""

from typing import Literal, Self

from pydantic import Field

from backfill_assets.core.reading import Reading
from backfill_assets.core.values import Section, digest
from backfill_assets.core.windows import Window


class Input(Section):
    table: str
    window: Window


class Logic(Section):
    table: str
    version: str
    """The code version. Comments and layout do not change it."""
    kind: Literal["raw", "staging", "daily", "whole", "unpartitioned"]
    timezone: str
    reading: Reading | None = None
    """For a source's two tables."""
    parent: "Logic | None" = None
    """For a child source: the same layer of its parent."""
    file: str = "backfill.yaml"
    text: str = ""
    views: dict[str, str] = {}
    """The SQL of the helper views that the model reads, each after those it needs."""
    macros: dict[str, str] = {}
    """The statement that creates each macro that it calls, after those which that one calls."""
    modules: dict[str, str] = {}
    """The text of the project's Python files that it imports, by path."""
    day: str | None = None
    """The column that gives a row its day, for a model that does not return `day` itself."""
    hides_day: bool = False
    """For a dbt model: it sees, and readers see, its tables as dbt would make them, with no `day` added."""
    inputs: dict[str, Input] = {}
    """By the name that the code uses. After a migration, that name leads to the new series."""
    columns: dict[str, str] = {}
    """A pandas model's columns and DuckDB types: a frame's own types would vary with the days in it."""
    origin: str | None = None
    """For a series made by a migration: the table that the project calls it."""
    origin_version: str | None = None
    flaws: tuple[str, ...] = Field(default=(), exclude=True)
    """Why the project's files may not be published as they are. The ledger does not keep it."""

    @property
    def source(self) -> str:
        return self.table.partition(".")[2]

    @property
    def declared_as(self) -> str:
        return self.origin or self.table

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")

    @property
    def is_dimension(self) -> bool:
        return self.reading is not None and self.reading.kind == "dimension"

    @property
    def is_partitioned(self) -> bool:
        if self.reading:
            return self.reading.dated_by is not None or self.is_staged_child
        return self.kind != "unpartitioned"

    @property
    def is_staged_child(self) -> bool:
        """Whether its rows are on their parents' days. A child's raw table has no days."""
        return self.parent is not None and self.kind == "staging"

    @property
    def has_separate_days(self) -> bool:
        """Whether a row counts on its own day alone. A dimension's stays in force on later days."""
        return self.is_partitioned and not self.is_dimension

    @property
    def is_staged_dimension(self) -> bool:
        """Whether it has `valid_to`, so that each day depends on all the days before it."""
        return self.is_dimension and self.kind == "staging"

    @property
    def is_incremental(self) -> bool:
        """Whether it is a model whose days are built apart, each from its windows."""
        return self.kind == "daily"

    @property
    def is_built_in_one_piece(self) -> bool:
        return self.kind == "whole" or not self.has_separate_days

    @property
    def keeps_every_row(self) -> bool:
        """Whether rows with no covered day are stored too. The table must be dbt's, and its `day` is not seen."""
        return self.hides_day and self.kind == "whole"

    @property
    def all_sql(self) -> str:
        return "\n".join([self.text, *self.views.values(), *self.macros.values()])

    @property
    def upstream(self) -> list[str]:
        parent = [self.parent.table] if self.parent else []
        if self.reading:
            return [f"raw.{self.source}", *parent] if self.kind == "staging" else parent
        return [read.table for read in self.inputs.values()]

    def as_written(self) -> Self:
        """Undoes `in_series`."""
        inputs = {name: Input(table=name, window=read.window) for name, read in self.inputs.items()}
        named = {"table": self.declared_as, "version": self.origin_version or self.version, "inputs": inputs}
        return self.model_copy(update=named | {"origin": None, "origin_version": None})

    def in_series(self, series: dict[str, str]) -> Self:
        """This logic, writing and reading the tables that migrations have put in place of the project's."""
        renamed = {name: series[name] for name in (self.table, *self.inputs) if name in series}
        if not renamed:
            return self
        return self.model_copy(
            update={
                "table": series.get(self.table, self.table),
                "origin": self.table,
                "origin_version": self.version,
                "version": digest(self.version, renamed),
                "inputs": {
                    name: Input(table=series.get(name, name), window=read.window) for name, read in self.inputs.items()
                },
            }
        )


def source_logic(name: str, reading: Reading, timezone: str, parent: list[Logic] | None = None) -> list[Logic]:
    """A source's raw and staging logic. A child's is made with its parent's."""
    # Defaults are left out, so that a setting added by a later version of this package changes no code version.
    settings = reading.model_dump(mode="json", exclude_defaults=True)
    layers: tuple[Literal["raw", "staging"], ...] = ("raw", "staging")
    own = [
        Logic(
            table=f"{layer}.{name}",
            version=digest(layer, name, settings, timezone),
            kind=layer,
            timezone=timezone,
            reading=reading,
        )
        for layer in layers
    ]
    return list(map(_as_child, own, parent)) if parent else own


def _as_child(logic: Logic, parent: Logic) -> Logic:
    inputs = {parent.table: Input(table=parent.table, window=Window())} if logic.kind == "staging" else {}
    version = digest(logic.version, parent.version)
    return logic.model_copy(update={"version": version, "parent": parent, "inputs": inputs})
