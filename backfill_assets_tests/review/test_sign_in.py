"""Sign-in against a real provider process, and the guards as people would meet them."""

import time
from urllib.parse import parse_qs, urlsplit

import pytest

from backfill_assets.review import app, sessions
from backfill_assets.review.sign_in import with_userinfo
from backfill_assets_tests.review.people import Page, Person

B2 = "/backfills/b2"


def fill(path):
    return (
        path.format_map({"id": "b2", "key": "k", "metric": "revenue"}) if ":int" not in path else "/releases/1/rollback"
    )


def test_an_owner_signs_in_with_pkce_and_the_ledger_keeps_issuer_and_subject(company, person, provider):
    carl = person()
    asked = parse_qs(urlsplit(carl.at_provider()).query)
    assert (asked["response_type"], asked["code_challenge_method"]) == (["code"], ["S256"]) and asked["nonce"]

    page = carl.sign_in("carl", f"/sign-in?next={B2}")
    assert "Names are unverified" not in page.text
    page = carl.press(page, "Approve", note="checked", by="someone else")
    assert "carl@example.org for finance" in page.text and f"(verified by {provider.issuer}): checked" in page.text
    assert company.revenue(2) == 700
    assert company.rows("SELECT actor, actor_issuer, actor_subject FROM ops.audit_log WHERE action = 'approved'") == [
        ("carl@example.org", provider.issuer, "carl")
    ]
    assert company.do("manifest", "2")["approvals"][0]["verified"] == {"issuer": provider.issuer, "subject": "carl"}
    assert b"choir" not in b"".join(file.read_bytes() for file in company.root.glob(".backfill/ledger.sqlite*"))


def test_signed_out_nothing_can_be_read_or_done(company, person):
    nobody = person()
    pages = [nobody.open(fill(path)) for path in app._PAGES]
    pages += [nobody.post(fill(path), {"by": "finance"}) for path in app._FORMS]
    assert {page.status for page in pages} == {401}
    assert not any("700" in page.html or "lost order" in page.html for page in pages)
    assert company.revenue(2) == 200


def test_only_listed_people_with_a_verified_address_get_in(person, provider):
    provider.add("unverified", email="fia@example.org", email_verified=False, preferred_username="fia@example.org")
    provider.add("owners-name", email="finance", groups=["finance", "Controllers"])
    provider.add("look-alike", email="gu\N{LATIN SMALL LETTER LONG S}@example.org")
    for name in ("stranger", "unverified", "owners-name", "look-alike"):
        someone = person()
        page = someone.sign_in(name)
        assert (page.status, "is not listed" in page.text, someone.open("/").status) == (403, True, 401), name
    provider.add("capitals", email="Fia@Example.org")
    assert "Waiting for you A lost order" in person("capitals").open("/").text


def test_a_reader_and_another_owner_can_neither_approve_nor_reject(company, person):
    fias = person("fia").open(B2).form("Approve")[1]
    for name in ("rita", "gus"):
        someone = person(name)
        page = someone.open(B2)
        assert page.buttons == ["Sign out"] and "waits for finance" in page.text
        assert "Nothing waits for you" in someone.open("/").text
        own = fias | page.form("Sign out")[1]
        assert [someone.post(f"{B2}/{action}", own).status for action in ("approve", "reject")] == [403, 403]
    assert company.do("show", "b2")["status"] == "held"


def test_a_reader_cannot_roll_back_close_or_unfreeze(company, person):
    fia, rita = person("fia"), person("rita")
    fia.press(fia.open(B2), "Approve")
    company.do("freeze", "revenue", "--by", "ana", "--reason", "audit")
    assert rita.open("/releases").buttons == ["Sign out", "Prepare the export"]
    fields = rita.open("/").form("Sign out")[1] | {
        "live": "2",
        "note": "x",
        "period": "2025-01-02",
        "subject": "revenue",
    }
    assert {rita.post(path, fields).status for path in ("/releases/1/rollback", "/close", "/unfreeze")} == {403}
    assert rita.post("/name", fields | {"by": "finance"}).status == 400

    assert "requires sign-in" in company.do("unfreeze", "revenue", "--by", "finance", code=2)["error"]
    assert "Lift the freeze" not in person("gus").open("/releases").buttons
    assert "no longer frozen" in fia.press(fia.open("/releases"), "Lift the freeze").text


def test_renaming_a_frozen_metric_does_not_hand_its_freeze_to_another_owner(company, person):
    company.do("freeze", "revenue", "--by", "ana", "--reason", "audit")
    renamed = {"model": "mart.daily", "value": "sum(revenue)", "tolerance": "2%", "owner": "finance"}
    company.configure(metrics={"revenue": None, "sales": renamed})
    gus, fia = person("gus"), person("fia")
    assert gus.post("/unfreeze", gus.open("/").form("Sign out")[1] | {"subject": "revenue"}).status == 403
    assert "no longer frozen" in fia.press(fia.open("/releases"), "Lift the freeze").text


def test_an_expired_session_signs_nothing_and_gives_the_note_back(company, person, monkeypatch):
    fia = person("fia")
    page, later = fia.open(B2), time.time() + 8 * 3600 + 1
    with monkeypatch.context() as patch:
        patch.setattr(sessions, "time", type("Clock", (), {"time": staticmethod(lambda: later)}))
        page = fia.press(page, "Approve", note="a long explanation")
    assert page.status == 401 and "nothing was done" in page.text and "a long explanation" in page.text
    assert "/sign-in?next=%2Fbackfills%2Fb2" in page.html and company.revenue(2) == 200


def test_a_cookie_is_worthless_after_signing_out_and_access_ends_with_the_listing(company, person):
    fia, copy, rita = person("fia"), person(), person("rita")
    copy.session.cookies.update(fia.session.cookies)
    assert copy.open("/").status == 200
    fia.press(fia.open("/"), "Sign out")
    company.configure(review={"readers": []})
    assert (copy.open("/").status, rita.open("/").status) == (401, 403)


def test_a_form_from_another_origin_with_another_token_or_for_another_host_does_nothing(company, person):
    fia = person("fia")
    page = fia.open(B2)
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert fia.press(page, "Approve", {"Origin": origin}).status == 403
    for token in ("", "é", person("carl").open(B2).form("Approve")[1]["token"]):
        assert fia.press(page, "Approve", token=token).status == 403
    wrong = {"Host": "other.example", "Origin": "http://other.example"}
    assert (fia.press(page, "Approve", wrong).status, fia.open("/", headers=wrong).status) == (400, 400)
    assert fia.open(f"{B2}/approve").status == 405
    assert fia.press(page, "Approve", note="x" * 300_000).status == 413
    assert company.revenue(2) == 200
    assert "frame-ancestors 'none'" in page.response.headers["Content-Security-Policy"]


def test_a_token_that_is_not_for_this_sign_in_is_refused(person, provider):
    wrong = {"aud": ["another-app"], "iss": "https://other.example", "nonce": "of another", "exp": 1_000_000_000}
    for claim, value in wrong.items():
        provider.add(f"wrong-{claim}", email="fia@example.org", **{claim: value})
        someone = person()
        page = someone.sign_in(f"wrong-{claim}")
        assert (page.status, "could not be verified" in page.text, someone.open("/").status) == (401, True, 401), claim


def test_user_details_count_only_for_the_subject_of_the_token():
    token = {"sub": "fia", "email_verified": True}
    assert with_userinfo(token, {"sub": "fia", "email": "fia@example.org"}) == {
        "sub": "fia",
        "email": "fia@example.org",
    }
    with pytest.raises(ValueError, match="someone else"):
        with_userinfo(token, {"sub": "carl", "email": "carl@example.org", "email_verified": True})


def test_a_link_from_someone_elses_sign_in_signs_no_one_in(person):
    fia, other = person(), person()
    callback = fia.session.post(fia.at_provider(), {"sub": "fia"}, allow_redirects=False).headers["Location"]
    assert (other.open(callback).status, other.open("/").status) == (401, 401)
    assert "<b>" not in other.open("/sign-in/callback?error=<b>&error_description=<b>").html


def test_a_return_address_off_the_site_leads_to_the_inbox(person):
    for wanted in (
        "https://other.example",
        "//other.example",
        "/\\other.example",
        "/%09/other.example",
        "javascript:1",
    ):
        fia = person()
        callback = fia.session.post(fia.at_provider(f"/sign-in?next={wanted}"), {"sub": "fia"}, allow_redirects=False)
        assert fia.session.get(callback.headers["Location"], allow_redirects=False).headers["Location"] == "/", wanted


def test_with_four_eyes_the_requester_cannot_sign_and_a_colleague_can(company, person):
    company.configure(review={"four_eyes": True})
    company.deliver(("bigger", 3, 900))
    id = company.run("2025-01-03", "2025-01-03", "--by", "Fia", code=3)["backfill"]
    fia, carl = person("fia"), person("carl")
    page, carls = fia.open(f"/backfills/{id}"), carl.open(f"/backfills/{id}")
    assert "Approve" not in page.buttons and "someone else must sign" in page.text
    assert fia.post(f"/backfills/{id}/approve", page.form("Reject")[1]).status == 403
    assert "is published" in carl.press(carls, "Approve").text


def test_until_an_owner_approves_an_edit_its_new_signer_and_provider_count_for_nothing(company, person, provider):
    elsewhere = provider.settings | {"issuer": "http://127.0.0.1:1"}
    company.configure(owners={"finance": ["fia@example.org", "stranger@example.org"]}, review={"oidc": elsewhere})
    company.run(code=3)
    stranger = person()
    assert stranger.at_provider().startswith(provider.issuer)
    assert stranger.sign_in("stranger").status == 403


def test_a_provider_that_is_down_is_said_to_be(stocked, serve, monkeypatch):
    from backfill_assets_tests.servers import free_ports

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    stocked.configure(review={"oidc": {"issuer": f"http://127.0.0.1:{free_ports(1)[0]}", "client_id": "review"}})
    page = Person(serve(stocked)).open("/sign-in")
    assert page.status == 502 and "provider cannot be reached" in page.text


def test_behind_a_proxy_it_uses_its_public_address_and_never_falls_back_to_typed_names(shop, provider, monkeypatch):
    from backfill_assets.review.server import serving
    from backfill_assets_tests.servers import free_ports

    monkeypatch.setenv("REVIEW_SECRET", "s3cret")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    shop.configure(review={"oidc": provider.settings, "url": "https://review.example.org/"})
    [port] = free_ports(1)
    with serving(shop.root, shop.today, None, port=port) as url:
        proxy, host = Person(f"http://127.0.0.1:{port}"), {"Host": "review.example.org"}
        start = proxy.session.get(f"{proxy.url}/sign-in", headers=host, allow_redirects=False)
        assert parse_qs(urlsplit(start.headers["Location"]).query)["redirect_uri"] == [f"{url}/sign-in/callback"]
        assert url == "https://review.example.org" and "secure" in start.headers["Set-Cookie"]
        shop.configure(review=None)
        page = Page(proxy.session.get(proxy.url, headers=host))
        assert page.status == 503 and "review.oidc" not in page.text


@pytest.mark.parametrize(
    ("review", "options", "cause"),
    [
        ({}, ["--host", "0.0.0.0"], "could sign under any name"),
        ({"url": "https://review.example.org"}, [], "could sign under any name"),
        ({"oidc": {"issuer": "https://id.example.org", "client_id": "a"}}, ["--host", "::"], "Set `review.url`"),
        ({"oidc": {"issuer": "http://id.example.org", "client_id": "a"}}, [], "is not encrypted"),
        (
            {"oidc": {"issuer": "https://id.example.org", "client_id": "a", "client_secret_env": "NO"}},
            [],
            "NO is not set",
        ),
        ({"url": "https://example.org/review"}, [], "Leave out the path"),
    ],
)
def test_it_refuses_to_start_with_the_cause(shop, review, options, cause):
    shop.configure(review=review)
    assert cause in shop.do("review", *options, code=2)["error"]
