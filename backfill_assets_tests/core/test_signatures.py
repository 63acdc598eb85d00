import pytest

from backfill_assets.core.signatures import holds_to_sign, signature, with_signatures
from backfill_assets.core.terms import History, Terms
from backfill_assets.errors import UsageError
from backfill_assets_tests.core.builders import START, days, event, failure, hold

TERMS = Terms(today=START, history=History(owner="ops"), owners={"finance": ("Maria",)})


def signer(action, shown, now, declined_then="", declined_now=""):
    [judged] = with_signatures([now], [event(action, **signature([shown], declined_then))], declined_now)
    return judged.cleared_by


def test_an_approval_clears_the_hold_that_was_shown_even_as_more_days_settle():
    assert signer("approved", hold(on=days(1)), hold(on=days(1, 3))) == "ana"


@pytest.mark.parametrize("other", [{"check": "row_count"}, {"metric": "orders"}, {"owner": "ops"}, {"term": "x@1"}])
def test_it_clears_no_other(other):
    assert signer("approved", hold(), hold(**other)) is None


def test_for_a_closed_period_it_covers_only_the_days_that_were_shown():
    assert signer("approved", hold("closed", days(1, 3)), hold("closed", days(2))) == "ana"
    assert signer("approved", hold("closed", days(1, 3)), hold("closed", days(3, 4))) is None


def test_it_lapses_when_a_part_of_the_edit_has_been_declined_since():
    assert signer("approved", hold(), hold(), declined_now="a slice") is None
    assert signer("approved", hold("size"), hold("size"), declined_now="a slice") == "ana"


def test_only_a_waiver_clears_a_failure_and_only_of_the_projects_own_checks():
    own, built_in = failure(can_be_waived=True), failure()
    assert signer("waived", own, own) == "ana"
    assert signer("approved", own, own) is None
    assert signer("waived", built_in, built_in) is None
    assert signer("waived", hold(), hold()) is None


def test_a_waiver_does_not_reach_a_day_that_fails_later():
    assert signer("waived", failure(on=days(1), can_be_waived=True), failure(on=days(1, 2), can_be_waived=True)) is None


def test_a_finding_cannot_bring_its_own_signature():
    assert with_signatures([hold(cleared_by="ana")], [], "")[0].blocks


@pytest.mark.parametrize(
    ("by", "owners"),
    [("Finance", ["finance", None]), ("maria", ["finance", None]), ("ops", ["ops", None]), ("bo", [None])],
)
def test_a_person_signs_their_own_holds_and_those_with_no_owner(by, owners):
    holds = [hold(owner="finance"), hold(owner="ops"), hold()]
    assert [signed.owner for signed in holds_to_sign(holds, by, TERMS)] == owners


def test_a_slip_in_an_owners_name_signs_nothing():
    with pytest.raises(UsageError, match="Did you mean finance"):
        holds_to_sign([hold(owner="finance"), hold()], "finace", TERMS)
