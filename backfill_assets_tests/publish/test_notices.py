"""Webhook notices, against a server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.thorough


@pytest.fixture
def hook(stocked, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            code = server.answers.pop(0) if server.answers else 400 if body["event"] in server.refused else 200
            if code == 200:
                server.received.append(body)
            self.send_response(code)
            self.send_header("Location", "/m0ved")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.answers, server.refused = [], [], set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/s3cret")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        stocked.configure(webhooks=[{"url_env": "HOOK"}])
        yield server
        server.shutdown()


def test_holds_restatements_failures_and_missing_days_are_each_told_once(stocked, hook):
    stocked.deliver(("big", 2, 500))
    held = stocked.run(code=3)["backfill"]
    stocked.run(code=3)
    stocked.do("approve", held, "--by", "finance")
    stocked.next_day()
    stocked.run()
    stocked.deliver(("bad", 10, ""))
    stocked.run(code=1)
    assert [each["event"] for each in hook.received] == ["held", "restated", "missing", "failed"]
    assert f"backfill {held} is held for finance" in hook.received[0]["text"]
    assert "200.00 to 700.00" in hook.received[1]["text"]
    assert january(11) in hook.received[2]["text"]


@pytest.mark.quick
def test_a_busy_server_is_tried_again(stocked, hook):
    hook.answers += [503, 429]
    stocked.deliver(("big", 2, 500))
    assert (stocked.run(code=3)["notes"], len(hook.received)) == ([], 1)


def test_a_notice_that_cannot_be_sent_fails_no_run_leaks_no_url_and_goes_later(stocked, hook):
    hook.answers += [404]
    stocked.next_day()
    result = stocked.cli("run")
    assert (result.code, "answered 404" in result.out, "s3cret" in result.text, hook.received) == (0, True, False, [])
    stocked.run()
    assert [each["event"] for each in hook.received] == ["missing"]


@pytest.mark.parametrize("code", [301, 302, 303, 304])
def test_a_redirect_that_would_drop_the_body_does_not_count_as_sent(stocked, hook, code):
    hook.answers += [code]
    stocked.next_day()
    [note] = [note for note in stocked.run()["notes"] if "webhook" in note]
    assert f"answered {code}" in note and "Put its new address in HOOK" in note and "m0ved" not in note
    assert hook.received == []
    stocked.run()
    assert [notice["event"] for notice in hook.received] == ["missing"]


@pytest.mark.parametrize("code", [307, 308])
def test_a_redirect_that_keeps_the_body_is_followed(stocked, hook, code):
    hook.answers += [code]
    stocked.deliver(("big", 2, 500))
    assert (stocked.run(code=3)["notes"], len(hook.received)) == ([], 1)


def test_a_refused_notice_holds_up_no_other_and_goes_once_it_is_accepted(stocked, hook):
    hook.refused.add("held")
    stocked.deliver(("big", 2, 500))
    held = stocked.run(code=3)["backfill"]
    [note] = stocked.do("approve", held, "--by", "finance")["notes"]
    assert "answered 400 to the `held` notice" in note
    assert [notice["event"] for notice in hook.received] == ["restated"]

    hook.refused.clear()
    assert stocked.run()["notes"] == []
    assert [notice["event"] for notice in hook.received] == ["restated", "held"]


def test_a_server_that_stays_busy_gets_its_notices_later_and_in_order(stocked, hook):
    stocked.deliver(("big", 2, 500))
    hook.answers += [503] * 8
    stocked.do("approve", stocked.run(code=3)["backfill"], "--by", "finance")
    assert (hook.answers, hook.received) == ([], [])
    stocked.run()
    assert [notice["event"] for notice in hook.received] == ["held", "restated"]


def test_users_text_is_not_slack_markup(stocked, hook):
    stocked.deliver(("x", 10, 1))
    stocked.run()
    stocked.do("rollback", "--by", "ana", "--reason", "<!channel> & co")
    assert "&lt;!channel&gt; &amp; co" in hook.received[0]["text"]


def test_a_refused_late_file_is_told_once(stocked, hook):
    path = stocked.deliver(("late", 2, "abc"))
    stocked.run(code=1)
    stocked.run(code=1)
    [notice] = hook.received
    assert (notice["event"], notice["backfill"], path in notice["text"]) == ("failed", None, True)


def test_a_notice_links_to_its_backfill_in_the_review_app(stocked, hook):
    stocked.configure(review={"url": "https://review.example.org"})
    stocked.deliver(("big", 2, 500))
    link = f"https://review.example.org/backfills/{stocked.run(code=3)['backfill']}"
    assert hook.received[0]["url"] == link and hook.received[0]["text"].endswith(link)


def test_every_webhook_is_told_of_a_rollback_that_no_one_signed_in_for(stocked, hook):
    stocked.configure(review={"require_sign_in": True}, webhooks=[{"url_env": "HOOK", "when": ["held"]}])
    stocked.deliver(("new", 10, 5))
    stocked.run()
    stocked.do("rollback", "--by", "ana", "--reason", "wrong")
    [notice] = hook.received
    assert "Emergency, with no sign-in" in notice["text"] and "rollback by ana: wrong" in notice["text"]
