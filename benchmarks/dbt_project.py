"""A generated dbt project of 300 models and 600 tests, compiled by dbt itself."""

import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.timing import Clock
from benchmarks.tools import Backfill, Dbt

MODELS, DAYS = 300, 30
_STEP = """
with source as (select * from {upstream}),

priced as (
    select order_id, ordered_at, source.region, amount + {n} as amount,
        case when amount > {n} then 'large' else 'small' end as size
    from source
    left join {{{{ ref('regions') }}}} as regions on source.region = regions.region
    where amount is not null
)

select * from priced
"""
_TOTAL = "select min(order_id) as order_id, region, sum(amount) as amount from {upstream} group by region"


def dbt_project(work: Path) -> Iterator[tuple[str, str]]:
    source, ours = work / "dbt-300", Backfill(work, "scale")
    if not (source / "target/run_results.json").exists():
        _generate(source)
        options = "--project-dir", source, "--profiles-dir", source
        Clock().run(Dbt(work).bin / "dbt", "compile", "--full-refresh", *options)
    shutil.rmtree(ours.folder)
    backfill = ours.bin / "backfill", "--project", ours.folder, "--today", f"2025-01-{DAYS + 1}"

    def seconds(*arguments: object, repeats: int = 3) -> str:
        clocks = [Clock() for _ in range(repeats)]
        for clock in clocks:
            clock.run(*backfill, *arguments, env={"BACKFILL_DAGSTER_HISTORY": "off"} if repeats == 1 else None)
        return f"{statistics.median(clock.seconds for clock in clocks):.1f} s"

    seconds("init", ours.folder, "--from-dbt", source / "target/manifest.json", repeats=1)
    yield f"{MODELS} dbt models: `validate` with nothing cached", seconds("validate")
    yield f"{MODELS} dbt models: first build of {DAYS} days", seconds("run", repeats=1)
    yield f"{MODELS} dbt models: `validate`; a run with nothing to do", f"{seconds('validate')}; {seconds('run')}"


def _generate(folder: Path) -> None:
    """Chains of ten models. Nine keep their days apart, and the last adds them all up."""
    orders = (f"{n},2025-01-{n % DAYS + 1:02} 12:00:00,r{n % 3},{n % 97}" for n in range(3000))
    tests = [{"name": "order_id", "data_tests": ["unique", "not_null"]}]
    table = {"name": "orders", "config": {"meta": {"external_location": str(folder / "orders.csv")}}}
    files = {
        "dbt_project.yml": "name: large\nprofile: large\n",
        "profiles.yml": yaml.safe_dump({"large": {"target": "dev", "outputs": {"dev": {"type": "duckdb"}}}}),
        "orders.csv": "\n".join(["order_id,ordered_at,region,amount", *orders]),
        "seeds/regions.csv": "region\nr0\nr1\nr2\n",
        "models/sources.yml": yaml.safe_dump({"sources": [{"name": "shop", "tables": [table]}]}),
    }
    for n in range(MODELS):
        upstream = f"{{{{ ref('m{n - 1}') }}}}" if n % 10 else "{{ source('shop', 'orders') }}"
        files[f"models/m{n}.sql"] = (_TOTAL if n % 10 == 9 else _STEP).format(upstream=upstream, n=n)
        files[f"models/m{n}.yml"] = yaml.safe_dump({"models": [{"name": f"m{n}", "columns": tests}]})
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
