"""`require_sign_in` and `four_eyes` as terms, met from the command line."""

from contextlib import suppress

import pytest

from backfill_assets.core.identity import Identity
from backfill_assets.errors import NotAllowedError
from backfill_assets.workflow import decisions

pytestmark = pytest.mark.thorough

PROVIDER = {"issuer": "https://id.example.org", "client_id": "review"}
SIGN_IN = {"owners": {"finance": ["fia@example.org"]}, "review": {"oidc": PROVIDER, "require_sign_in": True}}
FIA = Identity(issuer=PROVIDER["issuer"], subject="1", email="fia@example.org")


@pytest.fixture
def strict(shop):
    shop.configure(**SIGN_IN)
    shop.stock()
    return shop


def approve(shop, id, who=FIA):
    with shop.open() as ws:
        return decisions.approve(ws, id, who)


@pytest.mark.quick
def test_a_typed_name_lifts_no_hold_and_waives_nothing(strict):
    strict.configure(
        checks={"small": {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd > 900"}}
    )
    strict.deliver(("big", 2, 500), ("huge", 10, 1000))
    strict.run(code=1)
    ids = {waiting["status"]: waiting["backfill"] for waiting in strict.do("status")["waiting"]}
    for name in ("finance", "fia@example.org"):
        error = strict.do("approve", ids["held"], "--by", name, code=2)["error"]
        assert "requires sign-in" in error and error.endswith(f"/backfills/{ids['held']}")
        strict.do("waive", ids["failed"], "small", "--by", name, "--reason", "fine", code=2)
    assert strict.revenue() == 2000
    assert approve(strict, ids["held"]).status == "published"


@pytest.mark.parametrize(
    "edit",
    [
        {"review": None},
        {"review": {"require_sign_in": False}},
        {"review": {"oidc": None}},
        {"review": {"oidc": {"issuer": "https://mine.example.org"}}},
        {"review": {"oidc": {"groups_claim": "nickname"}}},
        {"owners": {"finance": ["fia@example.org", "eve@example.org"]}},
        {"owners": None},
        {"metrics": {"revenue": {"tolerance": "900%"}}},
    ],
    ids=str,
)
def test_no_edit_to_the_files_gets_round_it_even_without_guard_terms(strict, edit):
    strict.configure(**edit)
    strict.deliver(("big", 2, 500))
    id = strict.run(code=3)["backfill"]
    strict.do("approve", id, "--by", "finance", code=2)
    for who in (FIA.but(issuer="https://mine.example.org"), FIA.but(email="eve@example.org")):
        with pytest.raises(NotAllowedError):
            approve(strict, id, who)
    assert strict.revenue(2) == 200
    assert approve(strict, id).status == "published"


def test_a_typed_approval_from_before_stops_counting(stocked):
    stocked.configure(metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "owner": "growth"}})
    stocked.deliver(("big", 2, 500))
    id = stocked.run(code=3)["backfill"]
    assert stocked.do("approve", id, "--by", "finance")["waits_for"] == ["growth"]
    stocked.configure(**SIGN_IN)
    stocked.configure(owners={"growth": ["gus@example.org"]})
    assert approve(stocked, id, FIA.but(email="gus@example.org")).backfill.waits_for == ["finance"]
    approve(stocked, id)
    assert [given["by"] for given in stocked.do("manifest")["approvals"]] == ["gus@example.org", "fia@example.org"]


@pytest.mark.parametrize("first", [{"history": {"guard_terms": True}}, {"review": {"require_sign_in": True}}], ids=str)
def test_turning_it_on_locks_no_owner_out(shop, first):
    shop.configure(**first)
    shop.stock()
    shop.configure(**SIGN_IN)
    assert shop.run()["status"] == "published"
    shop.deliver(("big", 2, 500))
    assert approve(shop, shop.run(code=3)["backfill"]).status == "published"


def test_validate_says_who_could_not_sign_in(shop):
    shop.configure(review={"require_sign_in": True})
    notes = " ".join(shop.do("validate")["notes"])
    assert "`review.oidc` is not set" in notes and "No one can sign in for finance" in notes


def test_a_rollback_under_a_typed_name_works_and_leaves_sign_in_required(stocked):
    stocked.configure(**SIGN_IN)
    stocked.deliver(("new", 10, 5))
    stocked.run()
    outcome = stocked.do("rollback", "--by", "ana", "--reason", "the provider is down")
    assert (stocked.revenue(), [finding["check"] for finding in outcome["findings"]]) == (2000, ["emergency"])
    stocked.configure(review=None)
    stocked.deliver(("big", 2, 500))
    stocked.do("approve", stocked.run(code=3)["backfill"], "--by", "finance", code=2)


@pytest.mark.quick
def test_four_eyes_holds_for_typed_names_and_cannot_be_turned_off_by_the_requester(shop):
    shop.configure(review={"four_eyes": True}, owners={"finance": ["fia", "flo"]})
    shop.stock()
    shop.configure(review=None)
    shop.deliver(("big", 2, 500))
    id = shop.run("--by", "fia", code=3)["backfill"]
    assert "someone else must sign" in shop.do("approve", id, "--by", "FIA", code=2)["error"]
    assert shop.do("approve", id, "--by", "flo")["status"] == "published"


def test_with_four_eyes_whoever_asks_for_the_same_again_cannot_sign_it_either(held_twice):
    for name in ("fia", "flo"):
        held_twice.do("approve", "b2", "--by", name, code=2)
    assert held_twice.do("approve", "b2", "--by", "finance")["status"] == "published"


@pytest.fixture
def held_twice(stocked):
    stocked.configure(review={"four_eyes": True}, owners={"finance": ["fia", "flo"]})
    stocked.deliver(("big", 2, 500))
    for name in ("fia", "flo"):
        assert stocked.run("2025-01-02", "2025-01-02", "--by", name, code=3)["backfill"] == "b2"
    return stocked


def test_a_hold_with_no_owner_is_for_the_owner_of_history_and_not_for_a_new_one(shop):
    shop.configure(**SIGN_IN, history={"owner": "finance"})
    shop.stock()
    shop.deliver(("new", 10, 5))
    id = shop.run("--hold", code=3)["backfill"]
    shop.configure(owners={"mine": ["eve@example.org"]})
    with pytest.raises(NotAllowedError, match="waits for finance"):
        approve(shop, id, FIA.but(email="eve@example.org"))
    assert approve(shop, id).status == "published"


def test_a_new_owners_mistyped_address_can_be_corrected_until_they_have_signed(strict):
    orders = {"model": "mart.daily", "value": "sum(orders)", "owner": "growth"}
    strict.configure(owners={"growth": ["gsu@example.org"]}, metrics={"orders": orders})
    assert strict.run(code=3)["waits_for"] == ["growth"]
    strict.configure(owners={"growth": ["gus@example.org"]})
    id = strict.run(code=3)["backfill"]
    assert approve(strict, id, FIA.but(email="gus@example.org")).status == "published"
    assert "orders" in strict.do("manifest")["metrics"]


EVE = FIA.but(subject="2", email="eve@example.org")
ORDERS = {"model": "mart.daily", "value": "sum(orders)"}


def signed_by_eve(shop, *arguments):
    """Run, and have her approve whatever she can."""
    outcome = shop.cli("--json", "run", *arguments).json
    with suppress(NotAllowedError):
        if outcome["status"] == "held":
            approve(shop, outcome["backfill"], EVE)


@pytest.fixture(params=["a newcomer", "another owner"])
def with_eve(shop, request):
    """Finance owns history. Eve signs for `mine`, which may own a metric that never moves."""
    shop.configure(
        **SIGN_IN, history={"owner": "finance"}, metrics={"orders": ORDERS, "revenue": {"tolerance": "900%"}}
    )
    shop.configure(owners={"mine": [EVE.email]})
    if request.param == "another owner":
        shop.configure(metrics={"one": {"model": "mart.daily", "value": "max(1)", "owner": "mine"}})
    shop.model("mart.fees", "SELECT day, 1 AS fee FROM days")
    shop.stock()
    return shop


def test_a_metric_with_no_owner_is_not_taken_from_the_owner_of_history(with_eve):
    with_eve.configure(metrics={"orders": {"owner": "mine"}})
    signed_by_eve(with_eve)
    with_eve.deliver(("more", 2, 5))

    signed_by_eve(with_eve)

    assert with_eve.value("SELECT sum(orders) FROM mart.daily") == 20
    approve(with_eve, with_eve.run(code=3)["backfill"])
    assert with_eve.value("SELECT sum(orders) FROM mart.daily") == 21


@pytest.mark.parametrize("is_in_one_run", [True, False])
def test_a_tables_first_metric_does_not_take_its_closed_rows_from_the_owner_of_history(with_eve, is_in_one_run):
    with_eve.do("close", "2025-01-02", "--by", "fia")
    with_eve.configure(metrics={"fees": {"model": "mart.fees", "value": "sum(fee)", "owner": "mine"}})
    if not is_in_one_run:
        signed_by_eve(with_eve)
    with_eve.model("mart.fees", "SELECT day, 9 AS fee FROM days")

    signed_by_eve(with_eve, "--kind", "correction")

    assert with_eve.value("SELECT sum(fee) FROM mart.fees") == 10
    approve(with_eve, with_eve.run("--kind", "correction", code=3)["backfill"])
    signed_by_eve(with_eve, "--kind", "correction")
    assert with_eve.value("SELECT sum(fee) FROM mart.fees") == 90
