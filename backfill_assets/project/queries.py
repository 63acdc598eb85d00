"""Giving each check that is a query the views and macros that it uses."""

from contextlib import suppress
from dataclasses import replace

from backfill_assets.core.contracts import Check, DbtTest, SqlCheck
from backfill_assets.errors import Mistakes, ProjectError
from backfill_assets.project.code import Code
from backfill_assets.project.dbt.importer import DbtProject
from backfill_assets.project.models import Models


def with_what_they_read(models: Models, dbt: DbtProject | None, mistakes: Mistakes) -> dict[str, Check]:
    """The project's checks, and dbt's tests."""
    checks: dict[str, Check] = dict(models.settings.checks)
    has_helpers = models.macros or any(file.is_view for file in models.files.values())
    for name, check in checks.items():
        if isinstance(check, SqlCheck) and has_helpers:
            with suppress(ProjectError):  # It is reported when the check is run, and stops no other command.
                code = models.parsed.read(check.sql, name)
                whole = _completed(check, replace(code, reads={check.table: 1} | code.reads), models)
                checks[name] = whole if whole.views or whole.macros else check
    for name, (test, code, path) in dbt.tests.items() if dbt else ():
        models.document.elsewhere["checks", name] = path
        with mistakes.gathered():
            checks[name] = _completed(test, code, models)
    return checks


def _completed(check: SqlCheck | DbtTest, code: Code, models: Models) -> SqlCheck | DbtTest:
    """A check on a view counts against a table behind it: one with days, if there is one."""
    needs, behind = models.needs(code), models.needs(Code({check.table: 1}, "")).tables
    dated = [table for table in behind if table in models.logic and models.logic[table].has_separate_days]
    return check.model_copy(
        update={
            "table": [*dated, *behind, check.table][0],
            "views": {view: models.files[view].text for view in needs.views},
            "macros": {macro.name: macro.statement for macro in needs.macros},
            "reads": tuple(needs.tables),
        }
    )
