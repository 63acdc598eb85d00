import os

import pytest


@pytest.fixture(autouse=True)
def own_environment(environment):
    """The product sets variables for its child processes."""
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)
