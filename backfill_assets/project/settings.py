"""`backfill.yaml`, whole."""

from datetime import date, time
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from backfill_assets.core.contracts import Calendar, DeclaredCheck, Metric
from backfill_assets.core.days import End
from backfill_assets.core.identity import SafeUrl, Signing
from backfill_assets.core.reading import ColumnType
from backfill_assets.core.terms import History
from backfill_assets.core.values import Amount, Cron, Identifier, Names, Section, Zone
from backfill_assets.core.windows import Extent, Window
from backfill_assets.project.former_names import FormerNames
from backfill_assets.project.iceberg import IcebergPublish
from backfill_assets.project.limits import Limits
from backfill_assets.project.sources import Source
from backfill_assets.project.team import Team


def _window(value: Any) -> Any:
    if isinstance(value, str):
        return {"back": value, "ahead": value}
    return {"back": value} if isinstance(value, int) else value or {}


def _end(value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    try:
        return parse(value)
    except ValidationError:
        raise ValueError(f"{value!r} is not a valid date. Write one such as 2025-03-31, or `today`") from None


def _site(url: str) -> str:
    if urlsplit(url).path.strip("/"):
        raise ValueError(f"{url} has a path, and the app needs a host name or a port of its own. Leave out the path")
    return url.rstrip("/")


class Model(Section):
    build: Literal["daily", "whole", "unpartitioned", "view"] = "daily"
    """How it is built: by day, from all rows and split by `day`, from all rows with no `day`, or not stored."""
    day: str | None = None
    """The date or timestamp column that gives a row its day. Unless `build` is set, it then follows from the SQL."""
    lookback: Extent = 0
    """The days before each day that the model reads, of every input."""
    inputs: dict[str, Annotated[Window, BeforeValidator(_window, json_schema_input_type=Extent | Window | None)]] = {}
    """A window per input, instead of `lookback`. A number is days back; `week`, `month` or `all` is all of it."""
    columns: dict[str, ColumnType] = {}
    """For a pandas model: the columns it returns, with their types."""
    key: Names = ()
    """Columns that are unique across the whole table, and never null."""
    not_null: Names = ()
    """Columns that must have a value."""
    row_tolerance: Amount | None = None
    """How far a settled day's row count may move without approval. Unless set, it may not halve."""
    former_names: FormerNames = {}
    """Names that the table had, which readers may still use: `[mart.old]`, or with a last day `{mart.old: DATE}`."""
    description: str | None = None
    """Shown in Dagster."""
    column_descriptions: dict[str, str] = {}
    """What each column means. Shown in Dagster."""
    owner: str | None = None
    """An email address or a team, shown in Dagster. Who approves is the `owner` of a metric."""
    tags: Names = ()
    """For selecting assets in Dagster."""


class Dbt(Section):
    manifest: str
    """The `manifest.json` that `dbt compile --full-refresh` wrote, relative to the project."""
    sources: dict[str, str] = {}
    """The table that stands for a dbt source or snapshot, as `shop.orders: raw.orders`. `staging.TABLE`, unless set."""
    types: dict[str, dict[str, str]] = {}
    """For a dbt source: the DuckDB type as which models see a column, such as a `STRUCT` that lands as `json`."""
    skip: Names = ()
    """dbt's models, seeds, snapshots, sources or tests that are left out, with all that reads them."""


class Backfills(Section):
    approve_over_days: int | None = Field(default=None, ge=1)
    """A backfill that reaches more days than this needs approval before it is built."""
    hours: str | None = Field(default=None, pattern=r"^([01]\d|2[0-3]):[0-5]\d-([01]\d|2[0-3]):[0-5]\d$")
    """When backfills may start, in the project's zone, such as `20:00-06:00`. The daily run is exempt."""

    def allows(self, now: time) -> bool:
        if not self.hours:
            return True
        opens, closes = map(time.fromisoformat, self.hours.split("-"))
        return opens <= now < closes if opens < closes else now >= opens or now < closes


class Consumer(Section):
    reads: Names
    """The tables it depends on."""
    owner: str | None = None
    """Who to tell."""
    description: str | None = None
    """Shown in Dagster."""
    canary: bool = False
    """It reads the canary, so it sees a candidate before everyone else."""


class Canary(Section):
    queries: dict[Identifier, str] = {}
    """Queries that must each return `true` on a launched backfill's candidate before it is published."""


Occasion = Literal["held", "failed", "restated", "missing"]


class Webhook(Section):
    url_env: str
    """The environment variable that holds the URL."""
    when: tuple[Occasion, ...] = ("held", "failed", "restated", "missing")
    """What to send."""


class ReviewApp(Signing):
    url: Annotated[SafeUrl, AfterValidator(_site)] | None = None
    """The address at which people open the app, such as `https://review.example.com`. Notices link to it."""
    readers: Names = ()
    """The emails and `group:NAME`s that may sign in to read. Those under `owners` may too."""
    session_hours: float = Field(default=8, gt=0, le=24 * 30)
    """How long a sign-in lasts."""


class Engine(Section):
    chunk_days: int = Field(default=31, ge=1)
    """Days built by one query, and by one run of a UI backfill."""
    memory_limit: str = Field(default="1GB", pattern=r"^\d+(\.\d+)? ?[MG]i?B$")
    """What DuckDB may hold in memory before it spills to disk."""


class Publish(Section):
    native: Names = ()
    """Tables that are copied into `warehouse.duckdb` instead of being views: faster to query, slower to publish."""
    iceberg: IcebergPublish | None = None
    """Also publish each release as Iceberg tables."""


class Dagster(Section):
    key_prefix: Identifier | None = None
    """Goes before every asset key and job name, to keep them apart from others in the same Dagster."""
    postgres_url_env: str | None = None
    """The environment variable that holds a PostgreSQL URL for Dagster's history. SQLite, unless set."""


class Settings(Section):
    name: str
    """The project's name."""
    start: date
    """The first day."""
    end: Annotated[End, WrapValidator(_end)] = None
    """The last day. Yesterday, unless set. `today` also publishes the open day, marked as incomplete."""
    timezone: Zone = "UTC"
    """The zone in which a day begins and ends."""
    schedule: Cron = "0 2 * * *"
    """When the daily run starts, as cron in the project's zone. `0 * * * *` is every hour."""
    sources: dict[Identifier, Source] = Field(default={}, min_length=1)
    """The feeds. Each gives the tables `raw.NAME` and `staging.NAME`. Only a dbt project of seeds needs none."""
    dbt: Dbt | None = None
    """A dbt project, whose models, seeds and tests become this project's."""
    models: dict[str, Annotated[Model, BeforeValidator(lambda value: value or {})]] = {}
    """Settings for the files in `models/`, or for dbt's models, by `schema.name`."""
    retired: Names = ()
    """Old tables from before a migration that you want to drop. Tables built from them are dropped too."""
    history: History = Field(default_factory=History)
    """When days settle and close, and who approves changes that belong to no metric."""
    metrics: dict[Identifier, Metric] = {}
    """The reported figures, each with a tolerance and an owner."""
    calendars: dict[Identifier, Calendar] = {}
    """Fiscal calendars, for use as a grain."""
    checks: dict[Identifier, DeclaredCheck] = {}
    """Checks beyond the built-in ones."""
    owners: dict[str, Names] = {}
    """The people who may sign for an owner, besides the owner's own name. With sign-in: emails, or `group:NAME`."""
    review: ReviewApp = Field(default_factory=ReviewApp)
    """The web app in which owners decide, and how they prove who they are."""
    backfills: Backfills = Field(default_factory=Backfills)
    """Limits on the backfills that people launch."""
    consumers: dict[Identifier, Consumer] = {}
    """Dashboards and exports downstream, shown in plans and in the lineage."""
    canary: Canary = Field(default_factory=Canary)
    """Queries that a launched backfill must pass before it is published."""
    webhooks: tuple[Webhook, ...] = ()
    """Where to send notices, in Slack's format."""
    engine: Engine = Field(default_factory=Engine)
    """How many days are built at once, and with how much memory."""
    limits: Limits = Field(default_factory=Limits)
    """The largest input that is accepted."""
    publish: Publish = Field(default_factory=Publish)
    """How tables are published to `warehouse.duckdb` and Iceberg."""
    dagster: Dagster = Field(default_factory=Dagster)
    """Where Dagster keeps its history, and what it calls the tables."""
    team: Team = Field(default_factory=Team)
    """PostgreSQL, a bucket and workers, in place of files on one machine."""

    @property
    def former_names(self) -> dict[str, tuple[str, date | None]]:
        """Each model's former names, each with that model and its last day."""
        return {old: (name, until) for name, model in self.models.items() for old, until in model.former_names.items()}

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if isinstance(self.end, date) and self.end < self.start:
            raise ValueError(f"`end` ({self.end}) is before `start` ({self.start}). Swap them")
        return self

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not (self.sources or self.dbt):
            raise ValueError("`sources` is missing. Add it")
        return self

    @model_validator(mode="after")
    def _workers_share_dagster(self) -> Self:
        if self.team.broker_url_env and not self.dagster.postgres_url_env:
            raise ValueError("workers need Dagster's history in PostgreSQL. Set `dagster.postgres_url_env` too")
        return self
