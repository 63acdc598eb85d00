"""The life of a backfill: what can be done to it in each state, and where that leads. It begins as `building`."""

from typing import Literal, NamedTuple

from backfill_assets.core.backfills import OPEN, Backfill, State
from backfill_assets.core.events import Action
from backfill_assets.core.findings import Finding
from backfill_assets.core.signatures import verdict
from backfill_assets.errors import ConflictError, UsageError

Trigger = Literal[
    "hold", "fail", "publish", "roll back", "find unchanged", "finish preview", "reject", "supersede",
    "approve", "waive", "show on canary", "resume", "build part",
]  # fmt: skip


class Transition(NamedTuple):
    allowed_in: tuple[State, ...]
    leads_to: State | None = None
    """None leaves the state to the gate, which judges the backfill again."""
    logged_as: Action | None = None


TRANSITIONS: dict[Trigger, Transition] = {
    "hold": Transition(OPEN, "held", "held"),
    "fail": Transition(OPEN, "failed", "failed"),
    "publish": Transition(OPEN, "published", "published"),
    "roll back": Transition(("building",), "published", "rolled back"),
    "find unchanged": Transition(OPEN, "unchanged"),
    "finish preview": Transition(OPEN, "preview"),
    "reject": Transition(OPEN, "rejected", "rejected"),
    "supersede": Transition(OPEN, "superseded", "superseded"),
    "approve": Transition(("held", "failed"), logged_as="approved"),
    "waive": Transition(OPEN, logged_as="waived"),
    "show on canary": Transition(("held",), logged_as="canary"),
    "resume": Transition(OPEN),
    "build part": Transition((*OPEN, "published", "unchanged", "preview")),  # Dagster may run a part again
}


def require(backfill: Backfill, trigger: Trigger) -> Backfill:
    """Refuse a command that the backfill's state does not allow, and say what to do instead."""
    id, state = backfill.id, backfill.state
    if state in TRANSITIONS[trigger].allowed_in:
        return backfill
    if trigger == "build part":
        raise UsageError(f"Backfill {id} was {state}. Launch a new one.")
    if state not in OPEN:
        why = backfill.note if state == "superseded" else f"It is {state}."
        undo = " To undo it: backfill rollback" if state == "published" else ""
        raise UsageError(f"{id} no longer waits. {why} `backfill status` lists what does.{undo}")
    if trigger == "show on canary":
        raise has_no_candidate(backfill)
    raise UsageError(f"{id} has not been judged yet. Finish it first: backfill resume {id}")


def move(backfill: Backfill, trigger: Trigger) -> Backfill:
    """The backfill in the state that a trigger leads to."""
    transition = TRANSITIONS[trigger]
    if backfill.state not in transition.allowed_in:
        raise decided_meanwhile(backfill)
    return backfill.model_copy(update={"state": transition.leads_to or backfill.state})


def after_judging(backfill: Backfill, has_work: bool) -> Trigger:
    """What the gate does with a backfill, given its findings and whether its edit still changes anything."""
    if backfill.request.mode == "preview":
        return "finish preview"
    match verdict(backfill.findings):
        case "failed":
            return "fail"
        case "held":
            return "hold"
        case "pass":
            return "publish" if has_work else "find unchanged"


def as_seen_by_part(backfill: Backfill, findings: list[Finding]) -> Backfill:
    """The backfill as one of its Dagster runs reports it, with the findings on that run's days. It is never saved."""
    state: State = "failed" if verdict(findings) == "failed" else "building"
    return backfill.model_copy(update={"state": state, "findings": findings})


def decided_meanwhile(backfill: Backfill) -> ConflictError:
    return ConflictError(f"Backfill {backfill.id} was decided meanwhile. See `backfill show {backfill.id}`.")


def has_no_candidate(backfill: Backfill) -> UsageError:
    return UsageError(f"{backfill.id} has no candidate that passed its checks. See `backfill show {backfill.id}`.")
