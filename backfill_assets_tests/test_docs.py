"""The manual says what the code does."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from backfill_assets.cli.main import cli
from backfill_assets_tests.dbt.conftest import DBT

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC")


def test_the_reference_and_the_json_schema_are_current():
    for name, text in runpy.run_path(ROOT / "docs/write_reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_and_their_options_exist(page):
    text = page.read_text()
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"
    for name, rest in re.findall(r"(?:^ {4}|^\$ |`)backfill ([a-z]+)([^`\n#]*)", text, re.MULTILINE):
        command = cli.commands[name]
        if name == "team" and rest:
            command = command.commands[rest.split()[0]]
        known = {flag for option in command.params for flag in option.opts} | {"--help"}
        assert set(re.findall(r"(?<= )--[a-z-]+", rest)) <= known, (name, rest)


def assert_shows(shown: str, printed: str) -> None:
    """`...` stands for output that the page leaves out, and times may differ."""
    want, got = (TIME.sub("TIME", text) for text in (shown, printed))
    assert doctest.OutputChecker().check_output(want, got, doctest.ELLIPSIS), f"Shown:\n{shown}\nPrinted:\n{printed}"


def shell(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    """Its `stdout` is what a terminal would show."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BACKFILL_")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(DBT.parent), os.environ["PATH"]])
    environment |= {"BACKFILL_DAGSTER_HISTORY": "off", "DO_NOT_TRACK": "1"}
    script = f"exec 2>&1; {command}"
    return subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


def merged(old: object, new: object) -> object:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    return new


def write(path: Path, text: str) -> None:
    """A page shows only the settings that it adds to a project."""
    if path.name == "backfill.yaml" and path.exists():
        text = yaml.safe_dump(merged(yaml.safe_load(path.read_text()), yaml.safe_load(text)), sort_keys=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def follow(page: Path, folder: Path) -> None:
    """Do as a reader does: save each block that is marked `file=PATH`, and type the commands of each `console` one."""
    for info, block in re.findall(r"^```(.*?)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if " file=" in info:
            write(folder / info.partition(" file=")[2], block)
        elif info == "console":
            for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                if command.startswith("cd "):
                    folder /= command.removeprefix("cd ")
                else:
                    done = shell(command, folder)
                    assert_shows(shown, done.stdout)
                    assert done.returncode == 0 or re.search("held|FAIL|Error", shown), done.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, str]:
    """The project that `backfill demo` leaves, and what it prints."""
    folder = tmp_path_factory.mktemp("docs")
    return folder / "backfill-demo", shell("backfill demo", folder).stdout


@pytest.mark.slow
def test_the_readme_shows_what_the_demo_prints(demo):
    [excerpt] = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert_shows(f"...{excerpt}...", demo[1])


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES[1:] if "```console" in page.read_text()], ids=lambda p: p.name)
def test_a_pages_examples_print_what_it_shows(page, tmp_path, request):
    folder = tmp_path
    if page.name == "dbt.md":
        if not DBT.exists():
            pytest.skip("needs dbt: run .ci/install-dbt")
        folder = shutil.copytree(ROOT / "backfill_assets_tests/dbt/bakery", tmp_path / "bakery")
    elif "`backfill-demo`" in page.read_text():
        folder = shutil.copytree(request.getfixturevalue("demo")[0], tmp_path / "backfill-demo")
    follow(page, folder)
