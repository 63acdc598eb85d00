"""A job for each decision that a person can take. Its config is its form."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from backfill_assets.defs.jobs import AHEAD_OF_BACKFILLS, single_op_job
from backfill_assets.defs.retries import NO_RETRIES
from backfill_assets.defs.steps import report, workspace_for
from backfill_assets.defs.translator import Translator
from backfill_assets.errors import UsageError
from backfill_assets.ledger.names import release_number
from backfill_assets.workflow import decisions, recovery, rollback
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace

_BACKFILL = "The backfill's id, such as b7. The `gate` check of `release` names the one that waits."
_BATCH = "The batch's number, or the path that the file was delivered at."
_REASON = "Why, for the audit log."
_SUBJECT = "A metric's name, or a table's, such as mart.orders."


class Decision(dg.Config):
    """The config of one job, which its docstring describes."""

    def take(self, ws: Workspace) -> Outcome:
        raise NotImplementedError


class Signed(Decision):
    by: str = Field(description="Your name, or the owner that you sign for. It is recorded as a typed name.")


class ApproveConfig(Signed):
    """Sign the holds that you own on a waiting backfill. It is published once none is left."""

    backfill: str = Field(description=_BACKFILL)
    note: str | None = Field(None, description="What you checked, for the audit log.")

    def take(self, ws: Workspace) -> Outcome:
        return decisions.approve(ws, self.backfill, self.by, self.note)


class RejectConfig(Signed):
    """Close a waiting backfill. No later run brings its data or logic back, unless someone readmits them."""

    backfill: str = Field(description=_BACKFILL)
    reason: str | None = Field(None, description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return decisions.reject(ws, self.backfill, self.by, self.reason)


class ResumeConfig(Decision):
    """Finish a backfill that was cancelled, failed, or was launched without `release`. What it built is reused."""

    backfill: str = Field(description=_BACKFILL)

    def take(self, ws: Workspace) -> Outcome:
        return decisions.resume(ws, self.backfill)


class WaiveConfig(Signed):
    """Let one backfill past one of the project's own checks. Built-in checks cannot be waived."""

    backfill: str = Field(description=_BACKFILL)
    check: str = Field(description="The name of the check that failed.")
    reason: str = Field(description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return decisions.waive(ws, self.backfill, self.check, self.by, self.reason)


class CanaryConfig(Signed):
    """Show a held backfill's candidate in canary.duckdb, to the consumers that read it."""

    backfill: str = Field(description=_BACKFILL)

    def take(self, ws: Workspace) -> Outcome:
        return decisions.canary(ws, self.backfill, self.by)


class RollbackConfig(Signed):
    """Publish an earlier release again, as a new one. No later run brings back what this undoes."""

    reason: str = Field(description=_REASON)
    to: Any = Field(None, description="The release to restore, by number or name. The one before, unless set.")

    def take(self, ws: Workspace) -> Outcome:
        number = None if self.to is None else release_number(ws.ledger, self.to)
        return rollback.roll_back(ws, self.by, self.reason, number)


class FreezeConfig(Signed):
    """Stop publishing anything that changes a metric or a table. Readers see it in ops.freezes."""

    subject: str = Field(description=_SUBJECT)
    reason: str = Field(description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return decisions.freeze(ws, self.subject, self.by, self.reason)


class UnfreezeConfig(Signed):
    """Lift a freeze. The next daily run, or `resume`, publishes what waited."""

    subject: str = Field(description=_SUBJECT)
    reason: str | None = Field(None, description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return decisions.unfreeze(ws, self.subject, self.by, self.reason)


class CloseConfig(Signed):
    """Close a period. From then on, any change to it but a rollback needs approval."""

    period: str = Field(description="Such as 2025-03, 2025-Q1, or a period of one of your calendars.")
    name: str | None = Field(None, description="A name to give the live release, such as close-2025-03.")
    reason: str | None = Field(None, description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return decisions.close(ws, self.period, self.by, self.name, self.reason)


class RetractConfig(Signed):
    """Take a bad batch's rows out, through the gate like any other change. Its bytes are kept."""

    batch: str = Field(description=_BATCH)
    reason: str = Field(description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return recovery.retract(ws, self.batch, self.by, self.reason)


class ReadmitConfig(Signed):
    """Make pending again what a rejection, a rollback or a retraction declined."""

    subject: str = Field(description="The id of the rejected backfill or the rollback, or a batch's number or path.")
    reason: str | None = Field(None, description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return recovery.readmit(ws, self.subject, self.by, self.reason)


class ReassertConfig(Signed):
    """Declare an earlier batch the freshest word on its rows, to undo a later one."""

    batch: str = Field(description=_BATCH)
    reason: str = Field(description=_REASON)

    def take(self, ws: Workspace) -> Outcome:
        return recovery.reassert(ws, self.batch, self.by, self.reason)


_CONFIGS: dict[str, type[Decision]] = {
    "approve": ApproveConfig,
    "reject": RejectConfig,
    "resume": ResumeConfig,
    "waive": WaiveConfig,
    "canary": CanaryConfig,
    "rollback": RollbackConfig,
    "freeze": FreezeConfig,
    "unfreeze": UnfreezeConfig,
    "close": CloseConfig,
    "retract": RetractConfig,
    "readmit": ReadmitConfig,
    "reassert": ReassertConfig,
}


def decision_jobs(translator: Translator) -> list[dg.JobDefinition]:
    return [_decision_job(translator, action, config) for action, config in _CONFIGS.items()]


def _decision_job(translator: Translator, action: str, config: type[Decision]) -> dg.JobDefinition:
    name = translator.name(action)

    @dg.op(name=f"{name}_step", description=config.__doc__, config_schema=config.to_fields_dict(), out={})
    def decide(context: dg.OpExecutionContext) -> Iterator[Any]:
        with workspace_for(context, translator) as ws:
            for field, value in context.op_config.items():
                if value == "":
                    raise UsageError(f"`{field}` is empty. Fill it in, and launch the job again.")
            if action == "rollback" and context.run.parent_run_id and context.op_config.get("to") is None:
                raise UsageError("Run again, a rollback would undo itself. Launch a new one, and set `to`.")
            outcome = config(**context.op_config).take(ws)
            yield from report(context, ws, translator, outcome, action)
            if outcome.lifts_nothing and outcome.backfill and (owners := " and ".join(outcome.backfill.waits_for)):
                raise UsageError(
                    f"Nothing was approved: {outcome.backfill.id} waits for {owners}, and {context.op_config['by']} "
                    "does not sign for them. Launch the job again with `by` set to someone who does."
                )

    blanks = {name: "" for name, field in config.model_fields.items() if field.is_required()}
    launchpad = {"ops": {action: {"config": blanks}}}
    # A decision whose run died may have been recorded, and a second rollback would undo the first.
    return single_op_job(name, decide, alias=action, config=launchpad, run_tags=AHEAD_OF_BACKFILLS | NO_RETRIES)
