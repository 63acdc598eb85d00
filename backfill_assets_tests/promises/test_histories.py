import pytest

from backfill_assets_tests.promises.histories import ErasingHistory, ScopedHistory, explore

pytestmark = pytest.mark.thorough

SCOPED_STEPS = "run_in_a_scope", "correct_each_region", "deliver_again", "approve", "reject", "roll_back", "readmit_all"
ERASING_STEPS = "erase", "deliver_orders", "deliver_again", "approve", "roll_back", "readmit_all"


def test_random_histories_match_the_reference():
    happened = explore(10)

    assert happened["histories"] >= 10 and happened["published"] > 10 and happened["held"]


def test_random_histories_with_scopes_match_the_reference():
    happened = explore(6, steps=6, kind=ScopedHistory, only=SCOPED_STEPS)

    assert happened["published in a scope"] and happened["slices in part"] and happened["held"]


def test_random_histories_with_erasures_match_the_reference():
    happened = explore(4, steps=5, kind=ErasingHistory, only=ERASING_STEPS)

    assert happened["published erasure"] and happened["stopped by erasure"] and happened["releases changed by erasure"]
