"""`backfill ui`, with its daemon, as a person uses it from Chromium."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import dagster as dg
import pytest
from playwright.sync_api import expect, sync_playwright

from backfill_assets.core.requests import Request
from backfill_assets.defs.instance import open_instance
from backfill_assets.defs.server import serve
from backfill_assets.errors import UsageError
from backfill_assets.workflow import decisions, runs
from backfill_assets.workflow.journaling import journaled
from backfill_assets.workspace import Workspace
from backfill_assets_tests.defs.shop import Shop
from backfill_assets_tests.defs.ui import Server, Ui, eventually

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

LATE_ORDER = "late,2025-01-02,east,40,1"
READER = "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
PAUSING_MODEL = """
import pathlib, time

def model(mart_orders, days):
    pathlib.Path({root!r}, "building").touch()
    while pathlib.Path({root!r}, "pause").exists():
        time.sleep(0.1)
    return mart_orders[["day", "amount"]]
"""


class Served(Shop):
    server = None

    def start(self, page):
        self.server = Server(self.root)
        self.ui = Ui(page, self.server.url)
        return self.ui

    def publish(self, **request):
        with Workspace.open(self.root) as ws:
            assert runs.run(ws, Request(by="setup", **request)).status == "published"

    def ending(self, id):
        """The final status of a backfill or a run."""

        def status():
            if backfill := self.instance.get_backfill(id):
                return backfill.status.value not in {"REQUESTED", "CANCELING", "FAILING"} and backfill.status.value
            run = self.instance.get_run_by_id(id)
            return run.is_finished and run.status.value

        return eventually(status, f"the end of {id}")

    def pause_builds(self):
        self.configure(models={"mart.paused": {"columns": {"day": "date", "amount": "integer"}}})
        (self.root / "models/mart/paused.py").write_text(PAUSING_MODEL.format(root=str(self.root)))
        (self.root / "pause").touch()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, tmp_path):
    with browser.new_page(viewport={"width": 1500, "height": 900}) as page:
        yield page
        page.screenshot(path=tmp_path / "last.png")


@pytest.fixture
def shop(tmp_path):
    project = Served(tmp_path, days=125)
    with open_instance(tmp_path) as project.instance:
        yield project
    if project.server:
        project.server.kill()


def test_a_range_backfill_publishes_with_its_lineage_and_each_days_checks(shop, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    ui = shop.start(page)
    config = {"ops": {"backfill": {"config": {"by": "ana", "reason": "January"}}}}

    assert shop.ending(ui.materialize("2025-01-01", "2025-01-30", config)) == "COMPLETED_SUCCESS"

    assert shop.revenue() == 3000
    assert [(each.state, each.request.by) for each in shop.backfills()] == [("published", "ana")]
    assert len(shop.instance.get_runs()) == 2
    ui.open("/locations/backfill/asset-groups/shop")
    for name in ("revenue", "release", "dashboard"):
        expect(page.locator("foreignObject").get_by_text(name, exact=True).first).to_be_visible()
    ui.open("/assets/release?view=events")
    expect(page.get_by_text("Backfill b1 is published as release 1.").first).to_be_visible()
    ui.open("/assets/mart/orders?view=checks")
    page.get_by_role("tab", name="Execution history").click()
    expect(page.get_by_role("row").filter(has_text="2025-01-30")).to_contain_text("Passed")
    assert all(url.startswith((ui.url, "data:", "blob:")) for url in requested)
    assert shop.server.stop(signal.SIGINT) == 0
    assert "DEBUG" not in shop.server.log.read_text()


def test_120_days_at_once_while_a_reader_holds_the_warehouse_open(shop, page):
    shop.publish(days=["2025-01-01"])
    command = [sys.executable, "-c", READER, shop.root / "warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        assert reader.stdout.readline()
        ui = shop.start(page)

        assert shop.ending(ui.materialize("2025-01-02", "2025-05-01")) == "COMPLETED_SUCCESS"
        assert reader.poll() is None

    assert (shop.revenue(), shop.states()) == (12_100, ["published", "published"])
    assert len(shop.instance.get_materialized_partitions(dg.AssetKey(["mart", "revenue"]))) == 120
    assert [run.is_success for run in shop.instance.get_runs()] == [True] * 5
    assert "locked" not in shop.server.log.read_text()


@pytest.mark.parametrize(
    ("line", "state"), [("late,2025-01-02,,1,1", "failed"), (LATE_ORDER, "held")], ids=["check", "tolerance"]
)
def test_readers_keep_the_old_release_however_a_bad_backfill_is_launched(shop, page, line, state):
    shop.publish()
    shop.deliver(line)
    ui = shop.start(page)

    backfill_id = ui.materialize("2025-01-01", "2025-01-05")
    assert shop.ending(backfill_id) == "COMPLETED_FAILED"
    assert shop.ending(ui.reexecute_from_failure(backfill_id)) == "COMPLETED_FAILED"
    assert shop.states() == ["published", state]
    assert shop.ending(ui.materialize("2025-01-02", "2025-01-02")) == "FAILURE"
    shop.ending(ui.launch_job("daily_run"))

    assert shop.revenue() == 12_500
    assert shop.states().count("published") == 1
    assert not shop.instance.fetch_materializations(dg.AssetKey("release"), limit=1).records


def test_a_closed_day_waits_for_an_approval_which_can_be_rolled_back(shop, page):
    shop.publish()
    with Workspace.open(shop.root) as ws:
        decisions.close(ws, "2025-01", "ana")
    shop.deliver("late,2025-01-02,east,1,1")  # Well within the tolerance.
    ui = shop.start(page)

    assert shop.ending(ui.materialize("2025-01-02", "2025-01-02")) == "FAILURE"
    assert shop.revenue() == 12_500
    ui.open("/assets/release?view=checks&checkDetail=gate")
    expect(page.get_by_text(re.compile("b2 is held for the approval of finance.*closed")).first).to_be_visible()
    expect(page.locator("a[href$='/backfills/b2']").first).to_be_visible()

    assert "Traceback" not in shop.server.log.read_text() and "Stack Trace" not in shop.server.log.read_text()
    ui.open("/locations/backfill/jobs/approve/playground")
    expect(page.locator(".CodeMirror").last).to_contain_text("backfill: ''")

    assert shop.ending(ui.launch_job("approve", backfill="b2", by="finance")) == "SUCCESS"
    assert shop.revenue() == 12_501
    assert shop.ending(undo := ui.launch_job("rollback", by="ana", reason="Wrong month")) == "SUCCESS"
    assert shop.ending(ui.reexecute(undo)) == "FAILURE"
    assert shop.ending(ui.launch_job("rollback", by="ana", reason="Again", to=1)) == "SUCCESS"
    assert shop.revenue() == 12_500


def test_a_held_range_says_why_on_its_page_and_release_is_not_red_after_its_rejection(shop, page):
    shop.publish()
    shop.model("revenue", "select day, region, sum(amount) as revenue, 1 as more from mart.orders group by all")
    ui = shop.start(page)

    backfill_id = ui.materialize("2025-01-01", "2025-01-05", {"ops": {"backfill": {"config": {"hold": True}}}})
    eventually(lambda: shop.instance.get_backfill(backfill_id).error, "the reason")
    ui.open(f"/runs/b/{backfill_id}")
    expect(page.get_by_text("% completed")).to_have_text(["100% completed"] * 5)
    page.get_by_text("View error").click()
    expect(page.get_by_text("Backfill b2 is held for approval")).to_be_visible()
    expect(ui.open("/assets/release").get_by_text("Failed in")).to_be_visible()

    assert shop.ending(ui.launch_job("reject", backfill="b2", by="ana", reason="Not now")) == "SUCCESS"
    expect(ui.open("/assets/release").get_by_text("Latest check results")).to_be_visible()
    expect(page.get_by_text("Failed in")).to_have_count(0)
    ui.open("/assets/release?view=checks&checkDetail=gate")
    expect(page.get_by_text("Backfill b2 was rejected by ana. Reason: Not now.").first).to_be_visible()


def test_what_the_command_line_did_shows_in_the_ui(shop, page, monkeypatch):
    shop.publish()
    shop.deliver("late,2025-01-02,east,40,1")
    monkeypatch.setenv("BACKFILL_DAGSTER_HISTORY", "wait")
    held = subprocess.run([sys.executable, "-m", "backfill_assets.cli", "--project", shop.root, "run"])
    assert held.returncode == 3

    [run] = shop.instance.get_runs()
    shop.start(page).open(f"/runs/{run.run_id}")
    expect(page.get_by_text("Backfill b2 is held for the approval of finance").last).to_be_visible()


def test_a_cancelled_backfill_says_so_and_can_be_rejected(shop, page):
    shop.pause_builds()
    ui = shop.start(page)
    backfill_id = ui.materialize("2025-01-01", "2025-01-10")
    eventually((shop.root / "building").exists, "the build")

    ui.cancel(backfill_id)

    assert shop.ending(backfill_id) == "CANCELED"
    assert eventually(lambda: shop.backfills()[0].note, "a note") == "It was cancelled in Dagster."
    assert shop.ending(ui.launch_job("reject", backfill="b1", by="ana")) == "SUCCESS"
    assert shop.states() == ["rejected"]


def test_a_backfill_whose_server_dies_can_be_resumed(shop, page):
    shop.pause_builds()
    backfill_id = shop.start(page).materialize("2025-01-01", "2025-01-10")
    eventually((shop.root / "building").exists, "the build")

    shop.server.kill()
    (shop.root / "pause").unlink()
    ui = shop.start(page)

    assert shop.ending(backfill_id) == "COMPLETED_FAILED"
    assert "ended early" in eventually(lambda: shop.backfills()[0].note, "a note")
    assert shop.ending(ui.launch_job("resume", backfill="b1")) == "SUCCESS"
    assert (shop.revenue(), shop.states()) == (1000, ["published"])


def test_the_server_follows_edits_refuses_a_twin_and_stops_cleanly(shop, page):
    ui = shop.start(page)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match=r"already in use.*--port"):
        serve(shop.root, taken.getsockname()[1])
    with pytest.raises(UsageError, match="already running"):
        serve(shop.root, 0)

    shop.model("regions", "select distinct day, region from mart.orders")
    eventually(lambda: "regions" in str(ui.graphql("{ assetNodes { assetKey { path } } }")), "the new model")

    assert shop.server.stop() == 0
    assert "Traceback" not in shop.server.log.read_text()


def test_a_code_server_that_is_killed_is_replaced(shop, page):
    ui = shop.start(page)

    def code_servers():
        found = subprocess.run(["pgrep", "-P", str(shop.server.process.pid), "-f", "api grpc"], capture_output=True)
        return set(map(int, found.stdout.split()))

    def loaded_at():
        workspace = ui.graphql("{ workspaceOrError { ... on Workspace { locationEntries { updatedTimestamp } } } }")
        return workspace["locationEntries"][0]["updatedTimestamp"]

    [killed], first_loaded_at = code_servers(), loaded_at()
    os.kill(killed, signal.SIGKILL)

    eventually(lambda: code_servers() - {killed}, "another code server")
    eventually(lambda: loaded_at() > first_loaded_at, "its definitions")  # A process answers some time after it starts.
    assert shop.ending(ui.launch_job("daily_run")) == "SUCCESS"


def test_with_public_api_alone_a_launch_publishes_and_the_sensor_records_a_command(shop, page, monkeypatch):
    monkeypatch.setenv("BACKFILL_DAGSTER_API", "public")
    ui = shop.start(page)
    assert shop.ending(ui.materialize("2025-01-01", "2025-01-01")) == "SUCCESS"
    with Workspace.open(shop.root) as ws:  # As on another machine, whose follower cannot reach this instance.
        journaled(ws, "run", time.time(), lambda ws: runs.run(ws, Request(by="ana", days=["2025-01-02"])))
    shop.model("regions", "select distinct day, region from mart.orders")

    eventually(lambda: "regions" in str(ui.graphql("{ assetNodes { assetKey { path } } }")), "the new model")
    [recording] = eventually(lambda: shop.instance.get_runs(dg.RunsFilter(job_name="record_commands")), "the sensor")
    assert shop.ending(recording.run_id) == "SUCCESS"
    assert [run.is_success for run in shop.instance.get_runs(dg.RunsFilter(job_name="cli_run"))] == [True]
    assert shop.instance.get_materialized_partitions(dg.AssetKey(["mart", "revenue"])) == {"2025-01-01", "2025-01-02"}
    ui.open("/assets/mart/orders?view=checks")
    page.get_by_role("tab", name="Execution history").click()
    expect(page.get_by_role("row").filter(has_text="2025-01-02")).to_contain_text("Passed")
    assert shop.server.stop() == 0
