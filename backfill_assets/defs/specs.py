"""The graph that Dagster draws: tables, then `release`, then the consumers."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import dagster as dg

from backfill_assets.checks.tables import DESCRIPTIONS
from backfill_assets.core.contracts import Check, DbtTest, Metric
from backfill_assets.core.days import DAY, count
from backfill_assets.core.logic import Logic
from backfill_assets.core.windows import Extent
from backfill_assets.defs.translator import GATE, Translator
from backfill_assets.project.settings import Model
from backfill_assets.workspace import todays_date

_RELEASE = """What readers see. It completes a backfill, runs the gate, and publishes all tables in one step.

A table's materialization means *built and checked*; only this asset's means *live*. Materialized alone, it takes all
that is pending.

Under **Checks**, `gate` lists every backfill that is held or has failed, and `up_to_date` lists the edits and rows that
readers lack. Dagster has no word for a hold, so it shows the run of a held backfill as failed.
"""
_GATE = "Lists every open backfill. It passes when none is held, failed or left unfinished, and no delivery is refused."
_UP_TO_DATE = "Lists what `backfill status` does. It passes when readers have every edit, row and day not declined."


def table_specs(translator: Translator, upstream: Mapping[str, Sequence[dg.AssetKey | str]]) -> Iterator[dg.AssetSpec]:
    days = daily_partitions(translator)
    for table, logic in translator.tables.items():
        model = translator.project.table(logic)
        deliverers = upstream.get(logic.source, ()) if logic.kind == "raw" else ()
        yield dg.AssetSpec(
            translator.key(table),
            # Days map one to one even through a window. Told of the window, Dagster would widen a backfill by it and
            # run it in waves; the planner follows it anyway, and only as far as rows change.
            deps=[*map(translator.key, translator.parents(table)), *map(_key, deliverers)],
            partitions_def=days if logic.is_partitioned else None,
            code_version=logic.version,
            description=_describe_table(translator, logic),
            metadata={"dagster/table_name": table, **_described_columns(model)},
            owners=[_owner(model.owner)] if model.owner else None,
            tags={re.sub(r"[^A-Za-z0-9_.-]", "_", tag)[:63]: "" for tag in model.tags if tag},
            group_name=_group(translator),
            # The graph labels an asset with the last part of its key, so the schema tells three `orders` apart.
            kinds={
                table.partition(".")[0][:63],
                "dbt" if logic.hides_day else "pandas" if logic.is_python else "duckdb",
            },
            skippable=True,
        )


def release_spec(translator: Translator) -> dg.AssetSpec:
    deps = [translator.key(table) for table in translator.leaves]
    return dg.AssetSpec(
        translator.release,
        deps=deps,
        description=_RELEASE,
        code_version=translator.code_version,
        group_name=_group(translator),
        skippable=True,
    )


def consumer_specs(translator: Translator) -> Iterator[dg.AssetSpec]:
    for name, consumer in translator.settings.consumers.items():
        yield dg.AssetSpec(
            translator.key(f"consumers.{name}"),
            deps=[translator.release, *map(translator.key, consumer.reads)],
            description=consumer.description or f"Reads {', '.join(consumer.reads)}, as published.",
            metadata={"owner": consumer.owner or "no one", "sees candidates first": consumer.canary},
            group_name=_group(translator),
        )


def check_specs(translator: Translator) -> list[dg.AssetCheckSpec]:
    settings, days = translator.settings, daily_partitions(translator)
    declared = {name: _describe_check(check) for name, check in settings.checks.items()}
    warns = {name for name, check in settings.checks.items() if check.severity == "warn"} | {translator.up_to_date}
    of_release = {
        **{name: f"The canary query returns true:\n\n{_code(sql)}" for name, sql in settings.canary.queries.items()},
        **declared,
        **{name: _describe_metric(metric) for name, metric in settings.metrics.items()},
        GATE: _GATE,
        translator.up_to_date: _UP_TO_DATE,
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)
        return [
            dg.AssetCheckSpec(
                name,
                asset=translator.key(table),
                description=(DESCRIPTIONS | declared)[name],
                blocking=name not in warns,
                partitions_def=days if logic.is_partitioned else None,
            )
            for table, logic in translator.tables.items()
            for name in translator.table_checks(table)
        ] + [
            dg.AssetCheckSpec(name, asset=translator.release, description=of_release[name], blocking=name not in warns)
            for name in translator.release_checks
        ]


def daily_partitions(translator: Translator) -> dg.DailyPartitionsDefinition:
    settings = translator.settings
    ends = [settings.end + DAY] if isinstance(settings.end, date) else []
    open_days = 1 if settings.end == "today" else 0
    if os.environ.get("BACKFILL_TODAY"):
        ends.append(max(todays_date(settings) + open_days * DAY, settings.start + DAY))
    return dg.DailyPartitionsDefinition(
        str(settings.start), str(min(ends)) if ends else None, timezone=settings.timezone, end_offset=open_days
    )


def _key(given: dg.AssetKey | str) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(given) if isinstance(given, str) else given


def _owner(name: str) -> str:
    """Dagster knows email addresses and teams."""
    is_email = re.fullmatch(r"[\w.%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", name, re.ASCII)
    return name if is_email else f"team:{re.sub(r'[^A-Za-z0-9_]+', '_', name.removeprefix('team:')).strip('_') or '_'}"


def _described_columns(model: Model) -> dict[str, dg.TableSchema]:
    columns = [dg.TableColumn(name, description=text) for name, text in model.column_descriptions.items()]
    return {"dagster/column_schema": dg.TableSchema(columns)} if columns else {}


def _group(translator: Translator) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", translator.settings.name) or "backfill"


def _describe_table(translator: Translator, logic: Logic) -> str:
    own = translator.project.table(logic).description
    if logic.kind == "raw":
        return f"Every admitted row of the source {logic.source}, as it was delivered."
    if logic.reading:
        usual = {
            "changes": "The winning version of each key, with replays and duplicates dropped.",
            "extracts": "The rows of the latest extract for each day.",
            "dimension": "Each key's rows with the days they are in force, from `valid_from` to `valid_to`.",
        }
        return own or usual[logic.reading.kind]
    windows = [
        f"Each day reads `{read.table}` from {_extent(read.window.back, 'back')} "
        f"to {_extent(read.window.ahead, 'ahead')}."
        for read in logic.inputs.values()
        if logic.kind == "daily" and read.window.is_wide
    ]
    code = _code(logic.text, "python" if logic.is_python else "sql")
    described = {name: model.description for name, model in translator.settings.models.items() if name in logic.views}
    views = [f"It reads the view `{name}`: {text}" for name, text in described.items() if text]
    return "\n\n".join([own or f"Built by {logic.file}.", *windows, *views, code])


def _extent(extent: Extent, way: str) -> str:
    if isinstance(extent, int):
        return f"{count(extent, 'day')} {way}" if extent else "that day"
    return f"the {'start' if way == 'back' else 'end'} of {'history' if extent == 'all' else f'its {extent}'}"


def _describe_metric(metric: Metric) -> str:
    segments = f" and {', '.join(metric.by)}" if metric.by else ""
    rule = (
        f"`{metric.value}` of `{metric.model}`, by {metric.grain}{segments}. A settled figure that moves by more than "
        f"{metric.tolerance} needs the approval of {metric.owner or 'anyone'}."
    )
    return f"{metric.description}\n\n{rule}" if metric.description else rule


def _describe_check(check: Check) -> str:
    if isinstance(check, DbtTest):
        return f"{check.description or 'A dbt test.'}\n\n{_code(check.sql)}"
    terms = check.model_dump(exclude={"kind", "description", "views", "macros", "reads"}, exclude_defaults=True)
    listed = ", ".join(
        f"{name} `{', '.join(term) if isinstance(term, tuple) else term}`" for name, term in terms.items()
    )
    return check.description or f"A {check.kind.replace('_', ' ')} check: {listed}."


def _code(text: str, language: str = "sql") -> str:
    return f"~~~~{language}\n{text.strip()}\n~~~~"
