import pytest

from backfill_assets_tests.sandbox import SHARED, Sandbox, Shop

pytest_plugins = ["backfill_assets_tests.no_skips", "backfill_assets_tests.services", "pytester"]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """No test sees the developer's settings. Dagster history is off, except where a test turns it on."""
    for name in ("BACKFILL_PROJECT", "BACKFILL_TODAY", "BACKFILL_DAGSTER_API", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BACKFILL_DAGSTER_HISTORY", "off")


@pytest.fixture
def sandbox(tmp_path):
    """An empty project folder."""
    return Sandbox(tmp_path / "project")


@pytest.fixture
def shop(tmp_path):
    """A small project with no orders yet. Today is 11 January 2025."""
    return Shop(tmp_path / "shop")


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
