"""A project folder, read and cross-checked."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from backfill_assets.core.days import last_day_of
from backfill_assets.core.identity import Signing
from backfill_assets.core.logic import Logic
from backfill_assets.core.periods import GRAINS
from backfill_assets.core.terms import TableTerms, Terms
from backfill_assets.errors import Mistakes, ProjectError, UsageError, suggest
from backfill_assets.project import model_files
from backfill_assets.project.dbt.importer import DbtProject
from backfill_assets.project.dbt.manifest import read_manifest
from backfill_assets.project.document import Document, Location
from backfill_assets.project.macros import read_macros
from backfill_assets.project.model_files import ModelFile
from backfill_assets.project.models import Models
from backfill_assets.project.parents import sources_logic
from backfill_assets.project.parsed import Parsed
from backfill_assets.project.queries import with_what_they_read
from backfill_assets.project.settings import Model, Settings

BUILT_IN_CHECKS = ("key_unique", "not_null", "row_count", "day_boundary")
REVIEW_PORT = 8300
REVIEW_ADDRESS = "review-address"
"""In `.backfill`: where the review app last ran on this machine."""


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    logic: dict[str, Logic]
    """Each table's logic as the files have it now, each after its inputs."""
    document: Document
    not_incremental: Mapping[str, str] = field(default_factory=dict)
    """For each model whose `build` follows from its SQL, and is not `daily`: why not."""
    dbt: DbtProject | None = None

    @property
    def state_folder(self) -> Path:
        return self.root / ".backfill"

    def edit_times(self) -> dict[Path, float]:
        """By which a server sees that it should load the project again."""
        patterns = "backfill.yaml", "models/**/*.sql", "models/**/*.py", "models/**/*.y*ml", "macros/**/*.sql"
        files = [file for pattern in patterns for file in self.root.glob(pattern)]
        files += [self.root / self.settings.dbt.manifest] if self.settings.dbt else []
        modules = {self.root / path for logic in self.logic.values() for path in logic.modules}
        files += filter(Path.exists, sorted(modules))
        try:
            return {file: file.stat().st_mtime for file in files}
        except FileNotFoundError:  # An editor is replacing it.
            return {}

    def review_link(self, backfill_id: str | None = None) -> str:
        """The address of the review app's inbox, or of a backfill in it."""
        noted = self.state_folder / REVIEW_ADDRESS
        site = self.settings.review.url or (noted.exists() and noted.read_text()) or f"http://127.0.0.1:{REVIEW_PORT}"
        return f"{site}/backfills/{backfill_id}" if backfill_id else f"{site}/"

    def last_day(self, today: date) -> date:
        return last_day_of(self.settings.end, today)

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
            checks=dict(settings.checks),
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
            review=Signing(**settings.review.model_dump(include=set(Signing.model_fields))),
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
        shared = {"not_null", "row_tolerance", "description", "column_descriptions"}
        return Model(key=key, **source.model_dump(include=shared))


def load(root: Path) -> Project:
    mistakes = Mistakes()
    project = load_despite(root, mistakes)
    mistakes.raise_if_any()
    return project


def load_despite(root: Path, mistakes: Mistakes) -> Project:
    """The part of a project that has no mistake, and depends on none. The mistakes are added to those given."""
    root = root.resolve()
    document, parsed = Document(root), Parsed(root)
    settings, wrong_entries = document.usable_settings(mistakes)
    macros = read_macros(root, settings.limits, parsed, mistakes)
    paths = model_files.find(root, _layers(settings.sources), settings.limits, mistakes)
    dbt = None
    if settings.dbt:
        dbt = DbtProject(read_manifest(root, settings.dbt.manifest, settings.limits), settings, parsed, paths)
        dbt.read(root)
        mistakes += dbt.mistakes()
        model_files.check_count(len(paths) + len(dbt.files), settings.limits)
        macros |= dbt.macros
        settings = settings.model_copy(update={"sources": settings.sources | dbt.sources})
    files = _model_files(root, paths, dbt.files if dbt else {}, settings, document, parsed, mistakes)

    sources = sources_logic(settings, document, mistakes)
    broken = (paths.keys() - files.keys()) | (_layers(settings.sources) - sources.keys())
    for block, _, name in (entry.partition(".") for entry in wrong_entries):
        broken |= {"sources": _layers([name]), "models": {name}}.get(block, set())
    files = {name: file for name, file in files.items() if name not in broken}
    models = Models(files, sources, broken, macros, settings, document, parsed)
    models.compile(mistakes)
    checks = with_what_they_read(models, dbt, mistakes)
    given = {name: file.settings for name, file in files.items() if name in settings.models or file.has_settings}
    settings = settings.model_copy(update={"models": given, "checks": checks})
    mistakes += map(str, _wrong_names(settings, models))
    mistakes += map(str, _wrong_former_names(settings, document))
    parsed.save()
    return Project(root, settings, models.logic, document, models.not_incremental, dbt)


def _layers(sources: Iterable[str]) -> set[str]:
    return {f"{layer}.{name}" for name in sources for layer in ("raw", "staging")}


def _model_files(
    root: Path,
    paths: Mapping[str, str],
    from_dbt: Mapping[str, ModelFile],
    settings: Settings,
    document: Document,
    parsed: Parsed,
    mistakes: Mistakes,
) -> dict[str, ModelFile]:
    """Each model that can be read, with its settings. Those of backfill.yaml come last, and so count most."""
    files, others = dict(from_dbt), model_files.SettingsFiles(root, paths.values(), mistakes)
    for name, path in paths.items():
        with mistakes.gathered():
            file = model_files.read(root, path, settings.limits, parsed)
            if not others.are_wrong_for(path):
                files[name] = file.with_settings(
                    others.inherited(name, path, document, settings.models.get(name, Model()))
                )
    for name, file in from_dbt.items():
        for setting in file.settings.model_fields_set - settings.models.get(name, Model()).model_fields_set:
            document.elsewhere["models", name, setting] = file.path
    for name, model in settings.models.items():
        if name in files:
            files[name] = files[name].with_settings(
                {setting: getattr(model, setting) for setting in model.model_fields_set}
            )
        elif name not in paths:
            missing = f"dbt model {name}" if settings.dbt else f"models/{name.replace('.', '/')}.sql"
            advice = f"Add it, or correct the name. {suggest(name, [*files, *paths])}"
            mistakes.add(document.error(["models", name], f"there is no {missing}. {advice}"))
    return files


def _wrong_names(settings: Settings, models: Models) -> Iterator[ProjectError]:
    document, grains = models.document, [*GRAINS, *settings.calendars]
    for location, table in _tables_named(settings):
        if table not in models.logic and table not in models.broken:
            is_view = table in models.files
            advice = (
                "It is a view: store it, or use a check of `kind: sql`." if is_view else suggest(table, models.logic)
            )
            yield document.error(location, f"there is no stored table {table}. {advice}")
    for block, entries in (("metrics", settings.metrics), ("checks", settings.checks)):
        for name, entry in entries.items():
            if (grain := getattr(entry, "grain", "day")) not in grains:
                yield document.error([block, name, "grain"], f"{grain} is not a grain. {suggest(grain, grains)}")
            if name in BUILT_IN_CHECKS or (block == "checks" and name in settings.metrics):
                yield document.error([block, name], "another check or metric has this name. Rename it.")


def _wrong_former_names(settings: Settings, document: Document) -> Iterator[ProjectError]:
    for name, model in settings.models.items():
        location = ["models", name, "former_names"]
        if model.former_names and model.build == "view":
            yield document.error(location, f"readers do not see the view {name}. Store it, or remove this setting.")
        for old in model.former_names:
            other, _ = settings.former_names[old]
            if other != name:
                yield document.error(location, f"{old} is a former name of both {name} and {other}. Keep one.")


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
