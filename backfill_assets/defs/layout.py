"""What a project's tables, days and checks are called in Dagster."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import dagster as dg

from backfill_assets.checks.tables import built_in
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.logic import Logic
from backfill_assets.ledger.releases import load_logic
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Settings
from backfill_assets.workspace import Workspace

GATE = "gate"
"""The check of `release` that says whether the whole candidate may be published."""


@dataclass(frozen=True)
class Layout:
    project: Project
    tables: dict[str, Logic]
    """The tables as the files have them, and those that only the live release has, such as a migration's old series."""
    series: dict[str, str]
    prefix: str | None

    @classmethod
    def of(cls, ws: Workspace, prefix: str | None = None) -> Self:
        live = ws.release().summary.outline
        edited = {each.table: each for each in (logic.in_series(live.series) for logic in ws.project.logic.values())}
        others = load_logic(ws.ledger, [line[-1][1] for table, line in live.logic.items() if table not in edited])
        tables = edited | {each.table: each for each in others.values()}
        return cls(ws.project, tables, live.series, prefix or ws.settings.dagster.key_prefix)

    @property
    def settings(self) -> Settings:
        return self.project.settings

    def open(self) -> Workspace:
        """The project as it is now. Its files may have been edited since the definitions were loaded."""
        return Workspace.open(self.project.root)

    def name(self, name: str) -> str:
        """Of a job, schedule, sensor, step or resource."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def key(self, dotted: str) -> dg.AssetKey:
        return dg.AssetKey([*filter(None, [self.prefix]), *dotted.split(".")])

    @property
    def release(self) -> dg.AssetKey:
        return self.key("release")

    def parents(self, table: str) -> list[str]:
        return [each for each in dict.fromkeys(self.tables[table].upstream) if each in self.tables]

    @cached_property
    def leaves(self) -> list[str]:
        """The tables that no other reads. Every table leads to one, so `release` need depend only on these."""
        read = {parent for table in self.tables for parent in self.parents(table)}
        return [table for table in self.tables if table not in read]

    def built_in_checks(self, table: str) -> list[str]:
        return built_in(self.project.table(self.tables[table]), self.tables[table])

    def declared_checks(self, table: str) -> list[str]:
        return [name for name, each in self.settings.checks.items() if self.series.get(each.table, each.table) == table]

    @property
    def release_checks(self) -> list[str]:
        settings = self.settings
        return list(dict.fromkeys([GATE, *settings.metrics, *settings.checks, *settings.canary.queries]))


def partition(day: date) -> str | None:
    return None if day == UNPARTITIONED else day.isoformat()
