"""Landing files and the store in S3-compatible storage."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backfill_assets.landing import index, sharing
from backfill_assets.landing.scan import land
from backfill_assets.ledger import batches
from backfill_assets.store.bucket import Bucket
from backfill_assets.workflow.planning import catalog
from backfill_assets_tests.sandbox import Shop
from backfill_assets_tests.servers import HOST
from backfill_assets_tests.team.teams import another_machine, join, upload

pytestmark = pytest.mark.slow

REVENUE = "SELECT sum(revenue) AS total FROM mart.daily"


class CloudShop(Shop):
    """Its deliveries go to a bucket."""

    def deliver(self, *orders, name=None):
        path = super().deliver(*orders, name=name)
        upload(self.seaweed, self.root / "landing", self.inbox)
        shutil.rmtree(self.root / "landing")
        return path

    def total(self):
        return self.do("query", REVENUE)[0]["total"]


@pytest.fixture
def cloud(tmp_path, seaweed, bucket, postgres_url, monkeypatch):
    shop = CloudShop(tmp_path / "cloud")
    shop.seaweed, shop.inbox, shop.store = seaweed, f"{bucket}/in", f"{bucket}/store"
    join(shop, monkeypatch, ledger=postgres_url, store=shop.store, landing=shop.inbox)
    return shop


@contextmanager
def relay(seaweed, monkeypatch, meddle=lambda method, path: None):
    """Stands between the product and SeaweedFS, and yields the requests. `meddle` may return a status to fail with."""
    requests = []

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.command, self.path))
            if status := meddle(self.command, self.path):
                return self.send_error(status)
            upstream = HTTPConnection(HOST, seaweed.port)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            answer = upstream.getresponse()
            content = answer.read()
            upstream.close()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            if answer.getheader("Content-Length") is None:
                self.send_header("Content-Length", len(content))
            self.end_headers()
            return self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Relay) as server, monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_S3", f"http://{HOST}:{server.server_port}")
        threading.Thread(target=server.serve_forever).start()
        try:
            yield requests
        finally:
            server.shutdown()


def downloads(requests, part):
    return [path for method, path in requests if method == "GET" and part in path.partition("?")[0]]


def test_machines_that_share_no_disk_build_on_each_other_and_fetch_each_file_once(cloud, seaweed, monkeypatch):
    cloud.stock()
    other = another_machine(cloud)
    cloud.deliver(("new", 10, 50), name="a + b [é].csv")
    with relay(seaweed, monkeypatch) as requests:
        other.run()
        other.run()
        assert other.total() == other.total() == 2050
    assert len(downloads(requests, "/in/")) == 1
    fetched = downloads(requests, "/store/tables/")
    assert len(fetched) == len(set(fetched)) > 0

    assert not (cloud.root / "warehouse.duckdb").exists()
    cloud.do("team", "sync", "--warehouse")
    assert cloud.revenue() == 2050


def test_an_asset_of_your_own_reads_the_live_release_on_any_worker(cloud):
    from backfill_assets.defs.resources import SharedWarehouse

    cloud.stock(days=1)
    warehouse = SharedWarehouse(database=str(another_machine(cloud).root / "warehouse.duckdb"))
    with warehouse.get_connection() as db:
        assert db.execute(REVENUE).fetchall() == [(200,)]


def test_files_that_move_from_disk_to_a_bucket_are_no_new_deliveries(stocked, seaweed, bucket, monkeypatch):
    upload(seaweed, stocked.root / "landing", bucket)
    shutil.rmtree(stocked.root / "landing")
    join(stocked, monkeypatch, landing=bucket)
    status = stocked.cli("status").out
    assert "1 file of orders, perhaps only copied" in status and "changed" not in status
    result = stocked.run()
    assert (result["status"], result["notes"]) == ("unchanged", [])
    assert stocked.value("SELECT count(*) FROM ops.batches") == 2


def test_a_path_can_be_a_url_of_a_pattern_or_of_one_file(shop, seaweed, bucket):
    shop.deliver(("a", 1, 100), name="dt=2025-01-01/part.csv")
    shop.deliver(("unfinished", 1, 7), name="dt=2025-01-02/part.csv.tmp")
    shop.write("landing/orders_old/dt=2025-01-01/part.csv", "not,orders\n")
    upload(seaweed, shop.root / "landing", bucket)
    paths = {"orders": "orders/dt=*/*", "rates": "rates/rates.csv"}
    shop.configure(sources={name: {"path": f"{bucket}/landing/{path}"} for name, path in paths.items()})
    shop.run()
    assert shop.revenue() == 100


def test_a_listing_goes_past_its_first_page_and_stops_at_the_limit(shop, seaweed, bucket, monkeypatch):
    names = {f"in/{n:04}" for n in range(1010)}
    seaweed.client().pipe({f"{bucket}/{name}": b"" for name in names}, batch_size=16)
    with relay(seaweed, monkeypatch) as requests:
        listed = Bucket(bucket).listing("in")
    assert listed.keys() == names
    assert any("continuation-token" in path for _, path in requests)

    shop.configure(sources={"orders": {"path": f"{bucket}/in"}}, limits={"files": 10})
    with relay(seaweed, monkeypatch) as requests:
        assert "10 (`limits.files`)" in str(shop.run(code=1)["findings"])
    assert requests and not any("continuation-token" in path for _, path in requests)


def test_requests_that_fail_once_are_tried_again(cloud, seaweed, monkeypatch):
    cloud.deliver(("a", 1, 100))
    failed = set()

    def fail_the_first_of_each_kind(method, path):
        kind = (method, "?" in path, "/in/" in path)
        return None if kind in failed else failed.add(kind) or 503

    with relay(seaweed, monkeypatch, fail_the_first_of_each_kind):
        cloud.run()
    assert {method for method, *_ in failed} >= {"GET", "PUT"}
    assert another_machine(cloud).total() == 100


def test_an_upload_that_keeps_failing_leaves_the_ledger_without_the_file(cloud, seaweed, monkeypatch):
    cloud.stock(days=2)
    cloud.deliver(("new", 10, 50))
    with relay(seaweed, monkeypatch, lambda method, path: method == "PUT" and "/tables/" in path and 500):
        result = cloud.cli("run")
    assert result.code == 1 and "cannot be written to" in result.text
    other = another_machine(cloud)
    other.do("verify")
    other.run()
    assert other.total() == 450


def test_a_file_that_is_replaced_while_it_is_fetched_waits_for_the_next_run(cloud, seaweed, monkeypatch):
    path = cloud.deliver(("a", 1, 100))

    def replace(method, asked):
        if method == "GET" and asked.endswith(path):
            cloud.deliver(("a", 1, 150), name=path.rpartition("/")[2])

    with relay(seaweed, monkeypatch, replace), cloud.open() as ws:
        assert "still being written" in land(ws.landing)[0]
    cloud.run()
    assert cloud.total() == 150


def test_verify_judges_the_bucket_and_gc_cleans_it(cloud, seaweed):
    cloud.stock(days=2)
    client = seaweed.client()
    client.rm_file(lost := client.find(f"{cloud.store}/tables/mart.daily")[0])
    assert lost.rpartition("/")[2] in cloud.cli("verify").text  # though this machine has a copy
    cloud.do("verify", "--repair")
    client.pipe_file(litter := f"{cloud.store}/tables/litter", b"x")
    cloud.do("gc", "--apply")
    assert not client.exists(litter)
    other = another_machine(cloud)
    other.do("verify")
    assert other.total() == 400


def test_a_folder_with_other_files_is_never_taken_as_the_store(cloud, postgres, tmp_path, monkeypatch):
    cloud.stock(days=1)
    other = Shop(tmp_path / "other")
    for url, cause in {cloud.store: "another ledger", cloud.inbox: "already holds other files"}.items():
        join(other, monkeypatch, ledger=postgres.new_database(), store=url)
        result = other.cli("gc", "--apply")
        assert result.code == 2 and cause in result.text


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_SECRET_ACCESS_KEY", "hunter2", "AWS credentials"),
        ("TEST_LANDING_URL", "s3://no-such-bucket/in", "no-such-bucket"),
        ("TEST_LANDING_URL", "s3://ana:hunter2@backfill/in", "AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_bucket_that_cannot_be_read_is_not_taken_for_an_empty_one(cloud, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    result = cloud.cli("run")
    assert result.code and cause in result.text and "hunter2" not in result.text


@pytest.mark.parametrize("one_dies", [False, True])
def test_two_machines_share_the_landing_and_keep_its_order(cloud, monkeypatch, one_dies):
    """Each must be inside the slow part at the same moment as the other, or the barrier breaks."""
    paths = [cloud.deliver(("a", day, day), name=f"2025-01-0{day}.csv") for day in (1, 2, 3, 4)]
    monkeypatch.setattr(sharing, "_GROUP_FILES", 1)
    monkeypatch.setattr(index, "_GROUP_BYTES", 1)

    def side_by_side(module, name):
        real, barrier, met = getattr(module, name), threading.Barrier(2, timeout=60), set()

        def slow_part(landing, *arguments):
            if landing.project.state_folder not in met:
                met.add(landing.project.state_folder)
                barrier.wait()
                if one_dies and arguments[-1][0].path == paths[0]:
                    raise KeyboardInterrupt
            return real(landing, *arguments)

        monkeypatch.setattr(module, name, slow_part)

    def on_both(work):
        def on(machine):
            with machine.open() as ws:
                work(ws)

        with ThreadPoolExecutor(2) as pool:
            ends = [each.exception() for each in [pool.submit(on, machine) for machine in machines]]
        assert [type(each) for each in ends if each] == [KeyboardInterrupt] * one_dies

    machines = [cloud, another_machine(cloud)]
    side_by_side(sharing, "_copy")
    side_by_side(index, "_parse")
    on_both(lambda ws: land(ws.landing))
    on_both(lambda ws: catalog(ws, ws.project.logic["raw.orders"]))

    with cloud.open() as ws:
        assert [each.path for each in batches.all_batches(ws.ledger, "orders").values()] == paths
    cloud.run()
    assert cloud.total() == 4  # The order moved from day to day, and the last delivery won.
