from backfill_assets_tests.promises.histories import ScopedHistory, explore

SCOPED_STEPS = "run_in_a_scope", "correct_each_region", "deliver_again", "approve", "reject", "roll_back", "readmit_all"


def test_random_histories_match_the_reference():
    happened = explore(10)

    assert happened["histories"] >= 10 and happened["published"] > 10 and happened["held"]


def test_random_histories_with_scopes_match_the_reference():
    happened = explore(6, steps=6, kind=ScopedHistory, only=SCOPED_STEPS)

    assert happened["published in a scope"] and happened["slices in part"] and happened["held"]
