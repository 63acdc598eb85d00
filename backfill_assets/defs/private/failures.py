"""Failures without a stack trace. A hold or a failed check is the product at work, and no fault in its code."""

from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterUserCodeProcessError
from dagster._core.execution.backfill import BulkActionStatus
from dagster_shared.error import SerializableErrorInfo


class PlainFailure(DagsterUserCodeProcessError, dg.Failure):
    """Dagster shows an error that comes from another process as it is given."""

    def __init__(self, message: str, metadata: Mapping[str, Any]) -> None:
        given = {"user_code_process_error_infos": [_error(message)], "metadata": metadata, "allow_retries": False}
        super().__init__(message, **given)  # type: ignore[no-untyped-call]


def explain_backfill(instance: dg.DagsterInstance, backfill_id: str, message: str) -> None:
    """Put the message behind "View error", at the top of the page. Only once the daemon has stopped writing to it."""
    backfill = instance.get_backfill(backfill_id)
    if backfill and backfill.status == BulkActionStatus.COMPLETED_FAILED and not backfill.error:
        instance.update_backfill(backfill.with_error(_error(message)))  # type: ignore[no-untyped-call]


def _error(message: str) -> SerializableErrorInfo:
    return SerializableErrorInfo(message=message, stack=[], cls_name=None)
