"""How a source's deliveries are read, and which row wins."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from backfill_assets.core.values import Amount, Names, Section, Zone
from backfill_assets.errors import suggest

TYPES = {
    "text": "VARCHAR",
    "boolean": "BOOLEAN",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "double": "DOUBLE",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMP WITH TIME ZONE",
    "json": "JSON",
}

LEFT_OUT = "_left_out"
"""The hidden column that says which fields a partial update leaves out."""

_SYNONYMS = {"varchar": "text", "string": "text", "int": "integer", "bool": "boolean", "float": "double"}


def _type(value: str) -> str:
    spelt = value.lower().replace(" ", "").replace("numeric", "decimal")
    spelt = _SYNONYMS.get(spelt, spelt)
    digits = re.fullmatch(r"decimal\((\d+),(\d+)\)", spelt)
    if spelt in TYPES or (digits and max(int(digits[2]), 1) <= int(digits[1]) <= 38):
        return spelt
    if spelt.startswith("decimal"):
        raise ValueError(f'{value} needs up to 38 digits and a scale. Write it in quotes, as "decimal(18,2)"')
    raise ValueError(f"{value} is not a column type. {suggest(spelt, [*TYPES, 'decimal(18,2)'])}")


ColumnType = Annotated[str, AfterValidator(_type)]


class Column(Section):
    type: ColumnType
    """text, boolean, integer, bigint, double, decimal(p,s), date, time, timestamp, timestamptz or json."""
    aliases: Names = ()
    """Other headers that this column has had."""
    optional: bool = False
    """A file without this column gives nulls, and is not refused."""
    format: str | None = None
    """A strptime pattern such as `%d/%m/%Y`, `epoch`, `epoch_ms`, `_us`, `_ns` or `_days`, `excel`, or `base64`."""
    from_path: str | None = None
    """Take the value from the file's path: `date`, or NAME for a `NAME=value` folder or `{NAME}` in `path`."""
    personal: Literal["hash", "drop"] | None = None
    """Hash or drop the values at landing. The source's original files are then not kept."""
    retain_days: int | None = Field(default=None, ge=1, le=36500, exclude=True)
    """The daily run erases the values of rows that are more than this many days old."""

    @property
    def sql_type(self) -> str:
        return TYPES.get(self.type, self.type.upper())


def _column(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


class Format(Section):
    """Settles what a file leaves ambiguous. Everything else is detected."""

    delimiter: str | None = None
    """The character between fields."""
    encoding: str | None = None
    """The text encoding, such as `cp1250`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other is then a thousands separator. Typed numbers, as in JSON, are not affected."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read 03/04/2025."""
    years_from: int | None = Field(default=None, ge=1000, le=9900)
    """Allows two-digit years too. With `1950`, 1/22/25 is in 2025 and 1/22/75 is in 1975."""
    nulls: Names | None = None
    """The spellings of null, such as `["-", "-999"]`. They replace the usual ones, and apply to text too."""
    sheet: str | None = None
    """The worksheet of an xlsx file."""
    merged: Literal["repeat", "once"] | None = None
    """Whether a number in xlsx cells that are merged over several rows counts in each of them, or only in the first."""
    header: bool = True
    """`false` for CSV files with no header, whose fields are the declared columns in their order."""
    every_row: bool = False
    """CSV: a row of empty fields, and a last row that looks like totals, are rows like any other."""
    leading_zeros: Literal["drop", "refuse"] = "drop"
    """Whether `007` in a column of numbers is 7, or a bad row because it may be a code. `init` writes `refuse`."""
    round: bool = False
    """Round decimals half up to their column's scale, and cut times to the microsecond, instead of refusing them."""


class Parent(Section):
    """The source whose rows give a child's rows their day. Its name alone will do."""

    source: str
    """A source of kind `changes` that has a `day`, or a `parent` of its own."""
    columns: Names = ()
    """The child's columns that hold the parent's key, in its order. Unless set, those with the same names."""


def _parent(value: Any) -> Any:
    return {"source": value} if isinstance(value, str) else value


class Reading(Section):
    """The settings of a source that decide its rows. Changing one is a logic change."""

    kind: Literal["changes", "extracts", "dimension"]
    """What each file has: new versions of keyed rows, all the rows for its days, or rows with `valid_from`."""
    columns: dict[str, Annotated[Column, BeforeValidator(_column, json_schema_input_type=str | Column)]]
    """Each column's type, or its settings. Headers match whatever their case, spaces or underscores."""
    key: Names = ()
    """The columns that identify a row."""
    day: str | None = None
    """The date or timestamp column that gives a row's day. Without it the table is unpartitioned."""
    parent: Annotated[Parent | None, BeforeValidator(_parent, json_schema_input_type=str | Parent | None)] = None
    """Changes: instead of `day`, the source whose rows give these their day, as orders do for order lines."""
    valid_from: str | None = None
    """Dimension: the date or timestamp column from which a row is in force."""
    authority: Names = ()
    """The columns whose highest value wins among versions of a row."""
    deleted_when: str | None = None
    """A SQL condition that marks a row as a delete."""
    partial_updates: bool = False
    """Changes: a field that a change leaves out keeps its value. An explicit null clears it."""
    row_id: Names = ()
    """Dimension: identifies a history row, so that a corrected `valid_from` replaces the old one."""
    snapshots: bool = False
    """Dimension: each delivery lists every key, so a key that is left out has ended."""
    covers: Literal["rows", "path", "all"] | Annotated[int, Field(ge=1)] = "rows"
    """Extracts: the days that a file replaces. A number means that many days, ending on the path's date."""
    scope: Names = ()
    """The tenant or region columns, for `run --scope`. An extract replaces only the values that it has rows for."""
    before_start: Literal["wait", "opening"] = "wait"
    """Rows dated before `start` wait, or count on the first day as opening rows."""
    timezone: Zone | None = None
    """The zone of timestamps that have no offset. The project's, unless set."""
    format: Format = Field(default_factory=Format)
    """How to read what cannot be detected from a file, such as the order of day and month."""
    bad_rows: Amount = "0"
    """How many unreadable rows a file may have (`5` or `0.1%`). They are quarantined; more refuse the file."""

    @property
    def dated_by(self) -> str | None:
        """The column that places a row on a day."""
        return self.valid_from if self.kind == "dimension" else self.day

    @property
    def has_days(self) -> bool:
        """Whether each row counts on one day: its own, or its parent's."""
        return bool(self.day or self.parent)

    @property
    def parent_columns(self) -> tuple[str, ...]:
        return self.parent.columns if self.parent else ()

    @property
    def replaces(self) -> bool:
        """Whether a later file replaces an earlier one whole, and not key by key."""
        return self.kind == "extracts" or self.snapshots

    @property
    def has_parts(self) -> bool:
        """Whether a slice can be admitted in part. The text of an instant depends on its reader's time zone."""
        return bool(self.scope) and TYPES["timestamptz"] not in (self.types[name] for name in self.scope)

    @property
    def may_lack_day(self) -> bool:
        """Whether some rows need no day, because their key tells it: tombstones and partial updates."""
        is_free = bool(self.day) and self.day not in (*self.key, *self.authority)
        return is_free and bool(self.deleted_when or self.partial_updates)

    @property
    def is_personal(self) -> bool:
        return any(column.personal for column in self.columns.values())

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that versions of one row have in common."""
        if self.kind == "dimension" and self.valid_from:
            return self.row_id or (*self.key, self.valid_from)
        return self.key

    @property
    def types(self) -> dict[str, str]:
        """The DuckDB type of each column that is kept."""
        return {
            name: "VARCHAR" if column.personal else column.sql_type
            for name, column in self.columns.items()
            if column.personal != "drop"
        }

    def needs(self, column: str) -> str | None:
        """The setting for which a column cannot be empty, if there is one."""
        uses = {"key": self.key, "row_id": self.row_id, "authority": self.authority, "scope": self.scope}
        uses |= {"day": (self.day or "",), "valid_from": (self.valid_from or "",), "parent": self.parent_columns}
        uses |= {"from_path": (column,) if self.columns[column].from_path else ()}
        return next((f"`{setting}`" for setting, names in uses.items() if column in names), None)

    def instants(self, project_zone: str) -> dict[str, str]:
        """Hidden UTC twins of the timestamps that order or identify rows: a wall clock repeats an hour each year."""
        if project_zone == "UTC":
            return {}
        return {name: f"_utc_{name}" for name in (*self.identity, *self.authority) if self.types[name] == "TIMESTAMP"}

    def stored(self, project_zone: str) -> dict[str, str]:
        """The DuckDB type of all that a landed row says: its columns, and the hidden ones."""
        twins = dict.fromkeys(self.instants(project_zone).values(), "TIMESTAMP")
        return self.types | twins | ({LEFT_OUT: "VARCHAR"} if self.partial_updates else {})

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self._check_kind()
        for setting in ("key", "authority", "row_id", "scope", "day", "valid_from"):
            given = getattr(self, setting) or ()
            for name in [given] if isinstance(given, str) else given:
                if name not in self.types:
                    raise ValueError(f"`{setting}` names {name}, which is not a column. {suggest(name, self.types)}")
        for name, column in self.columns.items():
            if column.retain_days and (need := self.needs(name)):
                raise ValueError(f"{name} is needed for {need}, so it cannot be emptied. Remove its `retain_days`")
        if self.dated_by and not self.types[self.dated_by].startswith(("DATE", "TIMESTAMP")):
            raise ValueError(f"{self.dated_by} gives the day, so declare it as date or timestamp")
        if self.scope and self.kind == "changes" and not self.has_parts:
            raise ValueError("`scope` cannot name a timestamptz column. Name the one that has the tenant or region")
        added = {"valid_from", "valid_to"} if self.kind == "dimension" else {"day"}
        for name, kind in self.types.items():
            is_itself = name == self.valid_from == "valid_from" or (name == self.day == "day" and kind == "DATE")
            if name.startswith("_") or (name.lower() in added and not is_itself):
                raise ValueError(f"the column name {name} is reserved. Rename it, with `aliases: [{name}]`")
        return self

    def _check_kind(self) -> None:
        needs = {"changes": ["key"], "extracts": [], "dimension": ["key", "valid_from"]}[self.kind]
        refuses = {
            "changes": ["valid_from", "row_id", "snapshots", "covers"],
            "extracts": ["valid_from", "row_id", "snapshots", "authority", "deleted_when", "partial_updates"],
            "dimension": ["day", "covers", "scope", "before_start", "partial_updates"],
        }[self.kind]
        if self.parent and self.kind != "changes":
            raise ValueError("only a source of kind changes can have a `parent`. Change `kind`, or join in a model")
        if self.parent and self.day:
            raise ValueError("`day` and `parent` both give a row its day. Remove one")
        for setting in needs:
            if not getattr(self, setting):
                raise ValueError(f"a source of kind {self.kind} needs `{setting}`. Add it")
        for setting in refuses:
            if getattr(self, setting) != Reading.model_fields[setting].default:
                raise ValueError(f"`{setting}` has no meaning for kind {self.kind}. Remove it")
