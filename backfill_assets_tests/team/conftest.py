import pytest

from backfill_assets_tests.team.teams import Reader, join


@pytest.fixture
def bi(shop, postgres_url, monkeypatch):
    """A reader of the PostgreSQL database that the shop publishes to. The shop is otherwise embedded."""
    join(shop, monkeypatch, publish=postgres_url)
    return Reader(postgres_url)
