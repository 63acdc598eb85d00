"""`backfill init DIR --from-dbt MANIFEST [--from FILES]`."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import yaml

from backfill_assets.build.validation import check
from backfill_assets.core.days import count
from backfill_assets.errors import Mistakes, ProjectError
from backfill_assets.onboarding import feeds, render
from backfill_assets.onboarding.dbt_columns import take_duckdbs_types, with_dbts_names
from backfill_assets.onboarding.dbt_metrics import Offer, offers
from backfill_assets.onboarding.kinds import Kind
from backfill_assets.onboarding.profile import Draft, profile
from backfill_assets.onboarding.project import day_range, guessed, new_folder, profiling, undate_lookups, write
from backfill_assets.project.dbt.importer import identifier, source_names
from backfill_assets.project.dbt.manifest import Manifest, Node, name_of, read_manifest
from backfill_assets.project.document import FILE
from backfill_assets.project.limits import Limits
from backfill_assets.project.loader import Project, load_despite


def from_dbt(directory: Path, manifest_file: Path, files: Sequence[Path], today: date | None = None) -> list[str]:
    """Writes a project that takes its models from the manifest. Returns what was guessed, and what is left to do."""
    directory, today = new_folder(directory, is_dbts=(directory / "dbt_project.yml").exists()), today or date.today()
    manifest = read_manifest(Path.cwd(), str(manifest_file), Limits())
    if manifest.fault:
        raise ProjectError(manifest.fault)
    notes: list[str] = []
    drafts, tables, types = _sources(manifest, files, directory, today, notes)
    start, end = day_range([day for draft in drafts if draft.day for day in draft.days], today)
    shown = Path(os.path.relpath(manifest_file.absolute(), directory)).as_posix()

    def write_and_load(skip: Sequence[Node], metrics: Sequence[Offer], mistakes: Mistakes) -> Project:
        lines = [
            *render.opening(directory, start, end),
            *_dbt_block(shown, tables, types, skip),
            *render.sources(drafts, directory),
            *render.GUARD,
            *_metrics_block(metrics),
        ]
        write(directory, {FILE: "\n".join(lines) + "\n"})
        return load_despite(directory, mistakes)

    # What cannot be carried over, and which metrics fit, shows only once there is a project.
    trial = write_and_load((), (), Mistakes())
    assert trial.dbt
    refused = (trial.dbt.manifest.nodes[id] for id in trial.dbt.refused)
    skip = [node for node in refused if node["resource_type"] not in {"source", "test"}]
    if not any(draft.day for draft in drafts):
        start = min([start, *map(date.fromisoformat, trial.dbt.first_dates)])
    metrics, mistakes = list(offers(trial)), Mistakes()
    project = write_and_load(skip, metrics, mistakes)
    check(project, mistakes)
    return [
        *_carried(project),
        *(sentence for draft in drafts for sentence in guessed(draft)),
        *notes,
        f"Days run from {start} to {end or 'yesterday'}, in UTC. Set `timezone` if your days begin elsewhere.",
        *_offered(metrics),
        *trial.dbt.notes(),
        *_how_to_give_files(project, directory),
        *(f"To mend before a run: {mistake}" for mistake in mistakes),
    ]


def _how_to_give_files(project: Project, directory: Path) -> Iterator[str]:
    assert project.dbt
    manifest = project.dbt.manifest
    if names := [name_of(node) for node in manifest.of_type("source") if node["unique_id"] in project.dbt.refused]:
        yield (
            f"If you have exports of {', '.join(names)}, delete {directory} and run `init` again with `--from FOLDER`. "
            "It matches each file or folder to the source of the same name, and writes the settings."
        )


def _sources(
    manifest: Manifest, files: Sequence[Path], directory: Path, today: date, notes: list[str]
) -> tuple[list[Draft], dict[str, str], dict[str, dict[str, str]]]:
    """A source for each feed, and for each of dbt's sources that has one, its `dbt.sources` and `dbt.types`."""
    wanted, drafts, tables = manifest.of_type("source"), list[Draft](), {}
    types: dict[str, dict[str, str]] = {}
    code = "\n".join(node.get("compiled_code") or "" for node in manifest.nodes.values()).lower()
    taken = {node["alias"].lower() for node in manifest.of_type("model") if node["schema"].lower() == "staging"}
    with profiling() as db:
        given = feeds.find(db, files, directory, today, notes) if files else []
        pairs: list[tuple[Node | None, feeds.Feed]]
        pairs = [(next((node for node in wanted if _is_for(feed, node)), None), feed) for feed in given]
        for source in wanted:
            if all(source is not node for node, _ in pairs) and (external := _external_files(manifest, source)):
                pairs += [(source, feed) for feed in feeds.find(db, external, directory, today, notes)[:1]]
        for node, feed in pairs:
            choices = [source_names(node)[1], source_names(node)[0]] if node else [feed.name]
            name = next((choice for choice in choices if choice not in taken), f"{choices[-1]}_{len(taken)}")
            taken.add(name)
            reads_files = bool(node and "'" in (node.get("relation_name") or ""))
            drafts.append(with_dbts_names(profile(db, name, feed), code, reads_files=reads_files))
            if (nested := take_duckdbs_types(db, drafts[-1], reads_files=reads_files)) and node:
                types[name_of(node)] = nested
    for place, ((node, feed), draft) in enumerate(zip(pairs, undate_lookups(drafts), strict=True)):
        drafts[place], layer = _as_loaded(draft)
        if node and name_of(node) not in tables:
            tables[name_of(node)] = f"{layer}.{draft.name}"
        else:
            notes.append(f"No dbt source was matched to {feed.pattern}. Name {draft.name} under `dbt.sources`.")
    return drafts, tables, types


def _is_for(feed: feeds.Feed, source: Node) -> bool:
    """Whether the files, or the folder that they are in, are named as the source is."""
    first = feed.files[0].path
    return not {feed.name, identifier(first.name.partition(".")[0]), identifier(first.parent.name)}.isdisjoint(
        source_names(source)
    )


def _external_files(manifest: Manifest, source: Node) -> list[Path]:
    """The local files that dbt-duckdb reads for a source. A pattern gives its folder, where more will arrive."""
    if not (location := re.search(r"'([^']+)'", source.get("relation_name") or "")):
        return []
    pattern = manifest.folder / location[1]
    matches = sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    is_all_of_folder = "*" in pattern.name and matches and set(matches) == set(pattern.parent.glob("[!.]*"))
    return [pattern.parent] if is_all_of_folder else matches


def _as_loaded(draft: Draft) -> tuple[Draft, str]:
    """dbt's models expect every row that a loader would have added. Returns the draft, and the layer that has them."""
    kind, more_may_come = draft.kind, not Path(draft.feed.pattern).is_file()
    if kind.name == "dimension":
        key = [*kind.settings["key"], str(kind.settings["valid_from"])]
        return replace(draft, kind=Kind("changes", kind.why, {"key": key})), "staging"
    if kind.name == "changes":  # It has several versions of a row, and the models choose among them.
        return draft, "raw"
    if more_may_come and draft.day and "key" in kind.settings:
        why = f"each {kind.settings['key'][0]} occurs once, so a later file adds rows, or replaces those with its keys"
        return replace(draft, kind=Kind("changes", why, kind.settings)), "staging"
    return draft, "staging"


def _dbt_block(
    manifest: str, tables: dict[str, str], types: dict[str, dict[str, str]], skip: Sequence[Node]
) -> Iterator[str]:
    yield "dbt:  # its models, seeds and tests are this project's; compile it again after each edit"
    yield f"  manifest: {render.scalar(manifest)}"
    if tables:
        yield "  sources:  # raw.NAME has every delivered row, and staging.NAME the version of each that wins"
        yield from (f"    {render.scalar(name)}: {table}" for name, table in tables.items())
    if types:
        yield "  types:  # these land as JSON, and the models see them as dbt does"
        yield from (f"    {line}" for line in yaml.safe_dump(types, sort_keys=False, width=10**6).splitlines())
    if skip:
        yield "  skip:  # these cannot be carried over; `backfill validate` says why, and what to do"
        yield from (f"    - {render.scalar(name_of(node))}" for node in skip)


def _metrics_block(metrics: Sequence[Offer]) -> Iterator[str]:
    usable = [offer for offer in metrics if offer.settings]
    heading = "metrics:  # a backfill that moves a settled figure beyond its tolerance waits for approval"
    if usable:
        yield from ("", heading if any(not offer.needs for offer in usable) else f"# {heading}")
    for offer in usable:
        lines = yaml.safe_dump({offer.name: offer.settings}, sort_keys=False, allow_unicode=True).splitlines()
        if offer.needs:
            lines = [f"# {line}" for line in [f"{' '.join(offer.needs.split())} is needed first", *lines]]
        yield from (f"  {line}" for line in lines)


def _carried(project: Project) -> Iterator[str]:
    assert project.dbt
    kinds = [logic.kind for logic in project.logic.values() if not logic.reading]
    yield (
        f"From dbt: {count(len(kinds), 'table')} and {count(len(project.dbt.tests), 'test')}. Incremental: "
        f"{kinds.count('daily')}; built whole and split into days: {kinds.count('whole')}; unpartitioned: "
        f"{kinds.count('unpartitioned')}. `backfill validate` says which is which, and why."
    )


def _offered(metrics: Sequence[Offer]) -> Iterator[str]:
    if guarded := [offer.name for offer in metrics if offer.settings and not offer.needs]:
        yield f"A settled month of these metrics may move 1% unapproved: {', '.join(guarded)}. Give each an `owner`."
    else:
        yield "No figure is guarded yet. Add those that finance reports under `metrics` in backfill.yaml."
    if waiting := [offer.name for offer in metrics if offer.needs]:
        yield f"These are offered as comments, since their models have no such `day` yet: {', '.join(waiting)}."
    if others := [offer.name for offer in metrics if not offer.settings]:
        yield f"These are no plain aggregate of one stored table, so write them yourself: {', '.join(others)}."
