import re
from pathlib import Path
from typing import get_args

import pytest

from backfill_assets.core import lifecycle
from backfill_assets.core.backfills import OPEN, State
from backfill_assets.core.lifecycle import TRANSITIONS, Trigger
from backfill_assets.core.requests import Request
from backfill_assets.errors import ConflictError, UsageError
from backfill_assets_tests.core.builders import backfill, days, failure, hold

ENDED = [state for state in get_args(State) if state not in OPEN]


def test_every_trigger_has_a_transition_and_every_state_can_be_reached():
    assert set(TRANSITIONS) == set(get_args(Trigger))
    assert {step.leads_to for step in TRANSITIONS.values()} - {None} == set(get_args(State)) - {"building"}


@pytest.mark.parametrize("state", ENDED)
def test_a_backfill_that_has_ended_never_changes_its_state(state):
    for trigger in set(TRANSITIONS) - {"build part"}:
        with pytest.raises(ConflictError, match="b1 was decided meanwhile"):
            lifecycle.move(backfill(state=state), trigger)
    assert TRANSITIONS["build part"].leads_to is None


@pytest.mark.parametrize("trigger", ["approve", "waive", "resume"])
def test_no_decision_publishes_but_through_the_gate(trigger):
    assert lifecycle.move(backfill(state="held"), trigger).state == "held"


def test_a_state_cannot_be_set_round_the_table():
    with pytest.raises(AssertionError, match=r"use lifecycle\.move"):
        backfill().but(state="published")


@pytest.mark.parametrize(
    ("state", "trigger", "advice"),
    [
        ("building", "approve", "Finish it first: backfill resume b1"),
        ("published", "reject", "To undo it: backfill rollback"),
        ("rejected", "approve", "b1 no longer waits. It is rejected."),
        ("failed", "show on canary", "no candidate that passed its checks"),
        ("rejected", "build part", "Launch a new one"),
    ],
)
def test_a_refusal_names_the_next_step(state, trigger, advice):
    with pytest.raises(UsageError, match=advice):
        lifecycle.require(backfill(state=state), trigger)


@pytest.mark.parametrize(
    ("findings", "has_work", "trigger"),
    [
        ([], True, "publish"),
        ([], False, "find unchanged"),
        ([hold()], True, "hold"),
        ([hold(cleared_by="ana")], True, "publish"),
        ([hold(), failure()], True, "fail"),
        ([failure()], False, "fail"),
    ],
)
def test_the_gate_follows_the_worst_finding_that_no_one_has_cleared(findings, has_work, trigger):
    assert lifecycle.after_judging(backfill(findings=findings), has_work) == trigger


@pytest.mark.parametrize("narrowed", [{"trial": True}, {"select": ["mart.daily"]}, {"where": [("region", "eu")]}])
def test_a_preview_is_never_published(narrowed):
    assert lifecycle.after_judging(backfill(**narrowed), has_work=True) == "finish preview"


@pytest.mark.parametrize(
    ("asked", "mode"),
    [
        ({}, "scheduled"),
        ({"kind": "daily", "days": days(1)}, "scheduled"),
        ({"days": days(1)}, "launched"),
        ({"kind": "correction"}, "launched"),
        ({"hold": True}, "launched"),
        ({"expect": ["revenue up 1%"]}, "launched"),
    ],
)
def test_only_a_request_with_no_conditions_may_be_published_in_part(asked, mode):
    assert Request(**asked).mode == mode


def test_the_drawing_in_the_docs_has_every_change_of_state():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    expected = {
        ("open" if step.allowed_in == OPEN else "/".join(step.allowed_in), step.leads_to, trigger)
        for trigger, step in TRANSITIONS.items()
        if step.leads_to
    }
    assert set(re.findall(r"^ +(\w+) --> (\w+): (.+)$", page, re.MULTILINE)) == expected
