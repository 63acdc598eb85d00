"""From the click that launches a 30-day backfill in the UI, until readers see it."""

import json
import os
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from backfill_assets.core.days import span
from benchmarks import stages
from benchmarks.tools import Backfill

ASSETS = "{ assetNodes { assetKey { path } isMaterializable } }"
LAUNCH = "mutation($given: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $given) { __typename } }"


def click_to_published(work: Path) -> Iterator[tuple[str, str]]:
    tool = Backfill(work, "scale")
    tool.deliver(source := stages.generate(work / "stages/30x10000", 30, 10_000))
    command = [tool.bin / "backfill", "--project", tool.folder, "ui", "--port", "0"]
    today = {"BACKFILL_TODAY": str(tool.last + timedelta(1))}
    with subprocess.Popen(command, env=os.environ | today, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("Dagster is at")).split()[3].rstrip(".")
            assets = [each["assetKey"] for each in _ask(url, ASSETS)["assetNodes"] if each["isMaterializable"]]
            time.sleep(10)  # as a person takes to choose the days
            began, days = time.time(), list(map(str, span(stages.FIRST, tool.last)))
            _ask(url, LAUNCH, given={"assetSelection": assets, "partitionNames": days})
            while not tool.warehouse.exists():
                assert time.time() < began + 300, "the backfill was not published"
                time.sleep(0.1)
            seconds = time.time() - began
        finally:
            server.terminate()
    assert not stages.wrong_days(tool.warehouse, source)
    yield "From the click in the UI to 30 published days of 10,000 orders", f"{seconds:.1f} s"


def _ask(url: str, query: str, **variables: object) -> dict:
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)["data"]
