"""`validate` and `test`: the commands that need no data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from backfill_assets.cli.session import Session, pass_session
from backfill_assets.core.days import count
from backfill_assets.errors import Mistakes, UsageError, suggest

if TYPE_CHECKING:
    from backfill_assets.build.unit_tests import UnitTestResult
    from backfill_assets.core.terms import Terms
    from backfill_assets.core.versions import Shape
    from backfill_assets.project.loader import Project

UNGUARDED = (
    "Whoever edits backfill.yaml can widen a tolerance or remove a check, with only a warning. "
    "To make that wait for the owner, set `guard_terms: true` under `history`."
)
_BUILT = {"daily": "incremental", "whole": "built whole and split into days", "unpartitioned": "unpartitioned"}


def _notes_on_terms(terms: Terms) -> Iterator[str]:
    if not terms.is_guarded:
        yield UNGUARDED
    if terms.review.require_sign_in and not terms.review.oidc:
        yield "Sign-in is required, and `review.oidc` is not set, so no one can approve. Set it."
    if terms.review.require_sign_in and not terms.all_signers:
        yield "Sign-in is required, and no one is listed under `owners`, so no one can approve. List someone."
    for owner in sorted(terms.all_owners) if terms.review.require_sign_in or terms.review.oidc else ():
        if not terms.can_sign_in(owner):
            yield f"No one can sign in for {owner}. List an email or `group:NAME` under `owners.{owner}`."


@click.command()
@pass_session
def validate(session: Session) -> None:
    """Check the project's settings and SQL, without reading data. It reports every mistake."""
    project, shapes = _compiled(session)
    settings = project.settings
    notes = [*(project.dbt.notes() if project.dbt else ()), *_notes_on_terms(project.terms(settings.start))]
    models = {
        table: {"build": logic.kind, "day": logic.day, "not_incremental": project.not_incremental.get(table)}
        for table, logic in project.logic.items()
        if not logic.reading
    }
    if session.json:
        tables = {table: dict(shape.columns) for table, shape in shapes.items()}
        return session.emit({"status": "ok", "tables": tables, "models": models, "notes": notes})
    parts = [
        count(len(settings.sources), "source"),
        count(len(models), "model"),
        count(len(settings.metrics), "metric"),
    ]
    return click.echo("\n".join([f"{settings.name} is valid: {', '.join(parts)}.", *_builds(project), *notes]))


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@pass_session
def test(session: Session, names: tuple[str, ...]) -> None:
    """Run the unit tests of your models, from tests/ and from dbt.

    NAME picks a test, or the tests of a model. Exits 1 if one fails.
    """
    from backfill_assets.build.unit_tests import run_unit_test
    from backfill_assets.project.unit_tests import unit_tests

    project, shapes = _compiled(session)
    tests = unit_tests(project)
    known = {name for unit in tests for name in (unit.name, unit.model)}
    for name in set(names) - known:
        raise UsageError(f"No unit test has the name or the model {name}. {suggest(name, known)}")
    results = [
        run_unit_test(project, shapes, unit) for unit in tests if not names or {unit.name, unit.model} & {*names}
    ]
    failed, skipped = (sum(result.status == status for result in results) for status in ("fail", "skip"))
    if session.json:
        session.emit({"status": "failed" if failed else "ok", "tests": [vars(result) for result in results]})
    elif results:
        for result in results:
            _show(result)
        click.echo(f"\n{len(results) - failed - skipped} passed, {failed} failed, {skipped} skipped.")
    else:
        click.echo("There are no unit tests. Write them in tests/NAME.yaml, as docs/editing.md shows.")
    click.get_current_context().exit(1 if failed else 0)


def _compiled(session: Session) -> tuple[Project, dict[str, Shape]]:
    from backfill_assets.build.validation import check
    from backfill_assets.project.loader import load_despite
    from backfill_assets.publish.iceberg.target import mistakes_in
    from backfill_assets.workspace import todays_date

    mistakes = Mistakes()
    project = load_despite(session.project, mistakes)
    with mistakes.gathered():
        project.check_days(session.today or todays_date(project.settings))
    shapes = check(project, mistakes)
    mistakes += mistakes_in(project)
    mistakes.raise_if_any()
    return project, shapes


def _builds(project: Project) -> Iterator[str]:
    """How each model is built whose settings leave that to its SQL."""
    chosen = [logic for logic in project.logic.values() if logic.day or logic.hides_day]
    for logic in sorted(chosen, key=lambda logic: (logic.kind, logic.table)):
        by = f" by {logic.day}" if logic.day else ""
        why = project.not_incremental.get(logic.table)
        yield f"  {logic.table} is {_BUILT[logic.kind]}{by}{f', since {why}' if why else ''}."
    if project.not_incremental:
        yield (
            "A model is incremental if it keeps its input's date column, and joins, groups and ranks only within a "
            "day. Any other is split into days if `day` names its date column."
        )


def _show(result: UnitTestResult) -> None:
    from backfill_assets.cli.render import say, show_table

    say(f"{result.status}  {result.model}: {result.name}", result.status)
    if result.message:
        say(f"      {result.message}")
    rows = [("expected", row) for row in result.missing] + [("returned", row) for row in result.unexpected]
    if rows:
        cells = [[side, *("NULL" if value is None else value for value in row.values())] for side, row in rows]
        show_table(["only", *rows[0][1]], sorted(cells, key=lambda row: row[1]), indent=6)
