"""A real REST catalog over S3: SeaweedFS's."""

import json
import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import requests
from pyiceberg.catalog.rest import DEFAULT_ENDPOINTS

from backfill_assets.store import iceberg_rest
from backfill_assets_tests.erasure.traces import traces
from backfill_assets_tests.iceberg.lake import DAILY
from backfill_assets_tests.servers import HOST


@pytest.mark.slow
def test_a_correction_a_new_column_a_rollback_and_an_erasure(shop, rest_lake, seaweed, tmp_path):
    def objects():
        seaweed.client().get(rest_lake.settings["prefix"], str(folder := tmp_path / str(rest_lake.live())), True)
        return folder

    shop.deliver(("quillfeather", 9, 50))
    assert shop.stock()["notes"] == []
    shop.deliver(("eu1", 1, 101, "eu", 2))
    shop.model("mart.daily", DAILY.format(", 1 AS note"))
    assert shop.run_and_approve("2025-01-01", "2025-01-10", "--kind", "correction")["notes"] == []
    rest_lake.assert_is_the_warehouse()
    shop.do("rollback", "--to", 1, "--by", "ana", "--reason", "undo")
    rest_lake.assert_is_the_warehouse()
    assert (rest_lake.whole_release(), rest_lake.revenue(2)) == ((3, 2050, 2050), 2051)
    assert any("/mart/orders/" in path for path in traces(shop, "quillfeather", objects()))

    shop.do("erase", "orders", "--where", "id=quillfeather", "--by", "ana", "--reason", "asked", "--apply")
    assert not traces(shop, "quillfeather", objects())
    assert rest_lake.whole_release() == (4, 2000, 2000) and rest_lake.tags("mart.orders") == [4]
    shop.do("gc", "--apply")
    assert shop.do("verify")["status"] == "ok"


@contextmanager
def with_transactions(url):
    """SeaweedFS has none. This offers them in front of it, and notes the tables of each."""
    transactions = []

    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path.startswith("/v1/config"):
                endpoints = [*map(str, DEFAULT_ENDPOINTS), "POST /v1/{prefix}/transactions/commit"]
                status, content = 200, json.dumps({"defaults": {}, "overrides": {}, "endpoints": endpoints}).encode()
            elif self.path.endswith("/transactions/commit"):
                status, content = self.commit(self.path.removesuffix("/transactions/commit"), json.loads(body)), b""
            else:
                reply = requests.request(self.command, url + self.path, data=body)
                status, content = reply.status_code, reply.content
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        def commit(self, prefix, request):
            transactions.append([])
            for change in request["table-changes"]:
                [space], name = change["identifier"]["namespace"], change["identifier"]["name"]
                requests.post(f"{url}{prefix}/namespaces/{space}/tables/{name}", json=change).raise_for_status()
                transactions[-1].append(f"{space}.{name}")
            return 204

        do_GET = do_POST = do_HEAD = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Proxy) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://{HOST}:{server.server_port}", transactions
        finally:
            server.shutdown()


@pytest.mark.slow
def test_a_catalog_that_offers_transactions_gets_all_moves_in_one(shop, rest_lake):
    with with_transactions(rest_lake.settings["uri"]) as (url, transactions):
        shop.configure(publish={"iceberg": {"catalog": {"uri": url}}})
        assert shop.stock(3)["notes"] == []
    [tables] = transactions
    assert set(tables) == rest_lake.names() and rest_lake.revenue() == 600


def test_a_catalog_that_hangs_or_lacks_its_secret_fails_no_run(shop, monkeypatch):
    monkeypatch.setattr(iceberg_rest, "SECONDS", (1, 0.1))
    with socket.create_server((HOST, 0)) as silent:
        catalog = {"uri": f"http://{HOST}:{silent.getsockname()[1]}"}
        shop.configure(publish={"iceberg": {"catalog": catalog, "catalog_env": {"token": "LAKE_TOKEN"}}})
        assert "LAKE_TOKEN is not set" in shop.stock(3)["notes"][0]
        shop.configure(publish={"iceberg": {"catalog_env": None}})
        assert "Iceberg is behind: ReadTimeout" in shop.run()["notes"][0]
    assert shop.revenue() == 600
