import pytest

from backfill_assets.core.overlaps import is_judged_alike, supersedes
from backfill_assets.core.requests import Request
from backfill_assets_tests.core.builders import backfill, days, edit, hold, model

ROWS = edit(admit={1})


def test_a_backfill_ends_once_another_has_published_all_of_its_work():
    older, newer = backfill(1, "held", ROWS, days=days(1)), backfill(2, "published", ROWS, days=days(1))
    assert supersedes(newer, older, left=edit())
    assert not supersedes(newer, older, left=edit(admit={2}))


def test_an_older_backfill_never_takes_a_newer_ones_place():
    assert not supersedes(backfill(1, "held", ROWS, days=days(1)), backfill(2, "held", ROWS, days=days(1)), ROWS)


def test_the_scheduled_run_replaces_its_own_hold_and_no_launched_one():
    scheduled = backfill(2, "held", edit(admit={1, 2}))
    assert supersedes(scheduled, backfill(1, "held", ROWS), ROWS)
    assert not supersedes(scheduled, backfill(1, "held", ROWS, days=days(1)), ROWS)


def test_a_requested_review_is_not_shed_by_asking_again_without_it():
    reviewed = backfill(1, "held", ROWS, [hold("requested")], days=days(1), hold=True)
    assert not supersedes(backfill(2, "held", ROWS, days=days(1)), reviewed, ROWS)
    assert supersedes(backfill(2, "held", ROWS, days=days(1), hold=True), reviewed, ROWS)


@pytest.mark.parametrize(("state", "replaces"), [("held", True), ("failed", False)])
def test_newer_logic_replaces_a_held_edit_unless_it_fails(state, replaces):
    first, second = (edit(model("mart.daily", version=version)) for version in ("v2", "v3"))
    older = backfill(1, "held", first, kind="correction")
    assert supersedes(backfill(2, state, second, kind="correction"), older, first) == replaces


def test_a_request_goes_on_with_a_stricter_twin_but_not_with_a_laxer_one():
    assert is_judged_alike(Request(hold=True), Request())
    assert not is_judged_alike(Request(), Request(hold=True))
