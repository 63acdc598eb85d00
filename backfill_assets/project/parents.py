"""The logic of all sources, with each child tied to the parent that gives its rows their day."""

from collections.abc import Mapping

from backfill_assets.core.logic import Logic, source_logic
from backfill_assets.core.reading import Parent, Reading
from backfill_assets.errors import Mistakes, suggest
from backfill_assets.project.document import Document
from backfill_assets.project.settings import Settings
from backfill_assets.project.sources import Source


def sources_logic(settings: Settings, document: Document, mistakes: Mistakes) -> dict[str, Logic]:
    """Each source's raw and staging logic, with parents before their children."""
    layers: dict[str, list[Logic]] = {}

    def add(name: str, children: tuple[str, ...] = ()) -> list[Logic]:
        reading, of_parent = settings.sources[name].reading, None
        if parent := reading.parent:
            try:
                columns = _parent_columns(reading, parent, settings.sources, (*children, name))
            except ValueError as error:
                raise document.error(["sources", name, "parent"], str(error)) from None
            reading = reading.model_copy(update={"parent": Parent(source=parent.source, columns=columns)})
            of_parent = add(parent.source, (*children, name))
        return layers.setdefault(name, source_logic(name, reading, settings.timezone, of_parent))

    for name in settings.sources:
        with mistakes.gathered():
            add(name)
    return {logic.table: logic for both in layers.values() for logic in both}


def _parent_columns(
    child: Reading, parent: Parent, sources: Mapping[str, Source], children: tuple[str, ...]
) -> tuple[str, ...]:
    """The child's columns that hold the parent's key. Raises ValueError if the two sources don't fit."""
    name = parent.source
    if name not in sources:
        raise ValueError(f"there is no source {name}. {suggest(name, sources)}")
    if name in children:
        raise ValueError(
            f"the parents go round in a circle: {' -> '.join([*children, name])}. Give one a `day` instead."
        )
    source = sources[name]
    if source.kind != "changes":
        raise ValueError(f"a parent must be of kind changes, and {name} is not. Remove `parent`, and join in a model.")
    if not source.has_days:
        raise ValueError(f"{name} has no days to give. Set its `day`, or its own `parent`.")
    columns = parent.columns or source.key
    if len(columns) != len(source.key):
        raise ValueError(f"the key of {name} is {', '.join(source.key)}. List one column for each, in that order.")
    for column, key in zip(columns, source.key, strict=True):
        if column not in child.types:
            raise ValueError(
                f"there is no column {column}. Name the columns that hold the key of {name} "
                f"({', '.join(source.key)}), as in `parent: {{source: {name}, columns: [...]}}`."
            )
        own, theirs = child.columns[column], source.columns[key]
        if (own.type, own.personal) != (theirs.type, theirs.personal):
            raise ValueError(f"{column} would not match {key} of {name}. Give both the same `type` and `personal`.")
        if own.type == "timestamp":
            raise ValueError(f"{column} is a timestamp, whose hours can repeat. Declare it and {key} as timestamptz.")
    if child.partial_updates and len(set(columns) - set(child.key)) > 1:
        raise ValueError(
            f"a partial update could change just one of {', '.join(columns)}, which is not supported. "
            "Put all but one of them in `key`, or remove `parent`."
        )
    return columns
