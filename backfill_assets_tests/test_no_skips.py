"""CI cannot pass by skipping what a machine lacks."""

import pytest

TESTS = """
import pytest

@pytest.fixture(scope="session")
def server():
    pytest.skip("needs a server")

def test_in_a_fixture(server): ...

def test_in_the_body():
    pytest.skip("needs a browser")

@pytest.mark.skipif(True, reason="needs a program")
def test_by_a_mark(): ...

def test_outside_data():
    pytest.skip("needs the data in ../shared")
"""


@pytest.mark.parametrize(
    ("required", "outcomes"), [("", {"skipped": 5}), ("1", {"skipped": 1, "failed": 1, "errors": 3})]
)
def test_only_a_test_of_outside_data_may_skip_in_ci(pytester, monkeypatch, required, outcomes):
    monkeypatch.setenv("BACKFILL_REQUIRE_SERVICES", required)
    pytester.makepyfile(test_tests=TESTS, test_module="import pytest; pytest.importorskip('no_such_library')")
    result = pytester.runpytest("-p", "backfill_assets_tests.no_skips", "--continue-on-collection-errors")
    result.assert_outcomes(**outcomes)
