"""A project folder, read and cross-checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from backfill_assets.core.days import last_ended_day
from backfill_assets.core.logic import Logic, source_logic
from backfill_assets.core.periods import GRAINS
from backfill_assets.core.terms import TableTerms, Terms
from backfill_assets.errors import UsageError, suggest
from backfill_assets.project.document import Document, Location
from backfill_assets.project.models import model_logic
from backfill_assets.project.settings import Model, Settings

BUILT_IN_CHECKS = ("key_unique", "not_null", "row_count", "day_boundary")


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    logic: dict[str, Logic]
    """Each table's logic as the files have it now, each after its inputs."""
    document: Document

    @property
    def state_folder(self) -> Path:
        return self.root / ".backfill"

    def last_day(self, today: date) -> date:
        return last_ended_day(self.settings.end, today)

    def check_days(self, today: date) -> None:
        """Refuse a `start` or a `today` that is centuries out, before anything lists the days."""
        start, limits = self.settings.start, self.settings.limits
        if abs((today - date.today()).days) > limits.days or not 1 < today.year < date.max.year:
            raise UsageError(
                f"Today is given as {today}, more days from the real date than the limit of {limits.describe('days')}. "
                "Correct --today or BACKFILL_TODAY."
            )
        if (length := (self.last_day(today) - start).days + 1) > limits.days:
            raise self.document.error(
                ["start"],
                f"{start}..{self.last_day(today)} has {length:,} days, more than the limit of "
                f"{limits.describe('days')}. Correct the date, set `end`, or raise the limit.",
            )
        if not 1 < start.year < date.max.year:
            raise self.document.error(["start"], f"{start} is at the very edge of the calendar. Correct it.")

    def terms(self, today: date) -> Terms:
        """The terms that the files ask for."""
        settings = self.settings
        models = {table: TableTerms() for table, logic in self.logic.items() if not logic.reading}
        for name, model in settings.models.items():
            models[name] = TableTerms(key=model.key, not_null=model.not_null, row_tolerance=model.row_tolerance)
        return Terms(
            today=today,
            history=settings.history,
            metrics=settings.metrics,
            calendars=settings.calendars,
            checks=settings.checks,
            canary=settings.canary.queries,
            owners=settings.owners,
            models=models,
            sources={
                name: TableTerms(
                    not_null=source.not_null, row_tolerance=source.row_tolerance, files_per_day=source.files_per_day
                )
                for name, source in settings.sources.items()
            },
            approve_over_days=settings.backfills.approve_over_days,
        )

    def table(self, logic: Logic) -> Model:
        """What the project asks of a table's rows."""
        if logic.reading is None:
            return self.settings.models.get(logic.declared_as, Model())
        if logic.kind == "raw":
            return Model()
        reading, source = logic.reading, self.settings.sources.get(logic.source)
        key = (*reading.key, "valid_from") if logic.is_dimension else reading.key
        if source is None:
            return Model(key=key)
        return Model(
            key=key, not_null=source.not_null, row_tolerance=source.row_tolerance, description=source.description
        )


def load(root: Path) -> Project:
    root = root.resolve()
    document = Document(root)
    settings = document.settings()
    logic = {
        layer.table: layer
        for name, source in settings.sources.items()
        for layer in source_logic(name, source.reading, settings.timezone)
    }
    logic |= model_logic(root, settings, set(logic), document)
    for location, table in _tables_named(settings):
        if table not in logic:
            raise document.error(location, f"there is no stored table {table}. {suggest(table, logic)}")
    grains = [*GRAINS, *settings.calendars]
    for block, entries in (("metrics", settings.metrics), ("checks", settings.checks)):
        for name, entry in entries.items():
            if (grain := getattr(entry, "grain", "day")) not in grains:
                raise document.error([block, name, "grain"], f"{grain} is not a grain. {suggest(grain, grains)}")
            if name in BUILT_IN_CHECKS or (block == "checks" and name in settings.metrics):
                raise document.error([block, name], "another check or metric has this name. Rename it.")
    return Project(root, settings, logic, document)


def _tables_named(settings: Settings) -> Iterator[tuple[Location, str]]:
    for name, metric in settings.metrics.items():
        yield ["metrics", name, "model"], metric.model
    for name, check in settings.checks.items():
        yield ["checks", name, "table"], check.table
        if against := getattr(check, "against", None):
            yield ["checks", name, "against"], against
    for name, consumer in settings.consumers.items():
        for table in consumer.reads:
            yield ["consumers", name, "reads"], table
    for table in settings.publish.native:
        yield ["publish", "native"], table
