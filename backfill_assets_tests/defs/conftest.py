import os

import pytest

from backfill_assets.defs.instance import uses_private_api


@pytest.fixture(autouse=True)
def own_environment(environment):
    """The product sets variables for its child processes."""
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(params=["bulk", "public"])
def api(request, own_environment):
    """Runs a test on both ways of recording."""
    os.environ["BACKFILL_DAGSTER_API"] = request.param
    assert uses_private_api() == (request.param == "bulk"), "This version of Dagster is not in TESTED_VERSIONS."
    return request.param
