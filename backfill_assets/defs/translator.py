"""What a project's tables, days and checks are called in Dagster."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Self

import dagster as dg

from backfill_assets.checks.tables import built_in
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.logic import Logic
from backfill_assets.core.releases import Outline
from backfill_assets.core.values import digest
from backfill_assets.ledger.misreadings import revised
from backfill_assets.ledger.releases import load_logic
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Settings
from backfill_assets.workspace import Workspace

GATE = "gate"
"""The check of `release` that lists every open backfill, and passes when none waits."""


@dataclass(frozen=True)
class Translator:
    project: Project
    tables: dict[str, Logic]
    """The tables as the files have them, and those that only the live release has, such as a migration's old series."""
    series: dict[str, str]
    prefix: str | None
    code_version: str
    """Of `release`: all of the logic in the files. The graph marks it as unsynced while other logic is live."""

    @classmethod
    def of(cls, ws: Workspace, prefix: str | None = None) -> Self:
        live = ws.release().summary.outline
        in_series = (logic.in_series(live.series) for logic in ws.project.logic.values())
        tables = {logic.table: logic for logic in in_series}
        only_live = [timeline[-1][1] for table, timeline in live.logic.items() if table not in tables]
        tables |= {logic.table: logic for logic in load_logic(ws.ledger, only_live).values()}
        wanted = revised(ws.ledger, ws.project.logic).values()
        code_version = digest(sorted(logic.in_series(live.series).version for logic in wanted))
        return cls(ws.project, tables, live.series, prefix or ws.settings.dagster.key_prefix, code_version)

    def code_version_of(self, release: Outline) -> str:
        """It equals `code_version` if the release has each of the project's tables as the files do."""
        tables = (release.series.get(table, table) for table in self.project.logic)
        return digest(sorted(release.logic[table][-1][1] for table in tables if table in release.logic))

    @property
    def settings(self) -> Settings:
        return self.project.settings

    def open_workspace(self) -> Workspace:
        """The project as it is now. Its files may have been edited since the definitions were loaded."""
        return Workspace.open(self.project.root)

    def name(self, name: str) -> str:
        """Of a job, schedule, sensor, step or resource."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def run_config(self, **request: Any) -> dict[str, Any]:
        return {"ops": {self.name("backfill"): {"config": request}}}

    def key(self, dotted: str) -> dg.AssetKey:
        return dg.AssetKey([*filter(None, [self.prefix]), *dotted.split(".")])

    @property
    def release(self) -> dg.AssetKey:
        return self.key("release")

    def parents(self, table: str) -> list[str]:
        if self.tables[table].kind == "raw":
            return []  # A child's is only sliced by its parent's, and has the same rows without it.
        return [parent for parent in dict.fromkeys(self.tables[table].upstream) if parent in self.tables]

    @cached_property
    def leaves(self) -> list[str]:
        """The tables that no other reads. Every table leads to one, so `release` need depend only on these."""
        read = {parent for table in self.tables for parent in self.parents(table)}
        return [table for table in self.tables if table not in read]

    def table_checks(self, table: str) -> list[str]:
        return [*self.built_in_checks(table), *self.declared_checks(table)]

    def declared_checks(self, table: str) -> list[str]:
        checks = self.settings.checks.items()
        return [name for name, check in checks if self.series.get(check.table, check.table) == table]

    def built_in_checks(self, table: str) -> list[str]:
        return built_in(self.project.table(self.tables[table]), self.tables[table])

    @property
    def release_checks(self) -> list[str]:
        return [GATE, self.up_to_date, *self.own_release_checks]

    @property
    def up_to_date(self) -> str:
        """The check of `release` that has what `backfill status` says. A project's own check keeps its name."""
        return "backfill_up_to_date" if "up_to_date" in self.own_release_checks else "up_to_date"

    @property
    def own_release_checks(self) -> list[str]:
        """The project's metrics, declared checks and canary queries."""
        settings, of_dbt = self.settings, self.project.dbt.tests if self.project.dbt else {}
        declared = [name for name in settings.checks if name not in of_dbt]  # There may be thousands of dbt's.
        return [
            name for name in dict.fromkeys([*settings.metrics, *declared, *settings.canary.queries]) if name != GATE
        ]


def partition(day: date) -> str | None:
    return None if day == UNPARTITIONED else day.isoformat()
