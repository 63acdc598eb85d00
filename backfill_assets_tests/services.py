"""Fixtures for real servers. A test that needs a missing one skips, which `no_skips.py` turns into a failure in CI."""

from contextlib import ExitStack
from importlib.util import find_spec

import pytest

from backfill_assets_tests.servers import NotInstalled, OpenId, Postgres, Redis, Seaweed


@pytest.fixture(scope="session")
def postgres():
    yield from _running(Postgres())


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database, as `postgresql+psycopg2://...`."""
    return postgres.new_database()


@pytest.fixture(scope="module")
def redis():
    yield from _running(Redis(), library="dagster_celery")


@pytest.fixture(scope="session")
def provider():
    yield from _running(OpenId())


@pytest.fixture(scope="session")
def seaweed():
    yield from _running(Seaweed(), library="s3fs")


@pytest.fixture
def bucket(seaweed, monkeypatch):
    """The URL of an empty folder in a bucket, with the environment set to reach it."""
    for name, value in seaweed.environment.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return seaweed.new_folder()


def _running(server, library=None):
    if library and not find_spec(library):
        pytest.skip(f"needs {library}: pip install -e '.[team]'")
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except NotInstalled as missing:
            pytest.skip(str(missing))
        yield server
