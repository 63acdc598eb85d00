"""The package works once installed, away from this checkout."""

import os
import signal
import subprocess
import sys
import sysconfig
import urllib.request
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_demo_init_run_and_ui_from_an_empty_folder(origin, tmp_path, monkeypatch):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    repository = ROOT
    if origin == "git" and not (ROOT / ".git").exists():  # an exported copy
        repository = tmp_path / "repository"
        run("git", "init", repository)
        git = ("git", "--git-dir", repository / ".git", "--work-tree", ROOT)
        run(*git, "add", "pyproject.toml", "README.md", "backfill_assets", cwd=ROOT)
        run(*git, "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "--message", "Export")
    pip, venv, home = (sys.executable, "-m", "pip"), tmp_path / "venv", tmp_path / "empty"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl"), f"git+{repository.as_uri()}")
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # The dependencies are borrowed from this environment, to save minutes. Its link to the checkout is not followed.
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(
        *pip,
        "--python",
        venv / "bin/python",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        package,
    )
    assert run(venv / "bin/python", "-c", "import backfill_assets as it; print(it.__file__)").startswith(str(venv))

    home.mkdir()
    monkeypatch.delenv("BACKFILL_DAGSTER_HISTORY")
    backfill = venv / "bin/backfill"
    assert "is published as release 3" in run(backfill, "demo", cwd=home)
    run(backfill, "init", "mine", "--template", "subscriptions" if origin == "git" else "orders", cwd=home)
    assert "is published as release 1" in run(backfill, "run", cwd=home / "mine")
    command = [backfill, "ui", "--port", "0"]
    with subprocess.Popen(
        command, cwd=home / "mine", stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("Dagster is at")).split()[3].rstrip(".")
            query = urllib.request.Request(
                f"{url}/graphql", b'{"query": "{assetNodes {id}}"}', {"Content-Type": "application/json"}
            )
            assert (
                b"release"
                in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(query, timeout=120).read()
            )
            inbox = next(line for line in server.stdout if line.startswith("Owners decide at")).split()[-1]
            assert b"Inbox" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(inbox).read()
            server.terminate()
            assert server.wait(60) == 0
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
