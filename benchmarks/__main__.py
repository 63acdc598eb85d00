"""python -m benchmarks: prints the tables of docs/performance.md."""

import argparse
from pathlib import Path

from benchmarks.compare import COMPARISONS
from benchmarks.scale import PARTS, scale
from benchmarks.tools import TOOLS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--work", type=Path, default=Path(".benchmarks"), help="for data, environments and runs (25 GB)")
parser.add_argument("--only", nargs="+", choices=[*COMPARISONS, *PARTS], default=[*COMPARISONS, *PARTS])
parser.add_argument("--tools", nargs="+", choices=list(TOOLS), default=list(TOOLS))
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
work = options.work.resolve()
for name in filter(COMPARISONS.__contains__, options.only):
    print("", *COMPARISONS[name](work, options.tools, options.repeats), "", sep="\n", flush=True)
for line in scale(work, [part for part in options.only if part in PARTS]):
    print(line, flush=True)
