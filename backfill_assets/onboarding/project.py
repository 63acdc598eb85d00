"""`backfill init DIR --from FILES`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from backfill_assets import sql
from backfill_assets.core.days import DAY, count, describe
from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.onboarding import feeds, render
from backfill_assets.onboarding.children import suggest_parents
from backfill_assets.onboarding.kinds import Kind
from backfill_assets.onboarding.profile import Draft, profile
from backfill_assets.project.document import FILE
from backfill_assets.project.loader import load

_LONG_AGO = timedelta(days=90)


def from_files(directory: Path, files: Sequence[Path], today: date | None = None) -> list[str]:
    """Writes a project that reads these files and folders, and returns sentences that say what was guessed."""
    directory, today = new_folder(directory), today or date.today()
    notes: list[str] = []
    drafts: list[Draft] = []
    with profiling() as db:
        for feed in feeds.find(db, files, directory, today, notes):
            drafts.append(profile(db, _free_name(feed.name, drafts), feed))
        drafts = undate_lookups(drafts)
        dated = [draft for draft in drafts if draft.day]
        starters = {draft.name: render.starter(db, draft) for draft in dated or drafts[:1]}
    if not any(draft.rows for draft in drafts):
        cause = next((message for draft in drafts for message in draft.refusals), "Name files that hold some.")
        raise BackfillError(f"The files gave no rows to take types from. {cause}")

    days = [day for draft in dated for day in draft.days]
    start, end = day_range(days, today)
    if not days:
        start = min((day for draft in drafts for day in draft.days), default=start)
    content = {f"models/mart/{model.name}.sql": model.query for model in starters.values()}
    write(directory, content | {FILE: render.project_file(directory, start, end, drafts, starters.values())})
    load(directory)

    return [
        *(sentence for draft in drafts for sentence in guessed(draft)),
        f"Days run from {start} to {end or 'yesterday'}, in UTC. Set `timezone` if your days begin elsewhere.",
        *(_started(source, model) for source, model in starters.items()),
        *suggest_parents(drafts),
        *notes,
    ]


def new_folder(directory: Path, *, is_dbts: bool = False) -> Path:
    directory = Path(os.path.normpath(directory.absolute()))
    for taken in (FILE, ".backfill") if is_dbts else (FILE, "models", ".backfill"):
        if (directory / taken).exists():
            raise UsageError(f"{directory / taken} already exists. Choose another folder for the new project.")
    if directory.is_file():
        raise UsageError(f"{directory} is a file. Name a folder for the new project.")
    return directory


@contextmanager
def profiling() -> Iterator[sql.Connection]:
    with TemporaryDirectory(prefix="backfill-") as spill, sql.connect(temp_directory=spill, memory_limit="2GB") as db:
        yield db


def day_range(days: Sequence[date], today: date) -> tuple[date, date | None]:
    """`start` and `end`, for data on these days."""
    return min(days, default=today - DAY), max(days) if days and max(days) < today - _LONG_AGO else None


def undate_lookups(drafts: list[Draft]) -> list[Draft]:
    has_facts = any(draft.day and not _is_lookup(draft) for draft in drafts)
    return [_undated(draft) if has_facts and _is_lookup(draft) else draft for draft in drafts]


def _is_lookup(draft: Draft) -> bool:
    """One file with a row for each id, and dates far apart: when each meter was installed, or each customer joined."""
    is_sparse = bool(draft.days) and len(draft.days) * 10 < (draft.days[-1] - draft.days[0]).days
    return is_sparse and len(draft.feed.files) == 1 and draft.kind.name == "extracts" and "key" in draft.kind.settings


def _undated(draft: Draft) -> Draft:
    why = "it looks like a lookup table for the other sources, so the newest file is the whole table"
    return replace(draft, kind=Kind("extracts", why, {"key": draft.kind.settings["key"]}), days=[], outliers=[])


def _free_name(name: str, drafts: Sequence[Draft]) -> str:
    taken = {draft.name for draft in drafts}
    return next(choice for choice in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if choice not in taken)


def write(directory: Path, content: dict[str, str]) -> None:
    try:
        for name, text in content.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise BackfillError(f"Could not write {error.filename}: {error.strerror}. Choose another folder.") from None


def guessed(draft: Draft) -> Iterator[str]:
    name, settings = draft.name, draft.kind.settings
    yield f"Source {name}: {count(draft.rows, 'row')} in {count(len(draft.feed.files), 'file')}, {draft.feed.pattern}."
    yield f"Its kind is {draft.kind.name}: {draft.kind.why}."
    if draft.day and draft.kind.name == "extracts" and "scope" not in settings:
        yield "A later file replaces every day that it covers. If late files only add rows, use `kind: changes`."
    if draft.day:
        from_path = any(guess.name == draft.day and guess.from_path for guess in draft.guesses)
        yield f"A row's day comes from {'the path of its file' if from_path else draft.day}."
    key = settings.get("key")
    yield f"Its key is {', '.join(key)}." if key else "It has no key, so equal rows are all kept."
    yield from draft.log.notes if draft.log else ()
    yield f"Its columns are {', '.join(f'{guess.name} {guess.type}' for guess in draft.guesses)}."
    op = draft.log.op if draft.log else None
    if optional := [guess.name for guess in draft.guesses if guess.optional and guess.name != op]:
        yield f"Some files lack {', '.join(optional)}, so these are optional."
    if renamed := [f"{new} for {guess.headers[0]}" for guess in draft.guesses for new in guess.headers[1:]]:
        yield f"Check these headers, which were taken as new names because of their place: {', '.join(renamed)}."
    if any(len(file.columns) < sum(map(bool, file.header)) for file in draft.feed.files):
        yield "Headers that occur twice in a file are not declared. Rename one of each pair to use them."
    for setting, example in draft.file_format.open.items():
        yield f"Set `format.{setting}` of {name} to {render.CHOICES[setting]} first: {example} can be read either way."
    if (dating := draft.feed.dating).problem and not dating.example:
        yield dating.problem
    if draft.outliers and draft.day:
        yield f"A few rows are dated far from the rest, and set neither start nor end: {describe(draft.outliers)}."
    if draft.refusals:
        yield f"{count(len(draft.refusals), 'file')} will be refused as things stand. {draft.refusals[0]}"


def _started(source: str, model: render.Starter) -> str:
    metric = f", and the metric {model.metric} guards it" if model.metric else ""
    return f"The model models/mart/{model.name}.sql sums up {source}{metric}."
