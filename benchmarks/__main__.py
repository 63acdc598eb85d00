"""python -m benchmarks: prints the tables of docs/performance.md."""

import argparse
from pathlib import Path

from benchmarks.compare import compare
from benchmarks.scale import PARTS, scale
from benchmarks.tools import TOOLS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--work", type=Path, default=Path(".benchmarks"), help="for data, environments and runs (15 GB)")
parser.add_argument("--only", nargs="+", choices=["compare", *PARTS], default=["compare", *PARTS])
parser.add_argument("--tools", nargs="+", choices=list(TOOLS), default=list(TOOLS))
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
work = options.work.resolve()
if "compare" in options.only:
    print(f"\n{compare(work, options.tools, options.repeats)}\n")
for line in scale(work, [part for part in options.only if part in PARTS]):
    print(line, flush=True)
