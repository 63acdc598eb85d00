"""python -m benchmarks: prints the tables of docs/performance.md."""

import argparse
from pathlib import Path

from benchmarks.compare import compare
from benchmarks.scale import scale
from benchmarks.tools import TOOLS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--work", type=Path, default=Path(".benchmarks"), help="for data, environments and runs (about 10 GB)"
)
parser.add_argument("--only", choices=["compare", "scale"])
parser.add_argument("--tools", nargs="+", choices=list(TOOLS), default=list(TOOLS))
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--orders-per-day", type=int, default=1000, help="where the scale measurements start")
options = parser.parse_args()
work = options.work.resolve()
if options.only != "scale":
    print(f"\n{compare(work, options.tools, options.repeats)}\n")
if options.only != "compare":
    print(f"\n{scale(work, options.orders_per_day)}")
