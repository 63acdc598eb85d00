"""The `metrics`, `calendars` and `checks` blocks: what a candidate is judged by."""

from datetime import date
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from backfill_assets.core.values import Amount, Names, Section


class Formula(NamedTuple):
    """What a metric means. Like a model's code, it changes only by a backfill that a person launches."""

    model: str
    value: str
    filter: str | None


class Metric(Section):
    model: str
    """The table that the figure is computed from."""
    value: str
    """A SQL aggregate, such as `sum(revenue_usd)` or `sum(paid) / sum(orders)`."""
    filter: str | None = None
    """A SQL condition on the rows that count."""
    grain: str = "day"
    """day, week, month, quarter, year, or the name of a calendar."""
    by: Names = ()
    """Segment columns. Each segment is held to the tolerance."""
    tolerance: Amount = "0"
    """How far a settled figure may move without approval: a share (`2%`) or an amount (`500`)."""
    direction: Literal["up", "down"] | None = None
    """The only way that a settled figure may move without approval."""
    owner: str | None = None
    """Who must approve a larger move. Anyone, unless set."""
    settle_days: int | None = Field(default=None, ge=0)
    """Overrides `history.settle_days`."""
    description: str | None = None
    """Shown in Dagster and in reports."""

    @property
    def formula(self) -> Formula:
        return Formula(self.model, self.value, self.filter)

    @property
    def definition(self) -> tuple[object, ...]:
        """What decides the figures, as opposed to how far they may move."""
        return *self.formula, self.grain, self.by


class Calendar(Section):
    periods: dict[str, date] = Field(min_length=1)
    """Each period's name and first day. It runs until the next one starts."""
    end: date
    """The last day of the last period. Days outside the calendar are grouped by month."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        starts = list(self.periods.values())
        if starts != sorted(set(starts)) or self.end < starts[-1]:
            raise ValueError("periods must start on ever later days, before `end`. Put them in order")
        return self


class _Check(Section):
    table: str
    """The table that is checked."""
    severity: Literal["warn", "fail"] = "fail"
    """`fail` stops the backfill unless someone waives the check; `warn` only reports."""
    description: str | None = None
    """Shown in Dagster."""


class Reconcile(_Check):
    kind: Literal["reconcile"]
    """Compare a total with a source of truth, over the days that the truth has rows for."""
    value: str
    """A SQL aggregate over `table`."""
    against: str
    """The table that holds the truth."""
    against_value: str
    """A SQL aggregate over `against`."""
    grain: str = "day"
    """The periods that are compared."""
    by: Names = ()
    """Segment columns that both tables have."""
    tolerance: Amount = "0"
    """The difference allowed."""


class NullRate(_Check):
    kind: Literal["null_rate"]
    """Limit the nulls of a column in a day."""
    column: str
    """The column."""
    at_most: Amount
    """A share of the day's rows, or a number of rows."""


class Unmatched(_Check):
    kind: Literal["unmatched"]
    """Limit the rows of a day that find no partner in another table (in force that day, if it is a dimension)."""
    columns: Names
    """The columns to join on."""
    against: str
    """The other table."""
    against_columns: Names = ()
    """Its columns, if their names differ."""
    at_most: Amount = "0"
    """A share of the day's rows, or a number of rows."""


class CategoryShift(_Check):
    kind: Literal["category_shift"]
    """Limit how far a value's share of a day's rows moves from the published day (a new day: from the week before)."""
    column: str
    """The column that holds the category."""
    at_most: Amount
    """Percentage points, such as `10%`."""


class KnownRecord(_Check):
    kind: Literal["known_record"]
    """Assert the values of a record that someone has verified."""
    day: date | None = None
    """The record's day. The check waits until that day is covered."""
    where: str
    """A SQL condition that finds the record."""
    expect: str
    """A SQL condition that must be true of it."""


class Query(_Check):
    # The loader fills these in. They are terms, or an edit to a view or a macro could loosen the check unseen.
    views: SkipJsonSchema[dict[str, str]] = {}
    macros: SkipJsonSchema[dict[str, str]] = {}
    reads: SkipJsonSchema[tuple[str, ...]] = ()


class SqlCheck(Query):
    kind: Literal["sql"]
    """Run your own query."""
    sql: str
    """Returns the rows that are wrong. It sees the whole candidate, and `days`; a `day` column places the fault."""


class DbtTest(Query):
    """A data test from a dbt manifest, with dbt's settings."""

    kind: Literal["dbt"]
    sql: str
    fail_calc: str = "count(*)"
    warn_if: str = "!= 0"
    error_if: str = "!= 0"


_Declared = Reconcile | NullRate | Unmatched | CategoryShift | KnownRecord | SqlCheck
DeclaredCheck = Annotated[_Declared, Field(discriminator="kind")]
Check = Annotated[_Declared | DbtTest, Field(discriminator="kind")]
