"""The manual says what the code does."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from backfill_assets.cli.main import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_and_the_json_schema_are_current():
    for name, text in runpy.run_path(ROOT / "docs/write_reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_and_their_options_exist(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for name, rest in re.findall(r"(?:^ {4}|^\$ |`)backfill ([a-z]+)([^`\n#]*)", text, re.MULTILINE):
        command = cli.commands[name]
        if name == "team" and rest:
            command = command.commands[rest.split()[0]]
        known = {flag for option in command.params for flag in option.opts} | {"--help"}
        assert set(re.findall(r"(?<= )--[a-z-]+", rest)) <= known, (name, rest)


@pytest.mark.slow
def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    steps = [step.splitlines() for step in re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]]
    script = "".join(f"{command}\necho =====\n" for command, *_ in steps)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for (command, *shown), printed in zip(steps, done.stdout.split("=====\n"), strict=False):
        assert all(line in printed for line in shown), (command, printed)
