"""The ledger's own tests and the races between commands, once more with the ledger in PostgreSQL."""

import pytest

from backfill_assets_tests.ledger.test_ledger import *  # noqa: F403
from backfill_assets_tests.promises.conftest import no_child_is_left, small  # noqa: F401
from backfill_assets_tests.promises.test_races import *  # noqa: F403
from backfill_assets_tests.team.teams import join

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(shop, postgres_url, monkeypatch):
    join(shop, monkeypatch, ledger=postgres_url)
    yield shop
    assert not (shop.root / ".backfill/ledger.sqlite").exists()
