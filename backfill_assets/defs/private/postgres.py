"""Dagster's PostgreSQL event log, which also takes planned events in bulk. `dagster.yaml` names this class."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import dagster as dg
from dagster_postgres import PostgresEventLogStorage

from backfill_assets.defs.private.bulk import store


class PostgresEventLog(PostgresEventLogStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def store_event_batch(self, events: Sequence[dg.EventLogEntry]) -> None:
        store(self, events)
