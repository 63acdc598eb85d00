"""What no tuning of this product can take away: work that its promises need, and the start-up of its libraries."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import stages
from benchmarks.timing import Clock

_SCRIPT = "import gc, os; gc.disable()\n{}\nos._exit(0)"
_STARTS = {
    "importing what reads a project and its ledger": "import click, sqlalchemy, yaml; from pydantic import BaseModel",
    "stock Dagster records one event in an instance that exists": (
        "import dagster as dg; dg.DagsterInstance.get().report_runless_asset_event(dg.AssetMaterialization('a'))"
    ),
}


def floors(work: Path) -> Iterator[tuple[str, str]]:
    folder = work / "runs/floor"
    env = {"LANDING": stages.prepare(work)["base"], "WORKDIR": folder, "DAGSTER_HOME": folder}

    def seconds(*arguments: object) -> float:
        (clock := Clock()).run(sys.executable, *arguments, env=env)
        return clock.seconds

    builds = []
    for _ in range(3):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        builds.append(seconds(Path(__file__).parent / "peers/floor.py"))
    yield "Floor: a first build's bare statements", f"{median(builds):.1f} s"
    (folder / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    for what, script in _STARTS.items():
        yield f"Floor: {what}", f"{median(seconds('-c', _SCRIPT.format(script)) for _ in range(5)):.2f} s"
