import gc

import pytest

from backfill_assets_tests.sandbox import SHARED, Sandbox, Shop
from backfill_assets_tests.sharing import bench

pytest_plugins = ["backfill_assets_tests.no_skips", "backfill_assets_tests.services", "pytester"]


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that Dagster and the tests have imported.


@pytest.fixture(autouse=True)
def environment():
    """No test sees the developer's settings. Dagster history is off, except where a test turns it on."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("BACKFILL_PROJECT", "BACKFILL_TODAY", "BACKFILL_DAGSTER_API", "DAGSTER_HOME"):
            patch.delenv(name, raising=False)
        patch.setenv("BACKFILL_DAGSTER_HISTORY", "off")
        yield patch


@pytest.fixture
def projects(request, tmp_path, tmp_path_factory):
    """An empty folder for the test's projects: the bench of `sharing.py`, if the test can share their preparation.

    It cannot if it patches the product or points it at a server, nor if a process that it starts might outlive it.
    """
    if "monkeypatch" in request.fixturenames or request.node.get_closest_marker("slow"):
        yield tmp_path
    else:
        with bench(tmp_path_factory.getbasetemp(), afterwards=tmp_path) as folder:
            yield folder


@pytest.fixture
def sandbox(projects):
    """An empty project folder."""
    return Sandbox(projects / "project")


@pytest.fixture
def shop(projects):
    """A small project with no orders yet. Today is 11 January 2025."""
    return Shop(projects / "shop")


@pytest.fixture
def stocked(shop):
    """The shop with 1-10 January published: 200 a day, of which 1-7 January are settled."""
    shop.stock()
    return shop


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference workload and public data in ../shared")
    return SHARED
