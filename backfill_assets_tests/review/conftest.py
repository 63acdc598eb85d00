from contextlib import ExitStack

import pytest

from backfill_assets.cli import history
from backfill_assets.review.server import serving
from backfill_assets_tests.review.people import Person
from backfill_assets_tests.sharing import once

OWNERS = {"finance": ["fia@example.org", "group:controllers"], "growth": ["gus@example.org"]}


@pytest.fixture
def serve(projects):
    """Starts the app for a project, and returns its address. It stops before `projects` is cleared."""
    with ExitStack() as stack:
        yield lambda shop: stack.enter_context(serving(shop.root, shop.today, history.recorded, port=0))


@once
def stock_and_hold(shop):
    shop.stock()
    shop.deliver(("big", 2, 500))
    shop.run("2025-01-01", "2025-01-10", "--by", "ana", "--reason", "a lost order", code=3)


@pytest.fixture
def held(shop):
    """b2 waits for finance: ana asked to take 2 January from 200 to 700."""
    stock_and_hold(shop)
    return shop


@pytest.fixture
def visitor(held, serve):
    """At the app of that shop, which has no sign-in."""
    return Person(serve(held))


@pytest.fixture
def company(shop, provider, environment):
    """The stocked shop with sign-in. fia and the controllers sign for finance, gus for growth, and rita only reads."""
    environment.setenv("REVIEW_SECRET", "s3cret")
    environment.setenv("NO_PROXY", "127.0.0.1")
    for name in ("fia", "gus", "rita", "stranger"):
        provider.add(name)
    provider.add("carl", groups=["controllers", "choir"])
    shop.configure(
        owners=OWNERS,
        metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "tolerance": "60%", "owner": "growth"}},
        review={"oidc": provider.settings, "require_sign_in": True, "readers": ["rita@example.org"]},
    )
    stock_and_hold(shop)
    return shop


@pytest.fixture
def person(company, serve):
    """Signs someone in to the company's app, or with no name only opens it."""
    url = serve(company)

    def at_the_app(name=None):
        someone = Person(url)
        if name:
            assert someone.sign_in(name).status == 200
        return someone

    return at_the_app
