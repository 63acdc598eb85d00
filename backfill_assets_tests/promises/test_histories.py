from backfill_assets_tests.promises.histories import explore


def test_random_histories_match_the_reference():
    happened = explore(10)

    assert happened["histories"] >= 10 and happened["published"] > 10 and happened["held"]
