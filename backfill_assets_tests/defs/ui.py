"""A person at the Dagster UI: a real server, and real Chromium."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import yaml

SERVE = """
import pathlib, sys
from backfill_assets.defs.server import serve
serve(pathlib.Path(sys.argv[1]), int(sys.argv[2]), lambda url: print(url, flush=True))
"""
PATIENCE = 180


def eventually(read, what):
    """The first true value of `read()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := read()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.2)
    return value


class Server:
    def __init__(self, project_dir, port=0):
        self.log = project_dir / "server.log"
        with self.log.open("w") as log:
            command = [sys.executable, "-c", SERVE, str(project_dir), str(port)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self.url = eventually(self._address, "the server")

    def _address(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(r"^http://127.0.0.1:\d+$", self.log.read_text(), re.MULTILINE)
        return found and found[0]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def kill(self):
        """End the server and all that it started, as a power cut would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Ui:
    def __init__(self, page, url):
        self.page, self.url = page, url
        page.set_default_timeout(60_000)

    def open(self, path):
        self.page.goto(self.url + path)
        return self.page

    def materialize(self, first, last, config=None, group="shop"):
        """Launch all assets over a range. Returns the backfill's id, or for a single day the run's."""
        page = self.open(f"/locations/backfill/asset-groups/{group}")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_placeholder("ex: 20").fill(first if first == last else f"[{first}...{last}]")
        page.keyboard.press("Enter")
        if config:
            page.get_by_text("Config", exact=True).click()
            page.get_by_role("button", name="Add config").click()
            self._type_config(config)
            page.get_by_role("button", name="Save config").click()
        if first == last:
            return self._click("Launch 1 run", "launchPipelineExecution")["run"]["id"]
        return self._click("Launch backfill", "launchPartitionBackfill")["backfillId"]

    def launch_job(self, name, **config):
        """Fill in a job's launchpad, and return the run's id."""
        self.open(f"/locations/backfill/jobs/{name}/playground")
        self._type_config({"ops": {name: {"config": config}}} if config else {})
        return self._click("Launch Run", "launchPipelineExecution")["run"]["id"]

    def graphql(self, query):
        answer = self.page.request.post(f"{self.url}/graphql", data={"query": query}).json()
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def reexecute_from_failure(self, backfill_id):
        parameters = f'{{parentRunId: "{backfill_id}", strategy: FROM_FAILURE}}'
        fields = "... on LaunchBackfillSuccess { backfillId }"
        return self.graphql(
            f"mutation {{ reexecutePartitionBackfill(reexecutionParams: {parameters}) {{ {fields} }} }}"
        )["backfillId"]

    def reexecute(self, run_id):
        parameters = f'{{parentRunId: "{run_id}", strategy: ALL_STEPS}}'
        fields = "... on LaunchRunSuccess { run { id } }"
        return self.graphql(f"mutation {{ launchRunReexecution(reexecutionParams: {parameters}) {{ {fields} }} }}")[
            "run"
        ]["id"]

    def cancel(self, backfill_id):
        self.graphql(f'mutation {{ cancelPartitionBackfill(backfillId: "{backfill_id}") {{ __typename }} }}')

    def _type_config(self, config):
        editor = self.page.locator(".CodeMirror").last
        editor.evaluate("(element, text) => element.CodeMirror.setValue(text)", yaml.safe_dump(config))

    def _click(self, button, mutation):
        with self.page.expect_response(lambda response: mutation + "(" in (response.request.post_data or "")) as answer:
            self.page.get_by_role("button", name=button).click()
        return answer.value.json()["data"][mutation]
